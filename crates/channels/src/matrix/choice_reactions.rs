//! Tracks the number reactions that the bot adds to an approval, so that a user can tap one.

use std::collections::BTreeMap;

use threadbound_core::chat::conversation::Content;
use threadbound_core::id::{ConversationId, MessageId};

/// Only these numbers have an emoji.
const MAX_REACTIONS: usize = 10;

#[derive(Default)]
pub(super) struct ChoiceReactions(BTreeMap<MessageId, MessageReactions>);

struct MessageReactions {
    conversation: ConversationId,
    expected_count: usize,
    /// The bot's reactions by number. `None` if it could not be added, or an earlier process added it.
    added: Vec<Option<MessageId>>,
    /// Users' reactions that have selected a choice.
    used: Vec<MessageId>,
    /// A user cannot add the same reaction twice, so these are removed for the next approval.
    outdated: Vec<MessageId>,
    /// Only a moderator can remove them, and a rejected attempt counts against the rate limit too.
    can_remove_outdated: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Add { number: usize },
    Remove(MessageId),
}

impl ChoiceReactions {
    /// Call it when `message` shows `content`. Returns `true` if there may be new steps.
    pub(super) fn update(&mut self, conversation: &ConversationId, message: &MessageId, content: &Content) -> bool {
        if content.approval.is_some() {
            let reactions = self.0.entry(message.clone()).or_insert_with(|| MessageReactions {
                conversation: conversation.clone(),
                expected_count: 0,
                added: Vec::new(),
                used: Vec::new(),
                outdated: Vec::new(),
                can_remove_outdated: true,
            });
            reactions.expected_count = content.buttons.len().min(MAX_REACTIONS);
            reactions.outdated.append(&mut reactions.used);
        } else if let Some(reactions) = self.0.get_mut(message) {
            // Each change counts against the rate limit, so they stay for the turn's next approval.
            reactions.expected_count = if content.buttons.is_empty() { 0 } else { reactions.added.len() };
        }
        self.0.contains_key(message)
    }

    pub(super) fn remove_message(&mut self, message: &MessageId) {
        self.0.remove(message);
    }

    pub(super) fn record_used(&mut self, message: &MessageId, reaction: MessageId) {
        if let Some(reactions) = self.0.get_mut(message) {
            reactions.used.push(reaction);
        }
    }

    pub(super) fn record_rejected_removal(&mut self, message: &MessageId) {
        if let Some(reactions) = self.0.get_mut(message) {
            reactions.can_remove_outdated = false;
        }
    }

    /// Open approvals come before the cleanup of other messages.
    pub(super) fn get_next_step(&mut self) -> Option<(ConversationId, MessageId, Step)> {
        self.0.retain(|_, reactions| reactions.expected_count > 0 || reactions.added.iter().any(Option::is_some));
        let pending =
            self.0.iter().filter_map(|(message, reactions)| Some((message, reactions, reactions.get_step()?)));
        let (message, reactions, step) = pending.min_by_key(|(_, reactions, _)| reactions.expected_count == 0)?;
        Some((reactions.conversation.clone(), message.clone(), step))
    }

    /// `reaction` is the event that an [`Step::Add`] created.
    pub(super) fn complete_step(&mut self, message: &MessageId, step: &Step, reaction: Option<MessageId>) {
        let Some(reactions) = self.0.get_mut(message) else { return };
        match step {
            Step::Add { .. } => reactions.added.push(reaction),
            Step::Remove(removed) => {
                reactions.outdated.retain(|id| id != removed);
                if let Some(index) = reactions.added.iter().position(|id| id.as_ref() == Some(removed)) {
                    reactions.added.truncate(index);
                }
            }
        }
    }
}

impl MessageReactions {
    fn get_step(&self) -> Option<Step> {
        if let Some(reaction) = self.outdated.first().filter(|_| self.expected_count > 0 && self.can_remove_outdated) {
            return Some(Step::Remove(reaction.clone()));
        }
        if self.added.len() < self.expected_count {
            return Some(Step::Add { number: self.added.len() + 1 });
        }
        self.added[self.expected_count..].iter().flatten().next_back().cloned().map(Step::Remove)
    }
}

#[cfg(test)]
mod tests {
    use threadbound_core::chat::conversation::{Button, ButtonStyle};

    use super::*;

    fn show_and_run(reactions: &mut ChoiceReactions, button_count: usize, is_approval: bool) -> Vec<String> {
        let button = Button { label: "a".into(), command: "b".into(), style: ButtonStyle::Default };
        let approval = is_approval.then(|| "approval".into());
        let content = Content { buttons: vec![button; button_count], approval, ..Content::default() };
        reactions.update(&"room".into(), &"message".into(), &content);
        let run_step = || {
            let (_, message, step) = reactions.get_next_step()?;
            let (description, added) = match &step {
                Step::Add { number } => (format!("+{number}"), Some(number.to_string().into())),
                Step::Remove(id) => (format!("-{id}"), None),
            };
            reactions.complete_step(&message, &step, added);
            Some(description)
        };
        std::iter::from_fn(run_step).collect()
    }

    #[test]
    fn reactions_are_reused_by_the_next_approval_and_removed_at_the_end() {
        let reactions = &mut ChoiceReactions::default();
        assert!(show_and_run(reactions, 1, false).is_empty());
        assert_eq!(show_and_run(reactions, 3, true), ["+1", "+2", "+3"]);
        reactions.record_used(&"message".into(), "tap".into());
        assert!(show_and_run(reactions, 1, false).is_empty());
        assert_eq!(show_and_run(reactions, 2, true), ["-tap", "-3"]);
        reactions.record_rejected_removal(&"message".into());
        reactions.record_used(&"message".into(), "second tap".into());
        assert!(show_and_run(reactions, 2, true).is_empty());
        assert_eq!(show_and_run(reactions, 0, false), ["-2", "-1"]);
        assert!(reactions.0.is_empty());
    }
}
