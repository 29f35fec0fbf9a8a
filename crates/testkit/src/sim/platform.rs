//! The conversations of a simulated platform. The seed determines which of the real platforms' guarantees it provides.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use threadbound_gateway::channels::Inbound;
use threadbound_gateway::core::chat::conversation::{Content, Conversation, ConversationKind, Dedup, Message, Sender};
use threadbound_gateway::core::chat::native::Activity;
use threadbound_gateway::core::id::{ConversationId, DeliveryKey, MessageId, Position};
use threadbound_gateway::core::time::Timestamp;
use tokio::sync::{Notify, oneshot};

use super::environment::SimEnvironment;

pub(super) const CHANNEL: &str = "channel";
pub(super) const OWNER: &str = "owner";
/// The deduplication window that the adapter reports. The platform keeps a key for 1.5 times as long.
const KEY_WINDOW: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guarantees {
    /// Without deduplication there is no history either, and missed events are redelivered instead.
    pub dedup: Dedup,
    /// If `false`, the platform assigns a thread's id when it creates the thread.
    pub has_predictable_thread_ids: bool,
}

pub(super) struct Platform {
    pub(super) guarantees: Guarantees,
    pub(super) env: Arc<SimEnvironment>,
    state: Mutex<State>,
    pub(super) post_added: Notify,
}

#[derive(Default)]
pub(super) struct State {
    /// A post's message id and position are its index plus one.
    pub(super) posts: Vec<Post>,
    pub(super) threads: BTreeSet<ConversationId>,
    /// The messages that have the "queued" reaction.
    pub(super) queued_reactions: BTreeSet<MessageId>,
    pub(super) activities: BTreeMap<ConversationId, Activity>,
    /// The posts that were reported to some gateway only as a gap.
    pub(super) skipped: BTreeSet<usize>,
    /// The first post under each key, and when it was made.
    pub(super) keys: BTreeMap<DeliveryKey, (usize, Timestamp)>,
}

pub(super) struct Post {
    pub(super) conversation: ConversationId,
    pub(super) content: Content,
    pub(super) kind: PostKind,
    pub(super) sent_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum PostKind {
    Bot,
    /// A message that the bot has deleted.
    Deleted,
    Typed {
        author: &'static str,
    },
    /// Not part of the history, and lost unless a gateway receives it in time.
    Interaction,
    /// The owner edits a prompt, or with no text deletes it. History shows the result, but not that it happened.
    Revision {
        original: usize,
    },
}

pub(super) fn to_message_id(index: usize) -> MessageId {
    (index + 1).to_string().into()
}

pub(super) fn to_post_index(message: &MessageId) -> usize {
    message.as_str().parse::<usize>().unwrap() - 1
}

impl State {
    fn build_message(&self, index: usize) -> Option<Message> {
        let Post { conversation, content, kind, sent_at } = &self.posts[index];
        let author = match kind {
            PostKind::Bot | PostKind::Deleted | PostKind::Revision { .. } => return None,
            PostKind::Typed { author } => author,
            PostKind::Interaction => OWNER,
        };
        let conversation_kind = if conversation.as_str() == CHANNEL {
            ConversationKind::Channel
        } else {
            ConversationKind::Thread { parent: CHANNEL.into() }
        };
        let sender = Sender { id: author.into(), name: author.into(), roles: Vec::new(), is_bot: false };
        let details = Conversation { id: conversation.clone(), kind: conversation_kind };
        let message = Message::from_text(
            to_message_id(index),
            details,
            Position(index as i64 + 1),
            *sent_at,
            sender,
            content.text.clone(),
        );
        Some(Message { starts_with_mention: message.text.starts_with('@'), ..message })
    }

    pub(super) fn find_revision(&self, index: usize) -> Option<usize> {
        self.posts.iter().position(|post| post.kind == PostKind::Revision { original: index })
    }

    /// Returns a user's message with its edit applied, or `None` if it was deleted.
    pub(super) fn get_current_message(&self, index: usize) -> Option<Message> {
        let text = self.posts[self.find_revision(index).unwrap_or(index)].content.text.clone();
        self.build_message(index).filter(|_| !text.is_empty()).map(|message| Message { text, ..message })
    }

    pub(super) fn build_event(&self, index: usize, now: Timestamp) -> Option<Inbound> {
        if let Post { kind: PostKind::Revision { original }, conversation, .. } = &self.posts[index] {
            return Some(
                self.get_current_message(*original)
                    .map_or(Inbound::MessageDeleted(conversation.clone(), to_message_id(*original)), Inbound::Edited),
            );
        }
        let message = self.build_message(index)?;
        match self.posts[index].kind {
            PostKind::Interaction if now.since(message.sent_at) > Duration::from_secs(3) => None,
            PostKind::Interaction => Some(Inbound::Interaction { message, reply: oneshot::channel().0 }),
            _ => Some(Inbound::Message(message)),
        }
    }

    pub(super) fn list_history(
        &self,
        conversation: &ConversationId,
        start_index: usize,
    ) -> impl Iterator<Item = usize> {
        (start_index..self.posts.len()).filter(move |&index| {
            self.posts[index].conversation == *conversation
                && matches!(self.posts[index].kind, PostKind::Bot | PostKind::Typed { .. })
        })
    }
}

impl Platform {
    pub(super) fn new(env: Arc<SimEnvironment>) -> Arc<Self> {
        let dedup =
            [Dedup::ByKey { window: KEY_WINDOW }, Dedup::ByLookup, Dedup::Unavailable][env.pick_number(0..=2) as usize];
        let guarantees = Guarantees { dedup, has_predictable_thread_ids: env.roll_percent(60) };
        env.log_event(format_args!("{guarantees:?}"));
        Arc::new(Self { guarantees, env, state: Mutex::default(), post_added: Notify::new() })
    }

    pub(super) fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Returns the threads in which users post. A thread with an unpredictable id is usable only after the bot has
    /// posted in it.
    pub(super) fn list_usable_threads(&self) -> Vec<ConversationId> {
        let state = self.lock_state();
        let has_posts = |thread: &ConversationId| state.posts.iter().any(|post| post.conversation == *thread);
        state
            .threads
            .iter()
            .filter(|thread| self.guarantees.has_predictable_thread_ids || has_posts(thread))
            .cloned()
            .collect()
    }

    pub(super) fn add_post(&self, conversation: &ConversationId, kind: PostKind, content: Content) -> usize {
        let mut state = self.lock_state();
        self.env.log_event(format_args!(
            "{kind:?} #{} in {conversation}: {:.90?}",
            state.posts.len() + 1,
            strip_padding(&content)
        ));
        state.posts.push(Post { conversation: conversation.clone(), content, kind, sent_at: self.env.now() });
        self.post_added.notify_waiters();
        state.posts.len() - 1
    }
}

pub(super) fn strip_padding(content: &Content) -> String {
    content.text.replace(super::agent::PADDING, "")
}
