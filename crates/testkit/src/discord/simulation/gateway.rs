//! Handles the Gateway payloads that the bot sends.

use serde_json::{Value, json};

use super::sockets::{GUILDS, MESSAGE_CONTENT};
use super::state::SimState;
use crate::discord::model::fixture_ids::*;

const MAX_PAYLOAD_BYTES: usize = 4096;
const KNOWN_INTENTS: u64 = ((1 << 17) - 1) | 0b11 << 20 | 0b11 << 24;
/// Members and presences, which this application never has.
const OTHER_PRIVILEGED_INTENTS: u64 = 1 << 1 | 1 << 8;

/// The error is the code to close the socket with.
type PayloadResult = Result<(), u16>;

impl SimState {
    pub(crate) fn send_hello(&self, socket: usize) {
        if !self.settings.suppress_hello {
            let interval = self.settings.heartbeat_interval.as_millis() as u64;
            self.sockets.send_op(socket, 10, json!({ "heartbeat_interval": interval }));
        }
    }

    pub(crate) fn receive(&mut self, socket: usize, payload: &[u8]) {
        if let Err(code) = self.handle_payload(socket, payload) {
            self.sockets.close(socket, code);
        }
    }

    fn handle_payload(&mut self, socket: usize, bytes: &[u8]) -> PayloadResult {
        let payload: Value =
            serde_json::from_slice(bytes).ok().filter(|_| bytes.len() <= MAX_PAYLOAD_BYTES).ok_or(4002u16)?;
        if let Some(traffic) = &mut self.sockets.traffic {
            traffic.commands.push(payload.clone());
        }
        match (payload["op"].as_u64(), self.sockets.has_session(socket)) {
            (Some(1), _) => {
                self.sockets.stats.heartbeats += 1;
                if !self.settings.ignore_heartbeats {
                    self.sockets.send_op(socket, 11, Value::Null);
                }
                Ok(())
            }
            (Some(2), false) => self.identify(socket, &payload["d"]),
            (Some(6), false) => self.resume(socket, &payload["d"]),
            (Some(2 | 6), true) => Err(4005),
            (Some(3 | 4 | 8), true) => Ok(()),
            (Some(3 | 4 | 8), false) => Err(4003),
            _ => Err(4001),
        }
    }

    fn identify(&mut self, socket: usize, data: &Value) -> PayloadResult {
        self.sockets.stats.identifies += 1;
        check_token(data)?;
        // Discord resets the token once the identify limit is exceeded.
        self.settings.identifies_remaining = self.settings.identifies_remaining.checked_sub(1).ok_or(4004u16)?;
        if !data["properties"].is_object() || data["compress"] == true {
            return Err(4002);
        }
        let intents = data["intents"].as_u64().filter(|intents| intents & !KNOWN_INTENTS == 0).ok_or(4013u16)?;
        if intents & OTHER_PRIVILEGED_INTENTS != 0
            || intents & MESSAGE_CONTENT != 0 && !self.settings.message_content_intent
        {
            return Err(4014);
        }
        let session = self.sockets.start_session(socket, intents);
        let ready = json!({
            "v": 10, "user": user_json(BOT), "session_id": session, "resume_gateway_url": self.gateway_url(),
            "guilds": [{ "id": GUILD, "unavailable": true }],
            "application": { "id": APPLICATION, "flags": self.application_flags(), "flags_new": self.application_flags().to_string() },
        });
        self.sockets.dispatch_to(&session, "READY", ready);
        if intents & GUILDS != 0 {
            let mut guild = json!({
                "id": GUILD, "name": "Workshop", "owner_id": OWNER, "unavailable": false, "roles": roles_json(),
                "joined_at": GUILD.timestamp(), "member_count": USERS.len(), "members": [self.member_json(BOT)],
                "channels": without_guild_id(self.guild_channels()), "threads": self.active_threads(),
            });
            for (names, value) in list_guild_defaults() {
                names.split_whitespace().for_each(|name| guild[name] = value.clone());
            }
            self.sockets.dispatch_to(&session, "GUILD_CREATE", guild);
        }
        Ok(())
    }

    fn resume(&mut self, socket: usize, data: &Value) -> PayloadResult {
        self.sockets.stats.resumes += 1;
        check_token(data)?;
        let (session, seq) = data["session_id"].as_str().zip(data["seq"].as_u64()).ok_or(4002u16)?;
        if self.settings.reject_resumes {
            self.sockets.send_op(socket, 9, false.into());
        } else {
            self.sockets.resume(socket, session, seq as usize);
        }
        Ok(())
    }

    pub(crate) fn application_flags(&self) -> u64 {
        const GATEWAY_MESSAGE_CONTENT_LIMITED: u64 = 1 << 19;
        if self.settings.message_content_intent { GATEWAY_MESSAGE_CONTENT_LIMITED } else { 0 }
    }
}

/// A guild's other required fields, grouped by value.
fn list_guild_defaults() -> [(&'static str, Value); 6] {
    let nullable = "icon splash discovery_splash afk_channel_id application_id system_channel_id rules_channel_id
        vanity_url_code description banner public_updates_channel_id hub_type safety_alerts_channel_id incidents_data";
    let levels = "verification_level default_message_notifications explicit_content_filter mfa_level
        system_channel_flags premium_tier nsfw_level";
    let lists = "emojis features voice_states presences stage_instances guild_scheduled_events soundboard_sounds";
    [
        (nullable, Value::Null),
        (levels, json!(0)),
        (lists, json!([])),
        ("large premium_progress_bar_enabled", json!(false)),
        ("afk_timeout", json!(300)),
        ("preferred_locale", json!("en-US")),
    ]
}

fn check_token(data: &Value) -> PayloadResult {
    let token = data["token"].as_str().unwrap_or_default();
    if token.strip_prefix("Bot ").unwrap_or(token) == TOKEN { Ok(()) } else { Err(4004) }
}

/// The documentation warns that channels inside a guild's dispatch may lack it.
fn without_guild_id(mut channels: Value) -> Value {
    for channel in channels.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        channel.remove("guild_id");
    }
    channels
}
