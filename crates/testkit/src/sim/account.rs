//! The channel adapter of one simulated gateway. A call can fail before or after it takes effect, and events can be
//! delayed, duplicated or lost.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use threadbound_gateway::channels::{Channel, Gap, Inbound, Inbox, Page};
use threadbound_gateway::core::chat::conversation::{
    Attachment, Capabilities, Content, ConversationAction, Dedup, Format, Message, SendError, Urgency,
};
use threadbound_gateway::core::id::{ConversationId, DeliveryKey, MessageId, Position};
use threadbound_gateway::core::text::NativeFeatures;
use threadbound_gateway::core::time::Timestamp;
use threadbound_gateway::core::view::Diagnostic;

use super::environment::GatewayRun;
use super::platform::{CHANNEL, Platform, PostKind, strip_padding, to_message_id, to_post_index};

/// Small, so that short answers take several messages.
const MAX_LEN: usize = 700;
const PAGE_SIZE: usize = 2;

pub(super) struct Account {
    pub(super) platform: Arc<Platform>,
    pub(super) gateway: Arc<GatewayRun>,
}

impl Account {
    /// A request that has been sent takes effect even if the gateway is killed.
    async fn call<T: Send + 'static>(
        &self,
        effect: impl FnOnce(&Platform) -> Result<T, SendError> + Send + 'static,
    ) -> Result<T, SendError> {
        let (platform, env) = (self.platform.clone(), &self.gateway.env);
        if !self.gateway.pass_crash_point("before a send") {
            return pending().await;
        }
        let fault = env.should_inject_fault().then(|| env.pick_number(0..=4));
        env.log_event(format_args!("call, injected fault {fault:?}"));
        let lost_response = || Err(SendError::MaybeSent("no answer".into()));
        let latency_ms = match fault {
            Some(0) => return Err(SendError::NotSent("refused".into())),
            Some(1) => return Err(SendError::RetryAfter(Duration::from_millis(env.pick_number(1..=70_000)))),
            Some(2) => return lost_response(),
            Some(3) => 500..=8000,
            _ => 5..=60,
        };
        let request = tokio::spawn(async move {
            platform.env.sleep_random(latency_ms).await;
            effect(&platform)
        });
        if !self.gateway.pass_crash_point("during a send") {
            return pending().await;
        }
        if fault == Some(3) {
            return lost_response();
        }
        let response = request.await.unwrap();
        self.gateway.pass_crash_point("after a send");
        env.sleep_random(5..=60).await;
        if fault.is_some() { lost_response() } else { response }
    }
}

#[async_trait]
impl Channel for Account {
    fn capabilities(&self) -> Capabilities {
        let native = NativeFeatures { thread_activity: true, thread_members: true, ..NativeFeatures::NONE };
        Capabilities {
            format: Format { native, ..Format::with_max_len(MAX_LEN) },
            dedup: self.platform.guarantees.dedup,
        }
    }

    async fn listen(&self, checkpoint: Option<String>, inbox: Arc<dyn Inbox>) -> String {
        let (platform, env) = (&self.platform, &self.gateway.env);
        let mut next_index: usize = checkpoint.map_or(0, |checkpoint| checkpoint.parse().unwrap());
        loop {
            env.sleep_random(10..=400).await;
            if platform.guarantees.dedup != Dedup::Unavailable && env.roll_percent(50) {
                let mut state = platform.lock_state();
                let conversations = state.threads.iter().cloned().chain([CHANNEL.into()]);
                let latest_position = |conversation: &ConversationId| {
                    state.list_history(conversation, 0).last().map_or(0, |index| index as i64 + 1)
                };
                let latest = conversations
                    .map(|conversation| (conversation.clone(), Position(latest_position(&conversation))))
                    .collect();
                // A real watermark lags, so some messages are delivered again.
                let since = Position(next_index.saturating_sub(env.pick_number(0..=4) as usize) as i64);
                env.log_event(format_args!("gap since {}", since.0));
                let missed = next_index..state.posts.len();
                next_index = missed.end;
                state.skipped.extend(missed);
                inbox.deliver(vec![Inbound::Gap(Gap { since, latest })]);
            }
            loop {
                let notified = platform.post_added.notified();
                let events = {
                    let state = platform.lock_state();
                    let duplicate = env
                        .should_inject_fault()
                        .then(|| env.pick_number(0..=next_index as u64) as usize)
                        .filter(|index| *index < next_index);
                    // A skipped message that was later revised cannot be redelivered.
                    let duplicate = duplicate
                        .filter(|index| !state.skipped.contains(index) || state.find_revision(*index).is_none());
                    let indexes = duplicate.into_iter().chain(next_index..state.posts.len());
                    next_index = state.posts.len();
                    let events = indexes.filter_map(|index| state.build_event(index, env.now()));
                    events.chain([Inbound::Checkpoint(next_index.to_string())]).collect()
                };
                inbox.deliver(events);
                notified.await;
                if env.should_inject_fault() && env.roll_percent(30) {
                    break env.sleep_random(0..=5000).await;
                }
            }
        }
    }

    async fn post(
        &self,
        conversation: &ConversationId,
        key: &DeliveryKey,
        content: &Content,
    ) -> Result<MessageId, SendError> {
        let (conversation, key, content) = (conversation.clone(), key.clone(), content.clone());
        self.call(move |platform| {
            let now = platform.env.now();
            let is_in_window =
                |posted_at| matches!(platform.guarantees.dedup, Dedup::ByKey { window } if now.since(posted_at) < window * 3 / 2);
            let existing = platform.lock_state().keys.get(&key).copied().filter(|(_, posted_at)| is_in_window(*posted_at));
            let exists = conversation.as_str() == CHANNEL || platform.lock_state().threads.contains(&conversation);
            if !exists || content.text.trim().is_empty() || content.text.encode_utf16().count() > MAX_LEN {
                platform.env.record_violation(format!("a post to {conversation} could not be accepted: {content:?}"));
            }
            Ok(to_message_id(existing.map(|(index, _)| index).unwrap_or_else(|| {
                let index = platform.add_post(&conversation, PostKind::Bot, content);
                platform.lock_state().keys.insert(key, (index, now));
                index
            })))
        })
        .await
    }

    async fn edit(
        &self,
        _: &ConversationId,
        message: &MessageId,
        content: &Content,
        _: Urgency,
    ) -> Result<Duration, SendError> {
        let (index, content) = (to_post_index(message), content.clone());
        self.call(move |platform| {
            platform.env.log_event(format_args!("edit #{}: {:.90?}", index + 1, strip_padding(&content)));
            let post = &mut platform.lock_state().posts[index];
            if post.kind == PostKind::Deleted {
                return Err(SendError::MessageGone);
            }
            let current = &mut post.content;
            *current = Content { file: content.file.or(current.file.take()), ..content };
            Ok(Duration::from_secs(1))
        })
        .await
    }

    async fn find_post(
        &self,
        conversation: &ConversationId,
        key: &DeliveryKey,
        after: Option<&MessageId>,
        since: Timestamp,
    ) -> Result<Option<MessageId>, SendError> {
        let (conversation, key, start_index) =
            (conversation.clone(), key.clone(), after.map_or(0, |after| to_post_index(after) + 1));
        self.call(move |platform| {
            let state = platform.lock_state();
            let is_candidate =
                |index: &usize| state.posts[*index].kind == PostKind::Bot && state.posts[*index].sent_at >= since;
            let mut candidates = state.list_history(&conversation, start_index).filter(is_candidate);
            match platform.guarantees.dedup {
                // History has no delivery keys in this mode, so the post is identified by its position.
                Dedup::ByKey { .. } => Ok(candidates.next().map(to_message_id)),
                Dedup::ByLookup => Ok(candidates
                    .find(|index| state.keys.get(&key).is_some_and(|posted| posted.0 == *index))
                    .map(to_message_id)),
                Dedup::Unavailable => panic!("a post was looked for on a platform without history"),
            }
        })
        .await
    }

    fn predict_thread_id(&self, _: &ConversationId, root_message: &MessageId) -> Option<ConversationId> {
        self.platform.guarantees.has_predictable_thread_ids.then(|| format!("thread-{root_message}").into())
    }

    async fn open_thread(
        &self,
        parent: &ConversationId,
        root_message: &MessageId,
        _: &str,
    ) -> Result<ConversationId, SendError> {
        let (predicted, root_message) = (self.predict_thread_id(parent, root_message), root_message.clone());
        self.call(move |platform| {
            let thread = predicted.unwrap_or_else(|| match platform.guarantees.dedup {
                // Each attempt creates another thread, as with posts.
                Dedup::Unavailable => format!("topic-{root_message}-{}", platform.lock_state().threads.len()).into(),
                _ => format!("topic-{root_message}").into(),
            });
            platform.lock_state().threads.insert(thread.clone());
            Ok(thread)
        })
        .await
    }

    async fn apply_action(&self, conversation: &ConversationId, action: &ConversationAction) -> Result<(), SendError> {
        let (conversation, action) = (conversation.clone(), action.clone());
        self.call(move |platform| {
            platform.env.log_event(format_args!("{action:?}"));
            match action {
                ConversationAction::DeleteMessage(message) => {
                    let post = &mut platform.lock_state().posts[to_post_index(&message)];
                    (post.kind, post.content) = (PostKind::Deleted, Content::text("(deleted)"));
                }
                ConversationAction::QueuedReaction { message, present: true } => {
                    platform.lock_state().queued_reactions.insert(message);
                }
                ConversationAction::QueuedReaction { message, present: false } => {
                    platform.lock_state().queued_reactions.remove(&message);
                }
                ConversationAction::SetActivity(activity) => {
                    platform.lock_state().activities.insert(conversation.clone(), activity);
                }
                ConversationAction::Rename(_)
                | ConversationAction::ForceRename(_)
                | ConversationAction::AddMember(_) => {}
            }
            Ok(())
        })
        .await
    }

    async fn download(&self, _: &Attachment, _: usize) -> Result<Vec<u8>, SendError> {
        Err(SendError::Rejected("Nobody here sends files.".into()))
    }

    async fn run_diagnostics(&self) -> Vec<Diagnostic> {
        Vec::new()
    }

    async fn fetch_message(&self, _: &ConversationId, id: &MessageId) -> Result<Option<Message>, SendError> {
        let index = to_post_index(id);
        self.call(move |platform| match platform.guarantees.dedup {
            Dedup::Unavailable => Ok(None),
            _ => platform.lock_state().get_current_message(index).map(Some).ok_or(SendError::MessageGone),
        })
        .await
    }

    async fn fetch_history(&self, conversation: &ConversationId, after: Position) -> Result<Page, SendError> {
        let conversation = conversation.clone();
        self.call(move |platform| {
            let state = platform.lock_state();
            let page_size = if platform.guarantees.dedup == Dedup::Unavailable { 0 } else { PAGE_SIZE };
            let page: Vec<usize> = state.list_history(&conversation, after.0 as usize).take(page_size).collect();
            let next = page.get(PAGE_SIZE - 1).map(|&last| Position(last as i64 + 1));
            Ok(Page { messages: page.into_iter().filter_map(|index| state.get_current_message(index)).collect(), next })
        })
        .await
    }

    async fn reply(&self, _: &ConversationId, _: &MessageId, _: &str) -> Result<(), SendError> {
        self.call(|_| Ok(())).await
    }

    async fn show_typing(&self, _: &ConversationId) {}
}
