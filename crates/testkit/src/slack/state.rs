//! The workspace's state. Messages are stored as the JSON that Slack would return.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::call::{Call, array_items, str_or_empty};
use super::fixture_ids::{GENERAL, OWNER, STRANGER};
use super::limits::RateLimits;
use super::sockets::Sockets;
use crate::platform::transcriber::VOICE_MEDIA_TYPE;
use crate::platform::{File, Ping};

/// The app is created from this, so it has no other scopes and receives no other events.
pub const MANIFEST: &str = include_str!("../../../../deploy/slack-app-manifest.json");

pub(super) type ApiResult = Result<Value, &'static str>;

pub struct SimState {
    pub calls: Vec<Call>,
    pub scopes: BTreeSet<String>,
    /// The conversations that the bot is in.
    pub joined: BTreeSet<String>,
    /// Each applies to the next call of its method.
    pub faults: Vec<(&'static str, FaultKind)>,
    /// Every request is answered with 503.
    pub is_down: bool,
    /// The file host answers 200 with its login page.
    pub files_need_login: bool,
    /// A file that `chat.update` attaches is not shared with the conversation.
    pub keeps_attached_files_private: bool,
    /// As in a Slack Connect channel, whose messages hold only the ids of their files.
    pub is_externally_shared: bool,
    /// While it is `true`, the file host does not respond to an upload.
    pub uploads_paused: tokio::sync::watch::Sender<bool>,
    /// The app is an agent in a workspace that has the feature. The manifest alone does not make it one.
    pub has_agent_sessions: bool,
    pub rejects_tables: bool,
    /// By thread. The status of an agent session, or else of an assistant.
    pub thread_statuses: BTreeMap<String, String>,
    /// By thread. Each agent session has an entry.
    pub thread_titles: BTreeMap<String, String>,
    pub sockets: Sockets,
    pub(super) base_url: String,
    pub(super) rate_limits: RateLimits,
    pub(super) messages: Vec<StoredMessage>,
    pub(super) files: BTreeMap<String, Upload>,
    /// The channel and remaining uses of each slash command response URL.
    pub(super) response_urls: Vec<(String, u32)>,
    pub(super) violations: Vec<String>,
    last_ts_micros: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The call is executed, and the connection is dropped.
    DropResponse,
    /// The call is executed, and the response is `internal_error`.
    FailAfterProcessing,
    Reject(&'static str),
    RateLimit(Duration),
    /// A 429 from a proxy in front of Slack, with no retry delay.
    HtmlRateLimit,
}

pub(super) struct StoredMessage {
    pub channel: String,
    pub json: Value,
    pub ephemeral: bool,
    pub mentions: Vec<Ping>,
    pub has_link_preview: bool,
}

impl StoredMessage {
    pub(super) fn new(channel: &str, json: Value) -> Self {
        Self { channel: channel.to_owned(), json, ephemeral: false, mentions: Vec::new(), has_link_preview: false }
    }

    pub(super) fn ts(&self) -> &str {
        str_or_empty(&self.json["ts"])
    }

    /// The thread that it is a reply in.
    pub(super) fn thread(&self) -> Option<&str> {
        self.json["thread_ts"].as_str()
    }
}

pub(super) struct Upload {
    pub file: File,
    pub length: usize,
    pub complete: bool,
    /// The channel whose members can open it.
    pub shared_in: Option<String>,
}

impl SimState {
    pub(super) fn new(base_url: String) -> Self {
        Self {
            calls: Vec::new(),
            scopes: read_manifest_list("/oauth_config/scopes/bot"),
            joined: [GENERAL.to_owned(), dm_channel_id(OWNER), dm_channel_id(STRANGER)].into(),
            faults: Vec::new(),
            is_down: false,
            files_need_login: false,
            keeps_attached_files_private: false,
            uploads_paused: Default::default(),
            is_externally_shared: false,
            has_agent_sessions: false,
            rejects_tables: false,
            thread_statuses: BTreeMap::new(),
            thread_titles: BTreeMap::new(),
            sockets: Sockets::default(),
            base_url,
            rate_limits: RateLimits::default(),
            messages: Vec::new(),
            files: BTreeMap::new(),
            response_urls: Vec::new(),
            violations: Vec::new(),
            last_ts_micros: 0,
        }
    }

    /// Returns the number of calls to `method`.
    pub fn count_calls(&self, method: &str) -> usize {
        self.calls.iter().filter(|call| call.method == method).count()
    }

    pub(super) fn next_ts(&mut self) -> String {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("the clock is set").as_micros();
        self.last_ts_micros = now.max(self.last_ts_micros + 1);
        format!("{}.{:06}", self.last_ts_micros / 1_000_000, self.last_ts_micros % 1_000_000)
    }

    pub(super) fn find_message(&self, channel: &str, ts: &str) -> Option<usize> {
        self.messages.iter().position(|message| message.channel == channel && message.ts() == ts && !message.ephemeral)
    }

    pub(super) fn replies(&self, channel: &str, root: &str) -> impl Iterator<Item = &StoredMessage> {
        self.messages
            .iter()
            .filter(move |message| message.channel == channel && message.thread() == Some(root) && !message.ephemeral)
    }

    /// Returns `message` as Slack serializes it: a thread root includes its reply metadata.
    pub(super) fn message_json(&self, message: &StoredMessage) -> Value {
        let mut json = message.json.clone();
        if let Some(last) = self.replies(&message.channel, message.ts()).last() {
            json["reply_count"] = self.replies(&message.channel, message.ts()).count().into();
            (json["thread_ts"], json["latest_reply"]) = (message.ts().into(), last.ts().into());
        }
        json
    }

    pub(super) fn publish_message(&mut self, message: StoredMessage) {
        self.dispatch_event(&message.channel, message.json.clone());
        self.messages.push(message);
    }

    pub(super) fn modify_message(&mut self, index: usize, change: impl FnOnce(&mut Value)) {
        let (channel, before) = (self.messages[index].channel.clone(), self.message_json(&self.messages[index]));
        change(&mut self.messages[index].json);
        let (after, ts) = (self.message_json(&self.messages[index]), self.next_ts());
        let event = json!({ "subtype": "message_changed", "hidden": true, "ts": ts, "message": after, "previous_message": before });
        self.dispatch_event(&channel, event);
    }

    pub(super) fn remove_message(&mut self, index: usize) {
        let message = &self.messages[index];
        if self.replies(&message.channel, message.ts()).next().is_some() {
            let tombstone_text = "This message was deleted.";
            let tombstone = json!({ "type": "message", "subtype": "tombstone", "user": "USLACKBOT", "text": tombstone_text, "ts": message.ts() });
            return self.modify_message(index, |json| *json = tombstone);
        }
        let (StoredMessage { channel, json, .. }, ts) = (self.messages.remove(index), self.next_ts());
        let event = json!({ "subtype": "message_deleted", "hidden": true, "ts": ts, "deleted_ts": json["ts"], "previous_message": json });
        self.dispatch_event(&channel, event);
    }

    pub(super) fn is_subscribed_to(event: &str) -> bool {
        read_manifest_list("/settings/event_subscriptions/bot_events").contains(event)
    }

    fn dispatch_event(&mut self, channel: &str, mut event: Value) {
        let (kind, name) =
            if channel.starts_with('D') { ("im", "message.im") } else { ("channel", "message.channels") };
        if self.joined.contains(channel) && Self::is_subscribed_to(name) {
            (event["type"], event["channel"], event["channel_type"]) = ("message".into(), channel.into(), kind.into());
            event["event_ts"] = event["ts"].clone();
            self.sockets.send_event(event);
        }
    }

    /// Returns the file object as it appears in a message.
    pub(super) fn file_json(&self, id: &str) -> Value {
        let File { name, media_type, bytes } = &self.files[id].file;
        let url = format!("{}/files-pri/{id}", self.base_url);
        let subtype = (media_type == VOICE_MEDIA_TYPE).then_some("slack_audio");
        let shares =
            self.files[id].shared_in.as_ref().map_or(json!({}), |channel| json!({ "public": { channel: [] } }));
        json!({ "id": id, "shares": shares, "subtype": subtype, "name": name, "mimetype": media_type, "size": bytes.len(), "mode": "hosted", "url_private": url })
    }
}

impl fmt::Display for SimState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Call { method, arguments, error } in &self.calls {
            writeln!(out, "{method} {:.160} -> {}", arguments.to_string(), error.as_deref().unwrap_or("ok"))?;
        }
        for message @ StoredMessage { channel, json, .. } in &self.messages {
            writeln!(
                out,
                "{channel} {:?} {} {}: {:.300}",
                message.thread(),
                message.ts(),
                json["user"],
                json["text"].to_string()
            )?;
        }
        Ok(())
    }
}

fn read_manifest_list(pointer: &str) -> BTreeSet<String> {
    let manifest: Value = serde_json::from_str(MANIFEST).expect("the manifest is JSON");
    array_items(manifest.pointer(pointer).expect("the manifest has the list"))
        .map(|item| str_or_empty(item).to_owned())
        .collect()
}

pub(super) fn dm_channel_id(user: &str) -> String {
    format!("D{}", &user[1..])
}
