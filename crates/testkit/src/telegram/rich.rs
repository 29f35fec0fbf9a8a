//! Validates a bot's rich message, and renders it as the text that a user reads.

use serde_json::Value;

const MAX_COLUMNS: usize = 20;

/// Fails for a type that is not simulated, and for a message in which Telegram would detect mentions.
pub(super) fn render_rich_message(message: &Value) -> Result<String, String> {
    if message["skip_entity_detection"] != true {
        return Err("entity detection in a rich message is not simulated".into());
    }
    render_all(&message["blocks"], "\n", render_block)
}

fn render_all(nodes: &Value, separator: &str, render: fn(&Value) -> Result<String, String>) -> Result<String, String> {
    let nodes = nodes.as_array().filter(|nodes| !nodes.is_empty()).ok_or("RICH_MESSAGE_EMPTY")?;
    Ok(nodes.iter().map(render).collect::<Result<Vec<_>, _>>()?.join(separator))
}

fn render_block(block: &Value) -> Result<String, String> {
    match block["type"].as_str().unwrap_or_default() {
        "paragraph" | "heading" | "pre" => render_text(&block["text"]),
        "blockquote" => render_all(&block["blocks"], "\n", render_block),
        "table" => render_all(&block["cells"], "\n", |row| match row.as_array().map(Vec::len) {
            Some(..=MAX_COLUMNS) => render_all(row, "\t", |cell| render_text(&cell["text"])),
            _ => Err("RICH_MESSAGE_TABLE_COLS_TOO_MANY".into()),
        }),
        other => Err(format!("can't parse the block type {other:?}")),
    }
}

fn render_text(text: &Value) -> Result<String, String> {
    match (text, text["type"].as_str()) {
        (Value::String(plain), _) => Ok(plain.clone()),
        (Value::Array(_), _) => render_all(text, "", render_text),
        (_, Some("bold" | "italic" | "strikethrough" | "code" | "url")) => render_text(&text["text"]),
        _ => Err(format!("can't parse the rich text {text}")),
    }
}
