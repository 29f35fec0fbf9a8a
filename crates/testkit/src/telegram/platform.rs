//! The [`Platform`] implementation for the Telegram simulator. Its channel is a forum's General topic.

use serde_json::{Value, json};

use super::chat::{Media, Message, Upload};
use super::fault_rule::{FaultKind, FaultRule};
use super::fixture_ids::{BOT, BOT_NAME, FORUM, OWNER, STRANGER, TOKEN, username};
use super::handle::Telegram;
use super::user_actions::{Post, parse_conversation};
use crate::platform::{
    ConversationId, Feature, MessageDraft, MessageId, ObservedMessage, Ping, Platform, PlatformFault, TestUser,
};

fn user_id(user: TestUser) -> i64 {
    if user == TestUser::Owner { OWNER } else { STRANGER }
}

fn parse_message_id(message: &str) -> i64 {
    message.parse().expect("a message's id is a number")
}

fn to_observed_message(message: &Message) -> ObservedMessage {
    let to_ping = |&id| Ping::User(if id == OWNER { TestUser::Owner } else { TestUser::Unauthorized });
    ObservedMessage {
        id: message.id.to_string(),
        text: message.text().to_owned(),
        buttons: message.buttons().filter_map(|button| button["text"].as_str().map(Into::into)).collect(),
        files: message.upload.iter().map(|upload| upload.file.clone()).collect(),
        pings: message.mentioned_ids.iter().map(to_ping).collect(),
        has_link_preview: message.has_link_preview,
    }
}

impl Platform for Telegram {
    fn name(&self) -> &'static str {
        "telegram"
    }

    fn get_account_config(&self) -> Value {
        json!({ "token": TOKEN, "apiBase": self.api_base(), "allowFrom": [OWNER] })
    }

    fn get_unsupported_features(&self) -> &'static [Feature] {
        &[Feature::Deduplication, Feature::Deletions, Feature::History]
    }

    fn is_bot_online(&self) -> Option<bool> {
        Some(self.inspect(|state| state.polling.pending_call.is_some()))
    }

    fn get_test_channel(&self) -> ConversationId {
        FORUM.to_string()
    }

    fn open_direct_chat(&self, user: TestUser) -> ConversationId {
        user_id(user).to_string()
    }

    /// Topics are not linked to messages, so this returns the first topic created after `message`.
    fn find_thread_for(&self, message: &str) -> Option<ConversationId> {
        self.inspect(|state| {
            state.chats[&FORUM].topics.range(parse_message_id(message)..).next().map(|(id, _)| format!("{FORUM}:{id}"))
        })
    }

    fn send(
        &self,
        from: TestUser,
        conversation: &str,
        MessageDraft { text, mentions_bot, mentions_other_user, reply_to, file }: &MessageDraft,
    ) -> MessageId {
        let upload = file.clone().map(|file| {
            let media = match file.media_type.as_str() {
                "image/jpeg" => Media::Photo,
                "audio/ogg" => Media::Voice,
                _ => Media::Document,
            };
            Upload { media, file }
        });
        let mentioned = mentions_bot.then_some(BOT).or(mentions_other_user.then_some(STRANGER));
        let text = mentioned.map(|user| format!("@{} ", username(user))).unwrap_or_default() + text;
        let post = Post {
            from: user_id(from),
            text,
            upload,
            album: None,
            reply_to: reply_to.as_deref().map(parse_message_id),
        };
        self.send_post(conversation, post).to_string()
    }

    fn edit(&self, conversation: &str, message: &str, text: &str) {
        self.edit_message(conversation, parse_message_id(message), text);
    }

    /// The bot receives no update.
    fn delete(&self, conversation: &str, message: &str) {
        self.update(|state| {
            state.chat_mut(parse_conversation(conversation).0).messages.remove(&parse_message_id(message))
        });
    }

    fn rename(&self, thread: &str, title: &str) {
        let (chat, topic) = parse_conversation(thread);
        self.update(|state| state.rename_topic(chat, topic.expect("it is a topic"), OWNER, title));
    }

    fn click_labeled_button(&self, user: TestUser, conversation: &str, message: &str, label: &str) {
        self.click_button(user_id(user), conversation, parse_message_id(message), label);
    }

    fn run_command(&self, conversation: &str, command: &str) {
        let entry = command.replace([' ', '-'], "_");
        let is_listed = || self.inspect(|state| state.commands.iter().any(|listed| listed["command"] == entry));
        crate::wait::wait_until(&format!("/{entry} is in the menu"), is_listed);
        self.send_post(conversation, Post::text(&format!("/{entry}@{BOT_NAME}")));
    }

    fn read_bot_messages(&self, conversation: &str) -> Vec<ObservedMessage> {
        let (chat, topic) = parse_conversation(conversation);
        self.inspect(|state| {
            let is_bot_message =
                |message: &&Message| message.from == BOT && message.topic == topic && !message.text().is_empty();
            let queries = state
                .callback_queries
                .iter()
                .enumerate()
                .filter(|(_, query)| (query.chat, query.topic) == (chat, topic));
            let alerts = queries.filter_map(|(index, query)| {
                let text = query.answer.clone().filter(|text| !text.is_empty())?;
                Some(ObservedMessage { id: format!("alert {index}"), text, ..ObservedMessage::default() })
            });
            state.chats[&chat].messages.values().filter(is_bot_message).map(to_observed_message).chain(alerts).collect()
        })
    }

    fn has_queued_reaction(&self, conversation: &str, message: &str) -> bool {
        self.inspect(|state| {
            state.chats[&parse_conversation(conversation).0].messages[&parse_message_id(message)].reaction.is_some()
        })
    }

    fn get_title(&self, thread: &str) -> String {
        let (chat, topic) = parse_conversation(thread);
        self.inspect(|state| state.chats[&chat].topics[&topic.expect("it is a topic")].name.clone())
    }

    fn list_mention_syntax(&self) -> Vec<String> {
        vec![format!("@{}", username(STRANGER)), format!("tg://user?id={STRANGER}")]
    }

    fn list_violations(&self) -> Vec<String> {
        self.inspect(|state| state.violations.clone())
    }

    fn inject(&self, fault: PlatformFault) {
        match fault {
            PlatformFault::DropResponse => self.inject_fault(FaultRule::on("sendMessage", FaultKind::DropResponse)),
            PlatformFault::RateLimit(retry_after) => {
                self.inject_fault(FaultRule::on("sendMessage", FaultKind::RateLimit(retry_after)))
            }
            PlatformFault::DropConnection => {
                self.update(|state| state.polling.call_to_drop = state.polling.pending_call)
            }
            PlatformFault::DiscardMissedEvents => self.update(|state| state.updates.clear()),
        }
    }

    fn has_pending_fault(&self) -> bool {
        self.inspect(|state| state.fault_rules.iter().any(|rule| rule.remaining_triggers > 0))
    }

    fn format_transcript(&self) -> String {
        self.inspect(super::SimState::transcript)
    }
}
