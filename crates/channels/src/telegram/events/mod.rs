//! Listening to Telegram by long polling. Telegram holds the only copy of an update until it is stored here.

mod outage;
mod spool;
mod unacked_updates;
mod updates;

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::join;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::SendError;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use self::outage::OutageDetector;
use self::spool::Spool;
use self::unacked_updates::UnackedUpdates;
use super::bot::Bot;
use super::client::ApiRequest;
use super::commands;
use super::wire::Me;
use crate::channel::{Inbound, Inbox};
use crate::common::reconnect::{Connection, ConnectionState, Disconnect, run_reconnect_loop};
use crate::common::retry::Backoff;

const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(25);
/// The delay between polls while an update is not yet stored. If polled from the same offset again within half a
/// second, Telegram returns only the first update.
const REPOLL_DELAY: Duration = Duration::from_millis(510);
/// The maximum number of updates that one poll returns.
const MAX_UPDATES: usize = 100;
/// How long a full page of updates may wait to be stored before it is spooled.
const SPOOL_DELAY: Duration = Duration::from_secs(1);

pub(super) async fn listen(bot: &Arc<Bot>, checkpoint: Option<&str>, inbox: Arc<dyn Inbox>) -> String {
    bot.recent_edits.set_current(false);
    bot.state_store.open(inbox.clone());
    let (identity, mut identity_receiver) = watch::channel(None);
    let outage_detector = OutageDetector::from_checkpoint(checkpoint);
    let poller =
        Poller { bot, inbox: &*inbox, identity, outage_detector, unacked: UnackedUpdates::default(), spool: None };
    let register_commands = async {
        // An invalid token must be tried only once.
        let _ = identity_receiver.changed().await;
        commands::ensure_registered(bot).await;
    };
    tokio::select! {
        biased;
        reason = bot.api.token_status.wait_for_rejection() => reason,
        reason = run_reconnect_loop(&*inbox, poller) => reason,
        ((), reason) = join(register_commands, pending()) => reason,
    }
}

struct Poller<'a> {
    bot: &'a Arc<Bot>,
    inbox: &'a dyn Inbox,
    /// `None` until Telegram has accepted the token.
    identity: watch::Sender<Option<Me>>,
    outage_detector: OutageDetector,
    unacked: UnackedUpdates,
    /// `None` until it has been replayed.
    spool: Option<Spool<'a>>,
}

impl Connection for Poller<'_> {
    const FAILURE_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(10));

    async fn serve(&mut self, state: &mut ConnectionState<'_>) -> Result<Infallible, Disconnect> {
        let Err(error) = self.connect(state).await;
        self.bot.recent_edits.set_current(false);
        self.bot.topics.set_listening(false);
        Err(self.bot.api.token_status.format_rejection().map_or_else(|| error.into(), Disconnect::Fatal))
    }
}

impl<'a> Poller<'a> {
    async fn connect(&mut self, state: &mut ConnectionState<'_>) -> Result<Infallible, SendError> {
        let me = self.get_identity().await?;
        let mut spool = match self.spool.take() {
            Some(spool) => spool,
            None => self.replay_spool(&me).await?,
        };
        let result = self.run_poll_loop(&me, &mut spool, state).await;
        self.spool = Some(spool);
        result
    }

    async fn run_poll_loop(
        &mut self,
        me: &Me,
        spool: &mut Spool<'_>,
        state: &mut ConnectionState<'_>,
    ) -> Result<Infallible, SendError> {
        loop {
            // The first poll of a connection returns immediately, so that the account is quickly reported online.
            let is_idle = state.is_connected() && self.unacked.is_empty() && spool.is_processed();
            self.poll(me, spool, if is_idle { LONG_POLL_TIMEOUT } else { Duration::ZERO }).await?;
            self.bot.topics.set_listening(true);
            state.mark_connected();
            let _ = timeout(REPOLL_DELAY, join(spool.wait_until_processed(), self.unacked.wait_until_stored())).await;
            if let Err(error) = spool.erase_if_processed().await {
                tracing::warn!(%error, "cannot erase the spooled Telegram updates; retrying after the next poll");
            }
        }
    }

    async fn replay_spool(&mut self, me: &Me) -> Result<Spool<'a>, SendError> {
        let bot = self.bot;
        let (mut spool, updates) = Spool::load(&bot.state_store, bot.api.bot_id).await?;
        if !updates.is_empty() {
            let (mut events, (processed, barrier)) = (self.translate(me, updates).await?, oneshot::channel());
            events.push(Inbound::Barrier(processed));
            self.inbox.deliver(events);
            spool.set_barrier(barrier);
        }
        Ok(spool)
    }

    async fn translate(&self, me: &Me, updates: Vec<Value>) -> Result<Vec<Inbound>, SendError> {
        let events = updates::translate(self.bot, me, updates).await?;
        self.bot.recent_edits.record(&events);
        Ok(events)
    }

    async fn get_identity(&self) -> Result<Me, SendError> {
        if let Some(me) = self.identity.borrow().clone() {
            return Ok(me);
        }
        let me: Me = self.bot.api.send(&ApiRequest::new("getMe", json!({}))).await?;
        self.bot.cache().has_private_topics = me.has_topics_enabled;
        self.identity.send_replace(Some(me.clone()));
        Ok(me)
    }

    async fn poll(&mut self, me: &Me, spool: &mut Spool<'_>, wait: Duration) -> Result<(), SendError> {
        let body = json!({
            "offset": self.unacked.offset(),
            "timeout": wait.as_secs(),
            "allowed_updates": ["message", "edited_message", "callback_query"],
        });
        let raw_updates: Vec<Value> =
            self.bot.api.send(&ApiRequest::new("getUpdates", body).with_long_poll(wait)).await?;
        self.inbox.deliver(self.outage_detector.record_poll(SystemTime::now().into()));
        if raw_updates.is_empty() {
            self.unacked.reset_offset();
        }
        let is_last_page = raw_updates.len() < MAX_UPDATES;
        let numbered = raw_updates.iter().filter_map(|update| Some((update["update_id"].as_i64()?, update)));
        let (ids, new_updates): (Vec<_>, Vec<_>) =
            numbered.filter(|(id, _)| !self.unacked.contains(*id)).map(|(id, update)| (id, update.clone())).unzip();
        if !new_updates.is_empty() {
            let mut events = self.translate(me, new_updates).await?;
            events.push(Inbound::Barrier(self.unacked.add(ids)));
            self.inbox.deliver(events);
        }
        self.bot.recent_edits.set_current(is_last_page);
        // A full page holds every unacknowledged update.
        if !is_last_page && self.unacked.get_oldest_age() >= SPOOL_DELAY && !spool.is_full() {
            spool.append(&raw_updates).await?;
            if let Some(barrier) = self.unacked.acknowledge_all() {
                spool.set_barrier(barrier);
            }
        }
        Ok(())
    }
}
