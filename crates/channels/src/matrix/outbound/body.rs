//! Builds the content of outgoing events. It always fits the size limit, and pings only the users to notify.

use serde_json::{Value, json};
use threadbound_core::chat::conversation::Content;
use threadbound_core::text::truncate;

use crate::matrix::markdown::FORMAT;
use crate::matrix::wire::{Event, TRANSACTION_FIELD};
use crate::matrix::{files, interactions, markdown};

/// An event holds 65,536 bytes. The rest is for its relation, an edit's summary, and what the homeserver adds.
const MAX_CONTENT_BYTES: usize = 60_000;
/// A ciphertext takes four bytes of Base64 for every three.
const MAX_ENCRYPTED_CONTENT_BYTES: usize = 44_000;
/// The symbol for U+0000. Those for the other control characters follow it.
const CONTROL_PICTURES_START: u32 = 0x2400;
/// For clients that do not apply edits.
const SUMMARY_UNITS: usize = 100;
const FILE_FIELDS: [&str; 5] = ["msgtype", "url", "file", "filename", "info"];

/// `file` holds the content fields of an uploaded file.
pub(in crate::matrix) fn build_post(
    content: &Content,
    file: Option<&Value>,
    root: Option<&str>,
    transaction: &str,
    is_encrypted: bool,
) -> Value {
    let mut event = build_content(content, file, is_encrypted);
    event[TRANSACTION_FIELD] = transaction.into();
    if let Some(root) = root {
        event["m.relates_to"] = build_relation(Some(root), root, true);
    }
    event
}

/// Returns `None` if the edit would change nothing.
pub(in crate::matrix) fn build_edit(content: &Content, original: &Event, is_encrypted: bool) -> Option<Value> {
    let file = files::get_source(&original.content).map(|_| &original.content);
    let new = build_content(content, file, is_encrypted);
    // Synapse bundles no encrypted edit with an event that predates the room's encryption.
    let is_current_known = original.is_decrypted == is_encrypted
        && original.get_latest_edit().is_none_or(|edit| edit.decryption_failure.is_none());
    let is_changed = ["body", "formatted_body", interactions::CHOICES_FIELD]
        .iter()
        .any(|&field| original.current_content()[field] != new[field]);
    (is_changed || !is_current_known).then(|| {
        json!({
            "msgtype": "m.notice",
            "body": format!("* {}", truncate(&content.text, SUMMARY_UNITS)),
            "m.mentions": {},
            "m.new_content": new,
            "m.relates_to": { "rel_type": "m.replace", "event_id": original.event_id },
        })
    })
}

pub(in crate::matrix) fn build_reply(text: &str, root: Option<&str>, to: &str, is_encrypted: bool) -> Value {
    let mut event = build_content(&Content::text(truncate(text, FORMAT.max_len)), None, is_encrypted);
    event["m.relates_to"] = build_relation(root, to, false);
    event
}

fn build_relation(root: Option<&str>, replies_to: &str, is_falling_back: bool) -> Value {
    let mut relation = match root {
        Some(root) => json!({ "rel_type": "m.thread", "event_id": root, "is_falling_back": is_falling_back }),
        None => json!({}),
    };
    relation["m.in_reply_to"] = json!({ "event_id": replies_to });
    relation
}

fn build_content(content: &Content, file: Option<&Value>, is_encrypted: bool) -> Value {
    let (Content { text, buttons, menu, .. }, notified) = (content, content.list_notified_users());
    let (choice_list, commands) = interactions::render_choices(menu.as_deref(), buttons);
    let mut event = match notified.is_empty() {
        // The default push rules silence a notice before they look for mentions.
        false => json!({ "msgtype": "m.text", "m.mentions": { "user_ids": notified } }),
        true => json!({ "msgtype": "m.notice", "m.mentions": {} }),
    };
    let mention_separator = if text.starts_with(char::is_alphanumeric) { ' ' } else { '\n' };
    let mentions: String = notified.iter().map(|user| format!("{user}{mention_separator}")).collect();
    let separator = if choice_list.is_empty() { "" } else { "\n\n" };
    event["body"] = format!("{mentions}{text}{separator}{choice_list}").into();
    if !commands.is_empty() {
        event[interactions::CHOICES_FIELD] = commands.into();
    }
    if let Some(file) = file {
        for field in FILE_FIELDS.into_iter().filter(|&field| !file[field].is_null()) {
            event[field] = file[field].clone();
        }
        if event["body"] == "" {
            event["body"] = file["filename"].clone();
            return event;
        }
    }
    // Markup can expand without bound, so text that exceeds the size limit falls back to less formatting.
    let formatted = [markdown::render_markdown, markdown::render_verbatim].into_iter().map(|render| {
        let mut event = event.clone();
        event["format"] = "org.matrix.custom.html".into();
        event["formatted_body"] =
            (notified.iter().rfold(render(text), |html, &user| markdown::prepend_mention(Some(user), html))
                + &markdown::render_markdown(&choice_list))
                .into();
        event
    });
    let max_bytes = if is_encrypted { MAX_ENCRYPTED_CONTENT_BYTES } else { MAX_CONTENT_BYTES };
    let fitting = formatted.chain([event.clone()]).find(|event| event.to_string().len() <= max_bytes);
    fitting.unwrap_or_else(|| {
        event["body"] = replace_control_characters(event["body"].as_str().unwrap_or_default()).into();
        event
    })
}

/// JSON takes six bytes for a control character, and three for its symbol.
fn replace_control_characters(text: &str) -> String {
    let to_symbol = |character: char| match character {
        '\n' | '\r' | '\t' | ' '.. => character,
        _ => char::from_u32(CONTROL_PICTURES_START + u32::from(character)).unwrap_or(character),
    };
    text.chars().map(to_symbol).collect()
}

#[cfg(test)]
mod tests {
    use threadbound_core::chat::conversation::{Button, ButtonStyle, MAX_BUTTON_BYTES};

    use super::*;

    fn make_posted_event(content: &Content, file: Option<&Value>) -> Event {
        serde_json::from_value(
            json!({ "event_id": "$1", "content": build_post(content, file, Some("$0"), "t", false) }),
        )
        .unwrap()
    }

    #[test]
    fn only_the_notified_user_is_mentioned_and_edits_mention_nobody() {
        let mut content = Content::text("@room @b:x");
        let unmentioned = make_posted_event(&content, None);
        assert_eq!(
            (&unmentioned.content["msgtype"], &unmentioned.content["m.mentions"]),
            (&json!("m.notice"), &json!({}))
        );
        content.notify = Some("@a:x".into());
        assert_eq!(make_posted_event(&content, None).content["m.mentions"], json!({ "user_ids": ["@a:x"] }));
        assert_eq!(build_edit(&content, &unmentioned, false).unwrap()["m.mentions"], json!({}));
    }

    #[test]
    fn an_edit_keeps_the_file_and_is_not_sent_if_it_changes_nothing() {
        let file = json!({ "msgtype": "m.file", "url": "mxc://x/y", "filename": "change.diff", "info": {} });
        let original = make_posted_event(&Content::text("Asked"), Some(&file));
        assert_eq!(build_edit(&Content::text("Asked"), &original, false), None);
        assert_eq!(
            build_edit(&Content::text("Allowed"), &original, false).unwrap()["m.new_content"]["url"],
            "mxc://x/y"
        );
    }

    #[test]
    fn worst_case_text_with_max_choices_fits_an_event() {
        let button =
            Button { label: "語".repeat(500), command: "\"".repeat(MAX_BUTTON_BYTES), style: ButtonStyle::Default };
        let expansion_bomb = format!("[a]: https://example.org/{}\n\n", "x".repeat(4000));
        let original = make_posted_event(&Content::text("before"), None);
        for (start, unit) in
            [("", "\u{1}"), ("", "&"), ("", ">"), ("", "語"), ("", "*a* "), ("", "- "), (&expansion_bomb, "[a] ")]
        {
            let text = start.chars().chain(unit.chars().cycle()).take(FORMAT.max_len).collect::<String>();
            let (notify, buttons) = (Some("@a:x".into()), vec![button.clone(); 40]);
            let content = Content { text: text.clone(), notify, buttons, ..Content::default() };
            let plaintext = build_edit(&content, &original, true).unwrap().to_string();
            assert!(plaintext.len() < 46_000, "{unit:?}: {}", plaintext.len());
            let event = build_edit(&content, &original, false).unwrap();
            assert!(event.to_string().len() < 62_000, "{unit:?}: {}", event.to_string().len());
            assert!(event["m.new_content"]["body"].as_str().unwrap().contains(&text));
        }
    }
}
