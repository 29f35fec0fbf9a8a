//! Translates inbound messages, decoding Slack's escapes and its link and mention syntax to the text that the user
//! typed.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use threadbound_core::chat::content::{EmbeddedContent, MentionedUser, sanitize_name};
use threadbound_core::chat::conversation::{Attachment, Message, QuotedMessage, SendError, Sender};

use super::bot::Bot;
use super::ids::Address;
use super::names::EntityKind;
use super::{blocks, files, wire};
use crate::common::content::{iterate_array, join_non_blank};
use crate::common::watermark::Watermark;

const SLACKBOT: &str = "USLACKBOT";
/// Further mentions in one text are rendered as ids.
const MAX_RESOLVED_MENTIONS: usize = 20;
const MENTION_PREFIXES: [&str; 5] = ["<@", "<!subteam^", "<!here", "<!channel", "<!everyone"];

/// Returns `None` for a system message, or for the bot's own message. `max_wait` limits each request for a
/// user group.
pub(super) async fn translate(
    bot: &Bot,
    address: &Address,
    message: &wire::Message,
    max_wait: Duration,
) -> Result<Option<Message>, SendError> {
    let bot_id = bot.get_user_id().await?;
    let author = message.user.as_deref().or(message.bot_id.as_deref());
    let Some(author) = author.filter(|author| *author != bot_id && message.is_user_content()) else { return Ok(None) };
    let sender = match message.bot_id.is_some() || author == SLACKBOT {
        true => build_app_sender(author, message.username.as_deref().or(message.bot_profile["name"].as_str())),
        false => bot.resolve_sender(author, max_wait).await?,
    };
    // Slack also adds `bot_id` to a message that an app posts with a user's token.
    let is_from_app = message.bot_id.is_some()
        && (message.user.is_none() || bot.look_up_entity(EntityKind::User, author).await.is_bot);
    if message.bot_id.is_some() && !is_from_app {
        let conversation = address.id();
        tracing::info!(user = author, %conversation, "ignored a Slack message that an app posted with a user's token");
    }
    let (ts, raw) = (message.ts, message.text.as_deref().unwrap_or_default());
    let (text, mentioned_users) = decode_text(bot, raw).await?;
    let mut embedded = decode_parts(bot, blocks::list_parts(raw, &message.blocks, &message.attachments)).await?;
    let attachments = resolve_files(bot, &message.files, &mut embedded).await;
    let mut shared: Vec<_> =
        iterate_array(&message.attachments).filter(|item| blocks::is_shared_message(item)).collect();
    if shared.len() > 1 {
        embedded.push(EmbeddedContent::Unsupported { kind: "Additional shared message" });
        shared.truncate(1);
    }
    let quoted = match shared.pop().filter(|_| !sender.is_bot) {
        Some(shared) => Some(build_quote(bot, shared, max_wait).await?),
        None => None,
    };
    Ok(Some(Message {
        // In a direct chat's thread, every message is addressed to the bot.
        mentions_bot: list_references(raw).iter().any(|(_, id)| *id == bot_id)
            || (address.is_direct() && address.thread.is_some()),
        mentioned_users,
        starts_with_mention: MENTION_PREFIXES.iter().any(|prefix| raw.trim_start().starts_with(prefix)),
        attachments,
        embedded,
        is_from_app,
        quoted,
        ..Message::from_text(ts.id(), address.conversation(), ts.position(), ts.time(), sender, text)
    }))
}

fn build_app_sender(id: &str, name: Option<&str>) -> Sender {
    Sender { id: id.into(), name: name.unwrap_or(id).into(), roles: Vec::new(), is_bot: true }
}

/// `shared` is the attachment that shows another message.
async fn build_quote(bot: &Bot, shared: &Value, max_wait: Duration) -> Result<QuotedMessage, SendError> {
    let bot_id = bot.get_user_id().await?;
    // An app that posts without a user has a bot id, or none.
    let author = shared["author_id"].as_str().unwrap_or_default();
    let is_user = !author.is_empty() && !author.starts_with('B');
    let is_from_app = !is_user || (author != bot_id && bot.look_up_entity(EntityKind::User, author).await.is_bot);
    let app_name = shared["author_name"].as_str().or(shared["author_subname"].as_str());
    let sender = if author == bot_id {
        None
    } else if is_from_app {
        Some(build_app_sender(author, app_name))
    } else {
        Some(bot.resolve_sender(author, max_wait).await?)
    };
    let raw = shared["text"].as_str().unwrap_or_default();
    let layout = shared.pointer("/message_blocks/0/message/blocks").unwrap_or(&shared["blocks"]);
    let mut embedded = decode_parts(bot, blocks::list_parts(raw, layout, &shared["attachments"])).await?;
    let files = Vec::<wire::File>::deserialize(&shared["files"]).unwrap_or_default();
    let attachments = resolve_files(bot, &files, &mut embedded).await;
    // A share of a legacy attachment may have only this summary of it.
    let is_empty = raw.is_empty() && embedded.is_empty() && attachments.is_empty();
    let raw = if is_empty { shared["fallback"].as_str().unwrap_or_default() } else { raw };
    Ok(QuotedMessage { sender, is_from_app, text: decode_text(bot, raw).await?.0, attachments, embedded })
}

async fn decode_parts(bot: &Bot, parts: Vec<(&'static str, String)>) -> Result<Vec<EmbeddedContent>, SendError> {
    let mut embedded = Vec::new();
    for (kind, raw) in parts {
        embedded.push(EmbeddedContent::new(kind, decode_text(bot, &raw).await?.0));
    }
    Ok(embedded)
}

/// A file whose content Slack does not host is added to `embedded` instead.
async fn resolve_files(bot: &Bot, listed: &[wire::File], embedded: &mut Vec<EmbeddedContent>) -> Vec<Attachment> {
    let mut attachments = Vec::new();
    for file in listed {
        match file.mode.as_deref() {
            Some("external") => {
                let link = join_non_blank(file.name.iter().chain(&file.url_private).cloned(), "\n");
                embedded.push(EmbeddedContent::new("Linked file", link));
            }
            Some("tombstone" | "hidden_by_limit") => {
                embedded.push(EmbeddedContent::Unsupported { kind: "Unavailable file" })
            }
            _ => attachments.push(files::resolve_attachment(&bot.api, file).await),
        }
    }
    attachments
}

/// Also returns the users that `raw` mentions, except the bot.
pub(super) async fn decode_text(bot: &Bot, raw: &str) -> Result<(String, Vec<MentionedUser>), SendError> {
    let (bot_id, mut names, mut users) = (bot.get_user_id().await?, BTreeMap::new(), Vec::new());
    for (kind, id) in list_references(raw) {
        if id == bot_id || names.contains_key(id) || names.len() >= MAX_RESOLVED_MENTIONS {
            continue;
        }
        let name = sanitize_name(&bot.look_up_entity(kind, id).await.name);
        if kind == EntityKind::User {
            users.push(MentionedUser { id: id.into(), name: name.clone() });
        }
        names.insert(id, name);
    }
    Ok((decode_mrkdwn(raw, bot_id, &names), users))
}

/// Returns the users that `raw` mentions, and the channels and user groups that it mentions without a label.
fn list_references(raw: &str) -> Vec<(EntityKind, &str)> {
    let tokens = raw.split('<').skip(1).filter_map(|piece| Some(piece.split_once('>')?.0));
    let labeled = tokens.map(|token| token.split_once('|').unwrap_or((token, "")));
    labeled
        .filter_map(|(target, label)| {
            parse_target(target).filter(|(kind, _)| *kind == EntityKind::User || label.is_empty())
        })
        .collect()
}

fn parse_target(target: &str) -> Option<(EntityKind, &str)> {
    let prefixes = [("@", EntityKind::User), ("#", EntityKind::Channel), ("!subteam^", EntityKind::UserGroup)];
    prefixes.into_iter().find_map(|(prefix, kind)| Some((kind, target.strip_prefix(prefix)?)))
}

/// A typed `<` arrives escaped, so each remaining `<` opens a Slack link or mention.
fn decode_mrkdwn(raw: &str, bot_id: &str, names: &BTreeMap<&str, String>) -> String {
    let mut pieces = raw.split('<');
    let mut text = unescape(pieces.next().unwrap_or_default());
    for piece in pieces {
        let Some((inside, after)) = piece.split_once('>') else {
            text += &unescape(&format!("<{piece}"));
            continue;
        };
        let (target, label) = inside.split_once('|').unwrap_or((inside, ""));
        if target.strip_prefix('@') == Some(bot_id) {
            text += &unescape(after.strip_prefix([' ', '\u{a0}']).unwrap_or(after));
        } else {
            text += &(format_reference(&unescape(target), &unescape(label), names) + &unescape(after));
        }
    }
    text.trim_end().to_owned()
}

fn format_reference(target: &str, label: &str, names: &BTreeMap<&str, String>) -> String {
    if let Some((kind, id)) = parse_target(target).filter(|(kind, _)| *kind == EntityKind::User || label.is_empty()) {
        let sigil = if kind == EntityKind::Channel { '#' } else { '@' };
        return format!("{sigil}{}", names.get(id).map_or(id, String::as_str));
    }
    match target.split_at_checked(1) {
        Some(("!", special)) if label.is_empty() => format!("@{special}"),
        _ if label.is_empty() => target.to_owned(),
        Some(("#", _)) => format!("#{label}"),
        Some(("!", _)) => label.to_owned(),
        // Slack makes a link of whatever looks like an address, such as `main.rs`.
        _ if ["", "http://", "https://", "mailto:", "tel:"]
            .iter()
            .any(|scheme| target.strip_prefix(scheme) == Some(label)) =>
        {
            label.to_owned()
        }
        _ => format!("[{label}]({target})"),
    }
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_of_block_and_attachment_is_rendered() {
        let plain = |text: &str| json!({ "type": "plain_text", "text": text });
        let rich = |kind: &str, elements: Value| json!({ "type": "rich_text", "elements": [{ "type": kind, "elements": elements }] });
        let spans = json!([{ "type": "user", "user_id": "U2" }, { "type": "text", "text": " <ok> " }, { "type": "emoji", "name": "x" }]);
        let rows = json!([[{ "type": "raw_text", "text": "a" }, { "type": "raw_number", "value": 2 }], [rich("rich_text_section", spans.clone()), null]]);
        let table = json!({ "type": "table", "rows": rows });
        let button = json!({ "type": "button", "text": plain("Log"), "url": "https://ci.example" });
        let section = json!({ "type": "section", "text": { "type": "mrkdwn", "text": "<@U2> *failed*" }, "fields": [plain("E1")], "accessory": button });
        let legacy = json!({ "title": "Alert", "text": "Down", "fields": [{ "title": "Host", "value": "db" }], "fallback": "x" });
        let image = json!({ "type": "image", "alt_text": "Graph", "image_url": "https://a.example/g.png" });
        for (layout, attachments, expected) in [
            (json!([rich("rich_text_section", spans.clone())]), json!(null), ""),
            (json!([table]), json!(null), "[Table]\na | 2\n@Ada <ok> :x: |"),
            (
                json!(null),
                json!([{ "blocks": [table], "fallback": "[no preview available]" }]),
                "[Table]\na | 2\n@Ada <ok> :x: |",
            ),
            (
                json!([{ "type": "header", "text": plain("CI") }, { "type": "divider" }, section]),
                json!(null),
                "[Block content]\nCI\n@Ada *failed*\nE1\n[Log](https://ci.example)",
            ),
            (
                json!([{ "type": "context", "elements": [image] }]),
                json!(null),
                "[Block content]\nGraph\nhttps://a.example/g.png",
            ),
            (
                json!([{ "type": "markdown", "text": "a < b" }, rich("rich_text_preformatted", spans)]),
                json!(null),
                "[Block content]\na < b\n```\n@Ada <ok> :x:\n```",
            ),
            (json!([{ "type": "call", "call_id": "R1" }]), json!(null), "[Block content, not readable]"),
            (json!(null), json!([legacy]), "[Attachment]\nAlert\nDown\nHost: db"),
            (json!(null), json!([{ "fallback": "Summary" }]), "[Attachment]\nSummary"),
            (
                json!(null),
                json!([{ "from_url": "https://a.example", "title": "Preview" }, { "is_share": true, "text": "x" }]),
                "",
            ),
        ] {
            let names = BTreeMap::from([("U2", "Ada".to_owned())]);
            let parts = blocks::list_parts("text", &layout, &attachments).into_iter();
            let parts = parts.map(|(kind, raw)| EmbeddedContent::new(kind, decode_mrkdwn(&raw, "UBOT", &names)));
            assert_eq!(parts.map(|part| part.format_inline()).collect::<String>(), expected);
        }
    }

    #[test]
    fn mrkdwn_decodes_to_the_typed_text() {
        let names = BTreeMap::from(
            [("U2", "Ada"), ("C4", "deploys"), ("S4", "oncall")].map(|(id, name)| (id, name.to_owned())),
        );
        for (raw, expected) in [
            ("<@UBOT> fix `a &lt; b &amp;&amp; c &gt; d`", "fix `a < b && c > d`"),
            ("&amp;lt; and &lt;@UBOT&gt;", "&lt; and <@UBOT>"),
            (
                "open <http://main.rs|main.rs>, <https://a.example/?x=1&amp;y=2>",
                "open main.rs, https://a.example/?x=1&y=2",
            ),
            (
                "<https://a.example|the docs> <mailto:a@b.example|a@b.example>",
                "[the docs](https://a.example) a@b.example",
            ),
            ("<@U2> <@U3> <#C1|dev> <#C2|> <!here> <!subteam^S1|@ops> <@UBOT|bot>", "@Ada @U3 #dev #C2 @here @ops"),
            ("<#C4> <#C4|> <!subteam^S4> <!date^1^{date}|May 1>", "#deploys #deploys @oncall May 1"),
            ("a <é> <> <b", "a é  <b"),
        ] {
            assert_eq!(decode_mrkdwn(raw, "UBOT", &names), expected);
        }
    }
}
