//! The bodies of outgoing messages. None of them can unfurl a link, or ping anyone but the user to notify.

use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Button, ButtonStyle, Content, Format};
use threadbound_core::id::{DeliveryKey, MessageId};
use threadbound_core::text::{NativeFeatures, truncate, with_plain_fences};

use crate::common::label::{normalize_label, normalize_title};
use crate::discord::ids::short_hash;
use crate::discord::{modal, wire};

pub const FORMAT: Format =
    Format { native: NativeFeatures { thread_members: true, ..NativeFeatures::NONE }, ..Format::with_max_len(2000) };
pub(in crate::discord) const EPHEMERAL: u32 = 1 << 6;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const MAX_LABEL: usize = 80;
const MAX_TITLE: usize = 100;
const BUTTONS_PER_ROW: usize = 5;
const MAX_ROWS: usize = 5;
const ENTRIES_PER_MENU: usize = 25;
const MAX_ENTRY: usize = 100;

pub(in crate::discord) fn build_create_body(key: &DeliveryKey, content: &Content) -> Value {
    let mut body = build_edit_body(content);
    body["nonce"] = short_hash(key.as_str()).into();
    body["enforce_nonce"] = true.into();
    body
}

pub(in crate::discord) fn build_edit_body(content: &Content) -> Value {
    let (Content { text, buttons, menu, .. }, notified) = (content, content.list_notified_users());
    let mentions = notified.iter().map(|user| format!("<@{user}>")).collect::<Vec<_>>().join(" ");
    let text = match notified.is_empty() {
        true => text.clone(),
        // Fences, headings, quotes and lists work only at the start of a line.
        false if text.starts_with(['`', '~', '#', '>', '-']) => format!("{mentions}\n{text}"),
        false => format!("{mentions} {text}"),
    };
    let text = with_plain_fences(&text, FORMAT.max_len);
    let rows: Vec<Value> = match menu {
        Some(title) => (1..)
            .zip(buttons.chunks(ENTRIES_PER_MENU))
            .map(|(menu_number, entries)| json!([build_select_menu(title, menu_number, entries)]))
            .collect(),
        None => buttons.chunks(BUTTONS_PER_ROW).map(|row| row.iter().map(build_button).collect()).collect(),
    };
    let input_row = content.text_input.as_ref().map(|input| json!([modal::build_button(input)]));
    let rows = rows.into_iter().chain(input_row).take(MAX_ROWS).map(|row| json!({ "type": 1, "components": row }));
    json!({
        "content": text,
        "allowed_mentions": { "parse": [], "users": notified },
        "flags": SUPPRESS_EMBEDS,
        "components": rows.collect::<Value>(),
    })
}

/// Without `to`, a flag distinguishes the reply from a post of the outbox.
pub(in crate::discord) fn build_reply_body(to: Option<&MessageId>, text: &str) -> Value {
    let mut body = build_edit_body(&Content::text(truncate(text, FORMAT.max_len)));
    match to {
        Some(to) => body["message_reference"] = json!({ "message_id": to }),
        None => body["flags"] = (u64::from(SUPPRESS_EMBEDS) | wire::Message::SILENT_FLAG).into(),
    }
    body
}

/// A message that only the sender of an interaction sees.
pub(in crate::discord) fn build_ephemeral_body(text: &str) -> Value {
    let mut body = build_edit_body(&Content::text(text));
    body["flags"] = (SUPPRESS_EMBEDS | EPHEMERAL).into();
    body
}

pub(in crate::discord) fn build_thread_body(title: &str) -> Value {
    json!({ "name": normalize_title(title, MAX_TITLE) })
}

fn build_button(Button { label, command, style }: &Button) -> Value {
    let style = match style {
        ButtonStyle::Default => 2,
        ButtonStyle::Success => 3,
        ButtonStyle::Danger => 4,
    };
    json!({ "type": 2, "style": style, "label": normalize_label(label, MAX_LABEL, command), "custom_id": command })
}

fn build_select_menu(title: &str, menu_number: usize, entries: &[Button]) -> Value {
    let option = |entry: &Button| json!({ "label": normalize_label(&entry.label, MAX_ENTRY, &entry.command), "value": entry.command });
    let (title, options) = (normalize_label(title, MAX_ENTRY, "Choose"), entries.iter().map(option).collect::<Value>());
    let placeholder = if menu_number == 1 { title } else { format!("{title} ({menu_number})") };
    json!({ "type": 3, "custom_id": format!("menu-{menu_number}"), "placeholder": placeholder, "options": options })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_notified_user_can_be_pinged() {
        let mut content = Content::text("@everyone <@2>");
        assert_eq!(build_edit_body(&content)["allowed_mentions"], json!({ "parse": [], "users": [] }));
        content.notify = Some("1".into());
        assert_eq!(build_edit_body(&content)["allowed_mentions"], json!({ "parse": [], "users": ["1"] }));
        assert_eq!(build_edit_body(&content)["content"], "<@1> @everyone <@2>");
    }

    #[test]
    fn tilde_fence_is_converted_to_backticks() {
        assert_eq!(build_edit_body(&Content::text("~~~sh\nls\n~~~"))["content"], "```sh\nls\n```");
    }

    #[test]
    fn nonce_depends_only_on_the_delivery_key() {
        let nonce = |key: &str, text| {
            build_create_body(&key.into(), &Content::text(text))["nonce"].as_str().unwrap().to_owned()
        };
        assert_eq!(nonce("a", "one"), nonce("a", "two"));
        assert_ne!(nonce("a", "one"), nonce("b", "one"));
        assert_eq!(nonce("a", "one").len(), 25);
    }

    #[test]
    fn buttons_fill_rows_of_five_and_an_edit_without_any_removes_them() {
        let button =
            |number| Button { label: "é".repeat(90), command: format!("/pick {number}"), style: ButtonStyle::Success };
        let rows =
            build_edit_body(&Content { buttons: (0..6).map(button).collect(), ..Content::default() })["components"]
                .take();
        assert_eq!(rows[1]["components"][0]["custom_id"], "/pick 5");
        assert_eq!(rows[0]["components"][4]["label"], "é".repeat(79) + "…");
        assert_eq!(build_edit_body(&Content::text("done"))["components"], json!([]));
    }
}
