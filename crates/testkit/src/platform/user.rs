//! The actions and observations of users on a platform, and the faults that can be injected.

use std::time::Duration;

use serde_json::Value;

/// An opaque id of a channel, a thread or a direct chat.
pub type ConversationId = String;
/// An opaque message id, always used together with its conversation.
pub type MessageId = String;

/// A simulated or real server with one bot, two users and one newly created channel. Every call blocks until the server
/// has accepted it, and panics if the server rejects it.
pub trait Platform: Send + Sync {
    /// The platform's config key under `channels`.
    fn name(&self) -> &'static str;

    /// The config table under that key: tokens, `apiBase`, and an `allowFrom` that holds only the owner.
    fn get_account_config(&self) -> Value;

    /// For these features, the scenarios expect the fallback that the platform's documentation page describes.
    fn get_unsupported_features(&self) -> &'static [Feature];

    /// Returns `None` if the server cannot determine whether the bot is connected.
    fn is_bot_online(&self) -> Option<bool>;

    /// A channel that both users and the bot have joined, and in which threads can be created.
    fn get_test_channel(&self) -> ConversationId;

    /// The direct chat between `user` and the bot.
    fn open_direct_chat(&self, user: TestUser) -> ConversationId;

    /// Returns the thread that was opened for `message` in [`Platform::get_test_channel`], if it exists yet. The suite
    /// makes the bot post in one thread before it requests the next.
    fn find_thread_for(&self, message: &str) -> Option<ConversationId>;

    fn send(&self, sender: TestUser, conversation: &str, draft: &MessageDraft) -> MessageId;

    /// The owner edits one of their messages.
    fn edit(&self, conversation: &str, message: &str, text: &str);

    /// The owner deletes one of their messages.
    fn delete(&self, conversation: &str, message: &str);

    /// The owner renames `thread`.
    fn rename(&self, thread: &str, title: &str);

    /// Clicks the button or selects the menu entry with `label`, or performs the platform's equivalent.
    fn click_labeled_button(&self, user: TestUser, conversation: &str, message: &str, label: &str);

    /// The owner runs a native command without arguments, such as `acp help`.
    fn run_command(&self, conversation: &str, command: &str);

    /// Returns the current state of the bot's messages, oldest first, including ephemeral replies. A channel's messages
    /// exclude those of its threads.
    fn read_bot_messages(&self, conversation: &str) -> Vec<ObservedMessage>;

    /// Returns `true` if the bot's "queued" reaction is on `message`.
    fn has_queued_reaction(&self, conversation: &str, message: &str) -> bool;

    fn get_title(&self, thread: &str) -> String;

    /// The strings that would notify the unauthorized user, or everyone, if the bot posted them unescaped. None
    /// contains whitespace.
    fn list_mention_syntax(&self) -> Vec<String>;

    /// Returns the bot's requests that were rejected as malformed or too large, or that arrived before an injected rate
    /// limit expired. Empty if the server cannot detect them.
    fn list_violations(&self) -> Vec<String>;

    fn inject(&self, fault: PlatformFault);

    /// Returns `true` if an injected fault has not been triggered yet.
    fn has_pending_fault(&self) -> bool;

    /// Diagnostic output for a failed test.
    fn format_transcript(&self) -> String;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestUser {
    Owner,
    Unauthorized,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// A post whose response was lost can be retried or looked up. Without this, each such post may leave one empty
    /// placeholder.
    Deduplication,
    /// Commands are registered with the client.
    NativeCommands,
    /// The bot is notified of deleted messages.
    Deletions,
    /// Threads have names.
    Titles,
    /// Missed messages can be fetched.
    History,
    /// A message in a thread may start with `/`.
    SlashPrefix,
    /// Messages are not end-to-end encrypted, so a proxy can read them, and the token alone is enough to post.
    Plaintext,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlatformFault {
    /// The bot's next new message is posted, but the response is lost.
    DropResponse,
    /// The bot's next new message is rejected with a 429 that requests this delay.
    RateLimit(Duration),
    /// The socket or long poll is closed immediately.
    DropConnection,
    /// The events that the offline bot has missed are not delivered, so they are available only from history.
    DiscardMissedEvents,
}

/// A message that a user is about to send.
#[derive(Clone, Debug, Default)]
pub struct MessageDraft {
    /// As typed: the platform escapes it if its client would. With a file, it is the caption.
    pub text: String,
    /// The mention goes before the text.
    pub mentions_bot: bool,
    /// A mention of the unauthorized user goes before the text.
    pub mentions_other_user: bool,
    pub reply_to: Option<MessageId>,
    pub file: Option<File>,
}

impl MessageDraft {
    pub fn text(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub media_type: String,
    pub bytes: Vec<u8>,
}

/// A message from the bot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ObservedMessage {
    pub id: MessageId,
    /// With the platform's escapes decoded. Markdown syntax and zero-width characters may remain.
    pub text: String,
    /// The labels of the buttons or menu entries that can be pressed.
    pub buttons: Vec<String>,
    pub files: Vec<File>,
    /// The users that its mentions notified.
    pub pings: Vec<Ping>,
    /// A link in it has a preview.
    pub has_link_preview: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ping {
    User(TestUser),
    /// Everyone, or a role or a group.
    Group,
}
