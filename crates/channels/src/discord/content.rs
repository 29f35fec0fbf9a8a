//! Renders a message's embeds, components, poll and stickers as text.

use serde::Deserialize;
use serde_json::Value;
use threadbound_core::chat::content::EmbeddedContent;

use crate::common::content::{build_poll, iterate_array, join_fields, join_non_blank, read_text};

pub(super) const EMBED_KIND: &str = "Embed";

/// The fields that a message and a forwarded snapshot have besides their text and files.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct RichContent {
    /// The users that the text mentions.
    pub mentions: Value,
    embeds: Value,
    components: Value,
    poll: Value,
    sticker_items: Value,
    activity: Value,
    shared_client_theme: Value,
}

impl RichContent {
    /// `text` is the message's text, and `decode` replaces mention tokens. A preview of a link in `text` is left out:
    /// it is a third party's text, and the agent gets the link.
    pub(super) fn list_embedded(&self, text: &str, decode: impl Fn(&str) -> String) -> Vec<EmbeddedContent> {
        let is_link_preview = |embed: &Value| {
            embed["type"].as_str().is_some_and(|kind| kind != "rich")
                || embed["url"].as_str().is_some_and(|url| text.contains(url))
        };
        let embeds = iterate_array(&self.embeds).filter(|embed| !is_link_preview(embed));
        let mut embedded: Vec<_> =
            embeds.map(|embed| EmbeddedContent::new(EMBED_KIND, decode(&render_embed(embed)))).collect();
        let components = render_component(&self.components);
        embedded.extend((!components.is_empty()).then(|| EmbeddedContent::new("Components", decode(&components))));
        if self.poll.is_object() {
            let answers = iterate_array(&self.poll["answers"]).map(|answer| read_text(&answer["poll_media"]["text"]));
            embedded.push(build_poll(read_text(&self.poll["question"]["text"]), answers));
        }
        let stickers = iterate_array(&self.sticker_items);
        embedded.extend(stickers.map(|sticker| EmbeddedContent::new("Sticker", read_text(&sticker["name"]))));
        for (value, kind) in [(&self.activity, "Activity invitation"), (&self.shared_client_theme, "Client theme")] {
            embedded.extend(value.is_object().then_some(EmbeddedContent::Unsupported { kind }));
        }
        embedded
    }
}

fn render_embed(embed: &Value) -> String {
    let format_field = |field: &Value| format!("{}: {}", read_text(&field["name"]), read_text(&field["value"]));
    let start = join_fields(embed, &["/author/name", "/title", "/url", "/description"]);
    let end = join_fields(embed, &["/image/url", "/video/url", "/footer/text", "/timestamp"]);
    join_non_blank([start].into_iter().chain(iterate_array(&embed["fields"]).map(format_field)).chain([end]), "\n")
}

/// Keeps text, media and links. A button without a link and a menu hold no content.
fn render_component(component: &Value) -> String {
    match component {
        Value::Array(components) => join_non_blank(components.iter().map(render_component), "\n"),
        Value::Object(_) if component["url"].is_string() => {
            join_non_blank(["label", "url"].map(|name| read_text(&component[name])), ": ")
        }
        Value::Object(_) => {
            let children = ["components", "accessory", "items", "media", "file"];
            let own_text = join_fields(component, &["/content", "/description"]);
            join_non_blank([own_text].into_iter().chain(children.map(|name| render_component(&component[name]))), "\n")
        }
        _ => String::new(),
    }
}
