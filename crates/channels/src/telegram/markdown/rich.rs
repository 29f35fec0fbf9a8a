//! A rich message has blocks instead of text. This renders them as Markdown, and keeps the text of unknown block types.

use serde_json::Value;

use crate::common::content::format_table;
use crate::telegram::content::format_coordinates;

const MEDIA_TYPES: [&str; 6] = ["photo", "video", "audio", "document", "animation", "voice_note"];
/// The fields in which a block or a span holds text, in reading order.
const TEXT_FIELDS: [&str; 10] =
    ["summary", "text", "expression", "alternative_text", "blocks", "items", "button", "buttons", "caption", "credit"];

pub(in crate::telegram) fn to_markdown(message: &Value) -> String {
    render_node(message).trim().to_owned()
}

pub(in crate::telegram) fn mentions_user(node: &Value, username: &str) -> bool {
    match node {
        Value::Array(nodes) => nodes.iter().any(|node| mentions_user(node, username)),
        Value::Object(_) if node["type"] == "mention" => {
            node["username"].as_str().is_some_and(|name| name.trim_start_matches('@').eq_ignore_ascii_case(username))
        }
        Value::Object(fields) => fields.values().any(|node| mentions_user(node, username)),
        _ => false,
    }
}

pub(in crate::telegram) fn starts_with_mention(node: &Value) -> bool {
    match node {
        Value::Array(nodes) => nodes.first().is_some_and(starts_with_mention),
        Value::Object(_) if node["type"] == "mention" || node["type"] == "text_mention" => true,
        Value::Object(fields) => fields.get("blocks").or(fields.get("text")).is_some_and(starts_with_mention),
        _ => false,
    }
}

/// Returns the type and the file of each media block, in reading order. Of a photo's sizes, the last is the largest.
pub(in crate::telegram) fn list_media(node: &Value) -> Vec<(&'static str, &Value)> {
    match (node, MEDIA_TYPES.into_iter().find(|kind| node["type"] == *kind)) {
        (_, Some(kind)) => vec![(kind, node[kind].as_array().and_then(|sizes| sizes.last()).unwrap_or(&node[kind]))],
        (Value::Array(nodes), _) => nodes.iter().flat_map(list_media).collect(),
        (Value::Object(fields), _) => fields.values().flat_map(list_media).collect(),
        _ => Vec::new(),
    }
}

fn render_node(node: &Value) -> String {
    let fields = match node {
        Value::String(text) => return text.clone(),
        Value::Array(nodes) => return nodes.iter().map(render_node).collect(),
        Value::Object(fields) => fields,
        _ => return String::new(),
    };
    let field = |name| fields.get(name).and_then(Value::as_str).unwrap_or_default();
    let part = |name: &&str| match (*name, fields.get(*name)?) {
        ("blocks" | "items" | "buttons", Value::Array(lines)) => {
            Some(lines.iter().map(render_node).collect::<Vec<_>>().join("\n"))
        }
        (_, child) => Some(render_node(child)),
    };
    let table = fields.get("cells").map(|rows| format_table(rows, render_node));
    let inside = table.into_iter().chain(TEXT_FIELDS.iter().filter_map(part)).collect::<Vec<_>>().join("\n");
    match field("type") {
        _ if fields.contains_key("label") => format!("{} {inside}", field("label")),
        "pre" => format!("```{}\n{inside}\n```", field("language")),
        "code" => format!("`{inside}`"),
        "heading" => format!("# {inside}"),
        "url" if inside != field("url") => format!("[{inside}]({})", field("url")),
        "map" => format!("[map: {}] {inside}", format_coordinates(&node["location"])),
        kind if MEDIA_TYPES.contains(&kind) => format!("[attached {kind}] {inside}"),
        _ => inside,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_of_every_block_type_is_kept() {
        let paragraph = |text: Value| json!({ "type": "paragraph", "text": text });
        let link = json!({ "type": "url", "text": { "type": "bold", "text": "docs" }, "url": "https://a.example" });
        let blocks = json!([
            { "type": "heading", "text": "Bug", "size": 1 },
            paragraph(json!(["Run ", { "type": "code", "text": "ls" }, ", see ", link])),
            { "type": "pre", "text": "a\nb", "language": "sh" },
            { "type": "list", "items": [{ "label": "1.", "type": "1", "blocks": [paragraph("first".into())] }] },
            { "type": "table", "cells": [[{ "text": "a" }, {}], [{ "text": "b" }, { "text": "c" }]] },
            { "type": "photo", "photo": [], "caption": { "text": "shot" } },
            { "type": "novelty", "summary": "More", "blocks": [paragraph("inside".into())] },
        ]);
        let expected = "# Bug\nRun `ls`, see [docs](https://a.example)\n```sh\na\nb\n```\n1. first\na | \nb | c\n\
                        [attached photo] shot\nMore\ninside";
        assert_eq!(to_markdown(&json!({ "blocks": blocks })), expected);
    }
}
