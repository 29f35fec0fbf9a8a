//! Maps recent messages to their conversations: a redacted message loses its thread relation with its text.
//!
//! The index is not stored, because the gateway fetches every queued prompt again after a restart.

use std::collections::BTreeMap;

use threadbound_core::id::{ConversationId, MessageId};

const GENERATION_SIZE: usize = 5000;

#[derive(Default)]
pub(super) struct MessageIndex {
    current: BTreeMap<MessageId, ConversationId>,
    previous: BTreeMap<MessageId, ConversationId>,
    has_evicted: bool,
}

impl MessageIndex {
    pub(super) fn insert(&mut self, message: MessageId, conversation: ConversationId) {
        if self.current.len() >= GENERATION_SIZE {
            self.has_evicted |= !self.previous.is_empty();
            self.previous = std::mem::take(&mut self.current);
        }
        self.current.insert(message, conversation);
    }

    pub(super) fn find_conversation(&self, message: &MessageId) -> Option<&ConversationId> {
        self.current.get(message).or_else(|| self.previous.get(message))
    }

    /// Whether messages were evicted since the last call. Their deletion would go unnoticed.
    pub(super) fn take_has_evicted(&mut self) -> bool {
        std::mem::take(&mut self.has_evicted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_is_evicted_without_a_report() {
        let (mut index, first) = (MessageIndex::default(), MessageId::from("0"));
        for number in 0..=2 * GENERATION_SIZE {
            index.insert(number.to_string().into(), "thread".into());
            let is_last = number == 2 * GENERATION_SIZE;
            assert_eq!((index.find_conversation(&first).is_none(), index.take_has_evicted()), (is_last, is_last));
        }
        assert!(!index.take_has_evicted());
    }
}
