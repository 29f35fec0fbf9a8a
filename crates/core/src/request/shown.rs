//! Which approvals a user could see when they answered. One message shows a turn's approvals in sequence, so an answer
//! may have been meant for an earlier one.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::id::ApprovalId;
use crate::time::Timestamp;

/// A platform applies a request at most this long before its response is processed, unless the gateway is overloaded.
const MAX_RESPONSE_DELAY: Duration = Duration::from_millis(250);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownApproval {
    pub id: ApprovalId,
    /// How long it had been visible when the answer was written.
    pub visible_for: Duration,
}

/// When the content of a successful platform request became visible.
pub fn estimate_shown_at(started_at: Timestamp, acked_at: Timestamp) -> Timestamp {
    started_at.max(acked_at - MAX_RESPONSE_DELAY)
}

/// `sent_at` is from the platform's clock, which may be ahead of the gateway's, and may count whole seconds.
pub fn estimate_written_at(sent_at: Timestamp, received_at: Timestamp) -> Timestamp {
    let rounding_error = Duration::from_millis(if sent_at.millis() % 1000 == 0 { 999 } else { 0 });
    received_at.min(sent_at + rounding_error)
}

/// `shown` holds approvals with the time at which each became visible.
pub fn list_visible(shown: Vec<(ApprovalId, Timestamp)>, written_at: Timestamp, now: Timestamp) -> Vec<ShownApproval> {
    let to_visible = |(id, shown_at): (ApprovalId, Timestamp)| {
        // A time in the future means that the clock was set back.
        let shown_at = if shown_at > now { Timestamp::default() } else { shown_at };
        (shown_at <= written_at).then(|| ShownApproval { id, visible_for: written_at.since(shown_at) })
    };
    shown.into_iter().filter_map(to_visible).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_is_visible_only_to_a_later_message() {
        let get_visible_millis = |shown_at, sent_at, received_at| {
            let [shown_at, sent_at, now] = [shown_at, sent_at, received_at].map(Timestamp::from_millis);
            let visible = list_visible(vec![("s.q1".into(), shown_at)], estimate_written_at(sent_at, now), now);
            visible.first().map(|approval| approval.visible_for.as_millis())
        };
        assert_eq!(get_visible_millis(5100, 5300, 9000), Some(200));
        assert_eq!(get_visible_millis(5100, 5050, 9000), None);
        // The platform's clock is ahead, and then it counts whole seconds.
        assert_eq!(get_visible_millis(5100, 8050, 5200), Some(100));
        assert_eq!(get_visible_millis(5100, 5000, 5400), Some(300));
        assert_eq!(get_visible_millis(6100, 5000, 9000), None);
    }
}
