//! Outbound requests to a room: idempotent posts, edits, reactions and typing indicators.

pub(super) mod body;
mod no_encryption;
pub(super) mod reactions;
mod send;

use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use threadbound_core::chat::conversation::{Content, SendError};
use threadbound_core::id::{DeliveryKey, MessageId};
use threadbound_core::time::Timestamp;

pub(super) use self::send::redact;
use self::send::{generate_transaction_id, mark_not_sent, send_message};
use super::bot::Bot;
use super::client::fetch;
use super::error::{Cause, Failure};
use super::files;
use super::history::find_post;
use super::ids::{Address, build_transaction_id};
use crate::post_gate::PostGate;

/// The specification does not say how long a transaction id is remembered. Synapse keeps it for a day.
pub(super) const DEDUP_WINDOW: Duration = Duration::from_secs(600);
const TYPING_MILLIS: u32 = 10_000;
/// How long a post waits for the account to come online before it is deferred.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn post(
    bot: &Bot,
    to: Address<'_>,
    key: &DeliveryKey,
    content: &Content,
    gate: PostGate,
) -> Result<MessageId, SendError> {
    bot.rate_limiter().check_not_blocked()?;
    let device_since = wait_for_device(bot).await?;
    let mut is_encrypted = send::is_encrypted(bot, to.room).await?;
    let mut notice = None;
    if is_encrypted && let Err(failure) = bot.get_device().await {
        notice = no_encryption::replace_with_notice(to, content).filter(|_| failure.cause == Cause::NoEncryption);
        if notice.is_none() {
            return Err(mark_not_sent(failure).error);
        }
        is_encrypted = false;
    }
    let (key, content) = notice.as_ref().map_or((key, content), |(key, content)| (key, content));
    if let Some(earlier) = find_earlier_attempt(bot, to, key, device_since).await? {
        return Ok(earlier);
    }
    let file = match &content.file {
        Some(file) => Some(files::upload(&bot.api, file, is_encrypted).await?),
        None => None,
    };
    gate.wait_until_open().await?;
    if file.is_some() && !is_encrypted && send::is_encrypted(bot, to.room).await? {
        return Err(SendError::NotSent("the room was encrypted during the upload".into()));
    }
    let transaction = build_transaction_id(key);
    let event = body::build_post(content, file.as_ref(), to.root, &transaction, is_encrypted);
    let result = send_message(bot, to.room, is_encrypted, &transaction, &event).await.map_err(SendError::from);
    match &result {
        Err(SendError::MaybeSent(_)) => drop(bot.cache().unconfirmed_posts.insert(key.clone())),
        Ok(_) | Err(SendError::Rejected(_)) => drop(bot.cache().unconfirmed_posts.remove(key)),
        Err(_) => {}
    }
    result
}

/// Returns when the bot began to use its device.
async fn wait_for_device(bot: &Bot) -> Result<Timestamp, SendError> {
    let mut device = bot.device_since.subscribe();
    match tokio::time::timeout(STARTUP_TIMEOUT, device.wait_for(Option::is_some)).await {
        Ok(Ok(since)) => Ok(since.unwrap_or_default()),
        _ => Err(SendError::NotSent("the account is not connected".into())),
    }
}

/// A transaction id is scoped to the device that used it, and a homeserver may forget it on restart. If either may
/// apply, searches for the post before it is retried.
async fn find_earlier_attempt(
    bot: &Bot,
    to: Address<'_>,
    key: &DeliveryKey,
    device_since: Timestamp,
) -> Result<Option<MessageId>, SendError> {
    // The core repeats no post that is older than this.
    let earliest = Timestamp::from(SystemTime::now()) - DEDUP_WINDOW;
    let (is_unconfirmed, is_first_after_restart) = {
        let cache = bot.cache();
        let is_first = cache.restarted_at >= Some(earliest) && !cache.searched_conversations.contains(&to.id());
        (cache.unconfirmed_posts.contains(key), is_first)
    };
    if device_since >= earliest || is_unconfirmed {
        return find_post(bot, to, key, None, earliest).await;
    }
    // A conversation has at most one unconfirmed post, which the outbox resends before any other.
    if !is_first_after_restart {
        return Ok(None);
    }
    let earlier = match find_post(bot, to, key, None, earliest).await {
        // The transaction id still applies.
        Err(SendError::Rejected(_)) => None,
        result => result?,
    };
    bot.cache().searched_conversations.insert(to.id());
    Ok(earlier)
}

/// The homeserver would accept an edit of a deleted message and show nothing, so the message is fetched first.
pub(super) async fn edit(bot: &Bot, room: &str, message: &str, content: &Content) -> Result<(), SendError> {
    let (original, is_encrypted) = tokio::try_join!(bot.fetch_event(room, message), send::is_encrypted(bot, room))?;
    let original = original.filter(|event| !event.is_redacted()).ok_or(SendError::MessageGone)?;
    let Some(event) = body::build_edit(content, &original, is_encrypted) else { return Ok(()) };
    match send_message(bot, room, is_encrypted, &generate_transaction_id(), &event).await {
        Err(Failure { cause: Cause::NoEncryption, .. }) if no_encryption::is_report(content) => Ok(()),
        result => Ok(result.map(drop)?),
    }
}

pub(super) async fn reply(bot: &Bot, address: Address<'_>, to: &str, text: &str) -> Result<(), SendError> {
    bot.rate_limiter().check_not_blocked()?;
    let is_encrypted = send::is_encrypted(bot, address.room).await?;
    let event = body::build_reply(text, address.root, to, is_encrypted);
    send_message(bot, address.room, is_encrypted, &generate_transaction_id(), &event).await?;
    Ok(())
}

/// It shows in the whole room, as Matrix has no typing for one thread.
pub(super) async fn send_typing(bot: &Bot, room: &str) -> Result<IgnoredAny, Failure> {
    bot.rate_limiter().check_not_blocked()?;
    let request = bot.api.request(Method::PUT, "client/v3/rooms/{}/typing/{}", &[room, bot.get_user_id().await?]);
    fetch(request.json(&json!({ "typing": true, "timeout": TYPING_MILLIS }))).await
}
