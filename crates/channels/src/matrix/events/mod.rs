//! The `/sync` loop: each long poll continues from where the previous one ended.

mod backfill;
mod batch;
mod checkpoint;
mod invitations;
mod keys;
mod progress;
mod room;
mod stalled;
mod undecrypted;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::time::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use self::batch::{Batch, ROOM_TIMEOUT};
use self::checkpoint::{Checkpoint, Invitation};
use self::progress::Progress;
use super::bot::Bot;
use super::client::{TIMEOUT, fetch};
use super::error::{Cause, Failure, TOKEN_REJECTED};
use super::outbound::reactions::update_choice_reactions;
use super::wire::{ENCRYPTION, EVENT_TYPES, MEMBER};
use crate::channel::Inbox;
use crate::common::reconnect::{Connection, ConnectionState, Disconnect, run_reconnect_loop};
use crate::common::retry::Backoff;

const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(30);
/// The initial sync covers every room that the account is in.
const INITIAL_SYNC_TIMEOUT: Duration = Duration::from_secs(300);
const TIMELINE_LEN: usize = 50;
const DEVICE_STATE_KEY: &str = "device";

pub(super) async fn listen(bot: &Bot, checkpoint: Option<&str>, inbox: Arc<dyn Inbox>) -> String {
    if checkpoint.is_some() {
        let mut cache = bot.cache();
        cache.restarted_at = Some(SystemTime::now().into());
        cache.searched_conversations.clear();
    }
    let checkpoint: Checkpoint = checkpoint.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let invitations = watch::Sender::new(checkpoint.invitations.clone());
    let _open_crypto = bot.crypto.open(inbox.clone().get_key_store());
    let inbox = &*inbox;
    let (progress, keys_changed) = (&Progress::new(inbox, checkpoint), &Notify::new());
    let listener = Listener { bot, inbox, invitations: &invitations, progress, keys_changed, is_first_poll: true };
    tokio::select! {
        reason = run_reconnect_loop(inbox, listener) => reason,
        never = invitations::accept_invitations(bot, &invitations) => match never {},
        never = keys::keep_keys_published(bot, keys_changed) => match never {},
        never = stalled::retry_stalled_rooms(bot, progress) => match never {},
        never = undecrypted::report_undecrypted_events(bot, progress) => match never {},
        never = update_choice_reactions(bot) => match never {},
    }
}

struct Listener<'a> {
    bot: &'a Bot,
    inbox: &'a dyn Inbox,
    invitations: &'a watch::Sender<Vec<Invitation>>,
    progress: &'a Progress<'a>,
    keys_changed: &'a Notify,
    is_first_poll: bool,
}

impl Connection for Listener<'_> {
    const FAILURE_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(10));
    const FLAP_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(2));

    async fn serve(&mut self, state: &mut ConnectionState<'_>) -> Result<Infallible, Disconnect> {
        loop {
            // The first poll of a connection returns immediately, so that the account is quickly reported online.
            match self.poll(if state.is_connected() { LONG_POLL_TIMEOUT } else { Duration::ZERO }).await {
                Ok(()) => state.mark_connected(),
                Err(Failure { cause: Cause::Unauthorized, .. }) => {
                    return Err(Disconnect::Fatal(format!("{TOKEN_REJECTED} {}", self.bot.format_login_hint())));
                }
                Err(failure) => {
                    // No poll reports who joins or leaves during the outage.
                    self.bot.rooms.invalidate_all_recipients();
                    return Err(failure.error.into());
                }
            }
        }
    }
}

impl Listener<'_> {
    async fn poll(&mut self, poll_timeout: Duration) -> Result<(), Failure> {
        let (bot, progress) = (self.bot, self.progress);
        let bot_id = bot.get_user_id().await?;
        if progress.get_checkpoint().user != bot_id {
            let empty = Checkpoint { user: bot_id.to_owned(), ..Checkpoint::default() };
            progress.update_checkpoint(|checkpoint| *checkpoint = empty);
            self.invitations.send_replace(Vec::new());
        }
        if bot.device_since.borrow().is_none() {
            self.compare_device().await?;
        }
        // Clients encrypt only for devices that have published keys. Rooms without encryption work regardless.
        if self.is_first_poll && keys::publish_keys(bot).await.is_err() {
            self.keys_changed.notify_one();
        }
        let mut since = progress.get_checkpoint().since;
        let batch = match self.fetch_batch(since.as_deref(), poll_timeout).await {
            // The homeserver no longer recognizes the sync token, as after a migration to other software.
            Err(Failure { cause: Cause::BadRequest, .. }) if since.is_some() => {
                since = None;
                self.fetch_batch(None, Duration::ZERO).await?
            }
            result => result?,
        };
        batch.update_caches(bot);
        keys::receive_keys(bot, batch.get_key_updates(), self.keys_changed).await?;
        if std::mem::take(&mut self.is_first_poll) || batch.has_new_keys() {
            self.retry_undecrypted_events().await;
        }
        self.invitations.send_if_modified(|pending| invitations::update_invitations(bot, bot_id, pending, &batch));
        progress.update_checkpoint(|checkpoint| checkpoint.invitations.clone_from(&self.invitations.borrow()));
        batch.deliver(bot, progress, since.as_deref()).await;
        Ok(())
    }

    /// Comes before the batch's own events, which are newer.
    async fn retry_undecrypted_events(&self) {
        let result = timeout(ROOM_TIMEOUT, undecrypted::retry_undecrypted_events(self.bot, self.progress, &[])).await;
        if !matches!(result, Ok(Ok(())))
            || self.progress.get_checkpoint().undecrypted.iter().any(|event| !event.is_reported)
        {
            self.progress.undecrypted_changed.notify_one();
        }
    }

    async fn compare_device(&self) -> Result<(), Failure> {
        let device = &self.bot.get_identity().await?.device_id;
        let stored = self.inbox.get_state(DEVICE_STATE_KEY).await.map_err(SendError::from)?;
        let since = match stored.and_then(|text| serde_json::from_str::<(Option<String>, Timestamp)>(&text).ok()) {
            Some((stored, since)) if stored == *device => since,
            stored => {
                // Without an earlier device, there are no unconfirmed earlier posts.
                let since = stored.map(|_| Timestamp::from(SystemTime::now())).unwrap_or_default();
                self.inbox
                    .set_state(DEVICE_STATE_KEY, json!((device, since)).to_string())
                    .await
                    .map_err(SendError::from)?;
                since
            }
        };
        self.bot.device_since.send_replace(Some(since));
        Ok(())
    }

    async fn fetch_batch(&self, since: Option<&str>, poll_timeout: Duration) -> Result<Batch, Failure> {
        let exclude_all = json!({ "not_types": ["*"] });
        let filter = json!({
            "presence": exclude_all,
            "account_data": { "types": ["m.direct"] },
            "room": {
                "timeline": { "types": EVENT_TYPES, "limit": if since.is_some() { TIMELINE_LEN } else { 1 } },
                "state": { "types": [MEMBER, ENCRYPTION], "lazy_load_members": true, "include_redundant_members": true },
                "ephemeral": exclude_all,
                "account_data": exclude_all,
            },
        });
        let (filter, millis) = (filter.to_string(), poll_timeout.as_millis().to_string());
        let query = [("filter", Some(filter.as_str())), ("since", since), ("timeout", Some(millis.as_str()))];
        let deadline = if since.is_some() { poll_timeout + TIMEOUT } else { INITIAL_SYNC_TIMEOUT };
        fetch(self.bot.api.get("client/v3/sync", &[]).query(&query).timeout(deadline)).await
    }
}
