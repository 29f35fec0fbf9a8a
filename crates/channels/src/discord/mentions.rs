//! Replaces the tokens in a message's text, such as `<@123>`, with what Discord's client shows for them.

use serde_json::Value;
use threadbound_core::chat::content::{MentionedUser, sanitize_name};

use super::cache::Cache;
use super::ids::Snowflake;
use super::wire::InteractionData;
use crate::common::content::{is_address_boundary, iterate_array, read_text};

pub(super) struct TokenDecoder<'a> {
    cache: &'a Cache,
    /// The user objects that Discord sent with the text.
    users: Vec<&'a Value>,
}

impl<'a> TokenDecoder<'a> {
    pub(super) fn new(cache: &'a Cache, users: &'a Value) -> Self {
        Self { cache, users: iterate_array(users).collect() }
    }

    /// A token stays as it is in code, as in the client, and if its name is unknown.
    pub(super) fn decode(&self, text: &str) -> String {
        let segments: Vec<_> = text.split('`').collect();
        let decode_segment = |(index, segment): (usize, &&str)| {
            let is_code = index % 2 == 1 && index + 1 < segments.len();
            if is_code { (*segment).to_owned() } else { self.decode_prose(segment) }
        };
        segments.iter().enumerate().map(decode_segment).collect::<Vec<_>>().join("`")
    }

    pub(super) fn list_mentioned_users(&self, text: &str) -> Vec<MentionedUser> {
        let tokens = text.split('<').skip(1).filter_map(|piece| Some(piece.split_once('>')?.0));
        let ids = tokens.filter_map(parse_user_token).filter(|id| Some(*id) != self.cache.bot_id);
        ids.map(|id| MentionedUser { id: id.id(), name: self.find_user_name(id).unwrap_or_default() }).collect()
    }

    fn decode_prose(&self, text: &str) -> String {
        let mut pieces = text.split('<');
        let mut decoded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let replacement = piece.split_once('>').and_then(|(token, rest)| Some(self.decode_token(token)? + rest));
            decoded += &replacement.unwrap_or_else(|| format!("<{piece}"));
        }
        decoded
    }

    fn decode_token(&self, token: &str) -> Option<String> {
        if let Some(id) = parse_user_token(token) {
            return Some(format!("@{}", self.find_user_name(id)?));
        }
        if let Some(id) = token.strip_prefix("@&") {
            return Some(format!("@{}", sanitize_name(self.cache.get_role_name(id.parse().ok()?)?)));
        }
        if let Some(id) = token.strip_prefix('#') {
            return Some(format!("#{}", sanitize_name(self.cache.get_channel_name(id.parse().ok()?)?)));
        }
        let is_id = |id: &str| id.parse::<Snowflake>().is_ok();
        match token.split(':').collect::<Vec<_>>()[..] {
            ["t", seconds] | ["t", seconds, _] => {
                Some(jiff::Timestamp::from_second(seconds.parse().ok()?).ok()?.to_string())
            }
            ["" | "a", emoji, id] if is_id(id) => Some(format!(":{emoji}:")),
            // As code, so that a link to a command does not run it.
            [command, id] if command.starts_with('/') && is_id(id) => Some(format!("`{command}`")),
            _ => None,
        }
    }

    /// Returns the name that the client shows, and the unique username if that differs.
    fn find_user_name(&self, id: Snowflake) -> Option<String> {
        let user = self.users.iter().find(|user| read_text(&user["id"]) == id.to_string())?;
        let username = sanitize_name(user["username"].as_str()?);
        let display_name = user["member"]["nick"].as_str().or(user["global_name"].as_str()).map(sanitize_name);
        Some(match display_name.filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case(&username)) {
            Some(name) => format!("{name} ({username})"),
            None => username,
        })
    }
}

/// Decodes the option values of a slash command. Returns the users that they mention.
pub(super) fn decode_options(cache: &Cache, command: &mut InteractionData) -> Vec<MentionedUser> {
    let users = command.resolved["users"].as_object().into_iter().flat_map(|users| users.values()).collect();
    let (decoder, mut mentioned_users) = (TokenDecoder { cache, users }, Vec::new());
    let mut pending: Vec<_> = command.options.iter_mut().collect();
    while let Some(option) = pending.pop() {
        if let Some(value) = &mut option.value {
            mentioned_users.extend(decoder.list_mentioned_users(value));
            *value = decoder.decode(value);
        }
        pending.extend(option.options.iter_mut());
    }
    mentioned_users
}

pub(super) fn starts_with_mention(text: &str) -> bool {
    let text = text.trim_start();
    let token = text.strip_prefix("<@").and_then(|rest| rest.split_once('>')).map(|(token, _)| token);
    token.is_some_and(|token| token.trim_start_matches(['!', '&']).parse::<Snowflake>().is_ok())
        || ["@everyone", "@here"].iter().any(|mention| text.strip_prefix(mention).is_some_and(is_address_boundary))
}

fn parse_user_token(token: &str) -> Option<Snowflake> {
    token.strip_prefix('@')?.trim_start_matches('!').parse().ok()
}
