//! A bot, an owner and an unauthorized user, newly registered on a homeserver, and a room that they share.

use std::sync::{Mutex, OnceLock};

use serde_json::{Value, json};

use super::client::{Client, string_or_empty};
use super::crypto_client::CryptoClient;
use super::homeserver::Homeserver;
use super::proxy::Proxy;
use super::view;
use crate::platform::transcriber::VOICE_MEDIA_TYPE;
use crate::platform::{
    ConversationId, Feature, File, MessageDraft, MessageId, ObservedMessage, Ping, Platform, PlatformFault, TestUser,
};

const BOT_NAME: &str = "Threadbound";

pub struct Matrix {
    pub bot: Client,
    pub owner: Client,
    pub stranger: Client,
    pub proxy: Proxy,
    room: String,
    /// The DM rooms with the owner and with the unauthorized user.
    direct_rooms: [OnceLock<String>; 2],
    /// The user, target message and key of each reaction sent.
    reactions: Mutex<Vec<(TestUser, MessageId, String)>>,
    simulator: Option<Homeserver>,
    /// Its channel and its DMs are encrypted.
    is_encrypted: bool,
}

impl Matrix {
    /// Starts a dedicated simulated homeserver.
    pub fn start() -> Self {
        let simulator = Homeserver::start();
        let matrix = Self::connect(&simulator.server.base_url);
        Self { simulator: Some(simulator), ..matrix }
    }

    /// Uses the homeserver at `base_url`, which must allow open registration.
    pub fn connect(base_url: &str) -> Self {
        let [bot, owner, stranger] = ["bot", "owner", "stranger"].map(|name| Client::register(base_url, name));
        let room = owner.create_room(&[&bot, &stranger], false);
        bot.join(&room);
        stranger.join(&room);
        let (direct_rooms, reactions, simulator, is_encrypted) = Default::default();
        Self {
            bot,
            owner,
            stranger,
            proxy: Proxy::start(base_url),
            room,
            direct_rooms,
            reactions,
            simulator,
            is_encrypted,
        }
    }

    /// Gives the users' devices keys. The rooms stay unencrypted.
    pub fn with_crypto(self, crypto: &'static CryptoClient) -> Self {
        Self { owner: self.owner.with_crypto(crypto), stranger: self.stranger.with_crypto(crypto), ..self }
    }

    /// Any plaintext from the bot is then a violation.
    pub fn with_encrypted_rooms(self) -> Self {
        self.owner.enable_encryption(&self.room);
        self.proxy.forbid_plaintext();
        Self { is_encrypted: true, ..self }
    }

    /// The keys of the bot's current reactions to `message`, oldest first.
    pub fn list_bot_reactions(&self, conversation: &str, message: &str) -> Vec<String> {
        let timeline = self.owner.timeline(split_conversation(conversation).0);
        let is_bot_reaction = |event: &&Value| {
            event["sender"] == self.bot.id && view::related_event_id(event, "m.annotation") == Some(message)
        };
        let reactions = view::unredacted_events(&timeline).into_iter().filter(is_bot_reaction);
        reactions.map(|event| string_or_empty(&event["content"]["m.relates_to"]["key"])).collect()
    }

    /// Acts as a restart of a homeserver that keeps transaction ids only in memory.
    pub fn forget_transaction_ids(&self) {
        self.simulator.as_ref().expect("the homeserver is simulated").forget_transaction_ids();
    }

    fn client(&self, user: TestUser) -> &Client {
        if user == TestUser::Owner { &self.owner } else { &self.stranger }
    }

    /// Returns a client that is a member of `room`.
    fn member_client(&self, room: &str) -> &Client {
        let is_stranger_room =
            self.direct_rooms[TestUser::Unauthorized as usize].get().is_some_and(|direct| direct == room);
        if is_stranger_room { &self.stranger } else { &self.owner }
    }

    /// The bot's messages, each with its revisions from first to last.
    fn list_bot_messages(&self, conversation: &str) -> Vec<(MessageId, Vec<Value>)> {
        let (room, root) = split_conversation(conversation);
        let timeline = self.member_client(room).timeline(room);
        let events = view::unredacted_events(&timeline);
        let is_post = |event: &&&Value| {
            let is_message = event["type"] == "m.room.message" && view::related_event_id(event, "m.replace").is_none();
            is_message && event["sender"] == self.bot.id && view::related_event_id(event, "m.thread") == root
        };
        let post = |event: &&Value| {
            (string_or_empty(&event["event_id"]), view::revisions(&events, event).into_iter().cloned().collect())
        };
        events.iter().filter(is_post).map(post).collect()
    }

    fn to_observed_message(&self, id: MessageId, revisions: &[Value]) -> ObservedMessage {
        let content = latest_content(revisions);
        let (message_text, choices) = view::text_and_choices(content);
        let names = [
            (Ping::User(TestUser::Owner), &*self.owner.id),
            (Ping::User(TestUser::Unauthorized), &self.stranger.id),
            (Ping::Group, "@room"),
        ];
        let is_mentioned = |name: &str| {
            revisions.iter().any(|revision| view::notifies(revision, name)) || view::has_pill(content, name)
        };
        let file = self.owner.download_file(content).map(|bytes| File {
            name: string_or_empty(&content["filename"]),
            media_type: string_or_empty(&content["info"]["mimetype"]),
            bytes,
        });
        ObservedMessage {
            id,
            text: message_text,
            buttons: choices.into_iter().map(|(_, label)| label).collect(),
            files: file.into_iter().collect(),
            pings: names.into_iter().filter(|(_, name)| is_mentioned(name)).map(|(ping, _)| ping).collect(),
            has_link_preview: view::has_link_preview(content),
        }
    }
}

/// Returns the room and the thread root.
fn split_conversation(conversation: &str) -> (&str, Option<&str>) {
    conversation.split_once('/').map_or((conversation, None), |(room, root)| (room, Some(root)))
}

fn latest_content(revisions: &[Value]) -> &Value {
    let last = revisions.last().expect("a message has content");
    last.get("m.new_content").unwrap_or(last)
}

impl Platform for Matrix {
    fn name(&self) -> &'static str {
        "matrix"
    }

    fn get_account_config(&self) -> Value {
        json!({ "token": self.bot.token, "apiBase": self.proxy.base_url(), "allowFrom": [self.owner.id] })
    }

    fn get_unsupported_features(&self) -> &'static [Feature] {
        if self.is_encrypted {
            return &[Feature::NativeCommands, Feature::Titles, Feature::SlashPrefix, Feature::Plaintext];
        }
        &[Feature::NativeCommands, Feature::Titles, Feature::SlashPrefix]
    }

    fn is_bot_online(&self) -> Option<bool> {
        Some(self.proxy.has_open_poll())
    }

    fn get_test_channel(&self) -> ConversationId {
        self.room.clone()
    }

    /// The bot is only invited.
    fn open_direct_chat(&self, user: TestUser) -> ConversationId {
        let create_room = || {
            let room = self.client(user).create_room(&[&self.bot], true);
            if self.is_encrypted {
                self.client(user).enable_encryption(&room);
            }
            room
        };
        self.direct_rooms[user as usize].get_or_init(create_room).clone()
    }

    fn find_thread_for(&self, message: &str) -> Option<ConversationId> {
        let exists = self
            .owner
            .timeline(&self.room)
            .iter()
            .any(|event| view::related_event_id(event, "m.thread") == Some(message));
        exists.then(|| format!("{}/{message}", self.room))
    }

    fn send(
        &self,
        from: TestUser,
        conversation: &str,
        MessageDraft { text, mentions_bot, mentions_other_user, reply_to, file }: &MessageDraft,
    ) -> MessageId {
        let ((room, root), client) = (split_conversation(conversation), self.client(from));
        let mut content = json!({ "msgtype": "m.text", "body": text, "m.mentions": {} });
        let other_user = mentions_other_user.then_some((&self.stranger.id, "stranger"));
        if let Some((id, name)) = mentions_bot.then_some((&self.bot.id, BOT_NAME)).or(other_user) {
            let pill = format!("<a href=\"https://matrix.to/#/{id}\">{name}</a>");
            content["body"] = format!("{name}: {text}").into();
            content["format"] = "org.matrix.custom.html".into();
            content["formatted_body"] = format!("{pill}: {}", text.replace('&', "&amp;").replace('<', "&lt;")).into();
            content["m.mentions"]["user_ids"] = json!([id]);
        }
        if let Some(File { name, media_type, bytes }) = file {
            content["msgtype"] = if media_type.starts_with("image/") { "m.image" } else { "m.file" }.into();
            if self.is_encrypted {
                content["file"] = client.upload_encrypted(bytes);
            } else {
                content["url"] = client.upload(media_type, bytes).into();
            }
            content["info"] = json!({ "mimetype": media_type, "size": bytes.len() });
            if media_type == VOICE_MEDIA_TYPE {
                (content["msgtype"], content["org.matrix.msc3245.voice"]) = ("m.audio".into(), json!({}));
            }
            let field = if content["body"] == "" { "body" } else { "filename" };
            content[field] = json!(name);
        }
        if let Some(root) = root {
            content["m.relates_to"] =
                json!({ "rel_type": "m.thread", "event_id": root, "is_falling_back": reply_to.is_none() });
        }
        if let Some(reply_target) = reply_to.as_deref().or(root) {
            content["m.relates_to"]["m.in_reply_to"] = json!({ "event_id": reply_target });
        }
        client.send(room, "m.room.message", &content)
    }

    fn edit(&self, conversation: &str, message: &str, text: &str) {
        let content = json!({
            "msgtype": "m.text",
            "body": format!("* {text}"),
            "m.new_content": { "msgtype": "m.text", "body": text },
            "m.relates_to": { "rel_type": "m.replace", "event_id": message },
        });
        self.owner.send(split_conversation(conversation).0, "m.room.message", &content);
    }

    fn delete(&self, conversation: &str, message: &str) {
        self.owner.redact(split_conversation(conversation).0, message);
    }

    fn rename(&self, _: &str, _: &str) {
        unreachable!("threads have no titles");
    }

    /// Sends a reaction, or a reply if the choice has no reaction key or this user has already used it.
    fn click_labeled_button(&self, user: TestUser, conversation: &str, message: &str, label: &str) {
        let (_, revisions) = self
            .list_bot_messages(conversation)
            .into_iter()
            .find(|(id, _)| id == message)
            .expect("the message is there");
        let mut choices = revisions
            .iter()
            .rev()
            .flat_map(|revision| view::text_and_choices(revision.get("m.new_content").unwrap_or(revision)).1);
        let (key, _) =
            choices.find(|(_, choice_label)| choice_label == label).expect("the message has had this choice");
        let reaction = (user, message.to_owned(), key.clone());
        let mut reactions = self.reactions.lock().expect("no test has failed");
        if key.starts_with('(') || reactions.contains(&reaction) {
            let number: String = key.chars().filter(char::is_ascii_digit).collect();
            self.send(
                user,
                conversation,
                &MessageDraft { reply_to: Some(message.into()), ..MessageDraft::text(&number) },
            );
        } else {
            reactions.push(reaction);
            let relation = json!({ "rel_type": "m.annotation", "event_id": message, "key": key });
            self.client(user).send(
                split_conversation(conversation).0,
                "m.reaction",
                &json!({ "m.relates_to": relation }),
            );
        }
    }

    fn run_command(&self, _: &str, _: &str) {
        unreachable!("clients list no commands of a bot's");
    }

    fn read_bot_messages(&self, conversation: &str) -> Vec<ObservedMessage> {
        self.list_bot_messages(conversation)
            .into_iter()
            .map(|(id, revisions)| self.to_observed_message(id, &revisions))
            .collect()
    }

    fn has_queued_reaction(&self, conversation: &str, message: &str) -> bool {
        !self.list_bot_reactions(conversation, message).is_empty()
    }

    fn get_title(&self, _: &str) -> String {
        unreachable!("threads have no titles");
    }

    fn list_mention_syntax(&self) -> Vec<String> {
        let id = &self.stranger.id;
        vec![
            "@room".into(),
            id.clone(),
            format!("[them](https://matrix.to/#/{id})"),
            format!("<a/href=\"https://matrix.to/#/{id}\">them</a>"),
        ]
    }

    fn list_violations(&self) -> Vec<String> {
        self.proxy.violations()
    }

    fn inject(&self, fault: PlatformFault) {
        self.proxy.inject(fault);
    }

    fn has_pending_fault(&self) -> bool {
        self.proxy.has_pending_faults()
    }

    fn format_transcript(&self) -> String {
        self.owner.transcript()
    }
}
