//! Helpers that act as the owner in a conversation, on any platform.

use super::environment::Harness;
use crate::platform::{ConversationId, Feature, MessageDraft, MessageId, ObservedMessage, Platform, TestUser};
use crate::wait::{WAIT_TIMEOUT, WaitResult, poll_until};

impl<P: Platform> Harness<P> {
    pub fn supports(&self, feature: Feature) -> bool {
        !self.platform.get_unsupported_features().contains(&feature)
    }

    /// Waits until `condition` returns `true` or `Some`. On timeout, panics with the transcript.
    #[track_caller]
    pub fn wait_until<F: WaitResult>(&self, description: &str, condition: impl FnMut() -> F) -> F::Value {
        let Some(value) = poll_until(condition) else {
            panic!(
                "timed out after {WAIT_TIMEOUT:?} waiting until {description}:\n{}",
                self.platform.format_transcript()
            )
        };
        value
    }

    /// Types `!acp spawn ARGUMENTS` in the channel, and returns the thread once the bot has written in it.
    #[track_caller]
    pub fn spawn_thread(&self, arguments: &str) -> ConversationId {
        self.wait_for_thread(
            &self.send_message(&self.platform.get_test_channel(), format!("!acp spawn {arguments}").trim_end()),
        )
    }

    #[track_caller]
    pub fn wait_for_thread(&self, message: &str) -> ConversationId {
        let thread = self.wait_until("a thread is opened", || self.platform.find_thread_for(message));
        self.wait_for_message(&thread, "names the agent", |message| message.text.contains("scripted"));
        thread
    }

    #[track_caller]
    pub fn send_message(&self, conversation: &str, text: &str) -> MessageId {
        self.platform.send(TestUser::Owner, conversation, &MessageDraft::text(text))
    }

    /// Sends `text`, and returns the first bot message that contains `expected` and did not before.
    #[track_caller]
    pub fn send_and_expect(&self, conversation: &str, text: &str, expected: &str) -> ObservedMessage {
        self.run_and_expect(conversation, expected, || drop(self.send_message(conversation, text)))
    }

    /// Runs `action`, and returns the first bot message that contains `expected` and did not before.
    #[track_caller]
    pub fn run_and_expect(&self, conversation: &str, expected: &str, action: impl FnOnce()) -> ObservedMessage {
        let before: Vec<_> = self
            .platform
            .read_bot_messages(conversation)
            .into_iter()
            .filter(|old| old.text.contains(expected))
            .collect();
        action();
        let is_new_match = |message: &ObservedMessage| {
            message.text.contains(expected) && before.iter().all(|old| old.id != message.id)
        };
        self.wait_for_message(conversation, &format!("is new and holds {expected:?}"), is_new_match)
    }

    #[track_caller]
    pub fn wait_for_bot_text(&self, conversation: &str, text: &str) -> ObservedMessage {
        self.wait_for_message(conversation, &format!("holds {text:?}"), |message| message.text.contains(text))
    }

    /// Waits for a bot message that `predicate` accepts, and returns the newest.
    #[track_caller]
    pub fn wait_for_message(
        &self,
        conversation: &str,
        description: &str,
        predicate: impl Fn(&ObservedMessage) -> bool,
    ) -> ObservedMessage {
        self.wait_until(&format!("a message in {conversation} {description}"), || {
            self.platform.read_bot_messages(conversation).into_iter().rfind(&predicate)
        })
    }

    /// The bot's messages, joined by line breaks.
    pub fn bot_text(&self, conversation: &str) -> String {
        self.platform
            .read_bot_messages(conversation)
            .into_iter()
            .map(|message| message.text)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Counts the occurrences of `text` in the bot's messages.
    pub fn count_occurrences(&self, conversation: &str, text: &str) -> usize {
        self.bot_text(conversation).matches(text).count()
    }

    /// Waits for a button whose label contains `label`, and clicks the newest.
    #[track_caller]
    pub fn click_button(&self, user: TestUser, conversation: &str, label: &str) {
        let (message, label) = self.wait_until(&format!("there is a button for {label:?}"), || {
            let mut newest_first = self.platform.read_bot_messages(conversation).into_iter().rev();
            newest_first.find_map(|observed| {
                Some((observed.id, observed.buttons.into_iter().find(|button_label| button_label.contains(label))?))
            })
        });
        self.platform.click_labeled_button(user, conversation, &message, &label);
    }
}
