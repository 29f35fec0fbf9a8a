//! User actions in Slack's client.

use serde_json::{Value, json};

use super::blocks;
use super::call::str_or_empty;
use super::fixture_ids::{APP, BOT, STRANGER, TEAM};
use super::state::{SimState, StoredMessage, Upload};
use crate::platform::MessageDraft;

impl SimState {
    /// `reply_to` forwards that message, which is Slack's closest equivalent of quoting.
    pub(super) fn send_message(&mut self, user: &str, conversation: &str, draft: &MessageDraft) -> String {
        let mentioned = draft.mentions_bot.then_some(BOT).or(draft.mentions_other_user.then_some(STRANGER));
        let mention = mentioned.map(|user| format!("<@{user}> ")).unwrap_or_default();
        let mut json = json!({ "user": user, "text": mention + &encode_user_text(&draft.text) });
        if let Some(quoted) = &draft.reply_to {
            let quoted = &self.messages[self.message_index(conversation, quoted)].json;
            json["attachments"] = json!([{ "is_share": true, "author_id": quoted["user"], "ts": quoted["ts"], "text": quoted["text"], "files": quoted["files"] }]);
        }
        if let Some(file) = &draft.file {
            let id = format!("F{}", self.files.len());
            let shared_in = Some(split_conversation(conversation).0.to_owned());
            self.files
                .insert(id.clone(), Upload { file: file.clone(), length: file.bytes.len(), complete: true, shared_in });
            let stub = json!({ "id": id, "mode": "file_access", "file_access": "check_file_info" });
            let file = if self.is_externally_shared { stub } else { self.file_json(&id) };
            (json["subtype"], json["files"]) = ("file_share".into(), json!([file]));
        }
        self.send_raw_message(conversation, json)
    }

    /// Posts a message with exactly these fields, and returns its id.
    pub fn send_raw_message(&mut self, conversation: &str, mut json: Value) -> String {
        let ((channel, thread), ts) = (split_conversation(conversation), self.next_ts());
        (json["type"], json["ts"]) = ("message".into(), ts.as_str().into());
        if let Some(thread) = thread {
            json["thread_ts"] = thread.into();
        }
        self.publish_message(StoredMessage::new(channel, json));
        ts
    }

    /// An admin deletes each of a thread's replies, and then its root.
    pub fn delete_thread(&mut self, thread: &str) {
        let (channel, root) = split_conversation(thread);
        let is_in_thread = |message: &StoredMessage| {
            message.channel == channel && (message.thread() == root || Some(message.ts()) == root)
        };
        while let Some(last) = self.messages.iter().rposition(is_in_thread) {
            self.remove_message(last);
        }
    }

    pub(super) fn click_button(&mut self, user: &str, conversation: &str, message: &str, label: &str) {
        let (channel, ts, message) = (
            split_conversation(conversation).0,
            self.next_ts(),
            self.message_json(&self.messages[self.message_index(conversation, message)]),
        );
        let (element, choice) =
            blocks::choices(&message).find(|(_, choice)| choice["text"]["text"] == label).expect("it is there");
        let mut action = json!({ "type": element["type"], "action_id": element["action_id"], "action_ts": ts });
        match str_or_empty(&element["type"]) {
            "button" => action["value"] = choice["value"].clone(),
            _ => action["selected_option"] = choice.clone(),
        }
        let payload = json!({
            "type": "block_actions",
            "api_app_id": APP,
            "team": { "id": TEAM },
            "user": { "id": user },
            "channel": { "id": channel },
            "container": { "type": "message", "message_ts": message["ts"], "channel_id": channel },
            "trigger_id": format!("trigger.{ts}"),
            "response_url": format!("{}/actions/{channel}/{}", self.base_url, str_or_empty(&message["ts"])),
            "message": message,
            "actions": [action],
        });
        self.sockets.send("interactive", payload);
    }

    /// Sends `/acp INPUT`.
    #[track_caller]
    pub fn run_slash_command(&mut self, user: &str, channel: &str, input: &str) {
        assert!(split_conversation(channel).1.is_none(), "Slack takes no slash command in a thread");
        let payload = json!({
            "command": "/acp",
            "text": escape(input),
            "api_app_id": APP,
            "team_id": TEAM,
            "user_id": user,
            "channel_id": channel,
            "trigger_id": format!("trigger.{}", self.next_ts()),
            "response_url": format!("{}/commands/{}", self.base_url, self.response_urls.len()),
        });
        self.response_urls.push((channel.to_owned(), 5));
        self.sockets.send("slash_commands", payload);
    }

    #[track_caller]
    pub(super) fn message_index(&self, conversation: &str, message: &str) -> usize {
        self.find_message(split_conversation(conversation).0, message).expect("the message exists")
    }
}

/// Splits `conversation` into its channel and thread.
pub(super) fn split_conversation(conversation: &str) -> (&str, Option<&str>) {
    conversation.split_once(':').map_or((conversation, None), |(channel, thread)| (channel, Some(thread)))
}

fn escape(input: &str) -> String {
    input.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Escapes `input` and converts anything that looks like a URL to a link.
pub(super) fn encode_user_text(input: &str) -> String {
    let link = |word: &str| match word {
        _ if word.contains(char::is_whitespace) => word.to_owned(),
        _ if word.starts_with("https://") => format!("<{word}>"),
        _ if word.ends_with(".rs") => format!("<http://{word}|{word}>"),
        _ => word.to_owned(),
    };
    escape(input).split(' ').map(link).collect::<Vec<_>>().join(" ")
}
