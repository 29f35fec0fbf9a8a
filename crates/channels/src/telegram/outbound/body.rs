//! The calls that post and edit. None of them can unfurl a link, or ping anyone but the user to notify.

use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Button, ButtonStyle, Content, File, Format};
use threadbound_core::text::{NativeFeatures, length};

use crate::common::label::{normalize_label, normalize_title};
use crate::common::table::convert_tables_to_code;
use crate::telegram::client::{ApiRequest, UPLOAD};
use crate::telegram::ids::{Address, MessageRef};
use crate::telegram::markdown::{StyledText, build_rich_message};
use crate::telegram::wire::User;

/// A rich message holds more, but must also fit a text message in case Telegram rejects it.
pub(in crate::telegram) const FORMAT: Format =
    Format { native: NativeFeatures { tables: true, ..NativeFeatures::NONE }, ..Format::with_max_len(4096) };
const MAX_CAPTION: usize = 1024;
const MAX_TITLE: usize = 128;
const MAX_LABEL: usize = 64;
const MAX_BUTTONS: usize = 100;
/// A phone cuts the labels of a row that holds more than this.
const MAX_ROW_UNITS: usize = 30;
const MAX_BUTTONS_PER_ROW: usize = 3;

/// A message, with the users to notify in the form that Telegram requires.
pub(in crate::telegram) struct Outgoing<'a> {
    pub content: &'a Content,
    pub notify: Vec<User>,
}

impl<'a> Outgoing<'a> {
    pub(in crate::telegram) fn build_post(&self, to: Address, replying_to: Option<MessageRef>) -> ApiRequest<'a> {
        let reply = replying_to.filter(|message_ref| message_ref.chat == to.chat);
        let destination = json!({
            "chat_id": to.chat,
            "message_thread_id": to.topic,
            "disable_notification": replying_to.is_none() && !self.content.needs_attention(),
            "reply_parameters": reply.map(|message_ref| json!({ "message_id": message_ref.number, "allow_sending_without_reply": true })),
        });
        match self.file() {
            Some(file) => self
                .build_request(
                    "sendDocument",
                    [destination, self.build_caption_fields(), json!({ "document": attachment_uri() })],
                )
                .upload(file),
            None => self.build_request("sendMessage", [destination, self.build_text_fields()]),
        }
    }

    /// With a file, a message of text becomes that file, and its text a caption.
    pub(in crate::telegram) fn build_edit(&self, message_ref: MessageRef) -> ApiRequest<'a> {
        let Some(file) = self.file() else {
            return self.build_request("editMessageText", [build_target_fields(message_ref), self.build_text_fields()]);
        };
        let media =
            merge_objects([self.build_caption_fields(), json!({ "type": "document", "media": attachment_uri() })]);
        self.build_request("editMessageMedia", [build_target_fields(message_ref), json!({ "media": media })])
            .upload(file)
    }

    /// Returns `None` unless the message needs to be a rich message and can be one.
    pub(in crate::telegram) fn build_rich_edit(&self, message_ref: MessageRef) -> Option<ApiRequest<'a>> {
        let message =
            build_rich_message(&self.content.text).filter(|_| self.file().is_none() && self.notify.is_empty())?;
        let fields = json!({ "rich_message": message, "link_preview_options": { "is_disabled": true } });
        Some(self.build_request("editMessageText", [build_target_fields(message_ref), fields]))
    }

    pub(in crate::telegram) fn build_caption_edit(&self, message_ref: MessageRef) -> ApiRequest<'a> {
        self.build_request("editMessageCaption", [build_target_fields(message_ref), self.build_caption_fields()])
    }

    /// Telegram rejects empty files.
    fn file(&self) -> Option<&'a File> {
        self.content.file.as_ref().filter(|file| !file.bytes.is_empty())
    }

    fn build_request(&self, method: &'static str, fields: impl IntoIterator<Item = Value>) -> ApiRequest<'a> {
        ApiRequest::new(
            method,
            merge_objects(fields.into_iter().chain([json!({ "reply_markup": build_keyboard(self.content) })])),
        )
    }

    fn build_text_fields(&self) -> Value {
        let markdown = convert_tables_to_code(&self.content.text, FORMAT.max_len);
        let StyledText { text, entities } = StyledText::new(&markdown, self.notify.clone(), FORMAT.max_len);
        json!({ "text": text, "entities": entities, "link_preview_options": { "is_disabled": true } })
    }

    fn build_caption_fields(&self) -> Value {
        let StyledText { text, entities } = StyledText::new(&self.content.text, self.notify.clone(), MAX_CAPTION);
        json!({ "caption": text, "caption_entities": entities })
    }
}

fn attachment_uri() -> String {
    format!("attach://{UPLOAD}")
}

fn build_target_fields(message_ref: MessageRef) -> Value {
    json!({ "chat_id": message_ref.chat, "message_id": message_ref.number })
}

fn merge_objects(objects: impl IntoIterator<Item = Value>) -> Value {
    objects
        .into_iter()
        .filter_map(|object| if let Value::Object(fields) = object { Some(fields) } else { None })
        .flatten()
        .collect()
}

/// An edit without a keyboard removes the buttons. A menu is rendered as one column of buttons.
fn build_keyboard(Content { buttons, menu, .. }: &Content) -> Option<Value> {
    let buttons = &buttons[..buttons.len().min(MAX_BUTTONS)];
    let widest = buttons.iter().map(|button| length(&button.label)).max()?;
    let buttons_per_row =
        if menu.is_some() { 1 } else { (MAX_ROW_UNITS / widest.max(1)).clamp(1, MAX_BUTTONS_PER_ROW) };
    let rows: Value =
        buttons.chunks(buttons_per_row).map(|row| row.iter().map(build_button).collect::<Value>()).collect();
    Some(json!({ "inline_keyboard": rows }))
}

fn build_button(Button { label, command, style }: &Button) -> Value {
    let mut button = json!({ "text": normalize_label(label, MAX_LABEL, command), "callback_data": command });
    match style {
        ButtonStyle::Success => button["style"] = "success".into(),
        ButtonStyle::Danger => button["style"] = "danger".into(),
        ButtonStyle::Default => {}
    }
    button
}

pub(in crate::telegram) fn build_topic_name(title: &str) -> String {
    normalize_title(title, MAX_TITLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_row_lengths(labels: &[&str], menu: Option<&str>) -> Option<Vec<usize>> {
        let buttons = labels.iter().map(|&label| Button {
            label: label.into(),
            command: "/new".into(),
            style: ButtonStyle::Success,
        });
        let keyboard =
            build_keyboard(&Content { buttons: buttons.collect(), menu: menu.map(Into::into), ..Content::default() })?;
        Some(keyboard["inline_keyboard"].as_array()?.iter().map(|row| row.as_array().unwrap().len()).collect())
    }

    #[test]
    fn short_labels_share_a_row_and_long_ones_or_a_menus_do_not() {
        assert_eq!(get_row_lengths(&["Allow", "Always", "Reject", "Other"], None), Some(vec![3, 1]));
        assert_eq!(get_row_lengths(&["Allow for this whole session", "No"], None), Some(vec![1, 1]));
        assert_eq!(get_row_lengths(&["a", "b"], Some("Model")), Some(vec![1, 1]));
        assert_eq!(get_row_lengths(&[], None), None);
    }
}
