//! Renders the kinds of event that are neither text nor a file.

use serde_json::Value;
use threadbound_core::chat::content::EmbeddedContent;

use crate::common::content::{build_poll, iterate_array, join_fields, read_text};
use crate::matrix::wire::{LIVE_LOCATION, MESSAGE, POLL, STICKER, UNSTABLE_POLL};

/// Returns `None` for any other event. An unknown `msgtype` is text, since its `body` is the fallback for all clients.
pub(super) fn parse_embedded(event_type: &str, content: &Value) -> Option<EmbeddedContent> {
    Some(match (event_type, content["msgtype"].as_str().unwrap_or_default()) {
        (STICKER, _) => EmbeddedContent::new("Sticker", content["body"].as_str()?),
        (POLL, _) => parse_poll(content.get("m.poll")?),
        (UNSTABLE_POLL, _) => parse_poll(content.get(UNSTABLE_POLL)?),
        (LIVE_LOCATION, _) if content["live"] == true => EmbeddedContent::Unsupported { kind: "Live location" },
        (MESSAGE, "m.location") => EmbeddedContent::new("Location", join_fields(content, &["/body", "/geo_uri"])),
        (MESSAGE, "m.key.verification.request") => EmbeddedContent::Unsupported { kind: "Key verification request" },
        (MESSAGE, "m.gallery" | "dm.filament.gallery") => EmbeddedContent::Unsupported { kind: "Gallery" },
        _ => return None,
    })
}

fn parse_poll(poll: &Value) -> EmbeddedContent {
    build_poll(read_extensible_text(&poll["question"]), iterate_array(&poll["answers"]).map(read_extensible_text))
}

fn read_extensible_text(value: &Value) -> String {
    let plain =
        iterate_array(&value["m.text"]).find(|text| text["mimetype"].as_str().is_none_or(|kind| kind == "text/plain"));
    read_text(plain.map_or(&value["org.matrix.msc1767.text"], |text| &text["body"]))
}
