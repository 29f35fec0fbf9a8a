//! Block Kit: validation, rendering and mentions.

use std::collections::BTreeSet;

use serde_json::Value;

use super::call::{array_items, str_or_empty};
use super::fixture_ids::{OWNER, STRANGER};
use crate::platform::{Ping, TestUser};

const MAX_BLOCKS: usize = 50;
const MAX_MARKDOWN: usize = 12_000;

pub(super) fn utf16_length(value: &Value) -> usize {
    str_or_empty(value).encode_utf16().count()
}

pub(super) fn validate(blocks: &Value) -> Result<(), &'static str> {
    let markdown = || array_items(blocks).filter(|block| block["type"] == "markdown").map(|block| &block["text"]);
    // Slack makes a block of each heading and rule, and another of the text that follows it.
    let lines = markdown().flat_map(|value| str_or_empty(value).lines());
    let implicit_block_count =
        2 * lines.filter(|line| line.starts_with("# ") || line.starts_with("## ") || *line == "---").count();
    match blocks {
        Value::Null => Ok(()),
        _ if markdown().map(utf16_length).sum::<usize>() > MAX_MARKDOWN => Err("msg_blocks_too_long"),
        Value::Array(block_list)
            if block_list.len() + implicit_block_count <= MAX_BLOCKS && block_list.iter().all(is_valid) =>
        {
            Ok(())
        }
        _ => Err("invalid_blocks"),
    }
}

fn is_valid(element: &Value) -> bool {
    let has_items = |name: &str, max| (1..=max).contains(&array_items(&element[name]).count());
    let all_valid = |max| has_items("elements", max) && array_items(&element["elements"]).all(is_valid);
    let label = |label_object: &Value, max| {
        label_object["type"] == "plain_text" && (1..=max).contains(&utf16_length(&label_object["text"]))
    };
    match str_or_empty(&element["type"]) {
        "link" => utf16_length(&element["url"]) > 0,
        "table" => {
            let is_cell = |cell: &Value| (cell["type"] == "raw_text" || cell["type"] == "rich_text") && is_valid(cell);
            let is_row = |row: &Value| (1..=20).contains(&array_items(row).count()) && array_items(row).all(is_cell);
            has_items("rows", 100) && array_items(&element["rows"]).all(is_row)
        }
        "markdown" | "text" | "raw_text" => utf16_length(&element["text"]) > 0,
        "user" => utf16_length(&element["user_id"]) > 0,
        "rich_text" | "rich_text_section" | "rich_text_preformatted" => all_valid(usize::MAX),
        "actions" => {
            let ids: BTreeSet<_> =
                array_items(&element["elements"]).map(|element| str_or_empty(&element["action_id"])).collect();
            all_valid(25) && ids.len() == array_items(&element["elements"]).count()
        }
        "button" => {
            let style = element["style"].as_str().is_none_or(|style| ["primary", "danger"].contains(&style));
            style && label(&element["text"], 75) && utf16_length(&element["value"]) <= 2000
        }
        "static_select" => {
            let is_entry = |entry: &Value| label(&entry["text"], 75) && utf16_length(&entry["value"]) <= 150;
            label(&element["placeholder"], 150)
                && has_items("options", 100)
                && array_items(&element["options"]).all(is_entry)
        }
        _ => false,
    }
}

/// Renders `message` as Markdown. The top-level text is shown only if there are no blocks.
pub(super) fn render_message(message: &Value) -> String {
    if message["blocks"].is_null() {
        return unescape(str_or_empty(&message["text"]));
    }
    array_items(&message["blocks"])
        .filter(|block| block["type"] != "actions")
        .map(render_element)
        .collect::<Vec<_>>()
        .join("\n")
}

fn render_element(element: &Value) -> String {
    let render_children = || array_items(&element["elements"]).map(render_element).collect::<String>();
    match str_or_empty(&element["type"]) {
        "markdown" => unescape(str_or_empty(&element["text"])),
        "text" if element["style"]["code"] == true => format!("`{}`", str_or_empty(&element["text"])),
        "link" => str_or_empty(&element["url"]).to_owned(),
        "table" => {
            let render_row = |row| array_items(row).map(render_element).collect::<Vec<_>>().join("\t");
            array_items(&element["rows"]).map(render_row).collect::<Vec<_>>().join("\n")
        }
        "text" | "raw_text" => str_or_empty(&element["text"]).to_owned(),
        "user" => format!("<@{}>", str_or_empty(&element["user_id"])),
        "rich_text_preformatted" => format!("```{}\n{}\n```", str_or_empty(&element["language"]), render_children()),
        _ => render_children(),
    }
}

/// Yields `(element, choice)` for each button and each menu option.
pub(super) fn choices(message: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let elements = array_items(&message["blocks"])
        .filter(|block| block["type"] == "actions")
        .flat_map(|block| array_items(&block["elements"]));
    elements.flat_map(|element| {
        array_items(&element["options"])
            .chain((element["type"] == "button").then_some(element))
            .map(move |choice| (element, choice))
    })
}

pub(super) fn find_mentions(message: &Value) -> Vec<Ping> {
    let mut parsed = str_or_empty(&message["text"]).to_owned();
    for block in array_items(&message["blocks"]) {
        let runs = array_items(&block["elements"]).flat_map(|section| array_items(&section["elements"]));
        parsed.extend(
            runs.filter(|run| run["type"] == "user")
                .map(render_element)
                .chain([str_or_empty(&block["text"]).to_owned()]),
        );
    }
    let users = [(OWNER, TestUser::Owner), (STRANGER, TestUser::Unauthorized)].into_iter();
    let user_mentions = users.filter(|(id, _)| parsed.contains(&format!("<@{id}"))).map(|(_, user)| Ping::User(user));
    let group_keywords = ["<!channel", "<!here", "<!everyone", "<!subteam", "@channel", "@here", "@everyone"];
    user_mentions.chain(group_keywords.iter().any(|keyword| parsed.contains(keyword)).then_some(Ping::Group)).collect()
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
