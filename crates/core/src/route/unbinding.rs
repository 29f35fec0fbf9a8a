//! What a message records about a conversation that has no usable session.

use super::BindingState;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unbinding {
    /// Nothing is recorded.
    Keep,
    /// The stale binding is removed before the message is executed.
    RemoveStale,
    /// The rejection is committed with a mark that users were told, so that a group is told only once.
    MarkNotified,
}

/// `is_rejected` means that routing the message failed.
pub fn decide_unbinding(binding_state: &BindingState, is_rejected: bool) -> Unbinding {
    match binding_state {
        BindingState::Stale(_) | BindingState::Unbound { .. } if is_rejected => Unbinding::MarkNotified,
        BindingState::Stale(_) => Unbinding::RemoveStale,
        _ => Unbinding::Keep,
    }
}

#[cfg(test)]
mod tests {
    use super::Unbinding::{Keep, MarkNotified, RemoveStale};
    use super::*;

    #[test]
    fn only_a_conversation_without_a_usable_session_is_marked() {
        for (binding_state, expected) in [
            (BindingState::Stale("gone".into()), [RemoveStale, MarkNotified]),
            (BindingState::Unbound { notified: false }, [Keep, MarkNotified]),
            (BindingState::NeverBound, [Keep; 2]),
            (BindingState::Bound("open".into()), [Keep; 2]),
            (BindingState::BoundToOtherAccount, [Keep; 2]),
        ] {
            let decide = |is_rejected| decide_unbinding(&binding_state, is_rejected);
            assert_eq!([false, true].map(decide), expected, "{binding_state:?}");
        }
    }
}
