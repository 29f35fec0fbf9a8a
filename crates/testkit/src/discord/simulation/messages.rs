//! Creating, editing, deleting and listing messages, and the events that follow.

use std::time::Instant;

use serde_json::{Value, json};

use super::sockets::{DIRECT_MESSAGES, DIRECT_TYPING, GUILD_MESSAGES, GUILD_TYPING, GUILDS};
use super::state::SimState;
use crate::discord::model::call::{Call, Route};
use crate::discord::model::channel::Kind;
use crate::discord::model::error::*;
use crate::discord::model::fixture_ids::{ADD_REACTIONS, ATTACH_FILES, BOT, GUILD};
use crate::discord::model::id::Id;
use crate::discord::model::message::{File, Message, Origin, SUPPRESS_EMBEDS, VOICE};

pub(super) const CREATE_FLAGS: u64 = SUPPRESS_EMBEDS | 1 << 12 | VOICE;

impl SimState {
    /// The bot's Create Message.
    pub(super) fn create_message(&mut self, channel: Id, call: &Call) -> ApiResult<Value> {
        let is_in_guild = self.existing_channel(channel)?.is_in_guild();
        if is_in_guild && !call.files.is_empty() && self.settings.permissions & ATTACH_FILES == 0 {
            return Err(MISSING_PERMISSIONS);
        }
        if self.settings.history_hidden && call.body["message_reference"].is_object() {
            return Err(REPLY_NEEDS_HISTORY);
        }
        let nonce = &call.body["nonce"];
        let key = match nonce {
            Value::Null => None,
            Value::Number(number) if number.is_i64() => Some(number.to_string()),
            _ => Some(string_field(&call.body, "nonce", 0..=25)?.to_owned()),
        };
        let previous = key.as_ref().and_then(|key| self.nonces.get(key));
        let id = match previous.filter(|(_, created_at)| {
            call.body["enforce_nonce"] == true && created_at.elapsed() < self.settings.nonce_window
        }) {
            Some((id, _)) if self.messages[id].deleted => return Err(UNKNOWN_MESSAGE),
            Some((id, _)) => *id,
            None => {
                let id = self.post_message(BOT, channel, &call.body, &call.files)?;
                self.nonces.extend(key.map(|key| (key, (id, Instant::now()))));
                id
            }
        };
        Ok(with_nonce(self.message_json(id), nonce))
    }

    pub(crate) fn post_message(&mut self, author: Id, channel: Id, body: &Value, files: &[File]) -> ApiResult<Id> {
        if self.existing_channel(channel)?.kind == Kind::Forum {
            return Err(NOT_A_TEXT_CHANNEL);
        }
        let empty_message = Message::empty(self.new_id(), channel, author, Origin::Posted);
        let mut message = self.apply_automod(empty_message.with_revision(body, files, CREATE_FLAGS)?)?;
        if let Some(original) = Id::from_json(&body["message_reference"]["message_id"]) {
            let allowed = &body["allowed_mentions"];
            if let Ok(original) = self.public_message(channel, original) {
                message.reply_to = Some(original.id);
                if (allowed.is_null() || allowed["replied_user"] == true)
                    && !message.mentions.users.contains(&original.author)
                {
                    message.mentions.users.push(original.author);
                }
            } else {
                require(
                    body["message_reference"]["fail_if_not_exists"] == false,
                    "message_reference",
                    "Unknown message",
                )?;
            }
        }
        Ok(self.publish_message(message, &body["nonce"]))
    }

    pub(super) fn apply_automod(&self, message: Message) -> ApiResult<Message> {
        let blocked =
            message.author == BOT && self.settings.blocked_words.iter().any(|word| message.content.contains(word));
        if blocked { Err(AUTOMOD) } else { Ok(message) }
    }

    pub(crate) fn publish_message(&mut self, message: Message, nonce: &Value) -> Id {
        let id = message.id;
        if let Some(channel) = self.channels.get_mut(&message.channel).filter(|_| message.ephemeral_recipient.is_none())
        {
            channel.last_message = Some(id);
            if std::mem::take(&mut channel.archived) {
                self.sockets.dispatch(GUILDS, "THREAD_UPDATE", &channel.to_json());
            }
        }
        self.messages.insert(id, message);
        self.dispatch_message_event("MESSAGE_CREATE", id, with_nonce(self.message_event(id), nonce));
        id
    }

    pub(crate) fn edit_message(&mut self, id: Id, body: &Value, files: &[File]) -> ApiResult<Value> {
        let message = self.messages.get(&id).filter(|message| !message.deleted).ok_or(UNKNOWN_MESSAGE)?;
        if self.existing_channel(message.channel)?.archived {
            return Err(ARCHIVED);
        }
        let edited = self.apply_automod(message.with_revision(body, files, SUPPRESS_EMBEDS)?)?;
        self.messages.insert(id, edited);
        self.dispatch_message_event("MESSAGE_UPDATE", id, self.message_event(id));
        Ok(self.message_json(id))
    }

    pub(crate) fn delete_message(&mut self, id: Id) -> ApiResult<Value> {
        let message = self.messages.get_mut(&id).filter(|message| !message.deleted).ok_or(UNKNOWN_MESSAGE)?;
        message.deleted = true;
        let event = json!({ "id": id, "channel_id": message.channel });
        self.dispatch_message_event("MESSAGE_DELETE", id, event);
        Ok(Value::Null)
    }

    /// Adds or removes one of the bot's reactions.
    pub(super) fn set_reaction(&mut self, call: &Call) -> ApiResult<Value> {
        let (channel, emoji, is_add) =
            (self.existing_channel(call.id_at(1))?, call.segment(5), call.route == Route::React);
        let id = self.public_message(channel.id, call.id_at(3))?.id;
        require(!emoji.is_ascii(), "emoji", "Only Unicode emoji are simulated.")?;
        if channel.archived {
            return Err(ARCHIVED);
        }
        if is_add && channel.is_in_guild() && self.settings.permissions & ADD_REACTIONS == 0 {
            return Err(MISSING_PERMISSIONS);
        }
        self.messages.entry(id).and_modify(|message| {
            message.reactions.retain(|other| other != emoji);
            message.reactions.extend(is_add.then(|| emoji.to_owned()));
        });
        Ok(Value::Null)
    }

    /// One page, newest first. `after` pages forwards: it gives the messages that come straight after the id.
    pub(super) fn list_messages(&self, channel: Id, call: &Call) -> ApiResult<Value> {
        let parse_param = |field| {
            let parsed = call.query.get(field).map(|text| text.parse::<u64>()).transpose();
            parsed.map_err(|_| ApiError::Invalid(field, "Value is not a number.".into()))
        };
        let (limit, before, after) =
            (parse_param("limit")?.unwrap_or(50) as usize, parse_param("before")?, parse_param("after")?);
        require((1..=100).contains(&limit), "limit", "Must be between 1 and 100.")?;
        require(before.is_none() || after.is_none(), "before", "Only one of before and after may be passed.")?;
        require(!call.query.contains_key("around"), "around", "Not simulated.")?;
        let readable = |id: &Id| !self.settings.history_hidden && self.public_message(channel, *id).is_ok();
        let ids = self.messages.keys().copied().filter(readable);
        let mut page: Vec<_> = match after {
            Some(after) => ids.filter(|id| id.0 > after).take(limit).collect(),
            None => ids.rev().filter(|id| before.is_none_or(|before| id.0 < before)).take(limit).collect(),
        };
        page.sort();
        Ok(page.into_iter().rev().map(|id| self.message_json(id)).collect())
    }

    /// A message as the Gateway sends it: in a guild, with its author's roles.
    pub(crate) fn message_event(&self, id: Id) -> Value {
        let message = &self.messages[&id];
        let mut event = self.message_json(id);
        if self.channels[&message.channel].is_in_guild() {
            let mut member = self.member_json(message.author);
            member.as_object_mut().map(|member| member.remove("user"));
            event["member"] = member;
        }
        event
    }

    pub(crate) fn start_typing(&mut self, user: Id, channel: Id) -> ApiResult<()> {
        let mut event =
            json!({ "channel_id": channel, "user_id": user, "timestamp": jiff::Timestamp::now().as_second() });
        let intent = if self.visible_channel(channel)?.is_in_guild() { GUILD_TYPING } else { DIRECT_TYPING };
        if intent == GUILD_TYPING {
            (event["guild_id"], event["member"]) = (json!(GUILD), self.member_json(user));
        }
        self.sockets.dispatch(intent, "TYPING_START", &event);
        Ok(())
    }

    pub(crate) fn dispatch_message_event(&mut self, name: &str, message_id: Id, mut event: Value) {
        let message = &self.messages[&message_id];
        match self.visible_channel(message.channel).ok().filter(|_| message.ephemeral_recipient.is_none()) {
            Some(channel) if channel.is_in_guild() => {
                event["guild_id"] = json!(GUILD);
                self.sockets.dispatch(GUILD_MESSAGES, name, &event);
            }
            Some(_) => self.sockets.dispatch(DIRECT_MESSAGES, name, &event),
            None => {}
        }
    }
}

fn with_nonce(mut message: Value, nonce: &Value) -> Value {
    if !nonce.is_null() {
        message["nonce"] = nonce.clone();
    }
    message
}
