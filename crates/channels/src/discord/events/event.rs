//! The decoded gateway events that the connection forwards, in order.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use threadbound_core::chat::conversation::Conversation;
use threadbound_core::id::{ConversationId, Position};
use threadbound_core::time::Timestamp;

use super::checkpoint::Session;
use crate::discord::bot::Bot;
use crate::discord::ids::Snowflake;
use crate::discord::interactions::{Arrival, PendingInteraction};
use crate::discord::{duplicates, interactions, wire};

/// An event, with the session's sequence number after it is processed.
pub(super) type SequencedEvent = (u64, GatewayEvent);

pub(super) enum GatewayEvent {
    Ready {
        session: Session,
        guilds: Vec<Snowflake>,
    },
    Resuming,
    Resumed,
    /// The heartbeat that was sent at this time was acknowledged.
    HeartbeatAcked(Timestamp),
    GuildAvailable {
        id: Snowflake,
        latest: Vec<(ConversationId, Position)>,
        /// The channels that can have threads.
        thread_parents: Vec<Snowflake>,
    },
    GuildUnavailable(Snowflake),
    Message(Box<wire::Message>),
    Edited(Box<wire::Message>),
    /// A channel, and a new message in it that could not be decoded.
    Undecodable(Snowflake, Snowflake),
    /// A channel, and messages in it.
    MessagesDeleted(Snowflake, Vec<Snowflake>),
    Renamed(ConversationId),
    Typing(wire::Typing),
    Interaction(PendingInteraction),
    Archived(ConversationId),
    /// A thread was updated, and may have been unarchived.
    ThreadActive(Conversation),
    Deleted(Vec<ConversationId>),
}

/// The fields that identify a message.
#[derive(Deserialize)]
struct Header {
    id: Snowflake,
    channel_id: Snowflake,
    #[serde(default)]
    author: Value,
}

/// Decodes one event and updates the cache. Irrelevant events are not parsed.
pub(super) fn decode_event(
    bot: &Arc<Bot>,
    name: &str,
    data: &RawValue,
    arrival: Arrival,
) -> serde_json::Result<Option<GatewayEvent>> {
    let data = data.get();
    Ok(match name {
        "MESSAGE_CREATE" | "MESSAGE_UPDATE" => {
            let message: Box<wire::Message> = match serde_json::from_str(data) {
                Err(error) if name == "MESSAGE_CREATE" => {
                    tracing::warn!(%error, "cannot decode a message from Discord");
                    let Header { id, channel_id, author } = serde_json::from_str(data)?;
                    return Ok((author["bot"] != true).then_some(GatewayEvent::Undecodable(channel_id, id)));
                }
                decoded => decoded?,
            };
            let mut cache = bot.cache();
            // The bot's own messages must not update the cache: an ephemeral reply has no guild id, so its channel
            // would be cached as a direct one.
            if Some(message.author.id) == cache.bot_id {
                if name == "MESSAGE_CREATE" {
                    duplicates::inspect_event(bot, data);
                }
                return Ok(None);
            }
            if !message.is_user_content() {
                // Unlike THREAD_UPDATE, this notice says who renamed the thread.
                return Ok(message.is_rename_notice().then(|| GatewayEvent::Renamed(message.channel_id.id())));
            }
            cache.cache_message_channel(&message);
            match name {
                "MESSAGE_CREATE" => Some(GatewayEvent::Message(message)),
                // Link previews and pins also cause updates, but are not edits.
                _ => message.edited_timestamp.is_some().then_some(GatewayEvent::Edited(message)),
            }
        }
        "MESSAGE_DELETE" | "MESSAGE_DELETE_BULK" => {
            let wire::Deletion { channel_id, id, ids } = serde_json::from_str(data)?;
            Some(GatewayEvent::MessagesDeleted(channel_id, ids.into_iter().chain(id).collect()))
        }
        "TYPING_START" if arrival == Arrival::Live => Some(GatewayEvent::Typing(serde_json::from_str(data)?)),
        "INTERACTION_CREATE" => {
            interactions::start_interaction(bot, serde_json::from_str(data)?, arrival).map(GatewayEvent::Interaction)
        }
        "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE" => {
            let channel: wire::Channel = serde_json::from_str(data)?;
            bot.cache().cache_channel(&channel);
            match channel.thread_metadata.as_ref().zip(channel.conversation_kind()) {
                Some((thread, _)) if thread.archived => Some(GatewayEvent::Archived(channel.id.id())),
                Some((_, kind)) if name == "THREAD_UPDATE" => {
                    Some(GatewayEvent::ThreadActive(Conversation { id: channel.id.id(), kind }))
                }
                _ => None,
            }
        }
        "CHANNEL_DELETE" | "THREAD_DELETE" => {
            let wire::IdOnly { id } = serde_json::from_str(data)?;
            let mut deleted = bot.cache().list_threads(id);
            deleted.push(id.id());
            Some(GatewayEvent::Deleted(deleted))
        }
        "GUILD_ROLE_CREATE" | "GUILD_ROLE_UPDATE" => {
            let wire::RoleChange { role } = serde_json::from_str(data)?;
            bot.cache().cache_role_name(&role);
            None
        }
        "THREAD_LIST_SYNC" => {
            bot.cache().cache_guild_channels(&serde_json::from_str(data)?);
            None
        }
        "GUILD_CREATE" | "GUILD_DELETE" => match serde_json::from_str(data)? {
            wire::Guild { id, unavailable: true, .. } => Some(GatewayEvent::GuildUnavailable(id)),
            _ if name == "GUILD_DELETE" => None,
            guild => {
                let mut cache = bot.cache();
                cache.cache_guild_channels(&guild);
                cache.cache_roles(guild.id, &guild.roles);
                let latest = guild.channels.iter().chain(&guild.threads).filter_map(get_latest_position).collect();
                let thread_parents = guild.channels.iter().filter(|channel| channel.can_have_threads());
                let thread_parents = thread_parents.map(|channel| channel.id).collect();
                Some(GatewayEvent::GuildAvailable { id: guild.id, latest, thread_parents })
            }
        },
        _ => None,
    })
}

pub(super) fn get_latest_position(channel: &wire::Channel) -> Option<(ConversationId, Position)> {
    channel.conversation_kind().map(|_| (channel.id.id(), channel.last_message_id.unwrap_or_default().position()))
}
