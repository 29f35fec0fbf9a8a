//! Deletes the message of a post that Discord processed so long after its resend that the nonce had expired. The event of
//! a new message includes its nonce, and the first message with a nonce is the one that the gateway knows.

use std::collections::VecDeque;
use std::sync::Arc;

use reqwest::Method;
use serde::Deserialize;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::DeliveryKey;

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::{Snowflake, short_hash};
use super::wire;
use crate::common::retry::{Backoff, retry_transient};
use crate::common::sync::lock;

const STATE_KEY: &str = "resends";
const MAX_STORED_POSTS: usize = 64;

/// A nonce, and the id of its first message.
type StoredPost = (String, Snowflake);

#[derive(Deserialize)]
struct CreatedMessage {
    id: Snowflake,
    channel_id: Snowflake,
    nonce: String,
}

/// Call this when an attempt to post `key` has an unknown outcome.
pub(super) fn track_post(bot: &Bot, key: &DeliveryKey) {
    lock(&bot.posts).mark_unconfirmed(short_hash(key.as_str()));
}

/// Stores the message of a post that was unconfirmed, so that a duplicate is recognized after a restart too. Without
/// `message`, the one that an event reported is stored.
pub(super) async fn confirm_post(bot: &Bot, key: &DeliveryKey, message: Option<Snowflake>) {
    let nonce = short_hash(key.as_str());
    let Some(message) = lock(&bot.posts).confirm(&nonce, message) else { return };
    let save = async {
        let mut posts: VecDeque<StoredPost> = bot.state_store.read(STATE_KEY).await?;
        posts.push_front((nonce, message));
        posts.truncate(MAX_STORED_POSTS);
        bot.state_store.write(STATE_KEY, &posts).await
    };
    if let Err(error) = save.await {
        tracing::warn!(%error, "cannot store a resent Discord post");
    }
}

/// Call this before any event is received.
pub(super) async fn load_posts(bot: &Bot) {
    match bot.state_store.read::<Vec<StoredPost>>(STATE_KEY).await {
        Ok(posts) => posts.into_iter().for_each(|(nonce, message)| _ = lock(&bot.posts).observe(nonce, message)),
        Err(error) => tracing::warn!(%error, "cannot read the resent Discord posts"),
    }
}

/// `data` is the `MESSAGE_CREATE` event of one of the bot's messages. Any request runs in the background.
pub(super) fn inspect_event(bot: &Arc<Bot>, data: &str) {
    let Ok(CreatedMessage { id, channel_id, nonce }) = serde_json::from_str(data) else { return };
    let first = lock(&bot.posts).observe(nonce, id);
    if first == id {
        return;
    }
    let bot = bot.clone();
    tokio::spawn(async move {
        match retry_transient(Backoff::FAST, || delete_duplicate(&bot, channel_id, first, id)).await {
            Ok(()) | Err(SendError::MessageGone) => {}
            Err(error) => tracing::warn!(%channel_id, %id, %error, "cannot delete a duplicate Discord message"),
        }
    });
}

/// Fails with `MessageGone` if a user deleted `first`, since `duplicate` is then its replacement.
async fn delete_duplicate(
    bot: &Bot,
    channel: Snowflake,
    first: Snowflake,
    duplicate: Snowflake,
) -> Result<(), SendError> {
    bot.api.fetch::<wire::IdOnly>(ApiRequest::get("/channels/{}/messages/{}", &[&channel, &first])).await?;
    let request = ApiRequest::new(Method::DELETE, "/channels/{}/messages/{}", &[&channel, &duplicate]);
    bot.api.send(&request).await?;
    Ok(())
}
