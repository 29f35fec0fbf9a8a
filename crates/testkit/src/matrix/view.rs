//! How a client renders a room's events, following the specification and Element's behavior.

use serde_json::Value;

use super::client::string_or_empty;

/// The events that have not been deleted.
pub(super) fn unredacted_events(timeline: &[Value]) -> Vec<&Value> {
    let redactions = timeline.iter().filter(|event| event["type"] == "m.room.redaction");
    let deleted: Vec<_> =
        redactions.map(|event| event["content"].get("redacts").unwrap_or(&event["redacts"])).collect();
    timeline.iter().filter(|event| !deleted.contains(&&event["event_id"])).collect()
}

pub(super) fn related_event_id<'a>(event: &'a Value, relation_type: &str) -> Option<&'a str> {
    let relation = &event["content"]["m.relates_to"];
    relation["event_id"].as_str().filter(|_| relation["rel_type"] == relation_type)
}

/// The message itself, and then each edit of it.
pub(super) fn revisions<'a>(events: &[&'a Value], message: &'a Value) -> Vec<&'a Value> {
    let is_edit = |event: &&Value| {
        related_event_id(event, "m.replace") == message["event_id"].as_str() && event["sender"] == message["sender"]
    };
    [message].into_iter().chain(events.iter().copied().filter(is_edit)).map(|event| &event["content"]).collect()
}

/// Returns `true` if an event with `content` notifies `name`, which is a user id or `@room`.
pub(super) fn notifies(content: &Value, name: &str) -> bool {
    let mentioned = match content.get("m.mentions") {
        Some(mentions) if name == "@room" => mentions["room"] == true,
        Some(mentions) => mentions["user_ids"].as_array().is_some_and(|users| users.iter().any(|user| user == name)),
        None => string_or_empty(&content["body"]).contains(name),
    };
    mentioned && content["msgtype"] != "m.notice"
}

pub(super) fn has_pill(content: &Value, user: &str) -> bool {
    string_or_empty(&content["formatted_body"]).contains(&format!("<a href=\"https://matrix.to/#/{user}"))
}

/// Any URL outside code gets a preview, unless it belongs to a mention pill.
pub(super) fn has_link_preview(content: &Value) -> bool {
    let html = string_or_empty(content.get("formatted_body").unwrap_or(&content["body"]));
    let outside_code = html.split("</code>").flat_map(|segment| segment.split("<code").next());
    outside_code.into_iter().any(|segment| segment.replace("<a href=\"https://matrix.to/", "").contains("://"))
}

/// Returns the text, and the reaction key and label of each numbered choice below it.
pub(super) fn text_and_choices(content: &Value) -> (String, Vec<(String, String)>) {
    let body = string_or_empty(&content["body"]);
    let Some((message_text, list)) = body.rsplit_once("\n\n").filter(|(_, list)| list.contains("*React or reply"))
    else {
        return (if content["filename"] == body { String::new() } else { body }, Vec::new());
    };
    let choice = |line: &str| {
        let (key, label) = line.rsplit_once(" · `")?.0.split_once(' ')?;
        Some((key.to_owned(), label.replace('\\', "")))
    };
    (message_text.to_owned(), list.lines().filter_map(choice).collect())
}
