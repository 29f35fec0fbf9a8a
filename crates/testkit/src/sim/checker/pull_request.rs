//! Checks that one pull request is opened and merged, and that each of its comments and checks is acted on once.

use threadbound_gateway::core::forge::{CheckState, PullRequestState};

use super::observations::select_column;
use crate::sim::disk::Disk;
use crate::sim::forge::{ForgeState, WRITER};

/// `received_prompts` are those that reached an agent. Returns the number of completed runs.
pub(in crate::sim) fn check_pull_request(
    disk: &Disk,
    forge: &ForgeState,
    received_prompts: &[String],
) -> Result<usize, String> {
    let states: Vec<_> = forge.pull_requests.iter().map(|pull_request| pull_request.state).collect();
    require!(states == [PullRequestState::Closed, PullRequestState::Merged], "the pull requests are {states:?}");
    let session_states = select_column(disk, "SELECT state FROM acp_sessions");
    require!(session_states == ["closed"], "after the merge, the sessions are {session_states:?}");

    let queued_prompts =
        select_column(disk, "SELECT payload_json ->> 'text' FROM acp_events WHERE kind = 'run_queued'");
    let count_prompts = |text: &str| {
        [&queued_prompts[..], received_prompts]
            .map(|prompts| prompts.iter().filter(|prompt| prompt.contains(text)).count())
    };
    for comment in &forge.comments {
        let ([queued, received], expected) = (count_prompts(&comment.body), usize::from(comment.author == WRITER));
        require!(
            queued == expected && received <= queued,
            "{comment:?} was queued {queued} times, and sent {received}"
        );
    }
    for (commit, check) in &forge.checks {
        // The failure of a commit that a user's push replaced need not be reported.
        let has_failed = check.state == CheckState::Failed;
        let expected = usize::from(has_failed && *commit == forge.head)..=usize::from(has_failed);
        let [queued, received] = count_prompts(&check.summary);
        require!(
            expected.contains(&queued) && received <= queued,
            "{check:?} was queued {queued} times, and sent {received}"
        );
    }
    Ok(select_column(disk, "SELECT run_id FROM acp_runs WHERE state = 'completed'").len())
}
