//! Sending, editing, deleting and reacting.

use serde_json::Value;

use super::{ApiError, ApiResult};
use crate::telegram::call::Call;
use crate::telegram::chat::{Media, Message, Upload};
use crate::telegram::fixture_ids::{BOT, OWNER, STRANGER, username};
use crate::telegram::rich::render_rich_message;
use crate::telegram::state::SimState;
use crate::telegram::text::{Text, utf16_length};

const MAX_TEXT: usize = 4096;
const MAX_CAPTION: usize = 1024;
const MAX_BUTTONS: usize = 100;
const MAX_BUTTONS_PER_ROW: usize = 8;
const MAX_CALLBACK_BYTES: usize = 64;
/// A subset of the allowed reactions.
const REACTIONS: &[&str] = &["👍", "👎", "🔥", "🤔", "👌", "👀", "✍", "😴"];
const NOT_MODIFIED: &str = "message is not modified: specified new message content and reply markup are exactly the \
    same as a current content and reply markup of the message";

impl SimState {
    pub(super) fn send_message(&mut self, call: &Call) -> ApiResult<Value> {
        let chat = &self.chats[&self.resolve_writable_chat(call)?];
        // Outside a forum the server ignores the topic.
        let topic = call.params["message_thread_id"].as_i64().filter(|_| chat.is_forum || chat.id > 0);
        match topic.map(|topic| chat.topics.get(&topic)) {
            Some(None) => return Err(ApiError::Denied("message thread not found")),
            Some(Some(topic)) if topic.closed && !chat.bot_is_admin => return Err(ApiError::Denied("TOPIC_CLOSED")),
            _ => {}
        }
        let (chat, reply_to) = (chat.id, call.params["reply_parameters"]["message_id"].as_i64());
        let upload = call.params.get("document").map(|document| resolve_upload(call, document)).transpose()?;
        let mut message = Message { from: BOT, topic, reply_to, upload, ..Message::default() };
        apply_content(&mut message, call, &call.params)?;
        message.mentioned_ids.extend(message.text.mentioned_ids());
        self.check_rate_limit(chat)?;
        let id = self.add_message(chat, message);
        Ok(self.chats[&chat].message_json(id))
    }

    pub(super) fn edit_message(&mut self, call: &Call) -> ApiResult<Value> {
        let (chat, old) = self.find_message(call, "message to edit not found")?;
        let mut new = old.clone();
        match call.method.as_str() {
            _ if old.from != BOT || self.chats[&chat].upgraded_to.is_some() => {
                return Err(ApiError::Denied("message can't be edited"));
            }
            "editMessageText" if old.upload.is_some() => {
                return Err(ApiError::Denied("there is no text in the message to edit"));
            }
            "editMessageText" if call.params["text"].is_null() && !self.has_rich_messages => {
                return Err(ApiError::Denied("message text is empty"));
            }
            "editMessageCaption" if old.upload.is_none() => {
                return Err(ApiError::Denied("there is no caption in the message to edit"));
            }
            "editMessageMedia" => new.upload = Some(resolve_upload(call, &call.params["media"]["media"])?),
            _ => {}
        }
        apply_content(&mut new, call, call.params.get("media").unwrap_or(&call.params))?;
        if (&new.text, &new.rich_blocks, &new.keyboard, &new.upload)
            == (&old.text, &old.rich_blocks, &old.keyboard, &old.upload)
        {
            return Err(ApiError::Denied(NOT_MODIFIED));
        }
        self.check_rate_limit(chat)?;
        new.extra["edit_date"] = new.date.into();
        let id = new.id;
        self.chat_mut(chat).messages.insert(id, new);
        Ok(self.chats[&chat].message_json(id))
    }

    pub(super) fn delete_message(&mut self, call: &Call) -> ApiResult<Value> {
        let (chat, &Message { id, .. }) = self.find_message(call, "message to delete not found")?;
        Ok(self.chat_mut(chat).messages.remove(&id).is_some().into())
    }

    pub(super) fn set_reaction(&mut self, call: &Call) -> ApiResult<Value> {
        let (chat, &Message { id, .. }) = self.find_message(call, "message to react not found")?;
        let reaction = match call.params["reaction"].as_array().map_or(&[][..], Vec::as_slice) {
            [] => None,
            [reaction] if reaction["type"] == "emoji" && REACTIONS.iter().any(|known| reaction["emoji"] == *known) => {
                reaction["emoji"].as_str()
            }
            _ => return Err(ApiError::Malformed("REACTION_INVALID".into())),
        };
        self.chat_mut(chat).messages.entry(id).and_modify(|message| message.reaction = reaction.map(Into::into));
        Ok(true.into())
    }

    fn find_message(&self, call: &Call, not_found_error: &'static str) -> ApiResult<(i64, &Message)> {
        let chat = self.resolve_readable_chat(call)?;
        let message = call.params["message_id"].as_i64().and_then(|id| self.chats[&chat].messages.get(&id));
        Ok((chat, message.ok_or(ApiError::Denied(not_found_error))?))
    }
}

/// Sets the text or caption from `fields`, and the buttons from `call`.
fn apply_content(message: &mut Message, call: &Call, fields: &Value) -> ApiResult<()> {
    let malformed = |reason: &str| Err(ApiError::Malformed(reason.into()));
    let (name, entities, max_length) = match message.upload {
        Some(_) => ("caption", "caption_entities", MAX_CAPTION),
        None => ("text", "entities", MAX_TEXT),
    };
    message.keyboard = call.params.get("reply_markup").map(validate_keyboard).transpose()?;
    message.rich_blocks = fields.get("rich_message").map(|rich_message| rich_message["blocks"].clone());
    if let Some(rich_message) = fields.get("rich_message") {
        let plain = render_rich_message(rich_message).map_err(ApiError::Malformed)?;
        message.text = Text { plain, entities: Vec::new() };
        return Ok(());
    }
    let plain = fields[name].as_str().unwrap_or_default();
    if utf16_length(plain) > max_length {
        return malformed(if name == "text" { "message is too long" } else { "message caption is too long" });
    }
    if name == "text" && plain.chars().all(|character| character.is_whitespace() || character == '\u{200b}') {
        return malformed("text must be non-empty");
    }
    message.text = Text::from_bot(plain, &fields[entities]).map_err(ApiError::Malformed)?;
    let has_link = plain.contains("://") || !message.text.entity_texts("text_link").is_empty();
    message.has_link_preview = name == "text" && has_link && fields["link_preview_options"]["is_disabled"] != true;
    // An edit sends no notification, but a username in it still marks the chat as mentioning that user.
    let names = message.text.entity_texts("mention");
    message
        .mentioned_ids
        .extend([OWNER, STRANGER].into_iter().filter(|&id| names.iter().any(|name| name[1..] == *username(id))));
    Ok(())
}

fn validate_keyboard(markup: &Value) -> ApiResult<Value> {
    let is_valid = |button: &Value| {
        let [label, data] = ["text", "callback_data"].map(|field| button[field].as_str().unwrap_or_default());
        let has_valid_style = button
            .get("style")
            .is_none_or(|style| ["danger", "success", "primary"].iter().any(|allowed| style == allowed));
        has_valid_style && !label.trim().is_empty() && (1..=MAX_CALLBACK_BYTES).contains(&data.len())
    };
    let row_size = |row: &Value| {
        row.as_array().filter(|row| row.len() <= MAX_BUTTONS_PER_ROW && row.iter().all(is_valid)).map(Vec::len)
    };
    let size = markup["inline_keyboard"].as_array().and_then(|rows| rows.iter().map(row_size).sum::<Option<usize>>());
    match size {
        Some(..=MAX_BUTTONS) => Ok(markup.clone()),
        _ => Err(ApiError::Malformed("BUTTON_DATA_INVALID".into())),
    }
}

fn resolve_upload(call: &Call, reference: &Value) -> ApiResult<Upload> {
    let file = reference.as_str().and_then(|reference| call.uploads.get(reference.strip_prefix("attach://")?));
    let file = file
        .filter(|file| !file.bytes.is_empty())
        .ok_or_else(|| ApiError::Malformed("file must be non-empty".into()))?;
    Ok(Upload { media: Media::Document, file: file.clone() })
}
