//! Renders the kinds of inbound content that several platforms have. Their JSON is read field by field, so that an
//! unexpected shape cannot make a whole message undecodable.

use serde_json::Value;
use threadbound_core::chat::content::EmbeddedContent;

/// Empty unless `value` is an array.
pub(crate) fn iterate_array(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Empty unless `value` is a string or a number.
pub(crate) fn read_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

pub(crate) fn join_non_blank(parts: impl IntoIterator<Item = String>, separator: &str) -> String {
    parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join(separator)
}

/// Returns the values at the JSON `pointers`, one on each line.
pub(crate) fn join_fields(value: &Value, pointers: &[&str]) -> String {
    join_non_blank(pointers.iter().filter_map(|pointer| value.pointer(pointer)).map(read_text), "\n")
}

pub(crate) fn build_poll(question: String, options: impl Iterator<Item = String>) -> EmbeddedContent {
    let lines = [question].into_iter().chain(options.map(|option| format!("- {option}")));
    EmbeddedContent::new("Poll", join_non_blank(lines, "\n"))
}

/// Returns one line for each element of `rows`, which is an array of arrays of cells.
pub(crate) fn format_table(rows: &Value, render_cell: fn(&Value) -> String) -> String {
    let format_cell = |cell: &Value| render_cell(cell).trim().replace('\n', " ");
    let format_row = |row: &Value| iterate_array(row).map(format_cell).collect::<Vec<_>>().join(" | ");
    iterate_array(rows).map(format_row).collect::<Vec<_>>().join("\n")
}

/// Whether the text that follows a leading `@name` shows that it addresses someone, unlike in `@types/node`.
pub(crate) fn is_address_boundary(rest: &str) -> bool {
    rest.trim_start_matches([',', ':', '!', '?', '.']).chars().next().is_none_or(char::is_whitespace)
}
