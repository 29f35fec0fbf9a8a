//! Parses a message's body, removing the reply fallback and mention markup that the client added.

use serde_json::Value;
use threadbound_core::chat::content::{EmbeddedContent, MentionedUser};
use threadbound_core::chat::conversation::Attachment;

use crate::common::content::is_address_boundary;
use crate::matrix::files::get_source;

const PERMALINK: &str = "https://matrix.to/#/";

#[derive(Debug, Default, PartialEq)]
pub(in crate::matrix) struct MessageBody {
    pub text: String,
    pub mentions_bot: bool,
    pub mentioned_users: Vec<MentionedUser>,
    pub starts_with_mention: bool,
    pub attachment: Option<Attachment>,
    pub embedded: Option<EmbeddedContent>,
}

/// Returns `None` if `content` is not a message, as after a redaction.
pub(in crate::matrix) fn parse_body(content: &Value, is_reply: bool, bot_id: &str) -> Option<MessageBody> {
    let (kind, body) = (content["msgtype"].as_str()?, content["body"].as_str()?);
    let body = if is_reply { strip_reply_fallback(body) } else { body };
    let attachment = matches!(kind, "m.file" | "m.image" | "m.audio" | "m.video").then(|| Attachment {
        name: content["filename"].as_str().unwrap_or(body).to_owned(),
        media_type: content["info"]["mimetype"].as_str().map(str::to_owned),
        size: content["info"]["size"].as_u64(),
        is_voice_note: content.get("org.matrix.msc3245.voice").is_some(),
        source: get_source(content).unwrap_or_default(),
    });
    // A file's body is its name, unless it has a caption.
    let body = if attachment.as_ref().is_some_and(|file| file.name == body) { "" } else { body };
    let html = content["formatted_body"].as_str().unwrap_or_default();
    let pills = list_pills(html.rsplit_once("</mx-reply>").map_or(html, |(_, after_reply)| after_reply));
    let (bot_pills, mentioned_users): (Vec<_>, Vec<_>) = pills.into_iter().partition(|pill| pill.id.as_str() == bot_id);
    let pill = bot_pills.first().map(|pill| pill.name.as_str());
    let stripped = strip_mention(body, bot_id, pill);
    // A reply notifies whom it answers, whether or not it names them.
    let notifies =
        content["m.mentions"]["user_ids"].as_array().is_some_and(|users| users.iter().any(|user| user == bot_id));
    let mentions_bot = stripped.is_some() || pill.is_some() || (notifies && !is_reply);
    Some(MessageBody {
        text: stripped.unwrap_or_else(|| body.to_owned()),
        mentions_bot,
        starts_with_mention: starts_with_mention(body, &mentioned_users),
        mentioned_users,
        attachment,
        embedded: None,
    })
}

/// Whether `body` starts with the text of one of `pills`, with a user id or with `@room`.
fn starts_with_mention(body: &str, pills: &[MentionedUser]) -> bool {
    let first_word = body.split_whitespace().next().unwrap_or_default().trim_end_matches([',', ':']);
    let is_user_id = first_word.starts_with('@') && first_word.contains(':') && !first_word.contains('/');
    let is_leading = |pill: &MentionedUser| {
        let name = pill.name.trim_start_matches('@');
        let rest = body.trim_start().trim_start_matches(['[', '@']).strip_prefix(name).filter(|_| !name.is_empty());
        rest.is_some_and(|rest| is_address_boundary(rest) || rest.starts_with("]("))
    };
    is_user_id || first_word == "@room" || pills.iter().any(is_leading)
}

/// Older clients begin a reply with a copy of what it answers.
fn strip_reply_fallback(body: &str) -> &str {
    if !body.starts_with("> <@") && !body.starts_with("> * <@") {
        return body;
    }
    let quoted: usize = body.split_inclusive('\n').take_while(|line| line.starts_with('>')).map(str::len).sum();
    body[quoted..].trim_start_matches('\n')
}

/// Returns the links that stand for users. A link's text is also how the plain body names its user.
fn list_pills(html: &str) -> Vec<MentionedUser> {
    let parse_link = |link: &str| {
        let (target, rest) = link.split_once(['"', '\'', '?'])?;
        let (id, text) = (decode_user_id(target), rest.split_once('>')?.1.split_once("</a>")?.0);
        let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&amp;", "&")];
        let name =
            entities.iter().fold(text.to_owned(), |text, (entity, replacement)| text.replace(entity, replacement));
        id.starts_with('@').then(|| MentionedUser { id: id.into(), name })
    };
    html.split(PERMALINK).skip(1).filter_map(parse_link).collect()
}

fn decode_user_id(target: &str) -> String {
    target.replace("%40", "@").replace("%3A", ":").replace("%3a", ":")
}

/// Returns `None` if `body` does not mention the bot: as a Markdown link, by its id, or by the text of its pill.
fn strip_mention(body: &str, bot_id: &str, pill: Option<&str>) -> Option<String> {
    let as_link = body.match_indices("](").find_map(|(index, _)| {
        let (target, after) = body[index + 2..].strip_prefix(PERMALINK)?.split_once(')')?;
        (decode_user_id(target) == bot_id).then_some((body[..index].rsplit_once('[')?.0, after))
    });
    let as_word = |name: &str| {
        let around = body.match_indices(name).map(|(index, _)| (&body[..index], &body[index + name.len()..]));
        around.into_iter().find(|(before, after)| {
            let continues_word = after.trim_start_matches(['.', '-']).starts_with(char::is_alphanumeric);
            !continues_word && !before.ends_with(char::is_alphanumeric)
        })
    };
    let (before, after) =
        as_link.or_else(|| as_word(bot_id)).or_else(|| as_word(pill.filter(|text| !text.is_empty())?))?;
    let before = before.strip_suffix('@').unwrap_or(before);
    Some(match before.trim() {
        "" => after.strip_prefix([':', ',']).unwrap_or(after).trim().to_owned(),
        _ => format!("{}{after}", before.strip_suffix(' ').unwrap_or(before)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const BOT: &str = "@bot:example.org";
    const PILL: &str = r#"<a href="https://matrix.to/#/%40bot%3Aexample.org">R&amp;D</a>"#;

    fn parse_text(body: &str, html: &str, is_reply: bool) -> (String, bool) {
        let notified = if is_reply { vec![BOT] } else { vec![] };
        let content = json!({ "msgtype": "m.text", "body": body, "formatted_body": html, "m.mentions": { "user_ids": notified } });
        parse_body(&content, is_reply, BOT).map(|parsed| (parsed.text, parsed.mentions_bot)).unwrap()
    }

    #[test]
    fn all_mention_forms_are_stripped() {
        for (body, html) in [
            ("R&D: fix it", PILL),
            ("@R&D fix it", PILL),
            ("[R&D](https://matrix.to/#/@bot:example.org) fix it", PILL),
            ("@bot:example.org, fix it", ""),
            ("fix @bot:example.org it", ""),
        ] {
            assert_eq!(parse_text(body, html, false), ("fix it".into(), true), "{body}");
        }
    }

    #[test]
    fn bare_name_longer_id_and_reply_are_not_mentions() {
        for body in ["R&D: fix it", "@bot:example.org.uk fix it"] {
            assert_eq!(parse_text(body, "", false), (body.into(), false));
        }
        let quoting = format!("<mx-reply>{PILL}</mx-reply>yes");
        assert_eq!(parse_text("> <@bot:example.org> Ready?\n> Sure?\n\nyes", &quoting, true), ("yes".into(), false));
        assert_eq!(parse_text("> my own quote\n\nyes", "", true), ("> my own quote\n\nyes".into(), false));
    }

    #[test]
    fn a_leading_pill_or_user_id_addresses_someone() {
        let html = r#"<a href="https://matrix.to/#/@ops:example.org">Ops</a>"#;
        for (body, expected) in [
            ("Ops: look", true),
            ("[Ops](https://matrix.to/#/@ops:example.org) look", true),
            ("@dev:example.org, look", true),
            ("@room look", true),
            ("ask Ops", false),
            ("@src/main.rs:12 fails", false),
        ] {
            let parsed =
                parse_body(&json!({ "msgtype": "m.text", "body": body, "formatted_body": html }), false, BOT).unwrap();
            assert_eq!(
                (parsed.starts_with_mention, parsed.mentioned_users[0].id.as_str()),
                (expected, "@ops:example.org"),
                "{body}"
            );
        }
    }

    #[test]
    fn a_files_name_is_not_its_caption() {
        let voice =
            json!({ "msgtype": "m.audio", "body": "a.ogg", "url": "mxc://x/y", "org.matrix.msc3245.voice": {} });
        let MessageBody { text, attachment, .. } = parse_body(&voice, false, BOT).unwrap();
        assert_eq!(
            (text.as_str(), attachment.map(|file| (file.name, file.is_voice_note))),
            ("", Some(("a.ogg".into(), true)))
        );
        let captioned = json!({ "msgtype": "m.image", "body": "see this", "filename": "a.png", "url": "mxc://x/y" });
        assert_eq!(parse_body(&captioned, false, BOT).unwrap().text, "see this");
    }
}
