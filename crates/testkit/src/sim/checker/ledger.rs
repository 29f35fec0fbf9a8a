//! Checks that the ledger has each turn's tokens and cost exactly once.

use super::observations::{Observations, select};
use crate::sim::agent::{MICROS_PER_TOKEN, get_turn_tokens};
use crate::sim::disk::Disk;
use crate::sim::platform::to_message_id;
use crate::sim::workload::SentPrompt;

impl Observations<'_> {
    pub(super) fn check_ledger(&self, disk: &Disk, prompts: &[SentPrompt]) -> Result<(), String> {
        let (mut reported_tokens, mut required_tokens) = (0, 0);
        for &SentPrompt { post, tag } in
            prompts.iter().filter(|prompt| self.agent_log.charged_tags.contains(&prompt.tag))
        {
            reported_tokens += get_turn_tokens(tag);
            // A reboot may truncate a spool before the gateway has read the report from it.
            let run = self.runs.get(to_message_id(post).as_str());
            if run.is_none_or(|run| run.state == "completed" || !self.crashed_sessions.contains(&run.session)) {
                required_tokens += get_turn_tokens(tag);
            }
        }
        let sql = "SELECT coalesce(sum(token_count), 0) || '', coalesce(sum(cost_micros), 0) || '' FROM acp_ledger";
        let [token_count, cost_micros] = select(disk, sql).remove(0).map(|sum| sum.parse::<u64>().unwrap());
        for (name, actual, scale) in [("tokens", token_count, 1), ("cost", cost_micros, MICROS_PER_TOKEN)] {
            let expected = required_tokens * scale..=reported_tokens * scale;
            require!(expected.contains(&actual), "the ledger has {actual} as its {name}; expected {expected:?}");
        }
        Ok(())
    }
}
