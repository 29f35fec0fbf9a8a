//! The modal that a text input's button opens. The button and the modal carry the command in their ids, so a submission
//! needs no stored state and works after a restart.

use serde_json::{Value, json};
use threadbound_core::chat::native::TextInput;
use threadbound_core::text::truncate;

use super::wire::ClickedMessage;
use crate::common::label::normalize_label;

/// Starts the `custom_id` of a button that opens a modal.
const BUTTON_PREFIX: &str = "input:";
/// For the modal's title and its field's label.
const MAX_LABEL: usize = 45;
const MAX_QUOTED_UNITS: usize = 2000;
const TEXT_INPUT: u32 = 4;
const TEXT_DISPLAY: u32 = 10;
const LABEL: u32 = 18;
const MULTI_LINE: u32 = 2;

pub(super) fn build_button(TextInput { label, command }: &TextInput) -> Value {
    let label = normalize_label(label, MAX_LABEL, command);
    json!({ "type": 2, "style": 2, "label": label, "custom_id": format!("{BUTTON_PREFIX}{command}") })
}

/// Returns the text input of the button `custom_id` in `message`, or `None` for any other component.
pub(super) fn parse_button(custom_id: &str, message: Option<&ClickedMessage>) -> Option<TextInput> {
    let command = custom_id.strip_prefix(BUTTON_PREFIX)?.to_owned();
    let label =
        message.and_then(|message| find_component(&message.components, &|button| button["custom_id"] == custom_id));
    Some(TextInput { label: label.and_then(|button| button["label"].as_str()).unwrap_or("Reply").into(), command })
}

/// The modal covers the conversation, so it repeats the request that it answers.
pub(super) fn build_modal(TextInput { label, command }: &TextInput, request_text: &str) -> Value {
    let quote = json!({ "type": TEXT_DISPLAY, "content": truncate(request_text, MAX_QUOTED_UNITS) });
    let input = json!({ "type": TEXT_INPUT, "custom_id": "text", "style": MULTI_LINE, "required": true });
    let field = json!({ "type": LABEL, "label": "Your message to the agent", "component": input });
    let components: Value = (!request_text.trim().is_empty()).then_some(quote).into_iter().chain([field]).collect();
    json!({ "custom_id": command, "title": normalize_label(label, MAX_LABEL, "Reply"), "components": components })
}

/// Converts a submitted modal to the equivalent typed text.
pub(super) fn to_command_text(command: &str, components: &Value) -> Option<String> {
    let text = find_component(components, &|component| component["type"] == TEXT_INPUT)?["value"].as_str()?;
    Some(format!("{command} -- {text}"))
}

/// Searches `node` and the components that it contains.
fn find_component<'a>(node: &'a Value, predicate: &dyn Fn(&Value) -> bool) -> Option<&'a Value> {
    match node {
        Value::Array(nodes) => nodes.iter().find_map(|node| find_component(node, predicate)),
        Value::Object(_) if predicate(node) => Some(node),
        Value::Object(fields) => fields.values().find_map(|node| find_component(node, predicate)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use threadbound_core::command::{ApprovalDecision, Command, parse};

    use super::*;

    #[test]
    fn submitted_text_is_never_parsed_as_an_option() {
        for text in ["--approval q2", "--help", "\"two\"\n  lines -- `x`"] {
            let components = json!([{ "type": TEXT_DISPLAY }, { "type": LABEL, "component": { "type": TEXT_INPUT, "value": text } }]);

            let command = parse(&to_command_text("/acp answer --approval q1", &components).unwrap());

            let expected =
                Command::Answer { approval: Some("q1".into()), decision: ApprovalDecision::Text(text.into()) };
            assert_eq!(command, Ok(Some(expected)));
        }
    }
}
