//! Matrix has no buttons, so they are rendered as a numbered list. The commands are stored in the message itself, so a
//! reaction or a reply still selects one after a restart.

use std::fmt::Write;

use threadbound_core::chat::conversation::Button;
use threadbound_core::text::{escape_markdown, format_inline_code, printable, truncate};

use super::bot::Bot;
use super::client::fetch_optional;
use super::error::Failure;
use super::markdown::FORMAT;
use super::wire::{Event, Events};

pub(super) const CHOICES_FIELD: &str = "threadbound.choices";
const MAX_CHOICES: usize = 25;
const MAX_LABEL_UNITS: usize = 60;
/// How many of the latest edits are searched for the one that a user saw.
const MAX_EDITS: usize = 50;
const KEYCAP: &str = "\u{fe0f}\u{20e3}";
const TEN: &str = "🔟";

/// The list as Markdown, and the commands in its order.
pub(super) fn render_choices<'a>(title: Option<&str>, buttons: &'a [Button]) -> (String, Vec<&'a str>) {
    let buttons = &buttons[..buttons.len().min(MAX_CHOICES)];
    let format_label = |label: &str| escape_markdown(&truncate(&printable(label), MAX_LABEL_UNITS));
    let mut list =
        title.filter(|_| !buttons.is_empty()).map(|title| format!("**{}**\n", format_label(title))).unwrap_or_default();
    for (Button { label, command, style: _ }, number) in buttons.iter().zip(1..) {
        let _ = writeln!(
            list,
            "{} {} · {}",
            format_number(number),
            format_label(label),
            FORMAT.rewrite_command_prefix(&format_inline_code(command))
        );
    }
    list += match buttons.len() {
        0 => "",
        1 => "*React or reply with its number, or send the command.*",
        _ => "*React or reply with a number, or send its command.*",
    };
    (list, buttons.iter().map(|button| button.command.as_str()).collect())
}

pub(super) fn format_number(number: usize) -> String {
    match number {
        ..10 => format!("{number}{KEYCAP}"),
        10 => TEN.into(),
        _ => format!("({number})"),
    }
}

/// The number that a reaction or a reply consists of.
pub(super) fn parse_number(text: &str) -> Option<usize> {
    match text.trim().trim_end_matches(|ch| ch == '.' || KEYCAP.contains(ch)) {
        TEN => Some(10),
        digits => digits.parse().ok().filter(|_| !digits.starts_with('+')),
    }
}

/// Returns the command of choice `number`, as `choices_event` read when `selection` was sent: a later edit may have
/// given that number another meaning. Choices that an edit has removed still resolve, so that the core can report that they
/// have expired.
pub(super) async fn fetch_command(
    bot: &Bot,
    room: &str,
    choices_event: &Event,
    selection: &Event,
    number: usize,
) -> Result<Option<String>, Failure> {
    #[derive(serde::Deserialize)]
    struct Edits {
        chunk: Events,
    }
    // The bundled edit is not enough: Synapse omits an encrypted edit of an event that predates the room's encryption.
    let request = bot.api.get("client/v1/rooms/{}/relations/{}/m.replace", &[room, &choices_event.event_id]);
    let edits = fetch_optional(request.query(&[("dir", "b")]).query(&[("limit", MAX_EDITS)])).await?;
    let Some(Edits { chunk: Events(edits) }) = edits else { return Ok(None) };
    let is_complete = edits.len() < MAX_EDITS;
    let mut shown_edit = edits
        .into_iter()
        .find(|edit| edit.sender == choices_event.sender && edit.origin_server_ts <= selection.origin_server_ts);
    if let Some(edit) = &mut shown_edit {
        bot.decrypt(room, edit).await?;
    }
    let content = match &shown_edit {
        Some(edit) => edit.new_content_for(choices_event),
        None => is_complete.then_some(&choices_event.content),
    };
    let Some(content) = content else { return Ok(None) };
    let commands = content.get(CHOICES_FIELD).or(choices_event.content.get(CHOICES_FIELD));
    Ok(commands.zip(number.checked_sub(1)).and_then(|(commands, index)| commands[index].as_str()).map(str::to_owned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keycaps_and_plain_numbers_are_parsed() {
        assert!((1..=10).all(|value| parse_number(&format_number(value)) == Some(value)));
        assert_eq!([" 2. ", "2\u{20e3}", "12"].map(parse_number), [Some(2), Some(2), Some(12)]);
        assert_eq!(["+1", "👍", "1 more thing", ""].map(parse_number), [None; 4]);
    }
}
