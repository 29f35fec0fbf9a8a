//! Renders blocks and legacy attachments as mrkdwn, which is then decoded like a message's text.

use serde_json::Value;

use crate::common::content::{format_table, iterate_array, join_fields, join_non_blank, read_text};

/// The fields in which a block or an element holds others, in reading order.
const CHILD_FIELDS: [&str; 10] =
    ["title", "subtitle", "text", "body", "fields", "description", "elements", "blocks", "accessory", "details"];

/// Returns the kind and the mrkdwn of each part of `message` that its `text` lacks. Shared messages are not included,
/// nor previews of links, which the text has.
pub(super) fn list_parts(text: &str, blocks: &Value, attachments: &Value) -> Vec<(&'static str, String)> {
    let mut parts = Vec::new();
    // A user's `rich_text` block repeats the text. So may an app's, whose text is otherwise only a summary.
    let is_in_text = |block: &&Value| block["type"] == "rich_text" && !text.is_empty() && is_user_layout(blocks);
    let (tables, others): (Vec<_>, Vec<_>) =
        iterate_array(blocks).filter(|block| !is_in_text(block)).partition(|block| is_table(block));
    let rendered = join_non_blank(others.iter().copied().map(render_node), "\n");
    if !others.is_empty() && (rendered.is_empty() || rendered != text) {
        parts.push(("Block content", rendered));
    }
    parts.extend(tables.into_iter().map(|table| ("Table", render_node(table))));
    let is_link_preview = |attachment: &Value| {
        ["from_url", "original_url", "app_unfurl_url"].iter().any(|name| attachment[name].is_string())
    };
    for attachment in iterate_array(attachments).filter(|item| !is_shared_message(item) && !is_link_preview(item)) {
        let kind = if iterate_array(&attachment["blocks"]).any(is_table) { "Table" } else { "Attachment" };
        parts.push((kind, render_attachment(attachment)));
    }
    parts
}

/// Whether `attachment` is a forwarded message, or the preview of a link to a message.
pub(super) fn is_shared_message(attachment: &Value) -> bool {
    attachment["is_share"] == true || attachment["is_msg_unfurl"] == true
}

/// The message composer makes only these blocks.
fn is_user_layout(blocks: &Value) -> bool {
    iterate_array(blocks).all(|block| block["type"] == "rich_text" || is_table(block))
}

fn is_table(block: &Value) -> bool {
    block["rows"].is_array()
}

fn render_attachment(attachment: &Value) -> String {
    let format_field = |field: &Value| join_non_blank(["title", "value"].map(|name| read_text(&field[name])), ": ");
    let start = join_fields(attachment, &["/pretext", "/author_name", "/title", "/title_link", "/text"]);
    let end = [render_node(&attachment["blocks"]), join_fields(attachment, &["/image_url", "/footer"])];
    let fields = iterate_array(&attachment["fields"]).map(format_field);
    let rendered = join_non_blank([start].into_iter().chain(fields).chain(end), "\n");
    if rendered.is_empty() { read_text(&attachment["fallback"]) } else { rendered }
}

/// A type that is not listed keeps the text of its children.
fn render_node(node: &Value) -> String {
    match node {
        Value::Array(nodes) => return join_non_blank(nodes.iter().map(render_node), "\n"),
        Value::Object(_) if is_table(node) => return format_table(&node["rows"], render_node),
        Value::Object(_) => {}
        text => return escape(&read_text(text)),
    }
    let field = |name: &str| read_text(&node[name]);
    let render_elements = || iterate_array(&node["elements"]).map(render_node);
    match field("type").as_str() {
        "mrkdwn" => field("text"),
        "raw_number" if node["text"].is_null() => field("value"),
        "link" | "button" if node["url"].is_string() => {
            format!("<{}|{}>", escape(&field("url")), render_node(&node["text"]))
        }
        "user" => format!("<@{}>", field("user_id")),
        "channel" => format!("<#{}>", field("channel_id")),
        "usergroup" => format!("<!subteam^{}>", field("usergroup_id")),
        "broadcast" => format!("<!{}>", field("range")),
        "emoji" => format!(":{}:", field("name")),
        "date" => escape(&join_fields(node, &["/fallback", "/timestamp"])).replace('\n', " "),
        "color" => field("value"),
        "image" | "video" => escape(&join_fields(node, &["/alt_text", "/image_url", "/title_url"])),
        "rich_text_section" => render_elements().collect(),
        "rich_text_preformatted" => format!("```\n{}\n```", render_elements().collect::<String>()),
        "rich_text_quote" => format!("&gt; {}", render_elements().collect::<String>()),
        "rich_text_list" => join_non_blank(render_elements().map(|item| format!("- {item}")), "\n"),
        // A span that holds only a space separates its neighbors.
        "text" => escape(&field("text")),
        _ => join_non_blank(CHILD_FIELDS.map(|name| render_node(&node[name])), "\n"),
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
