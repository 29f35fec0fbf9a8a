//! Checks that a host is reached only after an approval, and is asked about at most once in a run.

use super::observations::{Observations, select};
use crate::sim::disk::Disk;
use crate::sim::platform::to_message_id;

impl Observations<'_> {
    pub(super) fn check_host_approvals(&self, disk: &Disk) -> Result<(), String> {
        let approvals = select(
            disk,
            "SELECT asked.run_id, asked.payload_json ->> '$.approval.subject.text', settled.payload_json ->> 'choice' || ''
             FROM acp_events asked JOIN acp_events settled
               ON settled.kind = 'approval_settled' AND settled.payload_json ->> 'id' = asked.payload_json ->> '$.approval.id'
             WHERE asked.kind = 'approval_asked' AND asked.payload_json ->> '$.approval.subject.type' = 'host'",
        );
        for [run, endpoint, _] in &approvals {
            let count = approvals.iter().filter(|[other_run, other, _]| (other_run, other) == (run, endpoint)).count();
            require!(count == 1, "{run} asked about {endpoint} {count} times");
        }
        for (tag, endpoint) in &self.agent_log.connections {
            let own_run = self.platform.posts.iter().enumerate().find_map(|(index, post)| {
                let has_tag = post.content.text.split(' ').any(|word| word == format!("p{tag}"));
                self.runs.get(to_message_id(index).as_str()).filter(|_| has_tag)
            });
            let is_allowed = |[run, approved, choice]: &[String; 3]| {
                approved == endpoint && (choice == "1" || (choice == "0" && own_run.is_some_and(|own| own.id == *run)))
            };
            require!(approvals.iter().any(is_allowed), "p{tag} reached {endpoint} without an approval");
        }
        Ok(())
    }
}
