//! Slash commands, buttons and menus. Each gets an ephemeral reply, from a task that waits for it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Content, Message, SendError};
use threadbound_core::id::Position;
use threadbound_core::text::split;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::bot::Bot;
use super::client::REQUEST_TIMEOUT;
use super::error::Cause;
use super::ids::Address;
use super::inbound::decode_text;
use super::outbound::body::{FORMAT, RenderMode};
use super::outbound::{self, body};
use super::wire::{BlockActions, SlashCommand};
use crate::channel::Inbound;
use crate::common::error::UNKNOWN_OUTCOME_REPLY;
use crate::common::http;

/// A command's `response_url` is valid for half an hour, and accepts five replies.
const REPLY_TIMEOUT: Duration = Duration::from_secs(29 * 60);
/// All later events of the account wait for this check.
const MEMBERSHIP_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_URL_REPLIES: usize = 5;
const INVITE_HINT: &str =
    "The bot is not in this conversation. Add it to the channel with `/invite`, or send it a direct message.";

/// Whatever the operator named the command, it stands for `/acp`.
pub(super) async fn translate_command(
    bot: &Arc<Bot>,
    command: &SlashCommand,
    max_wait: Duration,
) -> Result<Option<Inbound>, SendError> {
    let (arguments, mentioned_users) = decode_text(bot, &command.text).await?;
    let (address, text) = (Address::new(&command.channel_id, None), format!("/acp {arguments}"));
    let mut message = build_message(bot, &address, &command.user_id, &command.trigger_id, text, max_wait).await?;
    message.mentioned_users = mentioned_users;
    // Slack offers the command everywhere, even where the bot could show no answer.
    let info = bot.api.call::<Value>("conversations.info", json!({ "channel": address.channel }));
    let is_not_member = match timeout(MEMBERSHIP_TIMEOUT, info).await {
        Ok(Ok(response)) => response["channel"]["is_member"] == false,
        Ok(Err(failure)) => failure.cause == Cause::ChannelNotFound,
        Err(_) => false,
    };
    let reply = spawn_reply_task(
        bot,
        Recipient { address, user: command.user_id.clone(), response_url: Some(command.response_url.clone()) },
    );
    if is_not_member {
        let _ = reply.send(Some(INVITE_HINT.into()));
        return Ok(None);
    }
    Ok(Some(Inbound::Interaction { message, reply }))
}

pub(super) async fn translate_press(
    bot: &Arc<Bot>,
    press: &BlockActions,
    max_wait: Duration,
) -> Result<Option<Inbound>, SendError> {
    let chosen =
        press.actions.first().and_then(|action| action.selected_option.as_deref().unwrap_or(action).value.clone());
    let Some(text) = chosen else { return Ok(None) };
    let address = press.message.address(&press.channel.id);
    if let Some(url) = &press.response_url {
        bot.clicks.insert(outbound::format_click_key(&address, press.message.ts), url.clone());
    }
    let message = build_message(bot, &address, &press.user.id, &press.trigger_id, text, max_wait).await?;
    Ok(Some(Inbound::Interaction {
        message,
        reply: spawn_reply_task(bot, Recipient { address, user: press.user.id.clone(), response_url: None }),
    }))
}

/// An interaction has no position in the history, so it must not advance the backfill cursor.
async fn build_message(
    bot: &Bot,
    address: &Address,
    user: &str,
    id: &str,
    text: String,
    max_wait: Duration,
) -> Result<Message, SendError> {
    let (sender, now) = (bot.resolve_sender(user, max_wait).await?, SystemTime::now().into());
    Ok(Message::from_text(id.into(), address.conversation(), Position::default(), now, sender, text))
}

struct Recipient {
    address: Address,
    user: String,
    /// Unlike the API, it also works in a conversation that the bot is not in.
    response_url: Option<String>,
}

fn spawn_reply_task(bot: &Arc<Bot>, recipient: Recipient) -> oneshot::Sender<Option<String>> {
    let (bot, (reply, reply_receiver)) = (bot.clone(), oneshot::channel::<Option<String>>());
    tokio::spawn(timeout(REPLY_TIMEOUT, async move {
        let text = reply_receiver.await.map_or_else(|_| UNKNOWN_OUTCOME_REPLY.to_owned(), Option::unwrap_or_default);
        for (index, part) in split(&text, FORMAT).into_iter().enumerate() {
            if let Err(error) = post_ephemeral(&bot, &recipient, index, &Content::text(part)).await {
                return tracing::warn!(%error, "cannot deliver the reply to an interaction");
            }
        }
    }));
    reply
}

/// `index` is the number of earlier parts of the same reply.
async fn post_ephemeral(bot: &Bot, recipient: &Recipient, index: usize, content: &Content) -> Result<(), SendError> {
    let Recipient { address, user, response_url } = recipient;
    let Err(error) = outbound::post_ephemeral(bot, address, user, content).await else { return Ok(()) };
    let url =
        response_url.as_deref().filter(|_| index < MAX_URL_REPLIES).and_then(|url| bot.api.parse_trusted_url(url));
    // A response URL is a webhook, and webhooks reject Markdown blocks.
    let extra_arguments = json!({ "response_type": "ephemeral", "unfurl_links": false, "unfurl_media": false });
    let body = body::build_message_arguments(content, RenderMode::Literal, &extra_arguments);
    let sent = bot.api.client.post(url.ok_or(error)?).json(&body).timeout(REQUEST_TIMEOUT).send().await;
    sent.and_then(reqwest::Response::error_for_status).map(drop).map_err(http::to_send_error)
}
