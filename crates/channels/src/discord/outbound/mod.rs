//! Posts, edits, threads and the typing indicator.

pub(super) mod actions;
pub(super) mod body;

use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use threadbound_core::chat::conversation::{Content, SendError, Urgency};
use threadbound_core::id::{DeliveryKey, MessageId};

use super::bot::{Bot, ClickToken};
use super::client::ApiRequest;
use super::error::{Cause, Failure};
use super::ids::Snowflake;
use super::wire;
use crate::post_gate::PostGate;

/// How long an edit waits for the acknowledgement of the click whose token it could use.
const ACK_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) async fn post(
    bot: &Bot,
    channel: Snowflake,
    key: &DeliveryKey,
    content: &Content,
    gate: PostGate,
) -> Result<Snowflake, SendError> {
    let request = ApiRequest::new(Method::POST, "/channels/{}/messages", &[&channel])
        .json(body::build_create_body(key, content))
        .file(content.file.as_ref());
    Ok(bot.api.send_gated(&request, gate).await?.parse::<wire::IdOnly>()?.id)
}

/// Returns the delay before the channel's next preview.
pub(super) async fn edit(
    bot: &Bot,
    channel: Snowflake,
    message: Snowflake,
    content: &Content,
    priority: Urgency,
) -> Result<Duration, SendError> {
    if let Some(click) = bot.clicks.take(&message.id()).filter(|_| content.placement.is_some())
        && edit_clicked_message(bot, click, content).await?
    {
        return Ok(Duration::ZERO);
    }
    let request = ApiRequest::new(Method::PATCH, "/channels/{}/messages/{}", &[&channel, &message])
        .json(body::build_edit_body(content))
        .priority(priority);
    let response = match bot.api.send(&request).await {
        // A post unarchives a thread implicitly, but an edit does not.
        Err(Failure { cause: Cause::ThreadArchived, .. }) => {
            let unarchive =
                ApiRequest::new(Method::PATCH, "/channels/{}", &[&channel]).json(json!({ "archived": false }));
            bot.api.send(&unarchive).await?;
            bot.api.send(&request).await?
        }
        result => result?,
    };
    Ok(bot.api.get_delay_after(&request, &response).await)
}

/// Returns `false` if the token is unusable, in which case nothing has changed.
async fn edit_clicked_message(bot: &Bot, click: ClickToken, content: &Content) -> Result<bool, SendError> {
    if !matches!(tokio::time::timeout(ACK_TIMEOUT, click.acknowledged).await, Ok(Ok(()))) {
        return Ok(false);
    }
    let request = ApiRequest::new(Method::PATCH, "/webhooks/{}/messages/@original", &[&click.webhook])
        .json(body::build_edit_body(content));
    match bot.api.send(&request).await {
        Err(Failure { error: error @ SendError::MaybeSent(_), .. }) => Err(error),
        result => Ok(result.is_ok()),
    }
}

/// Returns the thread's id, which is that of its root message.
pub(super) async fn open_thread(
    bot: &Bot,
    parent: Snowflake,
    root_message: Snowflake,
    title: &str,
) -> Result<Snowflake, SendError> {
    let request = ApiRequest::new(Method::POST, "/channels/{}/messages/{}/threads", &[&parent, &root_message]);
    match bot.api.send(&request.json(body::build_thread_body(title))).await {
        Ok(_) | Err(Failure { cause: Cause::AlreadyDone, .. }) => Ok(root_message),
        Err(failure) => Err(failure.error),
    }
}

pub(super) async fn reply(bot: &Bot, channel: Snowflake, to: &MessageId, text: &str) -> Result<(), SendError> {
    let build_request =
        |to| ApiRequest::new(Method::POST, "/channels/{}/messages", &[&channel]).json(body::build_reply_body(to, text));
    match bot.api.send(&build_request(Some(to))).await {
        // A reference needs Read Message History, and a message that still exists.
        Err(Failure { error: SendError::Rejected(_) | SendError::MessageGone, .. }) => {
            bot.api.send(&build_request(None)).await?
        }
        result => result?,
    };
    Ok(())
}

pub(super) async fn show_typing(bot: &Bot, channel: Snowflake) {
    let request = ApiRequest::new(Method::POST, "/channels/{}/typing", &[&channel]).json(json!({}));
    let _ = bot.api.send(&request.priority(Urgency::Preview)).await;
}
