//! Creates, edits and deletes threads, forum posts and DM channels.

use std::time::Instant;

use serde_json::{Value, json};

use super::messages::CREATE_FLAGS;
use super::sockets::GUILDS;
use super::state::SimState;
use crate::discord::model::call::{Call, Route};
use crate::discord::model::channel::{Channel, Kind};
use crate::discord::model::error::*;
use crate::discord::model::fixture_ids::{BOT, GUILD, find_username};
use crate::discord::model::id::Id;
use crate::discord::model::message::{File, Message, Origin};

impl SimState {
    /// The thread has the id of the message.
    pub(crate) fn create_thread_from_message(
        &mut self,
        owner: Id,
        parent: Id,
        message: Id,
        body: &Value,
    ) -> ApiResult<Id> {
        if self.existing_channel(parent)?.kind != Kind::Text {
            return Err(WRONG_CHANNEL_TYPE);
        }
        self.public_message(parent, message)?;
        if self.existing_channel(message).is_ok() {
            return Err(THREAD_EXISTS);
        }
        self.insert_thread(message, Kind::Thread { parent, owner, private: false }, body)?;
        let starter = Message::empty(self.new_id(), message, owner, Origin::ThreadStarter(parent));
        self.publish_message(starter, &Value::Null);
        Ok(message)
    }

    /// A thread without a message, private unless asked otherwise; or in a forum, a post with its first message.
    pub(crate) fn create_thread(&mut self, owner: Id, parent: Id, body: &Value, files: &[File]) -> ApiResult<Id> {
        let id = self.new_id();
        match self.existing_channel(parent)?.kind {
            Kind::Text => self.insert_thread(id, Kind::Thread { parent, owner, private: body["type"] != 11 }, body)?,
            Kind::Forum => {
                require(body["message"].is_object(), "message", "This field is required.")?;
                let first = Message::empty(id, id, owner, Origin::Posted).with_revision(
                    &body["message"],
                    files,
                    CREATE_FLAGS,
                )?;
                let first = self.apply_automod(first)?;
                self.insert_thread(id, Kind::Thread { parent, owner, private: false }, body)?;
                self.publish_message(first, &Value::Null);
            }
            Kind::Dm { .. } | Kind::Thread { .. } => return Err(WRONG_CHANNEL_TYPE),
        }
        Ok(id)
    }

    fn insert_thread(&mut self, id: Id, kind: Kind, body: &Value) -> ApiResult<()> {
        let minutes = body["auto_archive_duration"].as_u64().unwrap_or(60);
        require([60, 1440, 4320, 10080].contains(&minutes), "auto_archive_duration", "Not one of the four durations.")?;
        let thread = Channel::new(id, kind, thread_name(body)?);
        let mut event = thread.to_json();
        event["newly_created"] = true.into();
        self.channels.insert(id, thread);
        self.sockets.dispatch(GUILDS, "THREAD_CREATE", &event);
        Ok(())
    }

    pub(super) fn existing_thread(&self, id: Id) -> ApiResult<&Channel> {
        Some(self.existing_channel(id)?).filter(|channel| channel.parent().is_some()).ok_or(WRONG_CHANNEL_TYPE)
    }

    pub(crate) fn edit_thread(&mut self, editor: Id, id: Id, body: &Value) -> ApiResult<Value> {
        let mut thread = self.existing_thread(id)?.clone();
        if thread.archived && body["archived"] != false {
            return Err(ARCHIVED);
        }
        let renamed = !body["name"].is_null() && thread_name(body)? != thread.name;
        if renamed {
            if editor == BOT {
                self.rate_limits.try_acquire_rename(id, Instant::now()).map_err(ApiError::RateLimited)?;
            }
            thread.name = thread_name(body)?.to_owned();
        }
        thread.archived = body["archived"].as_bool().unwrap_or(thread.archived);
        thread.locked = body["locked"].as_bool().unwrap_or(thread.locked);
        let json = thread.to_json();
        self.channels.insert(id, thread);
        self.sockets.dispatch(GUILDS, "THREAD_UPDATE", &json);
        if renamed {
            let system_message = Message::empty(self.new_id(), id, editor, Origin::Rename);
            self.publish_message(
                system_message.with_revision(&json!({ "content": json["name"] }), &[], 0)?,
                &Value::Null,
            );
        }
        Ok(json)
    }

    /// Lists public threads by archive time and private threads by id, newest first.
    pub(crate) fn archived_threads(&self, parent: Id, call: &Call) -> ApiResult<Value> {
        let lists_private = call.route == Route::ArchivedPrivateThreads;
        if lists_private && self.existing_channel(parent)?.kind != Kind::Text {
            return Err(WRONG_CHANNEL_TYPE);
        }
        let parse_timestamp = |text: &str| text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_microsecond);
        let parse_cursor = |text: &str| if lists_private { text.parse().ok() } else { parse_timestamp(text) };
        let sort_key = |thread: &Channel| {
            parse_cursor(&if lists_private { thread.id.to_string() } else { thread.archived_at().timestamp() })
        };
        let before = call.query.get("before").map_or(Some(i64::MAX), |before| parse_cursor(before));
        require(before.is_some(), "before", "Could not parse it.")?;
        let is_listed = |thread: &&Channel| {
            let matches_visibility = matches!(thread.kind, Kind::Thread { private, .. } if private == lists_private);
            thread.archived
                && !thread.deleted
                && thread.parent() == Some(parent)
                && matches_visibility
                && sort_key(thread) < before
        };
        let mut threads: Vec<_> = self.channels.values().filter(is_listed).collect();
        threads.sort_by_cached_key(|thread| std::cmp::Reverse(sort_key(thread)));
        let limit = call.query.get("limit").and_then(|limit| limit.parse().ok()).unwrap_or(50);
        let page: Vec<_> = threads.iter().take(limit).map(|thread| thread.to_json()).collect();
        Ok(json!({ "threads": page, "members": [], "has_more": threads.len() > limit }))
    }

    pub(crate) fn delete_thread(&mut self, id: Id) -> ApiResult<Value> {
        let json = self.existing_thread(id)?.to_json();
        self.channels.entry(id).and_modify(|thread| thread.deleted = true);
        let event = json!({ "id": id, "guild_id": GUILD, "parent_id": json["parent_id"], "type": json["type"] });
        self.sockets.dispatch(GUILDS, "THREAD_DELETE", &event);
        Ok(json)
    }

    pub(crate) fn open_dm(&mut self, recipient: Option<Id>) -> ApiResult<Id> {
        let kind_and_name = recipient.and_then(|recipient| Some((Kind::Dm { recipient }, find_username(recipient)?)));
        let (kind, name) = kind_and_name.ok_or(ApiError::Invalid("recipient_id", "Unknown user.".into()))?;
        if let Some(channel) = self.channels.values().find(|channel| channel.kind == kind) {
            return Ok(channel.id);
        }
        let id = self.new_id();
        self.channels.insert(id, Channel::new(id, kind, name));
        Ok(id)
    }
}

fn thread_name(body: &Value) -> ApiResult<&str> {
    let name = string_field(body, "name", 1..=100)?.trim();
    require(!name.is_empty(), "name", "Must be between 1 and 100 in length.")?;
    Ok(name)
}
