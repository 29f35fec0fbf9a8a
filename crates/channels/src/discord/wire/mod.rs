//! What Discord sends, cut down to the fields that are used, so that changes elsewhere cannot break parsing.

mod permissions;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use threadbound_core::chat::conversation::ConversationKind;

pub(super) use self::permissions::{Application, GatewayBotResponse, JoinedGuild, Overwrite, StartLimit};
use super::content::RichContent;
use super::ids::Snowflake;

#[derive(Debug, Deserialize)]
pub(super) struct IdOnly {
    pub id: Snowflake,
}

#[derive(Debug, Deserialize)]
pub(super) struct User {
    pub id: Snowflake,
    pub username: String,
    pub global_name: Option<String>,
    #[serde(default)]
    pub bot: bool,
}

#[derive(Debug, Deserialize)]
pub(super) struct Member {
    pub user: Option<User>,
    pub nick: Option<String>,
    #[serde(default)]
    pub roles: Vec<Snowflake>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Typing {
    pub channel_id: Snowflake,
    pub user_id: Snowflake,
    /// Only in a guild.
    pub member: Option<Member>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Message {
    pub id: Snowflake,
    pub channel_id: Snowflake,
    pub author: User,
    #[serde(rename = "type")]
    kind: u32,
    #[serde(default)]
    pub content: String,
    #[serde(default)]
    attachments: Vec<Attachment>,
    #[serde(flatten)]
    pub rich_content: RichContent,
    /// Only on an app's response to a command.
    #[serde(default)]
    interaction_metadata: Value,
    #[serde(default)]
    flags: u64,
    pub edited_timestamp: Option<IgnoredAny>,
    pub message_reference: Option<Reference>,
    pub referenced_message: Option<Box<Message>>,
    #[serde(default)]
    message_snapshots: Vec<Snapshot>,
    /// Replies to interactions have one too.
    pub webhook_id: Option<Snowflake>,
    // History lacks the rest.
    pub guild_id: Option<Snowflake>,
    pub channel_type: Option<ChannelKind>,
    pub member: Option<Member>,
}

impl Message {
    const DEFAULT: u32 = 0;
    const RENAME: u32 = 4;
    const REPLY: u32 = 19;
    const THREAD_STARTER: u32 = 21;
    const VOICE_FLAG: u64 = 1 << 13;
    /// Marks a reply that was posted without a reference. No post from the outbox has this flag.
    pub(super) const SILENT_FLAG: u64 = 1 << 12;
    const GUILD_INSTALL: &str = "0";

    /// Returns `false` for system messages, such as notices of renames, pins and new threads.
    pub(super) fn is_user_content(&self) -> bool {
        matches!(self.kind, Self::DEFAULT | Self::REPLY)
    }

    /// It is of the kind that the outbox sends: no reply, to a message or to an interaction.
    pub(super) fn is_plain_post(&self) -> bool {
        self.kind == Self::DEFAULT && self.webhook_id.is_none() && self.flags & Self::SILENT_FLAG == 0
    }

    pub(super) fn is_rename_notice(&self) -> bool {
        self.kind == Self::RENAME
    }

    /// For a thread-starter system message, returns the channel of the thread's root message.
    pub(super) fn starter_channel(&self) -> Option<Snowflake> {
        self.message_reference.as_ref().filter(|_| self.kind == Self::THREAD_STARTER)?.channel_id
    }

    /// A forward has neither text nor files of its own.
    pub(super) fn forwarded(&self) -> Option<&Forwarded> {
        self.message_snapshots.first().map(|snapshot| &snapshot.message)
    }

    pub(super) fn files(&self) -> &[Attachment] {
        self.forwarded().map_or(&self.attachments, |original| &original.attachments)
    }

    pub(super) fn is_voice_note(&self) -> bool {
        self.forwarded().map_or(self.flags, |original| original.flags) & Self::VOICE_FLAG != 0
    }

    pub(super) fn is_from_bot(&self) -> bool {
        self.author.bot || self.webhook_id.is_some()
    }

    /// Excludes an app that only a user installed, since any user can make it post.
    pub(super) fn is_from_app(&self) -> bool {
        let owners = self.interaction_metadata["authorizing_integration_owners"].as_object();
        self.is_from_bot() && owners.is_none_or(|owners| owners.contains_key(Self::GUILD_INSTALL))
    }

    pub(super) fn may_mention_role(&self) -> bool {
        self.content.contains("<@&")
    }
}

#[derive(Debug, Deserialize)]
struct Snapshot {
    message: Forwarded,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Forwarded {
    pub content: String,
    attachments: Vec<Attachment>,
    flags: u64,
    #[serde(flatten)]
    pub rich_content: RichContent,
}

#[derive(Debug, Deserialize)]
pub(super) struct Reference {
    channel_id: Option<Snowflake>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Attachment {
    pub id: Snowflake,
    pub filename: String,
    pub content_type: Option<String>,
    pub size: Option<u64>,
    pub url: String,
}

/// The deletion of one message, or of several.
#[derive(Debug, Deserialize)]
pub(super) struct Deletion {
    pub channel_id: Snowflake,
    pub id: Option<Snowflake>,
    #[serde(default)]
    pub ids: Vec<Snowflake>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "u32")]
pub(super) enum ChannelKind {
    Text,
    Direct,
    Thread,
    /// A voice or stage channel, which has messages but no threads.
    Voice,
    /// Has threads, but no messages of its own.
    Forum,
    /// Has only other channels.
    Category,
}

impl From<u32> for ChannelKind {
    fn from(number: u32) -> Self {
        match number {
            1 | 3 => Self::Direct,
            10..=12 => Self::Thread,
            2 | 13 => Self::Voice,
            15 | 16 => Self::Forum,
            4 | 14 => Self::Category,
            _ => Self::Text,
        }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Channel {
    pub id: Snowflake,
    #[serde(rename = "type")]
    pub kind: ChannelKind,
    pub guild_id: Option<Snowflake>,
    pub parent_id: Option<Snowflake>,
    pub last_message_id: Option<Snowflake>,
    pub thread_metadata: Option<ThreadMetadata>,
    pub name: Option<String>,
    #[serde(default)]
    pub permission_overwrites: Vec<Overwrite>,
}

impl Channel {
    pub(super) fn can_have_threads(&self) -> bool {
        matches!(self.kind, ChannelKind::Text | ChannelKind::Forum)
    }

    pub(super) fn conversation_kind(&self) -> Option<ConversationKind> {
        match self.kind {
            ChannelKind::Text | ChannelKind::Voice => Some(ConversationKind::Channel),
            ChannelKind::Direct => Some(ConversationKind::Direct),
            ChannelKind::Thread => self.parent_id.map(|parent| ConversationKind::Thread { parent: parent.id() }),
            ChannelKind::Forum | ChannelKind::Category => None,
        }
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct ThreadMetadata {
    pub archived: bool,
    archive_timestamp: Option<String>,
}

impl ThreadMetadata {
    pub(super) fn archived_at(&self) -> Option<jiff::Timestamp> {
        self.archive_timestamp.as_ref()?.parse().ok()
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Threads {
    pub threads: Vec<Channel>,
    #[serde(default)]
    pub has_more: bool,
}

#[derive(Debug, Deserialize)]
pub(super) struct Guild {
    #[serde(alias = "guild_id")]
    pub id: Snowflake,
    #[serde(default)]
    pub unavailable: bool,
    #[serde(default)]
    pub channels: Vec<Channel>,
    #[serde(default)]
    pub threads: Vec<Channel>,
    #[serde(default)]
    pub roles: Vec<Role>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Role {
    pub id: Snowflake,
    pub name: Option<String>,
    pub tags: Option<RoleTags>,
}

#[derive(Debug, Deserialize)]
pub(super) struct RoleChange {
    pub role: Role,
}

#[derive(Debug, Deserialize)]
pub(super) struct RoleTags {
    pub bot_id: Option<Snowflake>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Ready {
    pub session_id: String,
    pub resume_gateway_url: String,
    pub user: IdOnly,
    pub application: IdOnly,
    pub guilds: Vec<IdOnly>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Interaction {
    pub id: Snowflake,
    pub application_id: Snowflake,
    pub token: String,
    #[serde(rename = "type")]
    pub kind: u32,
    pub channel: Channel,
    pub member: Option<Member>,
    pub user: Option<User>,
    pub data: InteractionData,
    /// The message whose component was used.
    pub message: Option<ClickedMessage>,
}

#[derive(Debug, Deserialize)]
pub(super) struct ClickedMessage {
    pub id: Snowflake,
    #[serde(default)]
    pub content: String,
    #[serde(default)]
    pub components: Value,
}

/// A button, a command, a subcommand or a field: Discord nests them in much the same shape.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct InteractionData {
    pub custom_id: Option<String>,
    /// What was picked from a menu.
    pub values: Vec<String>,
    pub name: String,
    pub value: Option<String>,
    pub focused: bool,
    pub options: Vec<InteractionData>,
    /// The users that the values mention.
    pub resolved: Value,
    /// The fields of a submitted modal.
    pub components: Value,
}
