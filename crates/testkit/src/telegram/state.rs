//! The simulator's state.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Write;
use std::time::{Instant, SystemTime};

use serde_json::{Value, json};

use super::call::Call;
use super::chat::{Chat, Message};
use super::fault_rule::FaultRule;
use super::fixture_ids::{BOT, BOT_NAME, FORUM, GROUP, OWNER, STRANGER, username};

#[derive(Debug)]
pub struct SimState {
    pub chats: BTreeMap<i64, Chat>,
    /// The updates that the bot has not confirmed.
    pub updates: VecDeque<Value>,
    /// May be set to any value while no update is pending, as Telegram does after a week without updates.
    pub next_update: i64,
    pub calls: Vec<Call>,
    pub callback_queries: Vec<CallbackQuery>,
    pub commands: Vec<Value>,
    pub webhook: Option<String>,
    pub token_revoked: bool,
    pub privacy_mode: bool,
    /// BotFather's Threaded Mode.
    pub has_private_topics: bool,
    /// `false` for a server older than Bot API 10.1, which ignores the parameter.
    pub has_rich_messages: bool,
    pub fault_rules: Vec<FaultRule>,
    pub(super) violations: Vec<String>,
    pub(super) polling: Polling,
    /// The chat and time of each accepted post and edit.
    pub(super) send_times: Vec<(i64, Instant)>,
    /// The retry deadline of each chat that received a 429.
    pub(super) retry_deadlines: BTreeMap<i64, Instant>,
}

#[derive(Debug)]
pub struct CallbackQuery {
    pub chat: i64,
    pub topic: Option<i64>,
    /// Empty if the query was answered without text.
    pub answer: Option<String>,
}

#[derive(Debug, Default)]
pub(super) struct Polling {
    /// The call that is waiting for updates.
    pub pending_call: Option<usize>,
    /// The call whose connection must be dropped.
    pub call_to_drop: Option<usize>,
    pub previous: Option<(i64, Instant)>,
    pub allowed_updates: Vec<Value>,
}

impl SimState {
    pub(super) fn new() -> Self {
        Self {
            chats: [FORUM, GROUP, OWNER, STRANGER].map(|id| (id, Chat::new(id, id == FORUM))).into(),
            updates: VecDeque::new(),
            next_update: 600_000_000,
            calls: Vec::new(),
            callback_queries: Vec::new(),
            commands: Vec::new(),
            webhook: None,
            token_revoked: false,
            privacy_mode: true,
            has_private_topics: false,
            has_rich_messages: true,
            fault_rules: Vec::new(),
            violations: Vec::new(),
            polling: Polling::default(),
            send_times: Vec::new(),
            retry_deadlines: BTreeMap::new(),
        }
    }

    pub fn chat_mut(&mut self, id: i64) -> &mut Chat {
        self.chats.get_mut(&id).expect("there is such a chat")
    }

    pub fn calls_to(&self, method: &str) -> Vec<Call> {
        self.calls.iter().filter(|call| call.method == method).cloned().collect()
    }

    /// Returns the message's id.
    pub(super) fn add_message(&mut self, chat: i64, message: Message) -> i64 {
        let chat = self.chat_mut(chat);
        chat.last_message += 1;
        let date = SystemTime::UNIX_EPOCH.elapsed().expect("it is after 1970").as_secs();
        chat.messages.insert(chat.last_message, Message { id: chat.last_message, date, ..message });
        chat.last_message
    }

    /// Adds a service message. The bot receives an update even if it caused the message.
    pub(super) fn add_service_message(&mut self, chat: i64, topic: Option<i64>, from: i64, payload: Value) -> i64 {
        let id = self.add_message(chat, Message { from, topic, extra: payload, ..Message::default() });
        self.push_update("message", self.chats[&chat].message_json(id));
        id
    }

    /// Queues an update for a user's message, unless privacy mode hides it.
    pub(super) fn deliver_user_message(&mut self, kind: &str, chat: i64, id: i64) {
        let (chat, mention) = (&self.chats[&chat], format!("@{BOT_NAME}"));
        let (message, json) = (&chat.messages[&id], chat.message_json(id));
        let is_for_bot = message.text().contains(&mention) || json["reply_to_message"]["from"]["id"] == BOT;
        if chat.id > 0 || chat.bot_is_admin || !self.privacy_mode || is_for_bot {
            self.push_update(kind, json);
        }
    }

    pub(super) fn push_update(&mut self, kind: &str, payload: Value) {
        if self.polling.allowed_updates.is_empty() || self.polling.allowed_updates.iter().any(|allowed| allowed == kind)
        {
            self.updates.push_back(json!({ "update_id": self.next_update, kind: payload }));
            self.next_update += 1;
        }
    }

    pub(super) fn transcript(&self) -> String {
        let mut out = String::new();
        let truncate = |text: &str| text.chars().take(300).collect::<String>();
        for chat in self.chats.values() {
            for Message { id, from, topic, text, extra, .. } in chat.messages.values() {
                let payload =
                    if text.plain.is_empty() { extra.to_string() } else { format!("{:?}", truncate(&text.plain)) };
                let _ = writeln!(out, "{} {topic:?} #{id} {}: {payload}", chat.id, username(*from));
            }
        }
        for Call { method, params, response: answer, received_at, .. } in &self.calls {
            let outcome = answer.as_ref().map(|answer| answer.get("description").unwrap_or(&answer["ok"]).to_string());
            let _ = writeln!(
                out,
                "{:.1?} {method} {} -> {outcome:?}",
                *received_at - self.calls[0].received_at,
                truncate(&params.to_string())
            );
        }
        out
    }
}
