//! Slack as the conformance suite drives it. A thread is `channel:ts`.

use serde_json::{Value, json};

use super::blocks;
use super::call::{array_items, str_or_empty};
use super::fixture_ids::{APP_TOKEN, BOT, BOT_TOKEN, GENERAL, GROUP, OWNER, STRANGER};
use super::handle::Slack;
use super::state::{FaultKind, StoredMessage, dm_channel_id};
use super::user_actions::{encode_user_text, split_conversation};
use crate::platform::{
    ConversationId, Feature, MessageDraft, MessageId, ObservedMessage, Platform, PlatformFault, TestUser,
};

fn user_id(user: TestUser) -> &'static str {
    match user {
        TestUser::Owner => OWNER,
        TestUser::Unauthorized => STRANGER,
    }
}

impl Platform for Slack {
    fn name(&self) -> &'static str {
        "slack"
    }

    fn get_account_config(&self) -> Value {
        json!({ "token": BOT_TOKEN, "appToken": APP_TOKEN, "apiBase": self.api_base(), "allowFrom": [OWNER] })
    }

    fn get_unsupported_features(&self) -> &'static [Feature] {
        &[Feature::Titles, Feature::SlashPrefix]
    }

    fn is_bot_online(&self) -> Option<bool> {
        Some(self.lock_state().sockets.connected_count() > 0)
    }

    fn get_test_channel(&self) -> ConversationId {
        GENERAL.into()
    }

    fn open_direct_chat(&self, user: TestUser) -> ConversationId {
        dm_channel_id(user_id(user))
    }

    fn find_thread_for(&self, message: &str) -> Option<ConversationId> {
        self.lock_state().replies(GENERAL, message).next().map(|_| format!("{GENERAL}:{message}"))
    }

    fn send(&self, from: TestUser, conversation: &str, draft: &MessageDraft) -> MessageId {
        self.lock_state().send_message(user_id(from), conversation, draft)
    }

    fn edit(&self, conversation: &str, message: &str, text: &str) {
        let mut state = self.lock_state();
        let (index, ts) = (state.message_index(conversation, message), state.next_ts());
        state.modify_message(index, |json| {
            (json["text"], json["edited"]) = (encode_user_text(text).into(), json!({ "user": OWNER, "ts": ts }))
        });
    }

    fn delete(&self, conversation: &str, message: &str) {
        let mut state = self.lock_state();
        let index = state.message_index(conversation, message);
        state.remove_message(index);
    }

    fn rename(&self, _thread: &str, _title: &str) {
        panic!("Slack's threads have no names");
    }

    fn click_labeled_button(&self, user: TestUser, conversation: &str, message: &str, label: &str) {
        self.lock_state().click_button(user_id(user), conversation, message, label);
    }

    fn run_command(&self, conversation: &str, command: &str) {
        self.lock_state().run_slash_command(OWNER, conversation, command.trim_start_matches("acp").trim_start());
    }

    fn read_bot_messages(&self, conversation: &str) -> Vec<ObservedMessage> {
        let (state, (channel, thread)) = (self.lock_state(), split_conversation(conversation));
        let bot_messages = state
            .messages
            .iter()
            .filter(|stored| stored.channel == channel && stored.thread() == thread && stored.json["user"] == BOT);
        let to_observed_message = |stored @ StoredMessage { json, .. }: &StoredMessage| ObservedMessage {
            id: stored.ts().to_owned(),
            text: blocks::render_message(json),
            buttons: blocks::choices(json)
                .map(|(_, choice)| str_or_empty(&choice["text"]["text"]).to_owned())
                .collect(),
            files: array_items(&json["files"])
                .map(|file| state.files[str_or_empty(&file["id"])].file.clone())
                .collect(),
            pings: stored.mentions.clone(),
            has_link_preview: stored.has_link_preview,
        };
        bot_messages.map(to_observed_message).collect()
    }

    fn has_queued_reaction(&self, conversation: &str, message: &str) -> bool {
        let state = self.lock_state();
        array_items(&state.messages[state.message_index(conversation, message)].json["reactions"]).next().is_some()
    }

    fn get_title(&self, _thread: &str) -> String {
        panic!("Slack's threads have no names");
    }

    fn list_mention_syntax(&self) -> Vec<String> {
        let group_mentions = ["<!channel>", "<!here>", "<!everyone>", "@channel", "@here"].map(String::from);
        group_mentions.into_iter().chain([format!("<@{STRANGER}>"), format!("<!subteam^{GROUP}>")]).collect()
    }

    fn list_violations(&self) -> Vec<String> {
        self.lock_state().violations.clone()
    }

    fn inject(&self, fault: PlatformFault) {
        let mut state = self.lock_state();
        match fault {
            PlatformFault::DropResponse => state.faults.push(("chat.postMessage", FaultKind::DropResponse)),
            PlatformFault::RateLimit(retry_after) => {
                state.faults.push(("chat.postMessage", FaultKind::RateLimit(retry_after)))
            }
            PlatformFault::DropConnection => state.sockets.drop_connections(),
            PlatformFault::DiscardMissedEvents => state.sockets.discard_pending_events(),
        }
    }

    fn has_pending_fault(&self) -> bool {
        !self.lock_state().faults.is_empty()
    }

    fn format_transcript(&self) -> String {
        self.lock_state().to_string()
    }
}
