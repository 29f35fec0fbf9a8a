//! The result of retrying parked messages.

use crate::text::format_count;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct RetryReport {
    pub delivered_count: usize,
    pub queued_count: usize,
    /// They became part of one file, as a long backlog does.
    pub merged_count: usize,
    /// Their conversation no longer exists.
    pub dropped_count: usize,
    pub rejected_count: usize,
    /// The platform's reason for the last rejection.
    pub rejection_reason: Option<String>,
}

impl RetryReport {
    pub fn format_summary(&self) -> String {
        let outcomes = [
            (self.delivered_count, "delivered"),
            (self.merged_count, "merged into one file"),
            (self.queued_count, "still queued for delivery"),
            (self.dropped_count, "dropped, because the conversation no longer exists"),
            (self.rejected_count, "rejected again"),
        ];
        let sentences = (outcomes.into_iter().filter(|(count, _)| *count > 0))
            .map(|(count, outcome)| format!("{} {outcome}.", format_count(count, "message")));
        sentences.chain(self.rejection_reason.clone()).collect::<Vec<_>>().join(" ")
    }
}
