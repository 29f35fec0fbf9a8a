//! The arguments of outgoing messages. None of them can unfurl a link, or ping anyone but the user to notify.

use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Button, ButtonStyle, Content, Format};
use threadbound_core::id::DeliveryKey;
use threadbound_core::text::{NativeFeatures, truncate};

use crate::common::label::normalize_label;
use crate::slack::ids::Address;
use crate::slack::markdown;
use crate::slack::wire::build_delivery_metadata;

/// A third of what Markdown blocks hold, since Slack also limits the blocks that it makes of them.
pub(in crate::slack) const FORMAT: Format = Format {
    max_len: 4000,
    uses_bang_prefix: true,
    native: NativeFeatures { tables: true, thread_activity: true, ..NativeFeatures::NONE },
};
/// Escaping can make it five times as long, and an edit takes 4,000.
const MAX_SUMMARY: usize = 600;
const MAX_LABEL: usize = 75;
const MAX_BUTTONS: usize = 25;
const MAX_MENU_ENTRIES: usize = 100;

#[derive(Clone, Copy)]
pub(in crate::slack) enum RenderMode {
    Formatted,
    /// For Markdown that Slack has rejected.
    Literal,
}

/// Builds the arguments common to all calls that write a message. `extra_arguments` overrides them.
pub(in crate::slack) fn build_message_arguments(content: &Content, mode: RenderMode, extra_arguments: &Value) -> Value {
    let (Content { text, buttons, menu, .. }, notified) = (content, content.list_notified_users());
    let text = if text.trim().is_empty() { "\u{200b}" } else { text };
    let mention = notified.iter().map(|user| json!({ "type": "user", "user_id": user }));
    let mut blocks: Vec<_> =
        mention.map(|element| markdown::build_rich_text("rich_text_section", vec![element])).collect();
    blocks.extend(match mode {
        RenderMode::Formatted => markdown::build_blocks(text),
        RenderMode::Literal => markdown::build_literal_blocks(text),
    });
    blocks.extend((!buttons.is_empty()).then(|| build_actions_block(buttons, menu.as_deref())));
    // Notifications show this in place of the blocks.
    let summary = markdown::escape_mentions(
        &truncate(text, MAX_SUMMARY).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
    );
    let summary = notified.iter().map(|user| format!("<@{user}> ")).chain([summary]).collect::<String>();
    let mut arguments = json!({ "text": summary, "blocks": blocks });
    for (name, value) in extra_arguments.as_object().into_iter().flatten() {
        arguments[name] = value.clone();
    }
    arguments
}

/// Builds the extra arguments of a new message. A message with a `key` can be found in the history.
pub(in crate::slack) fn build_post_arguments(to: &Address, key: Option<&DeliveryKey>) -> Value {
    json!({
        "channel": to.channel,
        "thread_ts": to.thread,
        "metadata": (key.is_some() || to.thread.is_some()).then(|| build_delivery_metadata(key, to.thread)),
        "unfurl_links": false,
        "unfurl_media": false,
    })
}

fn build_actions_block(buttons: &[Button], menu: Option<&str>) -> Value {
    let elements: Vec<_> = match menu {
        None if buttons.len() <= MAX_BUTTONS => buttons.iter().enumerate().map(build_button).collect(),
        _ => {
            let entry = |choice: &Button| json!({ "text": build_label(&choice.label, &choice.command), "value": choice.command });
            vec![json!({
                "type": "static_select",
                "action_id": "menu",
                "placeholder": build_label(menu.unwrap_or_default(), "Choose"),
                "options": buttons.iter().take(MAX_MENU_ENTRIES).map(entry).collect::<Value>(),
            })]
        }
    };
    json!({ "type": "actions", "elements": elements })
}

fn build_button((number, choice): (usize, &Button)) -> Value {
    let (id, text) = (format!("button{number}"), build_label(&choice.label, &choice.command));
    let mut button = json!({ "type": "button", "action_id": id, "text": text, "value": choice.command });
    match choice.style {
        ButtonStyle::Success => button["style"] = "primary".into(),
        ButtonStyle::Danger => button["style"] = "danger".into(),
        ButtonStyle::Default => {}
    }
    button
}

fn build_label(text: &str, fallback: &str) -> Value {
    let text = normalize_label(&markdown::escape_mentions(text), MAX_LABEL, &markdown::escape_mentions(fallback));
    json!({ "type": "plain_text", "text": text, "emoji": false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_notified_user_is_mentioned_and_the_summary_fits_an_edit() {
        let content = Content { notify: Some("U1".into()), ..Content::text(format!("<@U2>{}", "&".repeat(3900))) };
        let arguments = build_message_arguments(&content, RenderMode::Formatted, &json!({}));
        let summary = arguments["text"].as_str().unwrap();
        assert!(summary.starts_with("<@U1> &lt;@U2&gt;") && summary.len() < 4000);
        assert_eq!(arguments["blocks"][0]["elements"][0]["elements"], json!([{ "type": "user", "user_id": "U1" }]));
    }

    #[test]
    fn more_buttons_than_a_block_holds_become_a_menu() {
        let button =
            |number| Button { label: "é".repeat(90), command: format!("/pick {number}"), style: ButtonStyle::Success };
        let buttons: Vec<_> = (0..26).map(button).collect();
        assert_eq!(build_actions_block(&buttons[..25], None)["elements"][24]["text"]["text"], "é".repeat(74) + "…");
        assert_eq!(build_actions_block(&buttons, None)["elements"][0]["options"][25]["value"], "/pick 25");
    }
}
