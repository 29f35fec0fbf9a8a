//! Lengths in UTF-16 units, which is what chat platforms count.

use std::borrow::Cow;

use unicode_segmentation::UnicodeSegmentation;

/// In UTF-16 units.
pub fn length(text: &str) -> usize {
    text.chars().map(char::len_utf16).sum()
}

/// Truncates `text` to `max_units` at a grapheme boundary. The result ends in `…` if anything was removed.
pub fn truncate(text: &str, max_units: usize) -> Cow<'_, str> {
    if prefix(text, max_units).len() == text.len() {
        return text.into();
    }
    let Some(available_units) = max_units.checked_sub(1) else { return "".into() };
    format!("{}…", &text[..grapheme_start(text, prefix(text, available_units).len())]).into()
}

/// The longest prefix of `text` within `max_units`. It may end inside a grapheme.
pub(super) fn prefix(text: &str, max_units: usize) -> &str {
    let mut units = 0;
    let overflow_offset = text.find(|c: char| {
        units += c.len_utf16();
        units > max_units
    });
    &text[..overflow_offset.unwrap_or(text.len())]
}

/// The start of the grapheme that contains the character at byte `offset`.
pub(super) fn grapheme_start(text: &str, offset: usize) -> usize {
    let end = offset + text[offset..].chars().next().map_or(0, char::len_utf8);
    text[..end].grapheme_indices(true).next_back().map_or(0, |(start, _)| start)
}

/// `1 tool`, `2 tools`.
pub fn format_count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
