//! Checks that approvals which share a message are each answered once, and only by a click that was meant for them.

use super::observations::{Observations, select};
use crate::sim::disk::Disk;
use crate::sim::platform::PostKind;

impl Observations<'_> {
    pub(super) fn check_approvals(&self, disk: &Disk) -> Result<(), String> {
        for (request, responses) in &self.agent_log.approval_responses {
            require!(responses.len() == 1, "request {request} was answered with {responses:?}");
        }
        let clicks = || self.platform.posts.iter().filter(|post| post.kind == PostKind::Interaction);
        let sql = "SELECT payload_json ->> 'id', session_key FROM acp_events
             WHERE kind = 'approval_settled' AND payload_json ->> 'by' IS NOT NULL";
        let answered = select(disk, sql);
        for [id, session] in &answered {
            let is_meant_for_it = |command: &str| {
                command.contains(&format!("{id} ")) || (command.contains(session) && command.contains("--turn"))
            };
            require!(clicks().any(|click| is_meant_for_it(&click.content.text)), "{id} was answered without a click");
        }
        let sql = "SELECT run_id FROM acp_events WHERE kind = 'notice' AND payload_json ->> 'text' LIKE 'Allowed by %'";
        let max_count = answered.len() + select::<1>(disk, sql).len();
        let allowed_count =
            self.agent_log.approval_responses.values().flatten().filter(|choice| *choice == "yes").count();
        require!(allowed_count <= max_count, "{allowed_count} requests were allowed, and {max_count} are recorded");
        Ok(())
    }
}
