//! Platform-independent chat types: conversations, messages, senders and platform capabilities.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::content::{EmbeddedContent, MentionedUser};
use super::native::{Activity, TextInput};
use crate::error::UserError;
use crate::id::{AccountId, ApprovalId, ConversationId, MessageId, Position, RoleId, UserId};
pub use crate::text::Format;
use crate::text::{self, Splitter};
use crate::time::Timestamp;

/// The smallest button payload limit of any platform.
pub const MAX_BUTTON_BYTES: usize = 64;
/// The maximum size of a sent file, which is the smallest upload limit of any platform.
pub const MAX_FILE_BYTES: usize = 10 << 20;
/// A reply or a notice that needs more messages than this continues in a file.
const MAX_MESSAGES_PER_REPLY: usize = 5;
const MAX_NAME_UNITS: usize = 100;

/// A conversation as seen by one account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = Place)]
pub struct ConversationRef {
    pub account: AccountId,
    #[serde(rename = "conversation")]
    pub conversation_id: ConversationId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: ConversationId,
    #[serde(rename = "shape")]
    pub kind: ConversationKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConversationKind {
    /// Threads can be made here.
    Channel,
    /// A thread or a forum post. A group without threads is one thread, and its own parent.
    Thread {
        parent: ConversationId,
    },
    Direct,
    /// A direct conversation in which threads can be made. A session can also be bound to the conversation itself.
    DirectWithThreads,
    /// A thread of such a conversation.
    DirectThread {
        parent: ConversationId,
    },
}

impl ConversationKind {
    /// Whether every message is addressed to the bot.
    pub fn is_direct(&self) -> bool {
        matches!(self, Self::Direct | Self::DirectWithThreads | Self::DirectThread { .. })
    }

    pub fn can_have_threads(&self) -> bool {
        matches!(self, Self::Channel | Self::DirectWithThreads)
    }

    pub fn get_parent(&self) -> Option<&ConversationId> {
        if let Self::Thread { parent } | Self::DirectThread { parent } = self { Some(parent) } else { None }
    }

    /// The kind of a conversation that has threads.
    pub(crate) fn for_thread_parent(is_direct: bool) -> Self {
        if is_direct { Self::DirectWithThreads } else { Self::Channel }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sender {
    pub id: UserId,
    /// For display only: access is decided by `id` and `roles`.
    pub name: String,
    pub roles: Vec<RoleId>,
    /// A bot or a webhook, our own account included.
    pub is_bot: bool,
}

/// An inbound typed message, slash command or button press.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    pub id: MessageId,
    pub conversation: Conversation,
    pub position: Position,
    pub sent_at: Timestamp,
    pub sender: Sender,
    /// Without any mention of the bot.
    pub text: String,
    /// The text mentions the bot. A reply that only notifies it does not count.
    pub mentions_bot: bool,
    pub mentioned_users: Vec<MentionedUser>,
    /// The text starts with a mention of a user, a role or everyone.
    pub starts_with_mention: bool,
    pub attachments: Vec<Attachment>,
    pub embedded: Vec<EmbeddedContent>,
    /// Its attachments and embedded content are those of another author's message.
    pub is_forward: bool,
    /// The platform attests that an installed app or a webhook wrote it. No user can post such a message.
    pub is_from_app: bool,
    /// The message that it replies to.
    pub quoted: Option<QuotedMessage>,
    /// The message is part of an album, or long enough to be a fragment of a paste that the client split.
    pub may_have_continuation: bool,
    /// Set if it stands for a message that could not be decrypted. The sender gets this error, and nothing runs.
    pub decryption_error: Option<Box<UserError>>,
}

impl Message {
    /// Creates a message with text only.
    pub fn from_text(
        id: MessageId,
        conversation: Conversation,
        position: Position,
        sent_at: Timestamp,
        sender: Sender,
        text: String,
    ) -> Self {
        Self {
            id,
            conversation,
            position,
            sent_at,
            sender,
            text,
            mentions_bot: false,
            mentioned_users: Vec::new(),
            starts_with_mention: false,
            attachments: Vec::new(),
            embedded: Vec::new(),
            is_forward: false,
            is_from_app: false,
            quoted: None,
            may_have_continuation: false,
            decryption_error: None,
        }
    }

    /// Returns all of its content as text, for a quote.
    pub fn describe(&self) -> String {
        describe_content(&self.text, &self.embedded, &self.attachments)
    }

    /// Leaves the message blank, as after its deletion.
    pub fn clear_content(&mut self) {
        (self.text, self.mentions_bot, self.attachments, self.embedded, self.quoted) = Default::default();
    }
}

/// Returns `text`, the embedded content and the names of the files, each on its own lines.
pub(crate) fn describe_content(text: &str, embedded: &[EmbeddedContent], attachments: &[Attachment]) -> String {
    let text = (!text.trim().is_empty()).then(|| text.to_owned());
    let files = attachments.iter().map(|attachment| format!("[File {:?}]", attachment.name));
    let parts = text.into_iter().chain(embedded.iter().map(EmbeddedContent::format_inline)).chain(files);
    parts.collect::<Vec<_>>().join("\n")
}

/// A file on the platform, as its sender's client described it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub name: String,
    pub media_type: Option<String>,
    pub size: Option<u64>,
    pub is_voice_note: bool,
    /// Whatever the adapter needs to fetch it. It is never shown.
    pub source: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QuotedMessage {
    /// `None` if the bot wrote it.
    pub sender: Option<Sender>,
    /// See [`Message::is_from_app`].
    pub is_from_app: bool,
    pub text: String,
    pub attachments: Vec<Attachment>,
    pub embedded: Vec<EmbeddedContent>,
}

/// An outgoing message. Its text is Markdown, and must neither notify anyone nor unfurl a link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    pub text: String,
    /// The user to notify. The adapter puts the mention before the text, which reserves space for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notify: Option<UserId>,
    /// Further users to notify. Empty unless `notify` is set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_notify: Vec<UserId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub buttons: Vec<Button>,
    /// If set, the buttons are the entries of one menu with this title, where the platform has menus.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub menu: Option<String>,
    /// Immutable: an edit without a file keeps the existing one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<File>,
    /// The open approval that it shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalId>,
    /// Set for a running turn's control message, which is kept last. A new value asks for a new message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_input: Option<TextInput>,
    /// If set and the platform rejects the file, its text is posted as messages of this format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_fallback: Option<Format>,
    /// It needs attention even without a mention or an approval.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_alert: bool,
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Where every message would notify, the others are posted silently.
    pub fn needs_attention(&self) -> bool {
        self.is_alert || self.notify.is_some() || self.approval.is_some()
    }

    pub fn list_notified_users(&self) -> Vec<&UserId> {
        self.notify.iter().chain(&self.also_notify).collect()
    }

    /// Splits the content into a bounded number of messages that fit `format`. The other fields go with the last text
    /// message.
    pub fn split(&self, format: Format) -> Vec<Self> {
        let (text, mut splitter) = (format.rewrite_command_prefix(&self.text), Splitter::new(format));
        let (mut messages, rest) = splitter.push_limited(&text, MAX_MESSAGES_PER_REPLY);
        let rest = rest.map(|rest| splitter.take_unfinalized() + rest).filter(|rest| !rest.trim().is_empty());
        messages.extend(splitter.finalize());
        let mut contents: Vec<Self> = messages.into_iter().map(Self::text).collect();
        if let Some(last) = contents.last_mut() {
            *last = Self { text: std::mem::take(&mut last.text), ..self.clone() };
        }
        let file = rest.map(|rest| File { name: "message.md".into(), bytes: rest.into() });
        contents.extend(file.map(|file| Self {
            text: format_file_label(&file.name),
            file: Some(file),
            ..Self::default()
        }));
        contents
    }
}

/// An idempotent change to a conversation that is not a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConversationAction {
    /// Adds or removes the reaction that shows that a user's message is queued.
    #[serde(rename = "mark")]
    QueuedReaction {
        message: MessageId,
        #[serde(rename = "waiting")]
        present: bool,
    },
    /// Has no effect on a thread that a user has renamed.
    Rename(String),
    /// Deletes one of the bot's own messages.
    DeleteMessage(MessageId),
    ForceRename(String),
    SetActivity(Activity),
    /// Makes a user a member of the thread.
    AddMember(UserId),
}

/// Pressing a button is the same as typing its command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// At most [`MAX_BUTTON_BYTES`] long.
    pub command: String,
    #[serde(rename = "tone")]
    pub style: ButtonStyle,
}

impl Button {
    /// Returns `None` if `command` exceeds [`MAX_BUTTON_BYTES`].
    pub(crate) fn try_new(label: &str, command: String) -> Option<Self> {
        (command.len() <= MAX_BUTTON_BYTES).then(|| Self { label: label.into(), command, style: ButtonStyle::Default })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ButtonStyle {
    #[serde(rename = "go")]
    Success,
    #[serde(rename = "plain")]
    Default,
    #[serde(rename = "stop")]
    Danger,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    /// Cloning it copies nothing.
    #[serde(with = "as_base64")]
    pub bytes: Bytes,
}

mod as_base64 {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<bytes::Bytes, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(input)?).map(Into::into).map_err(de::Error::custom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capabilities {
    pub format: Format,
    pub dedup: Dedup,
}

/// How a post with an unknown outcome is deduplicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dedup {
    /// The post is retried with the same key within `window`, in which the platform deduplicates it, and then looked
    /// up.
    ByKey {
        window: Duration,
    },
    ByLookup,
    /// No deduplication, so every message is posted as a placeholder and then edited.
    Unavailable,
}

/// A failed or unconfirmed platform request, classified by how to handle it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    /// The request had no effect. Retry after this delay.
    #[error("rate limited for {0:?}")]
    RetryAfter(Duration),
    /// The request had no effect: no connection was made, or the account is temporarily blocked.
    #[error("not sent: {0}")]
    NotSent(String),
    /// A timeout, a reset or a server error. The request may have taken effect, or still may.
    #[error("outcome unknown: {0}")]
    MaybeSent(String),
    #[error("the conversation no longer exists")]
    ConversationGone,
    #[error("the message no longer exists")]
    MessageGone,
    /// A permanent failure. The text is a user-facing sentence that names the cause.
    #[error("{0}")]
    Rejected(String),
}

/// Final text takes precedence over previews when an account nears its rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Preview,
    Final,
}

/// The state of an account's connection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "state", content = "reason", rename_all = "snake_case")]
pub enum Health {
    Connecting,
    Connected,
    /// The named node of the fleet is connected instead.
    Standby(String),
    /// Still trying.
    Degraded(String),
    /// No longer trying. The text names the cause and the fix.
    Failed(String),
}

/// Where output goes. It includes the format, so that rendering continues while the account is disconnected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    #[serde(rename = "place")]
    pub conversation: ConversationRef,
    pub format: Format,
}

/// The text of a message that carries the file `name`.
pub(crate) fn format_file_label(name: &str) -> String {
    format!("📎 {}", text::format_inline_code(&text::truncate(name, MAX_NAME_UNITS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reply_continues_in_a_file() {
        let text: String = (0..9000).map(|index| format!("t{index} ")).collect();

        let mut messages = Content::text(&text).split(Format::with_max_len(2000));

        let file = messages.pop().and_then(|message| message.file).unwrap();
        assert_eq!(messages.len(), MAX_MESSAGES_PER_REPLY);
        let start: String = messages.into_iter().map(|message| message.text).collect();
        assert_eq!([start.as_bytes(), &file.bytes].concat(), text.as_bytes());
    }

    #[test]
    fn table_rows_that_were_in_no_message_reach_the_file() {
        let rows: String = (0..3000).map(|index| format!("| a{index} | b{index} |\n")).collect();

        let messages = Content::text(format!("| A | B |\n|-|-|\n{rows}")).split(Format::with_max_len(2000));

        let file = messages.last().and_then(|message| message.file.as_ref()).unwrap();
        let texts = messages.iter().map(|message| message.text.as_str()).chain(str::from_utf8(&file.bytes));
        let cells =
            texts.flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix('b')?.parse::<u32>().ok());
        assert!(cells.eq(0..3000));
    }
}
