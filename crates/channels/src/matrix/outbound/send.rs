//! Sends one event to a room, encrypted if the room is.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::MessageId;

use crate::matrix::bot::Bot;
use crate::matrix::client::fetch;
use crate::matrix::error::Failure;
use crate::matrix::wire::{ENCRYPTED, MESSAGE, REACTION, TRANSACTION_FIELD};

pub(super) async fn is_encrypted(bot: &Bot, room: &str) -> Result<bool, Failure> {
    bot.rooms.is_encrypted(&bot.api, room).await.map_err(mark_not_sent)
}

/// For the failure of a request that precedes the message's own.
pub(super) fn mark_not_sent(failure: Failure) -> Failure {
    match failure.error {
        SendError::MaybeSent(reason) => SendError::NotSent(reason).into(),
        _ => failure,
    }
}

pub(super) async fn send_message(
    bot: &Bot,
    room: &str,
    is_encrypted: bool,
    transaction: &str,
    content: &Value,
) -> Result<MessageId, Failure> {
    if !is_encrypted {
        return send_event(bot, room, MESSAGE, transaction, content).await;
    }
    let mut encrypted = encrypt_message(bot, room, content).await.map_err(mark_not_sent)?;
    // The homeserver knows the transaction id anyway. Outside the ciphertext, a search needs no key to find it.
    if let Some(marker) = content.get(TRANSACTION_FIELD) {
        encrypted[TRANSACTION_FIELD] = marker.clone();
    }
    send_event(bot, room, ENCRYPTED, transaction, &encrypted).await
}

async fn encrypt_message(bot: &Bot, room: &str, content: &Value) -> Result<Value, Failure> {
    let (device, recipients) = (bot.get_device().await?, bot.rooms.get_recipients(&bot.api, room).await?);
    Box::pin(device.encrypt(room, &recipients, MESSAGE, content)).await
}

/// A reaction is never encrypted: it has only a relation, which the homeserver must be able to read.
pub(super) async fn send_reaction(bot: &Bot, room: &str, message: &str, key: &str) -> Result<MessageId, Failure> {
    let content = json!({ "m.relates_to": { "rel_type": "m.annotation", "event_id": message, "key": key } });
    send_event(bot, room, REACTION, &generate_transaction_id(), &content).await
}

pub(in crate::matrix) async fn redact(bot: &Bot, room: &str, event: &str) -> Result<(), SendError> {
    let ids = [room, event, &generate_transaction_id()];
    send_rate_limited(bot, bot.api.request(Method::PUT, "client/v3/rooms/{}/redact/{}/{}", &ids).json(&json!({})))
        .await?;
    Ok(())
}

async fn send_event(
    bot: &Bot,
    room: &str,
    kind: &str,
    transaction: &str,
    content: &Value,
) -> Result<MessageId, Failure> {
    let request = bot.api.request(Method::PUT, "client/v3/rooms/{}/send/{}/{}", &[room, kind, transaction]);
    send_rate_limited(bot, request.json(content)).await
}

async fn send_rate_limited(bot: &Bot, request: RequestBuilder) -> Result<MessageId, Failure> {
    #[derive(serde::Deserialize)]
    struct Sent {
        event_id: MessageId,
    }
    let result = fetch::<Sent>(request).await;
    if let Err(Failure { error: SendError::RetryAfter(wait), .. }) = result {
        bot.rate_limiter().block_for(wait);
    }
    Ok(result?.event_id)
}

/// For requests that are safe to repeat, and must not be deduplicated.
pub(super) fn generate_transaction_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}
