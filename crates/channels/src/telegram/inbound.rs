//! Translates Telegram's messages to the core's.

use threadbound_core::chat::content::{EmbeddedContent, MentionedUser};
use threadbound_core::chat::conversation::{
    Attachment, Conversation, ConversationKind, Message, QuotedMessage, Sender,
};
use threadbound_core::command;
use threadbound_core::command::{Command, Spawn};
use threadbound_core::delegation::DelegationCommand;
use threadbound_core::id::Position;
use threadbound_core::text::length;
use threadbound_core::time::Timestamp;

use super::cache::Cache;
use super::commands::{CommandPrefix, parse_command_prefix};
use super::files::list_attachments;
use super::ids::{Address, MessageRef, is_group};
use super::markdown::{entities_to_markdown, rich};
use super::wire;
use super::wire::{Entity, Me, User};
use crate::common::content::is_address_boundary;

/// Clients cut a long paste at a break in the second half of the 4,096 units that a message holds.
const MIN_SPLIT_PART_UNITS: usize = 2000;
/// The part of a position that orders the messages of one second.
const NUMBER_BITS: u32 = 20;

pub(super) fn build_conversation(message: &wire::Message, cache: &Cache) -> Conversation {
    let (chat, topic) = (message.chat.id, message.topic());
    let chat_conversation = Address::chat(cache.get_canonical_id(chat)).id();
    let kind = match topic {
        Some(_) if !is_group(chat) => ConversationKind::DirectThread { parent: chat_conversation.clone() },
        None if !is_group(chat) && cache.has_private_topics => ConversationKind::DirectWithThreads,
        None if !is_group(chat) => ConversationKind::Direct,
        // A forum's General topic is where the others are made.
        None if message.chat.is_forum => ConversationKind::Channel,
        _ => ConversationKind::Thread { parent: chat_conversation.clone() },
    };
    Conversation { id: if topic.is_some() { Address { chat, topic }.id() } else { chat_conversation }, kind }
}

pub(super) fn build_sender(user: &User) -> Sender {
    Sender { id: user.id.to_string().into(), name: user.first_name.clone(), roles: Vec::new(), is_bot: user.is_bot }
}

/// `None` if it is a service message, or is a command for another bot.
pub(super) fn translate(message: &wire::Message, me: &Me, cache: &Cache) -> Option<Message> {
    let (mut attachments, mut embedded) = (list_attachments(message), message.rich_content.list_embedded());
    if message.text.is_empty() && message.rich_message.is_none() && attachments.is_empty() && embedded.is_empty() {
        return None;
    }
    // The sender chose to bring this content from another chat, as with a forward.
    if let Some(original) = &message.external_reply {
        let text = message.quote.as_ref().map_or("", |quote| &quote.text);
        let (files, content) = (list_attachments(original), original.rich_content.list_embedded());
        if !text.is_empty() || (files.is_empty() && content.is_empty()) {
            embedded.push(EmbeddedContent::new("Message from another chat", text));
        }
        attachments.extend(files.into_iter().map(|file| Attachment { is_voice_note: false, ..file }));
        embedded.extend(content);
    }
    let (text, mentions_bot) = match message.forward_origin {
        Some(_) => Default::default(),
        None if let Some(blocks) = &message.rich_message => {
            (rich::to_markdown(blocks), rich::mentions_user(blocks, &me.username))
        }
        None => strip_bot_mention(message, me)?,
    };
    let translated = Message {
        mentions_bot,
        mentioned_users: list_mentioned_users(message, me),
        starts_with_mention: starts_with_mention(message),
        attachments,
        embedded,
        is_from_app: is_from_app(message),
        quoted: build_quote(message, me),
        may_have_continuation: message.media_group_id.is_some() || length(&message.text) >= MIN_SPLIT_PART_UNITS,
        ..Message::from_text(
            MessageRef { bot: me.id, chat: message.chat.id, number: message.message_id }.id(),
            build_conversation(message, cache),
            build_position(message.date, message.message_id),
            Timestamp::from_millis(message.date.saturating_mul(1000)),
            build_author(message)?,
            text,
        )
    };
    Some(match message.forward_origin {
        Some(_) => translated.with_forwarded_text(&to_markdown(message)),
        None => translated,
    })
}

/// Includes `date`, because message numbers restart when a group is upgraded.
pub(super) fn build_position(date: i64, number: i64) -> Position {
    Position((date << NUMBER_BITS) + number % (1 << NUMBER_BITS))
}

fn build_author(message: &wire::Message) -> Option<Sender> {
    let sender = build_sender(message.from.as_ref()?);
    // Any permitted user can post on behalf of a chat, so the sender cannot be checked against an allowlist.
    Some(Sender { is_bot: sender.is_bot || message.sender_chat.is_some(), ..sender })
}

/// A post on behalf of a chat also has a bot as its sender, but any user can make one.
fn is_from_app(message: &wire::Message) -> bool {
    message.from.as_ref().is_some_and(|user| user.is_bot) && message.sender_chat.is_none()
}

/// Telegram gives no id for a `@username`, so only users who are mentioned by name are listed.
fn list_mentioned_users(message: &wire::Message, me: &Me) -> Vec<MentionedUser> {
    let users = message.entities.iter().filter_map(|entity| entity.user.as_ref()).filter(|user| user.id != me.id);
    users.map(|user| MentionedUser { id: user.id.to_string().into(), name: user.first_name.clone() }).collect()
}

fn starts_with_mention(message: &wire::Message) -> bool {
    let is_leading_mention = |entity: &Entity| match entity.kind.as_str() {
        _ if entity.offset > 0 => false,
        // A username is ASCII, so its length in UTF-16 units is its length in bytes.
        "mention" => message.text.get(entity.length..).is_some_and(is_address_boundary),
        kind => kind == "text_mention",
    };
    message.entities.iter().any(is_leading_mention)
        || message.rich_message.as_ref().is_some_and(rich::starts_with_mention)
}

fn to_markdown(message: &wire::Message) -> String {
    message
        .rich_message
        .as_ref()
        .map_or_else(|| entities_to_markdown(&message.text, &message.entities, |_, _| false), rich::to_markdown)
}

/// Returns the text without the bot's mention, and whether it had one.
fn strip_bot_mention(message: &wire::Message, me: &Me) -> Option<(String, bool)> {
    let names_bot = |entity: &Entity, text: &str| match entity.kind.as_str() {
        "mention" => text.strip_prefix('@').is_some_and(|name| name.eq_ignore_ascii_case(&me.username)),
        _ => entity.user.as_ref().is_some_and(|user| user.id == me.id),
    };
    let render = |keep: &dyn Fn(&Entity) -> bool| {
        let is_mention = |entity: &Entity| matches!(entity.kind.as_str(), "mention" | "text_mention");
        let kept: Vec<_> =
            message.entities.iter().filter(|entity| is_mention(entity) || keep(entity)).cloned().collect();
        let text = entities_to_markdown(&message.text, &kept, names_bot);
        let mentioned = text != entities_to_markdown(&message.text, &kept, |_, _| false);
        let text = if mentioned { text.trim() } else { &text };
        match parse_command_prefix(text, &me.username) {
            CommandPrefix::NoCommand => Some((text.to_owned(), mentioned)),
            CommandPrefix::Command { length, normalized: typed, mentions_bot: names_bot } => {
                Some((typed + &text[length..], mentioned || names_bot))
            }
            CommandPrefix::ForAnotherBot => None,
        }
    };
    // A command, or a key in it, is often pasted as code. Restore the markup only in its prompt.
    let plain_prefix_len = match command::parse(&render(&|_| false)?.0) {
        Ok(None) => 0,
        Ok(Some(
            Command::Spawn(Spawn { prompt: Some(text), .. })
            | Command::Steer { text, .. }
            | Command::Delegate {
                command:
                    DelegationCommand::StartRace { prompt: text, .. }
                    | DelegationCommand::StartReview { instructions: Some(text), .. },
                ..
            },
        )) => length(message.text.trim_end()).saturating_sub(length(&text)),
        _ => usize::MAX,
    };
    render(&|entity| entity.offset >= plain_prefix_len)
}

fn build_quote(message: &wire::Message, me: &Me) -> Option<QuotedMessage> {
    // Every message in a topic is sent as a reply to the topic's first.
    let original = message.reply_to_message.as_deref().filter(|replied_to| replied_to.forum_topic_created.is_none())?;
    let text = message.quote.as_ref().map_or_else(|| to_markdown(original), |quote| quote.text.clone());
    let sender = if original.is_from(me.id) { None } else { Some(build_author(original)?) };
    let (attachments, embedded) = (list_attachments(original), original.rich_content.list_embedded());
    Some(QuotedMessage { sender, is_from_app: is_from_app(original), text, attachments, embedded })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn translate_fields(fields: &Value) -> Option<Message> {
        let mut raw_message = json!({ "message_id": 9, "date": 1, "chat": { "id": -5 }, "from": { "id": 7 } });
        raw_message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let me = Me { id: 1, username: "our_bot".into(), can_read_all_group_messages: true, has_topics_enabled: false };
        translate(&serde_json::from_value(raw_message).unwrap(), &me, &Cache::default())
    }

    fn text(text: &str, entities: &[(&str, usize, usize)]) -> (String, bool) {
        let entity = |&(kind, offset, length)| json!({ "type": kind, "offset": offset, "length": length });
        let message =
            translate_fields(&json!({ "text": text, "entities": entities.iter().map(entity).collect::<Value>() }))
                .unwrap();
        (message.text, message.mentions_bot)
    }

    #[test]
    fn only_a_mention_entity_for_this_bot_is_detected_and_stripped() {
        assert_eq!(text("@Our_Bot fix it", &[("mention", 0, 8)]), ("fix it".into(), true));
        assert_eq!(text("@our_bot2 fix it", &[("mention", 0, 9)]), ("@our_bot2 fix it".into(), false));
        assert_eq!(text("@our_bot is code", &[("code", 0, 8)]), ("`@our_bot` is code".into(), false));
    }

    #[test]
    fn a_rich_message_can_mention_the_bot() {
        let mentions = |name| {
            let text = json!(["hi ", { "type": "mention", "text": "@x", "username": name }]);
            translate_fields(&json!({ "rich_message": { "blocks": [{ "type": "paragraph", "text": text }] } }))
                .unwrap()
                .mentions_bot
        };
        assert_eq!(["Our_Bot", "other"].map(mentions), [true, false]);
    }

    #[test]
    fn command_pasted_as_code_parses_and_its_prompt_keeps_its_markup() {
        assert_eq!(text("/focus abc", &[("code", 7, 3)]).0, "/focus abc");
        assert_eq!(text("/acp steer run ls", &[("code", 0, 10), ("code", 15, 2)]).0, "/acp steer run `ls`");
    }

    #[test]
    fn reply_chain_is_not_a_topic_and_topic_root_is_not_a_quote() {
        let replied = translate_fields(&json!({ "text": "a", "message_thread_id": 3 })).unwrap().conversation;
        assert_eq!(replied, Conversation { id: "-5".into(), kind: ConversationKind::Thread { parent: "-5".into() } });
        let first = json!({ "from": { "id": 1 }, "forum_topic_created": { "name": "x" } });
        let in_topic =
            json!({ "text": "a", "message_thread_id": 3, "is_topic_message": true, "reply_to_message": first });
        let message = translate_fields(&in_topic).unwrap();
        assert_eq!((message.conversation.id.as_str(), message.quoted), ("-5:3", None));
    }

    #[test]
    fn forwarded_text_is_not_a_command_and_anonymous_admin_counts_as_a_bot() {
        let forward = translate_fields(&json!({ "text": "/acp close", "forward_origin": {} })).unwrap();
        assert_eq!((forward.text.as_str(), forward.describe().as_str()), ("", "[Forwarded message]\n/acp close"));
        assert!(translate_fields(&json!({ "text": "a", "sender_chat": { "id": -5 } })).unwrap().sender.is_bot);
    }

    #[test]
    fn largest_photo_size_is_used_and_voice_notes_are_detected() {
        let photo =
            json!({ "caption": "see", "media_group_id": "1", "photo": [{ "file_id": "s" }, { "file_id": "l" }] });
        let photo = translate_fields(&photo).unwrap();
        assert_eq!(
            (photo.text.as_str(), photo.attachments[0].source.as_str(), photo.may_have_continuation),
            ("see", "l", true)
        );
        assert!(translate_fields(&json!({ "voice": { "file_id": "v" } })).unwrap().attachments[0].is_voice_note);
    }

    #[test]
    fn every_kind_of_content_is_kept_in_a_message_a_reply_and_a_forward() {
        let (file, location) = (json!({ "file_id": "f" }), json!({ "latitude": 1.5, "longitude": 2 }));
        let tasks = json!([{ "text": "a", "completion_date": 1 }, { "text": "b" }]);
        let blocks = json!([{ "type": "collage", "blocks": [{ "type": "photo", "photo": [file] }] }]);
        let keyboard = json!([[{ "text": "Log", "url": "https://ci.example" }, { "text": "x", "callback_data": "y" }]]);
        for (field, value, expected) in [
            ("text", json!("hi"), "hi"),
            ("photo", json!([file]), "[File \"photo.jpg\"]"),
            ("live_photo", json!({ "photo": [file] }), "[File \"photo.jpg\"]"),
            ("document", file.clone(), "[File \"file\"]"),
            ("audio", file.clone(), "[File \"audio\"]"),
            ("voice", file.clone(), "[File \"voice.ogg\"]"),
            ("video", file.clone(), "[File \"video.mp4\"]"),
            ("video_note", file.clone(), "[File \"video.mp4\"]"),
            ("animation", file.clone(), "[File \"video.mp4\"]"),
            ("rich_message", json!({ "blocks": blocks }), "[attached photo]\n[File \"photo.jpg\"]"),
            ("sticker", json!({ "emoji": "👍" }), "[Sticker]\n👍"),
            ("poll", json!({ "question": "Ship?", "options": [{ "text": "Yes" }] }), "[Poll]\nShip?\n- Yes"),
            ("checklist", json!({ "title": "T", "tasks": tasks }), "[Checklist]\nT\n- [x] a\n- [ ] b"),
            ("location", location, "[Location]\nlatitude 1.5, longitude 2"),
            ("venue", json!({ "title": "Hall", "address": "Main St" }), "[Venue]\nHall\nMain St"),
            ("contact", json!({ "first_name": "A", "phone_number": "1" }), "[Contact]\nA\n1"),
            ("dice", json!({ "emoji": "🎲", "value": 4 }), "[Dice roll]\n🎲\n4"),
            ("game", json!({ "title": "G" }), "[Game]\nG"),
            ("invoice", json!({ "title": "I" }), "[Invoice]\nI"),
            ("reply_markup", json!({ "inline_keyboard": keyboard }), "[Links]\nLog: https://ci.example"),
            ("story", json!({}), "[Story, not readable]"),
            ("paid_media", json!({}), "[Paid media, not readable]"),
            ("giveaway", json!({}), "[Giveaway, not readable]"),
            ("giveaway_winners", json!({}), "[Giveaway, not readable]"),
            ("widget", json!({}), "[Widget, not readable]"),
        ] {
            let message = translate_fields(&json!({ field: value })).unwrap();
            assert_eq!(message.describe(), expected);
            let forward = translate_fields(&json!({ field: value, "forward_origin": {} })).unwrap();
            assert!(forward.text.is_empty() && forward.describe().contains(expected), "{forward:?}");
            let original = json!({ field: value, "from": { "id": 8 } });
            let quoted =
                translate_fields(&json!({ "text": "why", "reply_to_message": original })).unwrap().quoted.unwrap();
            assert_eq!(
                (quoted.text, quoted.attachments, quoted.embedded),
                (message.text, message.attachments, message.embedded)
            );
        }
        assert_eq!(translate_fields(&json!({ "pinned_message": {} })), None);
    }

    #[test]
    fn a_reply_to_another_chat_has_its_quote_and_its_media() {
        let original = json!({ "origin": {}, "photo": [{ "file_id": "f" }] });
        let reply = translate_fields(&json!({ "text": "why", "external_reply": original, "quote": { "text": "E1" } }));
        assert_eq!(reply.unwrap().describe(), "why\n[Message from another chat]\nE1\n[File \"photo.jpg\"]");
    }

    #[test]
    fn only_a_leading_mention_that_ends_a_word_addresses_someone() {
        for (text, offset, expected) in [("@other, hi", 0, true), ("@types/node", 0, false), ("ask @other", 4, false)] {
            let entities = json!([{ "type": "mention", "offset": offset, "length": 6 }]);
            let message = translate_fields(&json!({ "text": text, "entities": entities })).unwrap();
            assert_eq!(message.starts_with_mention, expected, "{text}");
        }
    }
}
