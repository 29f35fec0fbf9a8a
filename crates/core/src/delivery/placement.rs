//! Keeps a turn's control message last in its conversation. It is moved by posting it again and deleting the old message,
//! and only when it has to be edited anyway.

use std::time::Duration;

use super::entry::{OutboxEntry, PendingEntry};
use crate::chat::conversation::ConversationAction;
use crate::id::{ApprovalId, OutboxKey};
use crate::time::Timestamp;

/// Unless it has a new approval or a mention, the message is moved at most this often.
const MIN_MOVE_INTERVAL: Duration = Duration::from_secs(10);

/// The latest post of a control message by this queue.
#[derive(Debug)]
pub(super) struct ControlPost {
    key: OutboxKey,
    approval: Option<ApprovalId>,
    posted_at: Timestamp,
}

impl ControlPost {
    /// Returns `None` unless `pending` is a control message.
    pub(super) fn new(pending: &PendingEntry, posted_at: Timestamp) -> Option<Self> {
        let content = pending.entry.get_content().filter(|content| content.placement.is_some())?;
        Some(Self { key: pending.entry.key.clone(), approval: content.approval.clone(), posted_at })
    }
}

/// `has_backlog` is `true` if other messages are about to be posted.
pub(super) fn should_move(
    pending: &PendingEntry,
    last_post: Option<&ControlPost>,
    has_backlog: bool,
    now: Timestamp,
) -> bool {
    let Some((content, posted)) = pending.entry.get_content().zip(pending.posted_control.as_ref()) else {
        return false;
    };
    let last_post = last_post.filter(|post| post.key == pending.entry.key);
    let has_new_placement = content.placement != Some(posted.placement);
    // An edit notifies nobody, and each post notifies again.
    if content.notify.is_some() {
        return has_new_placement;
    }
    let is_displaced = has_new_placement || !posted.is_last;
    let has_new_approval = content.approval.is_some()
        && content.approval != posted.approval
        && last_post.is_none_or(|post| post.approval != content.approval);
    if has_new_approval {
        return is_displaced || has_backlog;
    }
    let posted_at = last_post.map_or(pending.queued_at, |post| post.posted_at);
    is_displaced && !has_backlog && now >= posted_at + MIN_MOVE_INTERVAL
}

/// The entry that deletes the current message of `pending`, if it has one.
pub(super) fn build_deletion(pending: &PendingEntry) -> Option<OutboxEntry> {
    let key = format!("{}/delete/{}", pending.entry.key, pending.generation);
    let action = ConversationAction::DeleteMessage(pending.message.clone()?);
    Some(OutboxEntry::action(key, &pending.entry.conversation, action))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::conversation::{Content, ConversationRef};
    use crate::delivery::entry::PostedControl;

    const START: Timestamp = Timestamp::from_millis(1_000_000);

    /// The posted message has placement 0, and has shown the approval `q1`.
    fn build_pending(approval: Option<&str>, placement: u32, has_mention: bool, is_last: bool) -> PendingEntry {
        let content = Content {
            approval: approval.map(Into::into),
            placement: Some(placement),
            notify: has_mention.then(|| "user".into()),
            ..Content::text("status")
        };
        let conversation = ConversationRef { account: "chat".into(), conversation_id: "thread".into() };
        PendingEntry {
            entry: OutboxEntry::new("run/status".into(), &conversation, content),
            revision: 2,
            generation: 0,
            message: Some("1".into()),
            queued_at: START,
            acked: None,
            parked_post: None,
            posted_control: Some(PostedControl { placement: 0, is_last, approval: Some("q1".into()) }),
        }
    }

    #[test]
    fn a_displaced_message_moves_at_once_only_for_a_new_approval_or_a_mention() {
        let cases = [
            (build_pending(Some("q2"), 0, false, true), [false, false]),
            (build_pending(Some("q2"), 0, false, false), [true, true]),
            (build_pending(Some("q2"), 1, false, true), [true, true]),
            (build_pending(Some("q1"), 0, false, false), [false, true]),
            (build_pending(None, 1, false, true), [false, true]),
            (build_pending(Some("q1"), 1, true, true), [true, true]),
            (build_pending(Some("q1"), 0, true, false), [false, false]),
        ];
        for (pending, expected) in cases {
            let moves = [START, START + MIN_MOVE_INTERVAL].map(|now| should_move(&pending, None, false, now));
            assert_eq!(moves, expected, "{pending:?}");
        }
    }

    #[test]
    fn a_backlog_moves_an_approval_only_once() {
        let pending = build_pending(Some("q2"), 0, false, true);
        assert!(should_move(&pending, None, true, START));
        assert!(!should_move(&pending, ControlPost::new(&pending, START).as_ref(), true, START + MIN_MOVE_INTERVAL));
    }
}
