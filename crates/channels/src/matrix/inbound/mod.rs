//! Translates other users' events to the core's messages.

mod body;
mod content;
mod undecrypted;

use serde_json::Value;
use threadbound_core::chat::conversation::{Message, QuotedMessage, Sender};
use threadbound_core::id::Position;
use threadbound_core::time::Timestamp;

use self::body::MessageBody;
pub(super) use self::undecrypted::KEY_TIMEOUT;
use super::bot::Bot;
use super::error::Failure;
use super::ids::{Address, build_reaction_id, build_undecrypted_id};
use super::interactions;
use super::wire::{DecryptionFailure, Event, MESSAGE, REACTION, TRANSACTION_FIELD};
use crate::channel::Inbound;

/// Translates a new event from another user. Events that an unauthorized user refers to are never fetched.
pub(super) async fn translate_inbound(bot: &Bot, room: &str, event: &Event) -> Result<Option<Inbound>, Failure> {
    let edited = event.get_related_id("m.replace").filter(|_| event.kind == MESSAGE);
    let reaction_target = event.get_related_id("m.annotation").filter(|_| event.kind == REACTION);
    let number = interactions::parse_number(event.reaction_key());
    let Some(target) = edited.or(reaction_target.filter(|_| number.is_some())) else {
        let address = Address { room, root: event.thread_root() };
        return Ok(translate_message(bot, address, event, &event.content).await?.map(Inbound::Message));
    };
    let target = if bot.is_allowlisted(&event.sender) { bot.fetch_event(room, target).await? } else { None };
    let Some(target) = target else { return Ok(None) };
    let address = Address { room, root: target.thread_root() };
    if edited.is_some() {
        let Some(content) = event.new_content_for(&target) else { return Ok(None) };
        return Ok(translate_message(bot, address, &target, content).await?.map(Inbound::Edited));
    }
    let Some(text) = resolve_choice(bot, room, &target, event, number).await? else { return Ok(None) };
    let id = build_reaction_id(&target.event_id, &event.event_id);
    bot.cache().choice_reactions.record_used(&target.event_id.as_str().into(), event.event_id.as_str().into());
    Ok(Some(Inbound::Message(Message { id, text, ..build_empty_message(bot, address, event).await? })))
}

/// Returns the message that stands for an undecryptable `event`, or `None` for a reaction that selects no choice.
pub(super) async fn translate_undecrypted(
    bot: &Bot,
    room: &str,
    event: &Event,
    failure: DecryptionFailure,
) -> Result<Option<Message>, Failure> {
    let reaction_target = event.get_related_id("m.annotation");
    if reaction_target.is_some() && interactions::parse_number(event.reaction_key()).is_none() {
        return Ok(None);
    }
    let target = match reaction_target.or(event.get_related_id("m.replace")) {
        Some(id) => bot.fetch_event(room, id).await?,
        None => None,
    };
    let address = Address { room, root: target.as_ref().unwrap_or(event).thread_root() };
    let message = build_empty_message(bot, address, event).await?;
    Ok(Some(Message {
        id: build_undecrypted_id(&event.event_id),
        // The conversation's cursor must not pass the event itself.
        position: Position(event.origin_server_ts - 1),
        decryption_error: Some(Box::new(undecrypted::build_error(failure))),
        ..message
    }))
}

/// `content` is the event's own, or that of an edit of it.
pub(super) async fn translate_message(
    bot: &Bot,
    address: Address<'_>,
    event: &Event,
    content: &Value,
) -> Result<Option<Message>, Failure> {
    let bot_id = bot.get_user_id().await?;
    let is_edit_or_reaction = event.get_related_id("m.replace").or(event.get_related_id("m.annotation")).is_some();
    let is_ignored = event.sender == bot_id || is_edit_or_reaction || event.is_redacted();
    let body = if is_ignored { None } else { parse_content(event, content, bot_id) };
    let Some(body) = body else { return Ok(None) };
    let MessageBody { text, mentions_bot, mentioned_users, starts_with_mention, attachment, embedded } = body;
    let mut message = Message {
        text,
        mentions_bot,
        mentioned_users,
        starts_with_mention,
        attachments: Vec::from_iter(attachment),
        embedded: Vec::from_iter(embedded),
        is_from_app: is_from_app(bot, event),
        ..build_empty_message(bot, address, event).await?
    };
    if let Some(id) = event.replies_to().filter(|_| bot.is_allowlisted(&event.sender))
        && let Some(replied_to) = bot.fetch_event(address.room, id).await?
    {
        match resolve_choice(bot, address.room, &replied_to, event, interactions::parse_number(&message.text)).await? {
            Some(command) => message.text = command,
            None => message.quoted = build_quote(bot, &replied_to, bot_id),
        }
    }
    // A thread's history starts with its root, which belongs to the room.
    if bot.is_allowlisted(&event.sender) && event.thread_root() == address.root {
        bot.cache().messages.insert(message.id.clone(), message.conversation.id.clone());
    }
    Ok(Some(message))
}

async fn build_empty_message(bot: &Bot, address: Address<'_>, event: &Event) -> Result<Message, Failure> {
    let (id, timestamp) = (event.event_id.as_str().into(), event.origin_server_ts);
    let conversation = bot.resolve_conversation(address).await?;
    Ok(Message::from_text(
        id,
        conversation,
        Position(timestamp),
        Timestamp::from_millis(timestamp),
        build_sender(bot, event),
        String::new(),
    ))
}

/// Only the bot's own messages offer choices: anyone else could label any command as they liked.
async fn resolve_choice(
    bot: &Bot,
    room: &str,
    choices_event: &Event,
    selection: &Event,
    number: Option<usize>,
) -> Result<Option<String>, Failure> {
    let is_own = choices_event.sender == bot.get_user_id().await?;
    let Some(number) = number.filter(|_| is_own) else { return Ok(None) };
    interactions::fetch_command(bot, room, choices_event, selection, number).await
}

fn build_quote(bot: &Bot, event: &Event, bot_id: &str) -> Option<QuotedMessage> {
    let MessageBody { text, attachment, embedded, .. } = parse_content(event, event.current_content(), bot_id)?;
    Some(QuotedMessage {
        sender: (event.sender != bot_id).then(|| build_sender(bot, event)),
        is_from_app: is_from_app(bot, event),
        text,
        attachments: Vec::from_iter(attachment),
        embedded: Vec::from_iter(embedded),
    })
}

fn parse_content(event: &Event, content: &Value, bot_id: &str) -> Option<MessageBody> {
    match content::parse_embedded(&event.kind, content) {
        None if event.kind == MESSAGE => body::parse_body(content, event.replies_to().is_some(), bot_id),
        embedded => embedded.is_some().then(|| MessageBody { embedded, ..MessageBody::default() }),
    }
}

/// Any user can send a notice, so only the allowlist can attest that its sender is an app.
fn is_from_app(bot: &Bot, event: &Event) -> bool {
    event.content["msgtype"] == "m.notice" && bot.is_allowlisted(&event.sender)
}

fn build_sender(bot: &Bot, Event { sender, content, .. }: &Event) -> Sender {
    let local_part = sender.trim_start_matches('@').split(':').next().unwrap_or_default();
    Sender {
        id: sender.as_str().into(),
        name: bot.cache().display_names.get(sender).map_or(local_part, String::as_str).to_owned(),
        roles: Vec::new(),
        is_bot: content["msgtype"] == "m.notice" || content.get(TRANSACTION_FIELD).is_some(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::matrix::wire::{LIVE_LOCATION, POLL, STICKER, UNSTABLE_POLL};

    #[test]
    fn every_kind_of_content_is_kept() {
        let build_message = |msgtype: &str| json!({ "msgtype": msgtype, "body": "a", "geo_uri": "geo:1,2" });
        let build_poll = |text: Value| json!({ "question": text, "answers": [text] });
        for (kind, content, expected) in [
            (MESSAGE, build_message("m.text"), "a"),
            (MESSAGE, build_message("m.emote"), "a"),
            (MESSAGE, build_message("m.notice"), "a"),
            (MESSAGE, build_message("org.example.unknown"), "a"),
            (MESSAGE, build_message("m.image"), "file a"),
            (MESSAGE, build_message("m.file"), "file a"),
            (MESSAGE, build_message("m.audio"), "file a"),
            (MESSAGE, build_message("m.video"), "file a"),
            (MESSAGE, build_message("m.location"), "[Location]\na\ngeo:1,2"),
            (MESSAGE, build_message("m.gallery"), "[Gallery, not readable]"),
            (MESSAGE, build_message("m.key.verification.request"), "[Key verification request, not readable]"),
            (STICKER, json!({ "body": "Wave" }), "[Sticker]\nWave"),
            (POLL, json!({ "m.poll": build_poll(json!({ "m.text": [{ "body": "a" }] })) }), "[Poll]\na\n- a"),
            (
                UNSTABLE_POLL,
                json!({ UNSTABLE_POLL: build_poll(json!({ "org.matrix.msc1767.text": "a" })) }),
                "[Poll]\na\n- a",
            ),
            (LIVE_LOCATION, json!({ "live": true }), "[Live location, not readable]"),
        ] {
            let event: Event = serde_json::from_value(json!({ "type": kind })).unwrap();
            let MessageBody { text, attachment, embedded, .. } = parse_content(&event, &content, "@bot:x").unwrap();
            let file = attachment.map(|file| format!("file {}", file.name));
            assert_eq!(file.or(embedded.map(|content| content.format_inline())).unwrap_or(text), expected);
        }
    }
}
