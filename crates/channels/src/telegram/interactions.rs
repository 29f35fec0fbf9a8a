//! Button presses. A client shows a spinner until the callback query is answered, so each is answered within
//! `ANSWER_TIMEOUT`, whatever its result.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::de::IgnoredAny;
use serde_json::json;
use threadbound_core::chat::conversation::{Content, Message};
use threadbound_core::id::Position;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::Address;
use super::markdown::StyledText;
use super::wire::CallbackQuery;
use super::{inbound, outbound};
use crate::channel::Inbound;
use crate::common::retry::retry_rate_limited;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a reply that is too late for the press may take to be posted.
const LATE_REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_ALERT: usize = 200;
const EXPIRED_BUTTON_NOTICE: &str = "This button has expired. Type the command instead.";

pub(super) fn translate_query(
    bot: &Arc<Bot>,
    CallbackQuery { id, from, message, data }: CallbackQuery,
) -> Option<Inbound> {
    let bot = bot.clone();
    // For a message that the bot can no longer access, not even the topic is known.
    let Some((source_message, command)) = message.filter(|message| message.date != 0).zip(data) else {
        tokio::spawn(async move { answer_query(&bot, &id, Some(EXPIRED_BUTTON_NOTICE)).await });
        return None;
    };
    let conversation = inbound::build_conversation(&source_message, &bot.cache());
    // A callback query has no position in the history, and no timestamp.
    let (position, now) = (Position::default(), SystemTime::now().into());
    let message = Message::from_text(
        format!("press:{id}").into(),
        conversation,
        position,
        now,
        inbound::build_sender(&from),
        command,
    );
    let (reply, reply_receiver) = oneshot::channel();
    tokio::spawn(async move {
        forward_reply(
            &bot,
            &id,
            Address { chat: source_message.chat.id, topic: source_message.topic() },
            reply_receiver,
        )
        .await
    });
    Some(Inbound::Interaction { message, reply })
}

async fn forward_reply(
    bot: &Bot,
    query_id: &str,
    address: Address,
    mut reply_receiver: oneshot::Receiver<Option<String>>,
) {
    if let Ok(reply) = timeout(ANSWER_TIMEOUT, &mut reply_receiver).await {
        return answer_query(bot, query_id, reply.ok().flatten().as_deref()).await;
    }
    answer_query(bot, query_id, None).await;
    // A press can be answered only once, so a late reply goes to the conversation.
    let post_late_reply = async {
        let Ok(Some(text)) = reply_receiver.await else { return };
        let content = Content::text(text);
        let _ = retry_rate_limited(LATE_REPLY_TIMEOUT, || outbound::post(bot, address, &content, None)).await;
    };
    let _ = timeout(LATE_REPLY_TIMEOUT, post_late_reply).await;
}

/// Shows `reply` only to the user who pressed the button.
async fn answer_query(bot: &Bot, query_id: &str, reply: Option<&str>) {
    let text = reply.map(|reply| StyledText::new(reply, None, MAX_ALERT).text);
    let body = json!({ "callback_query_id": query_id, "show_alert": text.is_some(), "text": text });
    if let Err(failure) = bot.api.send::<IgnoredAny>(&ApiRequest::new("answerCallbackQuery", body)).await {
        tracing::info!(error = %failure.error, "cannot answer a callback query");
    }
}
