//! The Web API methods that write.

use serde_json::{Value, json};

use super::blocks::{self, utf16_length};
use super::call::{array_items, str_or_empty};
use super::fixture_ids::{APP, BOT};
use super::state::{ApiResult, SimState, StoredMessage, Upload};
use crate::platform::File;

const MAX_EDITED_TEXT: usize = 4000;

impl SimState {
    pub(super) fn post_message(&mut self, arguments: &Value) -> ApiResult {
        let mut message = self.build_message(self.resolve_channel(arguments)?, arguments)?;
        if let Some(metadata) = arguments.get("metadata") {
            let kind = str_or_empty(&metadata["event_type"]);
            if kind.is_empty()
                || kind.contains(|character: char| !character.is_ascii_alphanumeric() && character != '_')
                || !metadata["event_payload"].is_object()
            {
                return Err("invalid_metadata_format");
            }
            message.json["metadata"] = metadata.clone();
        }
        let response = json!({ "channel": message.channel, "ts": message.ts(), "message": message.json });
        self.publish_message(message);
        Ok(response)
    }

    /// Creates the message of a `chat.postMessage` call whose caller has timed out.
    pub fn process_post_late(&mut self, arguments: &Value) {
        self.post_message(arguments).expect("the post is valid");
    }

    pub(super) fn post_ephemeral(&mut self, channel: &str, arguments: &Value) -> ApiResult {
        let message =
            StoredMessage { ephemeral: true, has_link_preview: false, ..self.build_message(channel, arguments)? };
        let response = json!({ "message_ts": message.ts() });
        self.messages.push(message);
        Ok(response)
    }

    fn build_message(&mut self, channel: &str, arguments: &Value) -> Result<StoredMessage, &'static str> {
        validate_content(arguments)?;
        let mut json =
            json!({ "type": "message", "user": BOT, "bot_id": "B0BOT", "app_id": APP, "ts": self.next_ts() });
        copy_content(arguments, &mut json);
        if self.find_message(channel, str_or_empty(&arguments["thread_ts"])).is_some() {
            json["thread_ts"] = arguments["thread_ts"].clone();
        }
        let may_unfurl = arguments["unfurl_links"] != false || arguments["unfurl_media"] != false;
        let has_link_preview = may_unfurl && blocks::render_message(&json).contains("://");
        Ok(StoredMessage {
            mentions: blocks::find_mentions(&json),
            has_link_preview,
            ..StoredMessage::new(channel, json)
        })
    }

    pub(super) fn update_message(&mut self, arguments: &Value) -> ApiResult {
        let index = self.find_bot_message(arguments, "cant_update_message")?;
        validate_content(arguments)?;
        if utf16_length(&arguments["text"]) > MAX_EDITED_TEXT {
            return Err("msg_too_long");
        }
        let completed_file_json = |id: &Value| {
            self.files.get(str_or_empty(id)).filter(|upload| upload.complete).map(|_| self.file_json(str_or_empty(id)))
        };
        let files: Vec<_> = array_items(&arguments["file_ids"])
            .map(completed_file_json)
            .collect::<Option<_>>()
            .ok_or("file_not_found")?;
        if !self.keeps_attached_files_private {
            self.share_files(&files, str_or_empty(&arguments["channel"]));
        }
        self.modify_message(index, |json| {
            copy_content(arguments, json);
            if !files.is_empty() {
                json["files"] = array_items(&json["files"]).cloned().chain(files).collect();
            }
        });
        let message = &mut self.messages[index];
        let new_mentions: Vec<_> = blocks::find_mentions(&message.json)
            .into_iter()
            .filter(|mention| !message.mentions.contains(mention))
            .collect();
        message.mentions.extend(new_mentions);
        Ok(json!({ "channel": message.channel, "ts": message.ts(), "text": message.json["text"] }))
    }

    pub(super) fn delete_message(&mut self, arguments: &Value) -> ApiResult {
        self.remove_message(self.find_bot_message(arguments, "cant_delete_message")?);
        Ok(json!({ "channel": arguments["channel"], "ts": arguments["ts"] }))
    }

    fn find_bot_message(&self, arguments: &Value, not_author_error: &'static str) -> Result<usize, &'static str> {
        let index = self
            .find_message(self.resolve_channel(arguments)?, str_or_empty(&arguments["ts"]))
            .ok_or("message_not_found")?;
        if self.messages[index].json["user"] == BOT { Ok(index) } else { Err(not_author_error) }
    }

    pub(super) fn set_reaction(&mut self, arguments: &Value, add: bool) -> ApiResult {
        let index = self
            .find_message(self.resolve_channel(arguments)?, str_or_empty(&arguments["timestamp"]))
            .ok_or("message_not_found")?;
        let (json, reaction) =
            (&mut self.messages[index].json, json!({ "name": arguments["name"], "users": [BOT], "count": 1 }));
        if array_items(&json["reactions"]).any(|existing| *existing == reaction) == add {
            return Err(if add { "already_reacted" } else { "no_reaction" });
        }
        json["reactions"] = array_items(&json["reactions"])
            .filter(|existing| **existing != reaction)
            .chain(add.then_some(&reaction))
            .cloned()
            .collect();
        Ok(json!({}))
    }

    pub(super) fn begin_upload(&mut self, arguments: &Value) -> ApiResult {
        let length = arguments["length"].as_u64().filter(|length| *length > 0).ok_or("invalid_arguments")? as usize;
        let name = arguments["filename"].as_str().ok_or("invalid_arguments")?.to_owned();
        let (id, file) =
            (format!("F{}", self.files.len()), File { name, media_type: "text/plain".into(), bytes: Vec::new() });
        self.files.insert(id.clone(), Upload { file, length, complete: false, shared_in: None });
        Ok(json!({ "file_id": id, "upload_url": format!("{}/upload/{id}", self.base_url) }))
    }

    pub(super) fn complete_upload(&mut self, arguments: &Value) -> ApiResult {
        for file in array_items(&arguments["files"]) {
            let upload = self
                .files
                .get_mut(str_or_empty(&file["id"]))
                .filter(|upload| !upload.complete && upload.file.bytes.len() == upload.length);
            upload.ok_or("file_not_found")?.complete = true;
        }
        let files: Vec<_> =
            array_items(&arguments["files"]).map(|file| self.file_json(str_or_empty(&file["id"]))).collect();
        if let Some(channel) = arguments["channel_id"].as_str() {
            self.resolve_channel(&json!({ "channel": channel }))?;
            self.share_files(&files, channel);
            let mut message =
                self.build_message(channel, &json!({ "text": " ", "thread_ts": arguments["thread_ts"] }))?;
            message.json["files"] = files.clone().into();
            self.publish_message(message);
        }
        Ok(json!({ "files": files }))
    }

    fn share_files(&mut self, files: &[Value], channel: &str) {
        for file in files {
            self.files.get_mut(str_or_empty(&file["id"])).expect("the file exists").shared_in = Some(channel.into());
        }
    }
}

fn validate_content(arguments: &Value) -> Result<(), &'static str> {
    blocks::validate(&arguments["blocks"])?;
    if utf16_length(&arguments["text"]) == 0 && array_items(&arguments["blocks"]).next().is_none() {
        Err("no_text")
    } else {
        Ok(())
    }
}

fn copy_content(arguments: &Value, message: &mut Value) {
    message["text"] = str_or_empty(&arguments["text"]).into();
    if let Some(blocks) = arguments.get("blocks") {
        message["blocks"] = blocks.clone();
    }
}
