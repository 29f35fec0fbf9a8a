//! Tracks the conversations whose requests keep failing. An account can be connected and still unable to send.

use std::collections::BTreeMap;

use crate::chat::conversation::{ConversationRef, Health, SendError};
use crate::id::AccountId;
use crate::text::format_count;

/// Fewer consecutive failures than this are routine.
const MIN_FAILURE_COUNT: u32 = 3;

/// The number of consecutive failures in each conversation, and the reason for the last.
#[derive(Debug, Default)]
pub struct SendFailures(BTreeMap<ConversationRef, (u32, String)>);

impl SendFailures {
    /// `error` is `None` if the request succeeded, or if the conversation has nothing left to send.
    pub fn record_result(&mut self, conversation: &ConversationRef, error: Option<&SendError>) {
        match error {
            Some(SendError::NotSent(reason) | SendError::MaybeSent(reason)) => {
                let (count, last_reason) = self.0.entry(conversation.clone()).or_default();
                *count = count.saturating_add(1);
                last_reason.clone_from(reason);
            }
            Some(SendError::RetryAfter(_)) => {}
            _ => drop(self.0.remove(conversation)),
        }
    }

    /// Returns the health of `account`, given that of its connection.
    pub fn adjust_health(&self, account: &AccountId, health: Health) -> Health {
        let reasons: Vec<&String> = (self.0.iter())
            .filter(|(conversation, (count, _))| conversation.account == *account && *count >= MIN_FAILURE_COUNT)
            .map(|(_, (_, reason))| reason)
            .collect();
        match (health, reasons.first()) {
            (Health::Connected, Some(reason)) => Health::Degraded(format!(
                "Messages to {} cannot be sent: {}.",
                format_count(reasons.len(), "conversation"),
                reason.trim_end_matches('.')
            )),
            (health, _) => health,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_failures_degrade_a_connected_account_until_a_request_succeeds() {
        let conversation = ConversationRef { account: "discord".into(), conversation_id: "1".into() };
        let (mut failures, error) = (SendFailures::default(), SendError::MaybeSent("HTTP 503".into()));
        let get_health = |failures: &SendFailures| failures.adjust_health(&conversation.account, Health::Connected);
        for _ in 0..MIN_FAILURE_COUNT {
            assert_eq!(get_health(&failures), Health::Connected);
            failures.record_result(&conversation, Some(&error));
        }

        let expected = Health::Degraded("Messages to 1 conversation cannot be sent: HTTP 503.".into());
        assert_eq!(get_health(&failures), expected);
        assert_eq!(failures.adjust_health(&"slack".into(), Health::Connected), Health::Connected);
        assert_eq!(failures.adjust_health(&conversation.account, Health::Connecting), Health::Connecting);

        failures.record_result(&conversation, None);
        assert_eq!(get_health(&failures), Health::Connected);
    }
}
