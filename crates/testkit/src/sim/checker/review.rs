//! Checks that each review has one ending and at most one reviewer, and that no reviewer is left open.

use super::observations::select_column;
use crate::sim::disk::Disk;

/// `received_prompts` are those that reached an agent. Returns the number of completed runs.
pub(in crate::sim) fn check_reviews(disk: &Disk, received_prompts: &[String]) -> Result<usize, String> {
    let select_texts = |kind: &str| {
        select_column(disk, &format!("SELECT payload_json ->> 'text' FROM acp_events WHERE kind = '{kind}'"))
    };
    let count_matches = |texts: &[String], part: &str| texts.iter().filter(|text| text.contains(part)).count();
    let (notices, queued_prompts) = (select_texts("notice"), select_texts("run_queued"));

    let started = count_matches(&notices, "is reviewing the changes");
    let [finished, stopped, failed] =
        ["** has finished.", "** was stopped.", "** failed."].map(|part| count_matches(&notices, part));
    require!(
        started == finished + stopped + failed,
        "of {started} reviews, {finished} finished, {stopped} were stopped and {failed} failed"
    );
    let [queued, received] =
        [&queued_prompts[..], received_prompts].map(|texts| count_matches(texts, "Review the changes"));
    require!(
        finished <= received && received <= queued && queued <= started,
        "{started} reviews queued {queued} prompts, of which {received} were sent and {finished} were answered"
    );
    let applied = count_matches(&notices, "sent the findings");
    let [queued, received] = [&queued_prompts[..], received_prompts].map(|texts| count_matches(texts, "reviewed your"));
    require!(
        applied <= finished && queued == applied && received <= queued,
        "{applied} of {finished} reviews were applied, with {queued} prompts of which {received} were sent"
    );
    let open_sessions = select_column(disk, "SELECT session_key FROM acp_sessions WHERE state <> 'closed'");
    require!(open_sessions.len() == 1, "the open sessions are {open_sessions:?}");
    Ok(select_column(disk, "SELECT run_id FROM acp_runs WHERE state = 'completed'").len())
}
