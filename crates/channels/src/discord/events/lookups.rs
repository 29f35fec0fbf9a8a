//! Finds missed messages in the conversations that a new session does not list: direct channels and archived threads.
//! Each lookup stays in the checkpoint until it succeeds, so it survives a restart.

use std::collections::BTreeMap;
use std::future::pending;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use threadbound_core::access::allowlist;
use threadbound_core::chat::conversation::{Conversation, ConversationKind, SendError};
use threadbound_core::id::{ConversationId, Position, UserId};
use tokio::time::{Instant, sleep_until, timeout};

use super::checkpoint::Checkpoint;
use super::event::get_latest_position;
use crate::channel::Inbound;
use crate::common::error::RequestError;
use crate::common::retry::Backoff;
use crate::discord::bot::Bot;
use crate::discord::client::ApiRequest;
use crate::discord::history::archive;
use crate::discord::ids::{Snowflake, parse_snowflake};

/// Discord blocks a bot that opens many direct channels at once, so further ones are requested one by one.
const MAX_INITIAL_LOOKUPS: usize = 25;
/// Live events wait for the initial lookups.
const INITIAL_TIMEOUT: Duration = Duration::from_secs(1);

/// Conversations, each with the position of its newest message.
type Latest = Vec<(ConversationId, Position)>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    DirectChannel(UserId),
    /// Holds the parent channel.
    ArchivedThreads(Snowflake),
}

pub(super) struct Lookup {
    target: Target,
    since: Snowflake,
    result: Result<Latest, SendError>,
}

struct Retry {
    failure_count: u32,
    due_at: Instant,
}

/// Runs one lookup at a time. Each has its own backoff, so one that keeps failing blocks no other.
#[derive(Default)]
pub(super) struct LookupScheduler {
    retries: BTreeMap<Target, Retry>,
}

impl LookupScheduler {
    /// Makes one attempt at the lookup that is due first. Never completes if there is none.
    pub(super) fn start_next<'a>(
        &self,
        bot: &'a Bot,
        checkpoint: &Checkpoint,
    ) -> impl Future<Output = Lookup> + use<'a> {
        let users =
            checkpoint.unchecked_users.iter().map(|(user, since)| (Target::DirectChannel(user.clone()), *since));
        let channels =
            checkpoint.unchecked_channels.iter().map(|(parent, since)| (Target::ArchivedThreads(*parent), *since));
        let next = users
            .chain(channels)
            .map(|(target, since)| (self.retries.get(&target).map(|retry| retry.due_at), target, since))
            .min_by_key(|(due_at, ..)| *due_at);
        async move {
            let Some((due_at, target, since)) = next else { return pending().await };
            if let Some(due_at) = due_at {
                sleep_until(due_at).await;
            }
            let result = match &target {
                Target::DirectChannel(user) => fetch_direct_channel(bot, user).await,
                Target::ArchivedThreads(parent) => fetch_archived_threads(bot, *parent, since).await,
            };
            Lookup { target, since, result }
        }
    }

    /// Returns the backfill requests of a successful lookup, and schedules the retry of a failed one.
    pub(super) fn finish(
        &mut self,
        Lookup { target, since, result }: Lookup,
        checkpoint: &mut Checkpoint,
    ) -> Vec<Inbound> {
        let failure_count = self.retries.remove(&target).map_or(0, |retry| retry.failure_count) + 1;
        let latest = match result {
            Ok(latest) => latest,
            Err(error) => {
                if failure_count == 1 {
                    tracing::warn!(lookup = ?target, %error, "cannot check Discord for missed messages; retrying");
                }
                let backoff = if error.is_transient() { Backoff::FAST } else { Backoff::SLOW };
                let due_at = Instant::now() + backoff.get_delay_after(&error, failure_count);
                self.retries.insert(target, Retry { failure_count, due_at });
                return Vec::new();
            }
        };
        match &target {
            Target::DirectChannel(user) => checkpoint.take_unchecked_user(user),
            Target::ArchivedThreads(parent) => checkpoint.unchecked_channels.remove(parent),
        };
        let since = since.position();
        let missed = latest.into_iter().filter(|(_, latest)| *latest > since);
        missed.map(|(conversation, _)| Inbound::Missed { conversation, since }).chain([checkpoint.to_event()]).collect()
    }
}

/// Adds every allowed user to `checkpoint.unchecked_users`, and returns the channels of those it can check at once.
pub(super) async fn check_direct_channels(bot: &Bot, checkpoint: &mut Checkpoint) -> Latest {
    let (account, watermark) = (bot.account(), checkpoint.watermark);
    let unchecked = &mut checkpoint.unchecked_users;
    let mut new_users = Vec::new();
    for user in allowlist::list_users(&account) {
        if !unchecked.iter().any(|(other, _)| other == user) {
            unchecked.push_back((user.clone(), watermark));
            new_users.push(user);
        }
    }
    new_users.truncate(MAX_INITIAL_LOOKUPS);
    let results =
        join_all(new_users.iter().map(|user| timeout(INITIAL_TIMEOUT, fetch_direct_channel(bot, user)))).await;
    let mut channels = Vec::new();
    for (user, result) in new_users.into_iter().zip(results) {
        if let Ok(Ok(latest)) = result {
            unchecked.retain(|(other, _)| other != user);
            channels.extend(latest);
        }
    }
    channels
}

/// A live `event` advances its conversation's cursor, so the backfill of an unchecked conversation must precede it.
pub(super) fn request_backfill(event: &Inbound, checkpoint: &mut Checkpoint) -> Option<Inbound> {
    let (Inbound::Message(message) | Inbound::Interaction { message, .. }) = event else { return None };
    if message.conversation.kind != ConversationKind::Direct {
        return request_thread_backfill(&message.conversation, checkpoint);
    }
    let since = checkpoint.take_unchecked_user(&message.sender.id)?.position();
    Some(Inbound::Missed { conversation: message.conversation.id.clone(), since })
}

/// For a thread that is active now. If it was archived when the session began, no lookup will list it.
pub(super) fn request_thread_backfill(thread: &Conversation, checkpoint: &mut Checkpoint) -> Option<Inbound> {
    let ConversationKind::Thread { parent } = &thread.kind else { return None };
    let since = checkpoint.unchecked_channels.get(&parse_snowflake(parent).ok()?)?.position();
    checkpoint.reported.insert(thread.id.clone()).then(|| Inbound::Missed { conversation: thread.id.clone(), since })
}

/// A rejection is retried too: it can end when the user joins a server or changes their privacy settings.
async fn fetch_direct_channel(bot: &Bot, user: &UserId) -> Result<Latest, SendError> {
    if !allowlist::is_user_listed(&bot.account(), user.as_str()) {
        return Ok(Vec::new());
    }
    let request = ApiRequest::new(Method::POST, "/users/@me/channels", &[]).json(json!({ "recipient_id": user }));
    let channel = bot.api.fetch(request).await?;
    bot.cache().cache_channel(&channel);
    Ok(get_latest_position(&channel).into_iter().collect())
}

async fn fetch_archived_threads(bot: &Bot, parent: Snowflake, since: Snowflake) -> Result<Latest, SendError> {
    match archive::list_archived_since(bot, parent, since).await {
        // A server also lists the channels that the bot cannot view.
        Err(error) if !error.is_transient() => Ok(Vec::new()),
        result => Ok(result?.iter().filter_map(get_latest_position).collect()),
    }
}
