//! Deletes the message of a post that Slack processed after it had been looked up and resent. Resends are stored, so
//! this also holds across a restart.

use std::sync::Arc;
use std::time::SystemTime;

use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::DeliveryKey;
use threadbound_core::time::Timestamp;

use super::bot::Bot;
use super::ids::{Address, Ts};
use super::resends::ConfirmedPost;
use super::wire::{Message, MessageEvent};
use super::{history, misplaced};
use crate::common::retry::{Backoff, retry_transient};
use crate::common::sync::lock;

const STATE_KEY: &str = "resends";

pub(super) async fn find_post(
    bot: &Arc<Bot>,
    address: &Address,
    key: &DeliveryKey,
    after: Option<Ts>,
    since: Timestamp,
) -> Result<Option<Ts>, SendError> {
    // A lookup could return a duplicate that is being deleted.
    let confirmed = lock(&bot.resends).get_confirmed(key);
    if confirmed > after {
        return Ok(confirmed);
    }
    lock(&bot.resends).track(key, address, SystemTime::now().into());
    let found = history::find_post(bot, address, key, after, since).await?;
    if let Some(ts) = found {
        confirm_post(bot, key, ts).await;
    }
    Ok(found)
}

pub(super) async fn confirm_post(bot: &Arc<Bot>, key: &DeliveryKey, ts: Ts) {
    let is_tracked = lock(&bot.resends).confirm(key, ts);
    if is_tracked {
        if let Err(error) = save_resends(bot).await {
            tracing::warn!(%error, "cannot store a resent Slack post");
        }
        delete_duplicates(bot, key);
    }
}

async fn load_resends(bot: &Bot) -> Result<(), SendError> {
    let posts: Vec<ConfirmedPost> = bot.state_store.read(STATE_KEY).await?;
    lock(&bot.resends).restore(posts);
    Ok(())
}

async fn save_resends(bot: &Bot) -> Result<(), SendError> {
    load_resends(bot).await?;
    let posts = {
        let mut resends = lock(&bot.resends);
        resends.remove_expired(SystemTime::now().into());
        resends.list_confirmed()
    };
    bot.state_store.write(STATE_KEY, &posts).await
}

/// Searches in the background for the duplicates that arrived while no socket was open.
pub(super) fn start_scan(bot: &Arc<Bot>) {
    let bot = bot.clone();
    tokio::spawn(async move {
        if let Err(error) = retry_transient(Backoff::FAST, || scan_history(&bot)).await {
            tracing::warn!(%error, "cannot search for duplicate Slack messages");
        }
    });
}

async fn scan_history(bot: &Arc<Bot>) -> Result<(), SendError> {
    load_resends(bot).await?;
    let posts = lock(&bot.resends).list_confirmed();
    if posts.is_empty() {
        return Ok(());
    }
    for ConfirmedPost { key, conversation, tracked_at, .. } in posts {
        let messages = match history::list_posts(bot, &Address::from_id(&conversation)?, &key, tracked_at).await {
            Err(SendError::ConversationGone | SendError::Rejected(_)) => continue,
            result => result?,
        };
        messages.into_iter().for_each(|ts| lock(&bot.resends).observe(&key, ts));
        delete_duplicates(bot, &key);
    }
    save_resends(bot).await
}

/// Any request runs in the background, so that no later event waits for it.
pub(super) fn inspect_event(bot: &Arc<Bot>, event: &MessageEvent) {
    let (message, address) = (&event.outer, event.outer.address(&event.channel));
    if message.metadata.is_null() || !lock(&bot.resends).is_tracking(&address, SystemTime::now().into()) {
        return;
    }
    let (bot, ts, author, key) = (bot.clone(), message.ts, message.user.clone(), get_delivery_key(message));
    tokio::spawn(async move {
        if !bot.get_user_id().await.is_ok_and(|bot_id| author.as_deref() == Some(bot_id)) {
            return;
        }
        let key = match key {
            Some(key) => Some(key),
            // Slack may omit the metadata's payload from an event.
            None => history::fetch_raw_message(&bot, &address, ts).await.ok().as_ref().and_then(get_delivery_key),
        };
        if let Some(key) = key {
            lock(&bot.resends).observe(&key, ts);
            delete_duplicates(&bot, &key);
        }
    });
}

fn get_delivery_key(message: &Message) -> Option<DeliveryKey> {
    message.metadata["event_payload"]["key"].as_str().map(DeliveryKey::from)
}

fn delete_duplicates(bot: &Arc<Bot>, key: &DeliveryKey) {
    for (channel, ts) in lock(&bot.resends).take_duplicates(key) {
        misplaced::delete_reply(bot, &channel, ts);
    }
}
