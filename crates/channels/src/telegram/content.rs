//! Renders the kinds of message that are neither text nor a file.

use serde::Deserialize;
use serde_json::Value;
use threadbound_core::chat::content::EmbeddedContent;

use crate::common::content::{build_poll, iterate_array, join_fields, join_non_blank, read_text};

/// A message has at most one of these, except that a venue also has a location, and any message may have buttons.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RichContent {
    sticker: Value,
    poll: Value,
    checklist: Value,
    location: Value,
    venue: Value,
    contact: Value,
    dice: Value,
    game: Value,
    invoice: Value,
    #[serde(rename = "story")]
    expiring_post: Value,
    paid_media: Value,
    giveaway: Value,
    giveaway_winners: Value,
    widget: Value,
    reply_markup: Value,
}

impl RichContent {
    pub(super) fn list_embedded(&self) -> Vec<EmbeddedContent> {
        let kinds: [(&Value, &'static str, &[&str]); 11] = [
            (&self.sticker, "Sticker", &["/emoji"]),
            (&self.venue, "Venue", &["/title", "/address"]),
            (&self.contact, "Contact", &["/first_name", "/last_name", "/phone_number"]),
            (&self.dice, "Dice roll", &["/emoji", "/value"]),
            (&self.game, "Game", &["/title", "/description", "/text"]),
            (&self.invoice, "Invoice", &["/title", "/description"]),
            // A bot cannot read these.
            (&self.expiring_post, "Story", &[]),
            (&self.paid_media, "Paid media", &[]),
            (&self.giveaway, "Giveaway", &[]),
            (&self.giveaway_winners, "Giveaway", &[]),
            (&self.widget, "Widget", &[]),
        ];
        let present = kinds.into_iter().filter(|(value, ..)| value.is_object());
        let mut embedded: Vec<_> =
            present.map(|(value, kind, pointers)| EmbeddedContent::new(kind, join_fields(value, pointers))).collect();
        if self.location.is_object() {
            embedded.push(EmbeddedContent::new("Location", format_coordinates(&self.location)));
        }
        if self.poll.is_object() {
            let options = iterate_array(&self.poll["options"]).map(|option| read_text(&option["text"]));
            embedded.push(build_poll(join_fields(&self.poll, &["/question", "/description"]), options));
        }
        if self.checklist.is_object() {
            embedded.push(EmbeddedContent::new("Checklist", format_checklist(&self.checklist)));
        }
        let buttons = iterate_array(&self.reply_markup["inline_keyboard"]).flat_map(iterate_array);
        let format_link = |button: &Value| Some(format!("{}: {}", button["text"].as_str()?, button["url"].as_str()?));
        let links = join_non_blank(buttons.filter_map(format_link), "\n");
        embedded.extend((!links.is_empty()).then(|| EmbeddedContent::new("Links", links)));
        embedded
    }
}

pub(super) fn format_coordinates(location: &Value) -> String {
    format!("latitude {}, longitude {}", location["latitude"], location["longitude"])
}

fn format_checklist(checklist: &Value) -> String {
    let format_task = |task: &Value| {
        let is_done = task["completion_date"].as_i64().is_some_and(|date| date > 0);
        format!("- [{}] {}", if is_done { 'x' } else { ' ' }, read_text(&task["text"]))
    };
    let tasks = iterate_array(&checklist["tasks"]).map(format_task);
    join_non_blank([read_text(&checklist["title"])].into_iter().chain(tasks), "\n")
}
