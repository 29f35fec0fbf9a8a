//! Checks that a usage limit lost no queued prompt, and that each hold continued once.

use super::observations::select_column;
use crate::sim::agent::FIRST_CONTINUATION_TAG;
use crate::sim::disk::Disk;
use crate::sim::keepers::Machine;
use crate::sim::platform::Platform;

/// Returns the number of completed runs.
pub(in crate::sim) fn check_limits(
    disk: &Disk,
    platform: &Platform,
    machine: &Machine,
    prompt_count: usize,
) -> Result<usize, String> {
    let (log, has_crashed) = (machine.agent_log.lock().unwrap(), !machine.crashed_sessions.lock().unwrap().is_empty());
    let (tags, continuations): (Vec<u64>, Vec<u64>) =
        log.prompts.iter().map(|(tag, _)| *tag).partition(|tag| *tag < FIRST_CONTINUATION_TAG);
    require!(tags.is_sorted_by(|earlier, later| earlier < later), "the agents got the prompts {tags:?}");
    require!(has_crashed || tags.len() == prompt_count, "of {prompt_count} prompts, the agents got {tags:?}");

    let sql = "SELECT idempotency_key FROM acp_runs WHERE idempotency_key LIKE '%/continuation' ORDER BY 1";
    let keys = select_column(disk, sql);
    require!(keys.is_sorted_by(|earlier, later| earlier < later), "a turn was continued twice: {keys:?}");
    let sent_count = continuations.len();
    require!(sent_count == keys.len() || (has_crashed && sent_count < keys.len()), "{sent_count} prompts for {keys:?}");

    // A user's prompt meets a known limit only if it was sent after that limit was reported.
    let sql = "SELECT later.run_id FROM acp_events ended
         JOIN acp_events later ON later.kind = 'run_started' AND later.seq =
             (SELECT min(seq) FROM acp_events WHERE kind = 'run_started' AND seq > ended.seq)
         JOIN acp_events queued ON queued.kind = 'run_queued' AND queued.run_id = later.run_id
         WHERE ended.kind = 'run_ended' AND ended.payload_json ->> '$.outcome.fault.cause' LIKE '%usage limit%'
             AND queued.seq < ended.seq AND NOT EXISTS (
                 SELECT 1 FROM acp_events WHERE kind = 'switch_failed' AND seq BETWEEN ended.seq AND later.seq)";
    let unheld = select_column(disk, sql);
    require!(unheld.is_empty(), "the queued runs {unheld:?} were sent into a usage limit");
    let has_buttons = platform.lock_state().posts.iter().any(|post| !post.content.buttons.is_empty());
    require!(!has_buttons, "a message still has buttons");
    Ok(select_column(disk, "SELECT run_id FROM acp_runs WHERE state = 'completed'").len())
}
