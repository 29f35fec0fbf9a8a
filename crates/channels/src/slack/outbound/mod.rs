//! Posts, edits and reactions.

pub(super) mod body;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Content, File, SendError, Urgency};
use threadbound_core::id::{DeliveryKey, MessageId};

use self::body::RenderMode;
use super::bot::Bot;
use super::client::{Api, REQUEST_TIMEOUT};
use super::error::{Cause, Failure};
use super::ids::{Address, Ts};
use super::{files, history, markdown, misplaced, wire};
use crate::common::http;
use crate::common::retry::retry_rate_limited;
use crate::post_gate::PostGate;

const QUEUED_REACTION: &str = "hourglass_flowing_sand";

#[derive(Deserialize)]
struct PostMessageResponse {
    ts: Ts,
    message: wire::Message,
}

/// A file is uploaded unshared and then attached, since a message that Slack creates for a file cannot carry delivery
/// metadata.
pub(super) async fn post(
    bot: &Arc<Bot>,
    to: &Address,
    key: Option<&DeliveryKey>,
    content: &Content,
    gate: PostGate,
) -> Result<Ts, SendError> {
    let upload = match &content.file {
        Some(file) => Some((file, files::upload(&bot.api, file).await?)),
        None => None,
    };
    gate.wait_until_open().await?;
    let PostMessageResponse { ts, message } =
        write_message(&bot.api, "chat.postMessage", content, &body::build_post_arguments(to, key)).await?;
    if to.thread.is_some() && message.thread_ts.is_none() {
        misplaced::delete_reply(bot, &to.channel, ts);
        return Err(SendError::ConversationGone);
    }
    if let Some((file, file_id)) = upload {
        // The message exists, so it must be found and edited rather than posted again.
        attach_file(bot, to, ts, content, file, &file_id)
            .await
            .map_err(|error| SendError::MaybeSent(error.to_string()))?;
    }
    Ok(ts)
}

pub(super) async fn edit(
    bot: &Bot,
    address: &Address,
    ts: Ts,
    content: &Content,
    urgency: Urgency,
) -> Result<(), SendError> {
    let Some(file) = &content.file else {
        return match update_message(bot, address, ts, content, None).await {
            // The outbox then posts the text as a new message.
            Err(Failure { cause: Cause::NotEditable, .. }) if urgency == Urgency::Final => Err(SendError::MessageGone),
            result => Ok(result?),
        };
    };
    match history::fetch_raw_message(bot, address, ts).await?.files.first() {
        Some(attached) => {
            update_message(bot, address, ts, content, None).await?;
            ensure_shared(bot, address, ts, file, Some(&attached.id)).await
        }
        None => attach_file(bot, address, ts, content, file, &files::upload(&bot.api, file).await?).await,
    }
}

async fn attach_file(
    bot: &Bot,
    address: &Address,
    ts: Ts,
    content: &Content,
    file: &File,
    file_id: &str,
) -> Result<(), SendError> {
    let attached_id = match update_message(bot, address, ts, content, Some(file_id)).await {
        Ok(()) => Some(file_id),
        Err(Failure { cause: Cause::FileNotAttached | Cause::NotEditable, .. }) => None,
        Err(failure) => return Err(failure.error),
    };
    ensure_shared(bot, address, ts, file, attached_id).await
}

/// Slack does not document that attaching a file gives the conversation's members access to it. If they have none, it
/// is shared in a message that follows the message `ts`.
async fn ensure_shared(
    bot: &Bot,
    address: &Address,
    ts: Ts,
    file: &File,
    attached_id: Option<&str>,
) -> Result<(), SendError> {
    if let Some(file_id) = attached_id
        && files::is_shared(&bot.api, file_id, &address.channel).await?
    {
        return Ok(());
    }
    let shares = history::list_file_shares(bot, address, ts).await?;
    if !shares.iter().flat_map(|share| &share.files).any(|shared| shared.size == Some(files::get_uploaded_size(file))) {
        files::upload_to(&bot.api, file, Some(address)).await?;
    }
    Ok(())
}

/// Posts a message that only `user` sees.
pub(super) async fn post_ephemeral(bot: &Bot, to: &Address, user: &str, content: &Content) -> Result<(), SendError> {
    let extra_arguments = json!({ "channel": to.channel, "thread_ts": to.thread, "user": user });
    let post = || write_message::<Value>(&bot.api, "chat.postEphemeral", content, &extra_arguments);
    retry_rate_limited(Duration::MAX, post).await?;
    Ok(())
}

/// A timestamp identifies a message only within its channel.
pub(super) fn format_click_key(address: &Address, ts: Ts) -> MessageId {
    format!("{}/{ts}", address.channel).into()
}

/// Edits a control message through the `response_url` of a click on it, which is not subject to the limit of
/// `chat.update`. Returns `false` if no URL is usable, in which case nothing has changed.
pub(super) async fn edit_clicked_message(
    bot: &Bot,
    address: &Address,
    ts: Ts,
    content: &Content,
) -> Result<bool, SendError> {
    let url = bot.clicks.take(&format_click_key(address, ts)).filter(|_| content.placement.is_some());
    let Some(url) = url.and_then(|url| bot.api.parse_trusted_url(&url)) else { return Ok(false) };
    let extra_arguments = json!({ "replace_original": true, "unfurl_links": false, "unfurl_media": false });
    let body = body::build_message_arguments(content, RenderMode::Formatted, &extra_arguments);
    match bot.api.client.post(url).json(&body).timeout(REQUEST_TIMEOUT).send().await.map_err(http::to_send_error) {
        Err(error @ SendError::MaybeSent(_)) => Err(error),
        result => Ok(result.is_ok_and(|response| response.status().is_success())),
    }
}

pub(super) async fn delete(bot: &Bot, channel: &str, message: &MessageId) -> Result<(), SendError> {
    bot.api.call::<Value>("chat.delete", json!({ "channel": channel, "ts": message })).await?;
    Ok(())
}

pub(super) async fn set_queued_reaction(
    bot: &Bot,
    channel: &str,
    message: &MessageId,
    present: bool,
) -> Result<(), SendError> {
    let arguments = json!({ "channel": channel, "timestamp": message, "name": QUEUED_REACTION });
    match bot.api.call::<Value>(if present { "reactions.add" } else { "reactions.remove" }, arguments).await {
        Ok(_) | Err(Failure { cause: Cause::AlreadyDone, .. }) => Ok(()),
        Err(failure) => Err(failure.error),
    }
}

async fn update_message(
    bot: &Bot,
    address: &Address,
    ts: Ts,
    content: &Content,
    file: Option<&str>,
) -> Result<(), Failure> {
    // Unlike a post, an edit is parsed for links unless it says otherwise.
    let extra_arguments =
        json!({ "channel": address.channel, "ts": ts, "parse": "none", "file_ids": file.map(|id| [id]) });
    write_message::<Value>(&bot.api, "chat.update", content, &extra_arguments).await.map(drop)
}

async fn write_message<T: serde::de::DeserializeOwned>(
    api: &Api,
    method: &str,
    content: &Content,
    extra_arguments: &Value,
) -> Result<T, Failure> {
    let build_arguments = |content: &Content, mode| body::build_message_arguments(content, mode, extra_arguments);
    let mut failure = match api.call(method, build_arguments(content, RenderMode::Formatted)).await {
        Err(failure @ Failure { error: SendError::Rejected(_), .. }) => failure,
        result => return result,
    };
    // Slack reports a table that it does not accept under several codes.
    if let Cow::Owned(text) = markdown::replace_tables(&content.text) {
        let arguments = build_arguments(&Content { text, ..content.clone() }, RenderMode::Formatted);
        failure = match api.call(method, arguments).await {
            Err(failure) => failure,
            result => return result,
        };
    }
    if failure.cause != Cause::InvalidBlocks {
        return Err(failure);
    }
    api.call(method, build_arguments(content, RenderMode::Literal)).await
}
