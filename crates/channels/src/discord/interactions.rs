//! Slash commands, buttons, modals and autocomplete. Discord allows three seconds for the initial response, so a task
//! acknowledges each interaction on arrival and then waits for the reply.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Content, Conversation, SendError};
use threadbound_core::chat::native::TextInput;
use threadbound_core::text::{length, truncate};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::bot::{Bot, ClickToken};
use super::client::ApiRequest;
use super::error::{Cause, Failure};
use super::ids::Snowflake;
use super::inbound::{build_plain_message, build_sender};
use super::mentions::decode_options;
use super::outbound::body;
use super::outbound::body::EPHEMERAL;
use super::{commands, modal, wire};
use crate::channel::{Inbound, Suggestion};
use crate::common::error::UNKNOWN_OUTCOME_REPLY;

const SLASH_COMMAND: u32 = 2;
/// A button or a menu.
const COMPONENT: u32 = 3;
const AUTOCOMPLETE: u32 = 4;
const MODAL_SUBMISSION: u32 = 5;

const REPLY: u32 = 4;
const DEFER_REPLY: u32 = 5;
const DEFER_UPDATE: u32 = 6;
const SUGGESTIONS: u32 = 8;
const MODAL: u32 = 9;

const SUGGEST_TIMEOUT: Duration = Duration::from_secs(2);
/// An interaction's token lasts 15 minutes.
const REPLY_TIMEOUT: Duration = Duration::from_secs(14 * 60);
const MAX_SUGGESTIONS: usize = 25;
const MAX_SUGGESTION_LEN: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    Live,
    /// It was sent while the bot was disconnected, and its sender may have seen it fail.
    Replayed,
}

/// An interaction that is not yet delivered to the inbox.
pub(super) struct PendingInteraction {
    event: Box<Inbound>,
    /// While `Some`, the interaction must not be executed. It fires if Discord accepts the acknowledgement.
    pending_ack: Option<oneshot::Receiver<()>>,
}

impl PendingInteraction {
    pub(super) async fn wait_for_ack(&mut self) {
        if let Some(acknowledged) = &mut self.pending_ack
            && acknowledged.await.is_ok()
        {
            self.pending_ack = None;
        }
    }

    pub(super) fn into_event(self) -> Option<Inbound> {
        self.pending_ack.is_none().then_some(*self.event)
    }
}

pub(super) fn start_interaction(
    bot: &Arc<Bot>,
    interaction: wire::Interaction,
    arrival: Arrival,
) -> Option<PendingInteraction> {
    let wire::Interaction {
        id,
        application_id,
        token,
        kind,
        channel,
        member,
        user,
        mut data,
        message: clicked_message,
    } = interaction;
    bot.cache().cache_channel(&channel);
    let mentioned_users = if kind == SLASH_COMMAND { decode_options(&bot.cache(), &mut data) } else { Vec::new() };
    let conversation = Conversation { id: channel.id.id(), kind: channel.conversation_kind()? };
    let sender = build_sender(user.as_ref().or_else(|| member.as_ref()?.user.as_ref())?, member.as_ref());
    let responder = Responder { bot: Arc::clone(bot), id, application: application_id, token };
    let text_input = data.custom_id.as_deref().and_then(|id| modal::parse_button(id, clicked_message.as_ref()));
    if let Some(text_input) = text_input {
        // Only an interaction's first response can be a modal. The command is authorized when it is submitted.
        let request_text = clicked_message.map(|message| message.content).unwrap_or_default();
        tokio::spawn(responder.open_modal(text_input, request_text));
        return None;
    }
    let (origin, text) = match kind {
        MODAL_SUBMISSION => (Origin::Button, modal::to_command_text(&data.custom_id?, &data.components)?),
        SLASH_COMMAND => (Origin::SlashCommand, commands::to_command_text(&data)),
        COMPONENT => (Origin::Button, data.values.into_iter().next().or(data.custom_id)?),
        AUTOCOMPLETE if arrival == Arrival::Live => {
            let focused = commands::find_focused_option(&data)?;
            let (field, partial_value) = (focused.name.clone(), focused.value.clone().unwrap_or_default());
            let (reply, suggestions) = oneshot::channel();
            tokio::spawn(responder.send_suggestions(suggestions));
            let event = Box::new(Inbound::Suggest { conversation, sender, field, partial_value, reply });
            return Some(PendingInteraction { event, pending_ack: None });
        }
        _ => return None,
    };
    let ((reply, reply_receiver), (acknowledged, pending_ack)) = (oneshot::channel(), oneshot::channel());
    let mut ack_listeners = vec![acknowledged];
    if let Some(clicked) = clicked_message {
        let (listener, acknowledged) = oneshot::channel();
        ack_listeners.push(listener);
        bot.clicks.insert(clicked.id.id(), ClickToken { webhook: responder.format_webhook(), acknowledged });
    }
    tokio::spawn(responder.respond(origin, ack_listeners, reply_receiver));
    let mut message = build_plain_message(id, conversation, sender, text);
    message.mentioned_users = mentioned_users;
    let event = Box::new(Inbound::Interaction { message, reply });
    Some(PendingInteraction { event, pending_ack: (arrival == Arrival::Replayed).then_some(pending_ack) })
}

#[derive(Clone, Copy)]
enum Origin {
    SlashCommand,
    Button,
}

struct Responder {
    bot: Arc<Bot>,
    id: Snowflake,
    application: Snowflake,
    token: String,
}

impl Responder {
    async fn respond(
        self,
        origin: Origin,
        ack_listeners: Vec<oneshot::Sender<()>>,
        reply: oneshot::Receiver<Option<String>>,
    ) {
        let deferral = match origin {
            Origin::SlashCommand => json!({ "type": DEFER_REPLY, "data": { "flags": EPHEMERAL } }),
            Origin::Button => json!({ "type": DEFER_UPDATE }),
        };
        match self.send_callback(deferral).await {
            Ok(()) | Err(Failure { cause: Cause::AlreadyDone, .. }) => {
                ack_listeners.into_iter().for_each(|listener| _ = listener.send(()))
            }
            // Discord may have accepted it, in which case the sender is waiting for a reply.
            Err(Failure { error: SendError::MaybeSent(_), .. }) => drop(ack_listeners),
            Err(Failure { error, .. }) => return tracing::info!(%error, "cannot acknowledge an interaction"),
        }
        let reply = match timeout(REPLY_TIMEOUT, reply).await {
            Ok(Ok(reply)) => reply.unwrap_or_default(),
            Ok(Err(_)) | Err(_) => UNKNOWN_OUTCOME_REPLY.to_owned(),
        };
        if let Err(Failure { error, .. }) = self.reply(origin, &reply).await {
            tracing::warn!(%error, "cannot deliver the reply to an interaction");
        }
    }

    fn format_webhook(&self) -> String {
        format!("{}/{}", self.application, self.token)
    }

    async fn reply(&self, origin: Origin, text: &str) -> Result<(), Failure> {
        let build_request = |method, template| ApiRequest::new(method, template, &[&self.format_webhook()]);
        let mut parts = Content::text(text).split(body::FORMAT).into_iter();
        if let Origin::SlashCommand = origin {
            // The deferral left a placeholder, which must be filled or removed.
            let original = "/webhooks/{}/messages/@original";
            let first = match parts.next() {
                Some(part) => build_request(Method::PATCH, original).json(body::build_edit_body(&part)),
                None => build_request(Method::DELETE, original),
            };
            self.bot.api.send_with_retry(&first).await?;
        }
        for part in parts {
            let follow_up = build_request(Method::POST, "/webhooks/{}").json(body::build_ephemeral_body(&part.text));
            self.bot.api.send_with_retry(&follow_up.file(part.file.as_ref())).await?;
        }
        Ok(())
    }

    async fn open_modal(self, text_input: TextInput, request_text: String) {
        let response = json!({ "type": MODAL, "data": modal::build_modal(&text_input, &request_text) });
        let Err(Failure { error, .. }) = self.send_callback(response).await else { return };
        tracing::info!(%error, "cannot open a modal");
        let hint = format!("The text field could not be opened. Send `{} TEXT` instead.", text_input.command);
        let _ = self.send_callback(json!({ "type": REPLY, "data": body::build_ephemeral_body(&hint) })).await;
    }

    async fn send_suggestions(self, suggestions: oneshot::Receiver<Vec<Suggestion>>) {
        let suggestions = timeout(SUGGEST_TIMEOUT, suggestions).await.into_iter().flatten().flatten();
        let choices: Value = suggestions
            .filter(|suggestion| length(&suggestion.value) <= MAX_SUGGESTION_LEN)
            .take(MAX_SUGGESTIONS)
            .map(|Suggestion { label, value }| json!({ "name": truncate(&label, MAX_SUGGESTION_LEN), "value": value }))
            .collect();
        // The next keystroke asks again.
        let _ = self.send_callback(json!({ "type": SUGGESTIONS, "data": { "choices": choices } })).await;
    }

    async fn send_callback(&self, response: Value) -> Result<(), Failure> {
        let request = ApiRequest::new(Method::POST, "/interactions/{}/{}/callback", &[&self.id, &self.token]);
        self.bot.api.send(&request.json(response)).await.map(drop)
    }
}
