//! Translates Discord's messages to the core's.

use threadbound_core::chat::content::EmbeddedContent;
use threadbound_core::chat::conversation::{Conversation, ConversationKind, Message, QuotedMessage, Sender};

use super::cache::{Cache, CacheMiss};
use super::content::EMBED_KIND;
use super::ids::Snowflake;
use super::mentions::{TokenDecoder, starts_with_mention};
use super::{files, wire};
use crate::common::watermark::Watermark;

pub(super) fn translate_typing(cache: &Cache, typing: &wire::Typing) -> Result<(Conversation, Sender), CacheMiss> {
    let (kind, roles) = match &typing.member {
        Some(member) => (cache.get_kind(typing.channel_id)?, member.roles.iter().map(|role| role.id()).collect()),
        None => (ConversationKind::Direct, Vec::new()),
    };
    let is_bot = typing.member.iter().flat_map(|member| &member.user).any(|user| user.bot);
    let sender = Sender { id: typing.user_id.id(), name: String::new(), roles, is_bot };
    Ok((Conversation { id: typing.channel_id.id(), kind }, sender))
}

pub(super) fn translate(cache: &Cache, message: &wire::Message) -> Result<Message, CacheMiss> {
    let conversation = Conversation { id: message.channel_id.id(), kind: cache.get_kind(message.channel_id)? };
    let role = match cache.get_guild(message.channel_id) {
        Some(guild) if message.may_mention_role() => cache.get_bot_role(guild)?,
        _ => None,
    };
    let names = [("<@", cache.bot_id), ("<@!", cache.bot_id), ("<@&", role)];
    let mentions = names.into_iter().filter_map(|(prefix, id)| Some(format!("{prefix}{}>", id?)));
    let text = mentions
        .fold(message.content.clone(), |text, mention| text.replace(&format!("{mention} "), "").replace(&mention, ""));
    let mentions_bot = text.len() < message.content.len();
    let decoder = TokenDecoder::new(cache, &message.rich_content.mentions);
    let (author, decoded_text) = (build_author(message, message), decoder.decode(text.trim()));
    let (forwarded_text, embedded) = decode_content(cache, message);
    let translated = Message {
        mentions_bot,
        mentioned_users: decoder.list_mentioned_users(&text),
        starts_with_mention: starts_with_mention(&message.content),
        attachments: files::list_attachments(message),
        embedded,
        is_from_app: message.is_from_app(),
        quoted: message.referenced_message.as_deref().map(|original| build_quote(cache, original, message)),
        ..build_plain_message(message.id, conversation, author, decoded_text)
    };
    Ok(if message.forwarded().is_some() { translated.with_forwarded_text(&forwarded_text) } else { translated })
}

fn build_quote(cache: &Cache, original: &wire::Message, reply: &wire::Message) -> QuotedMessage {
    let (text, embedded) = decode_content(cache, original);
    QuotedMessage {
        sender: (Some(original.author.id) != cache.bot_id).then(|| build_author(original, reply)),
        is_from_app: original.is_from_app(),
        text,
        attachments: files::list_attachments(original),
        embedded,
    }
}

/// Returns the text and the embedded content of `message`, or those of its original if it is a forward.
fn decode_content(cache: &Cache, message: &wire::Message) -> (String, Vec<EmbeddedContent>) {
    let (text, rich_content) = match message.forwarded() {
        Some(original) => (&original.content, &original.rich_content),
        None => (&message.content, &message.rich_content),
    };
    let decoder = TokenDecoder::new(cache, &rich_content.mentions);
    let mut embedded = rich_content.list_embedded(text, |text| decoder.decode(text));
    // Only Discord adds an embed to a user's message, as a preview of a link that it may have normalized.
    if !message.is_from_bot() && message.forwarded().is_none() {
        embedded.retain(|content| !matches!(content, EmbeddedContent::Text { kind: EMBED_KIND, .. }));
    }
    (decoder.decode(text), embedded)
}

/// An event includes the roles of its own author only, not those of a quoted author.
fn build_author(message: &wire::Message, event: &wire::Message) -> Sender {
    let member = event.member.as_ref().filter(|_| event.author.id == message.author.id);
    Sender { is_bot: message.is_from_bot(), ..build_sender(&message.author, member) }
}

pub(super) fn build_plain_message(id: Snowflake, conversation: Conversation, sender: Sender, text: String) -> Message {
    Message::from_text(id.id(), conversation, id.position(), id.time(), sender, text)
}

pub(super) fn build_sender(user: &wire::User, member: Option<&wire::Member>) -> Sender {
    let name = member.and_then(|member| member.nick.as_ref()).or(user.global_name.as_ref()).unwrap_or(&user.username);
    let roles = member.iter().flat_map(|member| &member.roles).map(|role| role.id()).collect();
    Sender { id: user.id.id(), name: name.clone(), roles, is_bot: user.bot }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn make_cache() -> Cache {
        let mut cache = Cache::default();
        cache.bot_id = Some(Snowflake(1));
        let guild = json!({
            "id": "10",
            "channels": [{ "id": "11", "type": 0, "parent_id": "19" }, { "id": "12", "type": 15 }],
            "threads": [{ "id": "13", "type": 11, "parent_id": "12" }],
        });
        cache.cache_guild_channels(&from_value(guild).unwrap());
        cache
    }

    fn make_message(channel: &str, content: &str) -> wire::Message {
        let author = json!({ "id": "2", "username": "alice" });
        from_value(json!({ "id": "99", "type": 0, "channel_id": channel, "author": author, "content": content }))
            .unwrap()
    }

    #[test]
    fn a_forum_post_is_a_thread_and_a_category_is_no_parent() {
        let get_kind = |channel| {
            translate(&make_cache(), &make_message(channel, "hi")).map(|translated| translated.conversation.kind)
        };
        assert_eq!(get_kind("13"), Ok(ConversationKind::Thread { parent: "12".into() }));
        assert_eq!(get_kind("11"), Ok(ConversationKind::Channel));
        assert_eq!(get_kind("14"), Err(CacheMiss::Channel(Snowflake(14))));
    }

    #[test]
    fn all_bot_mention_forms_are_stripped_and_other_mentions_are_kept() {
        let mut cache = make_cache();
        assert_eq!(translate(&cache, &make_message("11", "<@&5>")), Err(CacheMiss::Roles { guild: Snowflake(10) }));
        let roles = json!([{ "id": "6", "tags": {} }, { "id": "5", "tags": { "bot_id": "1" } }]);
        cache.cache_roles(Snowflake(10), &from_value::<Vec<_>>(roles).unwrap());
        let translate_text = |text| {
            translate(&cache, &make_message("11", text))
                .map(|translated| (translated.text, translated.mentions_bot))
                .unwrap()
        };
        for text in ["<@1> fix it", "fix <@!1> it", "fix it <@&5>", "<@1>\nfix it"] {
            assert_eq!(translate_text(text), ("fix it".into(), true));
        }
        assert_eq!(translate_text("<@12> and <@&6>"), ("<@12> and <@&6>".into(), false));
    }

    fn translate_fields(fields: &Value) -> Message {
        let mut cache = make_cache();
        cache.cache_channel(&from_value(json!({ "id": "20", "type": 0, "name": "deploys" })).unwrap());
        cache.cache_roles(Snowflake(10), &from_value::<Vec<_>>(json!([{ "id": "6", "name": "ops" }])).unwrap());
        translate(&cache, &from_value(merge_fields(fields)).unwrap()).unwrap()
    }

    fn merge_fields(fields: &Value) -> Value {
        let mut message =
            json!({ "id": "99", "type": 0, "channel_id": "11", "author": { "id": "2", "username": "alice" } });
        message.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        message
    }

    #[test]
    fn every_kind_of_token_becomes_what_the_client_shows() {
        let mentions = json!([
            { "id": "3", "username": "bob" },
            { "id": "4", "username": "c_4", "global_name": "Carol", "member": { "nick": "Caz\n--cwd" } },
        ]);
        for (content, expected, is_addressed) in [
            ("<@3> and <@!4>", "@bob and @Caz cwd (c_4)", true),
            ("<@&6> see <#20>", "@ops see #deploys", true),
            ("@here, look", "@here, look", true),
            ("@heredoc <:ok:7> <a:go:8> <t:0:R>", "@heredoc :ok: :go: 1970-01-01T00:00:00Z", false),
            ("</acp close:9>", "`/acp close`", false),
            ("`<@3>` ```<@3>``` a<b <#404> ` <@3>", "`<@3>` ```<@3>``` a<b <#404> ` @bob", false),
        ] {
            let message = translate_fields(&json!({ "content": content, "mentions": mentions }));
            assert_eq!((message.text.as_str(), message.starts_with_mention), (expected, is_addressed));
        }
    }

    #[test]
    fn every_kind_of_content_is_kept_in_a_reply_and_in_a_forward() {
        let embed = json!({ "title": "Failed", "description": "E1", "fields": [{ "name": "Job", "value": "<#20>" }] });
        let button = json!({ "type": 2, "label": "Log", "url": "https://ci.example" });
        let section = json!({ "type": 9, "components": [{ "type": 10, "content": "Down" }], "accessory": button });
        let poll = json!({ "question": { "text": "Ship?" }, "answers": [{ "poll_media": { "text": "Yes" } }] });
        let preview = json!({ "type": "article", "url": "https://a.example", "title": "Page" });
        let file = json!({ "id": "5", "filename": "a.png", "url": "https://cdn.discordapp.com/a.png" });
        for (mut fields, expected) in [
            (json!({ "content": "hi" }), "hi"),
            (json!({ "attachments": [file] }), "[File \"a.png\"]"),
            (json!({ "embeds": [embed] }), "[Embed]\nFailed\nE1\nJob: #deploys"),
            (json!({ "content": "https://a.example", "embeds": [preview] }), "https://a.example"),
            (
                json!({ "components": [{ "type": 17, "components": [section] }] }),
                "[Components]\nDown\nLog: https://ci.example",
            ),
            (json!({ "poll": poll }), "[Poll]\nShip?\n- Yes"),
            (json!({ "sticker_items": [{ "name": "Wave" }] }), "[Sticker]\nWave"),
            (json!({ "activity": { "type": 3 } }), "[Activity invitation, not readable]"),
            (json!({ "shared_client_theme": {} }), "[Client theme, not readable]"),
        ] {
            let forward = translate_fields(&json!({ "message_snapshots": [{ "message": fields }] }));
            assert!(forward.text.is_empty() && forward.describe().contains(expected), "{forward:?}");
            fields["webhook_id"] = "7".into();
            let original = translate_fields(&fields);
            assert_eq!(original.describe(), expected);
            let quoted = translate_fields(&json!({ "referenced_message": merge_fields(&fields) })).quoted.unwrap();
            assert!(quoted.is_from_app);
            assert_eq!(
                (quoted.text, quoted.attachments, quoted.embedded),
                (original.text, original.attachments, original.embedded)
            );
        }
    }

    #[test]
    fn an_app_that_only_a_user_installed_is_not_attested() {
        for (owners, expected) in [(json!({ "0": "10" }), true), (json!({ "1": "2" }), false)] {
            let metadata = json!({ "authorizing_integration_owners": owners });
            assert_eq!(
                translate_fields(&json!({ "webhook_id": "7", "interaction_metadata": metadata })).is_from_app,
                expected
            );
        }
    }

    #[test]
    fn webhook_sender_is_always_a_bot() {
        let mut webhook_message = make_message("11", "hi");
        webhook_message.webhook_id = Some(Snowflake(7));
        assert!(translate(&make_cache(), &webhook_message).unwrap().sender.is_bot);
    }
}
