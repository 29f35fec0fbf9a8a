//! Finds the conversations that received messages during an outage. Slack has no such list, so each channel is scanned.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use threadbound_core::access::allowlist;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::{ConversationId, Position};
use tokio::time::{Instant, sleep, timeout_at};

use crate::channel::{Inbound, Inbox};
use crate::common::error::RequestError;
use crate::common::retry::{Backoff, retry_transient};
use crate::slack::bot::Bot;
use crate::slack::ids::{Address, Ts};
use crate::slack::{history, misplaced};

/// Live messages wait for the initial scan, and backfill shares its limit of 50 reads a minute.
const MAX_INITIAL_CHANNELS: usize = 20;
const INITIAL_TIMEOUT: Duration = Duration::from_secs(1);
const CONCURRENCY: usize = 4;
/// Pages from before the outage use 20 reads a minute, which leaves the rest for backfills and unconfirmed posts.
const OLD_PAGE_INTERVAL: Duration = Duration::from_secs(3);

/// Conversations, each with the position of its newest message.
type Latest = Vec<(ConversationId, Position)>;

#[derive(Clone, Copy)]
pub(super) struct Scan {
    pub since: Ts,
    /// Whether to read the history from before `since` to its start, since any old thread may have a new reply.
    pub includes_old_threads: bool,
}

/// The channels whose newest page was scanned. If a channel has unscanned messages, they precede its value.
#[derive(Clone, Default)]
pub(super) struct Coverage(BTreeMap<String, Option<Ts>>);

impl Coverage {
    pub(super) fn contains(&self, address: &Address) -> bool {
        self.0.get(&address.channel).is_some_and(|oldest| address.thread.is_none() || address.thread >= *oldest)
    }
}

#[derive(Default)]
pub(super) struct InitialScan {
    pub latest: Latest,
    pub coverage: Coverage,
    pub is_complete: bool,
}

impl Scan {
    /// Scans the newest page of as many channels as [`INITIAL_TIMEOUT`] allows.
    pub(super) async fn run_initial(self, bot: &Arc<Bot>) -> InitialScan {
        let (mut scan, deadline) = (InitialScan::default(), Instant::now() + INITIAL_TIMEOUT);
        let Ok(Ok(channels)) = timeout_at(deadline, list_channels(bot)).await else { return scan };
        let channel_count = channels.len();
        let pages = stream::iter(channels).take(MAX_INITIAL_CHANNELS).map(|channel| async move {
            let page = timeout_at(deadline, self.scan_page(bot, &channel, None)).await.ok()?.ok()?;
            Some((channel, page))
        });
        for (channel, (latest, next)) in pages.buffered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten() {
            scan.latest.extend(latest);
            scan.coverage.0.insert(channel, next);
        }
        scan.is_complete = scan.coverage.0.values().filter(|next| next.is_none()).count() == channel_count;
        scan
    }

    /// Scans the pages outside `coverage`, and reports each conversation that has missed messages. Channels take turns,
    /// so one that is long or keeps failing blocks no other.
    pub(super) async fn run_remaining(self, bot: &Arc<Bot>, inbox: &dyn Inbox, Coverage(coverage): Coverage) {
        let channels = retry_transient(Backoff::FAST, || list_channels(bot)).await.unwrap_or_default();
        let mut queue: VecDeque<_> = channels
            .into_iter()
            .filter(|channel| !coverage.contains_key(channel))
            .map(|channel| (channel, None))
            .collect();
        queue.extend(coverage.into_iter().filter(|(_, before)| before.is_some()));
        let (since, mut failure_count) = (self.since.position(), 0);
        while let Some((channel, before)) = queue.pop_front() {
            if before.is_some_and(|before| before <= self.since) {
                sleep(OLD_PAGE_INTERVAL).await;
            }
            let (latest, next) = match self.scan_page(bot, &channel, before).await {
                Ok(page) => page,
                Err(error) if error.is_transient() => {
                    failure_count += 1;
                    sleep(Backoff::FAST.get_delay_after(&error, failure_count)).await;
                    queue.push_back((channel, before));
                    continue;
                }
                // The backfill tells the channel why it cannot be read.
                Err(_) => (vec![(channel.as_str().into(), Position(i64::MAX))], None),
            };
            failure_count = 0;
            let missed = latest.into_iter().filter(|(_, latest)| *latest > since);
            inbox.deliver(missed.map(|(conversation, _)| Inbound::Missed { conversation, since }).collect());
            queue.extend(next.map(|before| (channel, Some(before))));
        }
    }

    /// Scans the messages that precede `before`, or the newest. Also returns `before` for the next page to scan.
    async fn scan_page(
        self,
        bot: &Arc<Bot>,
        channel: &str,
        before: Option<Ts>,
    ) -> Result<(Latest, Option<Ts>), SendError> {
        let (roots, has_more) = history::list_roots(bot, channel, before).await?;
        misplaced::delete_replies(bot, bot.get_user_id().await?, channel, &roots);
        let timestamps = roots.iter().map(|root| root.ts);
        let newest = timestamps.clone().max().unwrap_or_default();
        let next = timestamps.min().filter(|oldest| has_more && (self.includes_old_threads || *oldest > self.since));
        let threads = (roots.iter())
            .filter_map(|root| Some((Address::new(channel, Some(root.ts)).id(), root.latest_reply?.position())));
        // The channel precedes its threads, whose root messages may start sessions.
        let channel_entry = before.is_none().then(|| (channel.into(), newest.position()));
        Ok((channel_entry.into_iter().chain(threads).collect(), next))
    }
}

async fn list_channels(bot: &Bot) -> Result<Vec<String>, SendError> {
    let account = bot.account();
    let get_channel = |id: &ConversationId| Address::from_id(id).ok().map(|address| address.channel);
    let mut channels = match bot.list_conversations().await {
        Err(SendError::Rejected(reason)) => {
            tracing::warn!(
                "only Slack channels that have a session or are in `allowChannels` are backfilled: {reason}"
            );
            account.allow_channels.iter().filter_map(get_channel).collect()
        }
        result => result?,
    };
    channels.retain(|channel| {
        allowlist::is_any_conversation_allowed(&account, |id| get_channel(id).as_ref() == Some(channel))
    });
    let mut seen = BTreeSet::new();
    channels.retain(|channel| seen.insert(channel.clone()));
    channels.sort_by_key(|channel| channel.starts_with('D'));
    Ok(channels)
}
