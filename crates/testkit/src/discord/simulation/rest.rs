//! The REST API as one function from a call to its JSON. `null` stands for 204 No Content.

use serde_json::{Value, json};

use super::state::SimState;
use crate::discord::model::call::{Call, Route};
use crate::discord::model::commands;
use crate::discord::model::error::*;
use crate::discord::model::fixture_ids::*;
use crate::discord::model::id::Id;

impl SimState {
    pub(crate) fn handle_call(&mut self, call: &Call) -> ApiResult<Value> {
        self.check_access(call)?;
        let (channel, message, body) = (call.id_at(1), call.id_at(3), &call.body);
        match call.route {
            Route::GatewayBot => Ok(json!({
                "url": self.gateway_url(), "shards": 1,
                "session_start_limit": { "total": 1000, "remaining": self.settings.identifies_remaining,
                                         "reset_after": 86_400_000, "max_concurrency": 1 },
            })),
            Route::CurrentUser => Ok(user_json(BOT)),
            Route::CurrentApplication => Ok(json!({
                "id": APPLICATION, "name": find_username(BOT), "bot": user_json(BOT), "owner": user_json(OWNER),
                "flags": self.application_flags(), "flags_new": self.application_flags().to_string(),
                "icon": null, "description": "", "summary": "", "verify_key": "", "team": null,
                "bot_public": false, "bot_require_code_grant": false,
            })),
            Route::CurrentGuilds => {
                Ok(json!([{ "id": GUILD, "name": "Workshop", "permissions": self.settings.permissions.to_string(),
                            "icon": null, "banner": null, "owner": false, "features": [] }]))
            }
            Route::OpenDm => self.open_dm(Id::from_json(&body["recipient_id"])).map(|id| self.channels[&id].to_json()),
            Route::GetMember => {
                find_username(call.id_at(3)).map(|_| self.member_json(call.id_at(3))).ok_or(UNKNOWN_MEMBER)
            }
            Route::GuildChannels => Ok(self.guild_channels()),
            Route::GuildRoles => Ok(roles_json()),
            Route::ActiveThreads => Ok(json!({ "threads": self.active_threads(), "members": [] })),
            Route::ArchivedThreads | Route::ArchivedPrivateThreads => self.archived_threads(channel, call),
            Route::GetChannel => Ok(self.channels[&channel].to_json()),
            Route::EditChannel => self.edit_thread(BOT, channel, body),
            Route::DeleteChannel => self.delete_thread(channel),
            Route::AddThreadMember if self.existing_thread(channel)?.archived => Err(ARCHIVED),
            Route::AddThreadMember => {
                find_username(call.id_at(3)).ok_or(UNKNOWN_MEMBER)?;
                self.channels.entry(channel).and_modify(|thread| thread.members.push(call.id_at(3)));
                Ok(Value::Null)
            }
            Route::Typing => Ok(Value::Null),
            Route::ThreadFromMessage => {
                self.create_thread_from_message(BOT, channel, message, body).map(|id| self.channels[&id].to_json())
            }
            Route::CreateThread => {
                self.create_thread(BOT, channel, body, &call.files).map(|id| self.channels[&id].to_json())
            }
            Route::History => self.list_messages(channel, call),
            Route::CreateMessage => self.create_message(channel, call),
            Route::GetMessage if self.settings.history_hidden => Err(MISSING_ACCESS),
            Route::GetMessage => self.public_message(channel, message).map(|_| self.message_json(message)),
            Route::EditMessage if self.public_message(channel, message)?.author != BOT => Err(NOT_THE_AUTHOR),
            Route::EditMessage => self.edit_message(message, body, &call.files),
            Route::DeleteMessage if self.public_message(channel, message)?.author != BOT => Err(MISSING_PERMISSIONS),
            Route::DeleteMessage => self.delete_message(message),
            Route::React | Route::Unreact => self.set_reaction(call),
            Route::GetCommands => Ok(json!(self.commands)),
            Route::PutCommands => self.register_commands(body),
            Route::Callback => self.handle_callback(call),
            Route::FollowUp => self.create_follow_up(call),
            Route::GetReply => self.resolve_reply_id(call).map(|id| self.message_json(id)),
            Route::EditReply => self.edit_message(self.resolve_reply_id(call)?, body, &call.files),
            Route::DeleteReply => self.delete_message(self.resolve_reply_id(call)?),
            Route::Unknown => Err(NOT_FOUND),
        }
    }

    fn check_access(&self, call: &Call) -> ApiResult<()> {
        match call.segment(0) {
            "channels" => self.visible_channel(call.id_at(1)).map(drop),
            "guilds" if call.id_at(1) != GUILD => Err(UNKNOWN_GUILD),
            "applications" if call.segment(1) != "@me" && call.id_at(1) != APPLICATION => Err(MISSING_ACCESS),
            _ => Ok(()),
        }
    }

    /// Discord returns commands with extra fields, so they never equal what was sent.
    fn register_commands(&mut self, body: &Value) -> ApiResult<Value> {
        let mut requested = body.as_array().ok_or(ApiError::Invalid("commands", "Must be a list.".into()))?.clone();
        commands::validate_commands(&requested)?;
        for command in &mut requested {
            let version = json!(self.new_id());
            let existing = self.commands.iter().find(|existing| existing["name"] == command["name"]);
            command["id"] = existing.map_or(&version, |existing| &existing["id"]).clone();
            command["version"] = version;
            command["application_id"] = json!(APPLICATION);
            command["type"] = 1.into();
            command["default_member_permissions"] = command["default_member_permissions"].take();
        }
        self.commands = requested;
        Ok(json!(self.commands))
    }
}
