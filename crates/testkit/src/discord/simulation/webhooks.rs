//! The lifecycle of an interaction: its event, its single callback, and the replies sent with its token.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::interactions::{Interaction, Trigger};
use super::messages::CREATE_FLAGS;
use super::state::SimState;
use crate::discord::model::call::Call;
use crate::discord::model::commands::validate_choice;
use crate::discord::model::error::*;
use crate::discord::model::fixture_ids::*;
use crate::discord::model::id::Id;
use crate::discord::model::message::{EPHEMERAL, File, LOADING, Message, Origin};
use crate::discord::model::modal::validate_modal;

const TOKEN_LIFETIME: Duration = Duration::from_secs(15 * 60);

impl SimState {
    /// An interaction made while the bot is not connected is lost.
    pub(crate) fn create_interaction(&mut self, user: Id, channel: Id, trigger: Trigger, data: Value) -> ApiResult<Id> {
        let id = self.new_id();
        let token = format!("interaction-token-{id}");
        let target_channel = self.existing_channel(channel)?;
        if target_channel.archived {
            return Err(ARCHIVED);
        }
        let mut event = json!({
            "id": id, "application_id": APPLICATION, "token": token, "version": 1, "data": data, "locale": "en-GB",
            "channel_id": channel, "channel": target_channel.to_json(), "app_permissions": self.settings.permissions.to_string(), "entitlements": [],
            "authorizing_integration_owners": { "0": GUILD }, "attachment_size_limit": 10 << 20,
            "context": u8::from(!target_channel.is_in_guild()),
        });
        if target_channel.is_in_guild() {
            event["guild_id"] = json!(GUILD);
            event["member"] = self.member_json(user);
            event["member"]["permissions"] = PERMISSIONS.to_string().into();
        } else {
            event["user"] = user_json(user);
        }
        event["type"] = match trigger {
            Trigger::Command => 2.into(),
            Trigger::Click { message } => {
                event["message"] = self.message_json(message);
                3.into()
            }
            Trigger::Autocomplete => 4.into(),
            Trigger::Submission { message } => {
                event["message"] = self.message_json(message);
                5.into()
            }
        };
        let (created_at, suggestions) = (Instant::now(), Vec::new());
        let interaction = Interaction {
            callback: None,
            modal: None,
            suggestions,
            trigger,
            user,
            channel,
            token,
            created_at,
            original: None,
        };
        self.interactions.insert(id, interaction);
        if self.sockets.any_session_connected() {
            self.sockets.dispatch(0, "INTERACTION_CREATE", &event);
        }
        Ok(id)
    }

    pub(super) fn handle_callback(&mut self, call: &Call) -> ApiResult<Value> {
        let id = call.id_at(1);
        let stored = self.interactions.get(&id).filter(|stored| stored.token == call.segment(2));
        let mut interaction = stored.ok_or(UNKNOWN_INTERACTION)?.clone();
        if interaction.callback.is_some() {
            return Err(ACKNOWLEDGED);
        }
        if interaction.created_at.elapsed() > self.settings.callback_window {
            return Err(UNKNOWN_INTERACTION);
        }
        let data = &call.body["data"];
        interaction.callback = call.body["type"].as_u64();
        match (interaction.callback, interaction.trigger) {
            (Some(4), Trigger::Command | Trigger::Click { .. }) => {
                interaction.original = Some(self.create_reply(id, data, &call.files)?);
            }
            (Some(5), Trigger::Command | Trigger::Click { .. }) => {
                let mut deferred_reply = self.build_empty_reply(id, data)?;
                deferred_reply.flags |= LOADING;
                interaction.original = Some(self.publish_message(deferred_reply, &Value::Null));
            }
            (Some(6), Trigger::Click { message } | Trigger::Submission { message }) => {
                interaction.original = Some(message)
            }
            (Some(7), Trigger::Click { message }) => {
                self.edit_message(message, data, &call.files)?;
                interaction.original = Some(message);
            }
            (Some(9), Trigger::Command | Trigger::Click { .. }) => {
                validate_modal(data)?;
                interaction.modal = Some(data.clone());
            }
            (Some(8), Trigger::Autocomplete) => {
                for choice in array_field(data, "choices", 25)? {
                    validate_choice(choice)?;
                    let value = &choice["value"];
                    interaction.suggestions.push(value.as_str().map_or_else(|| value.to_string(), str::to_owned));
                }
            }
            _ => return Err(ApiError::Invalid("type", "This interaction cannot take this callback.".into())),
        }
        let resource =
            json!({ "type": interaction.callback, "message": interaction.original.map(|id| self.message_json(id)) });
        let response =
            json!({ "interaction": { "id": id, "response_message_id": interaction.original }, "resource": resource });
        self.interactions.insert(id, interaction);
        Ok(if call.query.get("with_response").is_some_and(|value| value == "true") { response } else { Value::Null })
    }

    /// The first follow-up after a deferral replaces the loading message, and keeps its visibility.
    pub(super) fn create_follow_up(&mut self, call: &Call) -> ApiResult<Value> {
        let (id, interaction) = self.resolve_webhook(call)?;
        let is_deferred =
            |original: &Id| self.messages[original].flags & LOADING != 0 && !self.messages[original].deleted;
        if let Some(original) = interaction.original.filter(is_deferred) {
            return self.edit_message(original, &call.body, &call.files);
        }
        let reply = self.create_reply(id, &call.body, &call.files)?;
        Ok(self.message_json(reply))
    }

    /// Returns the id of the message that the webhook path of `call` refers to.
    pub(super) fn resolve_reply_id(&self, call: &Call) -> ApiResult<Id> {
        let (id, interaction) = self.resolve_webhook(call)?;
        let requested_id = if call.segment(4) == "@original" { interaction.original } else { Some(call.id_at(4)) };
        let belongs_to_interaction =
            |message: &&Message| message.origin == Origin::Interaction(id) || requested_id == interaction.original;
        let message =
            requested_id.and_then(|requested_id| self.messages.get(&requested_id)).filter(belongs_to_interaction);
        message.filter(|message| !message.deleted).map(|message| message.id).ok_or(UNKNOWN_MESSAGE)
    }

    fn resolve_webhook(&self, call: &Call) -> ApiResult<(Id, &Interaction)> {
        let found = self.interactions.iter().find(|(_, interaction)| interaction.token == call.segment(2));
        let found = found.filter(|(_, interaction)| call.id_at(1) == APPLICATION && interaction.callback.is_some());
        let (id, interaction) = found.ok_or(UNKNOWN_WEBHOOK)?;
        if interaction.created_at.elapsed() > TOKEN_LIFETIME { Err(BAD_WEBHOOK_TOKEN) } else { Ok((*id, interaction)) }
    }

    fn create_reply(&mut self, interaction: Id, body: &Value, files: &[File]) -> ApiResult<Id> {
        let reply = self.build_empty_reply(interaction, body)?.with_revision(body, files, CREATE_FLAGS)?;
        let reply = self.apply_automod(reply)?;
        Ok(self.publish_message(reply, &Value::Null))
    }

    fn build_empty_reply(&mut self, interaction: Id, body: &Value) -> ApiResult<Message> {
        let Interaction { user, channel, .. } = self.interactions[&interaction];
        self.existing_channel(channel)?;
        let mut reply = Message::empty(self.new_id(), channel, BOT, Origin::Interaction(interaction));
        reply.flags = body["flags"].as_u64().unwrap_or(0) & EPHEMERAL;
        reply.ephemeral_recipient = (reply.flags != 0).then_some(user);
        Ok(reply)
    }
}
