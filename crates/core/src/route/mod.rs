//! Routes an authorized chat message. It never falls back to another session or to a new one.

pub mod preemption;
pub mod unbinding;

mod user_argument;

use std::time::Duration;

use crate::access::policy;
use crate::chat::conversation::{ConversationKind, Message};
use crate::command::{self, Command, Spawn};
use crate::delegation::DelegationCommand;
use crate::error::{Code, UserError};
use crate::id::{Position, SessionKey};
use crate::run::piece;
use crate::time::Timestamp;

/// Some platforms stamp messages in whole seconds.
const MERGE_WINDOW: Duration = Duration::from_secs(2);

/// Which session, if any, a conversation belongs to.
#[derive(Clone, Debug, PartialEq)]
pub enum BindingState {
    NeverBound,
    Bound(SessionKey),
    /// Another of this gateway's bots has a session there.
    BoundToOtherAccount,
    /// Its binding names a session that is closed or missing.
    Stale(SessionKey),
    /// The conversation had a session. `notified` is `true` once users have been told that it has none.
    Unbound {
        notified: bool,
    },
}

impl BindingState {
    pub fn session(&self) -> Option<&SessionKey> {
        if let Self::Bound(session) = self { Some(session) } else { None }
    }
}

#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "only one exists per message")]
pub enum Route {
    Command(Command),
    Prompt(SessionKey, String),
    /// A message to another user. It starts no turn, and is context for the next.
    Aside(SessionKey, String),
    /// The message is not addressed to the bot.
    Ignore,
}

/// Returns `true` if `message` may have been processed although its idempotency key is not stored. Keys expire or are
/// lost in a restore, but the cursor is not. Half of `key_ttl` is the margin for the platform's clock skew.
pub fn is_already_processed(
    message: &Message,
    cursor: Position,
    key_ttl: Option<Duration>,
    restored_at: Option<Timestamp>,
    now: Timestamp,
) -> bool {
    let is_key_expired = message.position <= cursor && key_ttl.is_some_and(|ttl| now.since(message.sent_at) > ttl / 2);
    is_key_expired || restored_at.is_some_and(|restored_at| message.sent_at < restored_at)
}

pub fn route(message: &Message, binding_state: &BindingState) -> Result<Route, UserError> {
    let is_direct = message.conversation.kind.is_direct();
    // Once the user knows that its own session has ended, each message there starts a thread again.
    let binding_state = match (&message.conversation.kind, binding_state) {
        (ConversationKind::DirectWithThreads, BindingState::Unbound { notified: true }) => &BindingState::NeverBound,
        _ => binding_state,
    };
    match binding_state {
        BindingState::BoundToOtherAccount if message.mentions_bot => return Err(policy::other_account_error()),
        BindingState::BoundToOtherAccount => return Ok(Route::Ignore),
        _ => {}
    }
    if let Some(error) = &message.decryption_error {
        return Err(UserError::clone(error));
    }
    let (is_addressed, is_bound) = (message.mentions_bot || is_direct, binding_state.session().is_some());
    // Elsewhere, "stop" is meant for another user.
    if (is_addressed || is_bound || !command::is_stop_phrase(&message.text))
        && let Some(command) = command::parse(&message.text)?
    {
        return user_argument::resolve_user_argument(command, message).map(Route::Command);
    }
    // In a bound thread too: its agent must not run a task that asks for another directory or a worktree.
    if (message.mentions_bot || (is_direct && *binding_state == BindingState::NeverBound))
        && !matches!(binding_state, BindingState::Stale(_))
        && let Some(command) = command::parse_mention(&message.text)?
    {
        return Ok(Route::Command(command));
    }
    if message.starts_with_mention && !is_addressed {
        let build_aside = |session: &SessionKey| Route::Aside(session.clone(), message.describe());
        return Ok(binding_state.session().map_or(Route::Ignore, build_aside));
    }
    let blank = is_blank(message);
    let fix = "Start a session here with `/acp spawn`, or bind an existing one with `/focus SESSION`.";
    match binding_state {
        BindingState::Stale(session) => {
            let cause = format!(
                "This thread was bound to session `{session}`, which no longer exists. The message was not run."
            );
            Err(UserError::new(Code::StaleBinding, cause, fix))
        }
        BindingState::Bound(session) if !blank => Ok(Route::Prompt(session.clone(), message.text.clone())),
        _ if blank && message.mentions_bot => Ok(Route::Command(Command::Help)),
        _ if blank => Ok(Route::Ignore),
        BindingState::Unbound { notified } if !message.mentions_bot && (is_direct || !notified) => Err(UserError::new(
            Code::SessionNotFound,
            "This thread is no longer bound to a session. The message was not run.",
            fix,
        )),
        _ if is_addressed => {
            Ok(Route::Command(Command::Spawn(Spawn { prompt: Some(message.text.clone()), ..Spawn::default() })))
        }
        _ => Ok(Route::Ignore),
    }
}

impl Route {
    pub fn may_answer_approval(&self) -> bool {
        match self {
            Self::Prompt(_, text) => command::parse_typed_decision(text).is_some(),
            route => matches!(route, Self::Command(Command::Answer { .. })),
        }
    }

    pub fn prompt_text_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Prompt(_, text) | Self::Command(Command::Steer { text, .. }) => Some(text),
            Self::Command(Command::Spawn(spawn)) => spawn.prompt.as_mut(),
            Self::Command(Command::Delegate { command: DelegationCommand::StartRace { prompt, .. }, .. }) => {
                // A message whose prompt is blank would be ignored, and this one needs an error.
                Some(prompt).filter(|prompt| !prompt.trim().is_empty())
            }
            Self::Command(_) | Self::Aside(..) | Self::Ignore => None,
        }
    }
}

pub fn is_blank(message: &Message) -> bool {
    message.text.trim().is_empty()
        && message.attachments.is_empty()
        && message.embedded.is_empty()
        && message.quoted.is_none()
}

/// Whether a client split `previous` and `next` from one album or paste.
pub fn is_next_piece(previous: &Message, next: &Message) -> bool {
    previous.may_have_continuation
        && previous.sender.id == next.sender.id
        && next.sent_at.since(previous.sent_at) <= MERGE_WINDOW
        && !next.starts_with_mention
        && matches!(command::parse(&next.text), Ok(None))
}

/// One message with the content of all `pieces`, the id of the first and the position of the last.
pub fn merge_pieces(pieces: &[Message]) -> Option<Message> {
    let (first, last) = pieces.first().zip(pieces.last())?;
    Some(Message {
        text: piece::join_lines(pieces.iter().map(|piece| piece.text.as_str())),
        attachments: pieces.iter().flat_map(|piece| piece.attachments.clone()).collect(),
        embedded: pieces.iter().flat_map(|piece| piece.embedded.clone()).collect(),
        mentions_bot: pieces.iter().any(|piece| piece.mentions_bot),
        position: last.position,
        sent_at: last.sent_at,
        may_have_continuation: last.may_have_continuation,
        ..first.clone()
    })
}

/// Returns `true` if `message` cancels the earlier work in its conversation.
pub fn is_cancel_command(message: &Message) -> bool {
    let is_chatter = message.conversation.kind == ConversationKind::Channel && command::is_stop_phrase(&message.text);
    !is_chatter
        && matches!(
            command::parse(&message.text),
            Ok(Some(Command::Cancel { session: None, run: None } | Command::Close { session: None }))
        )
}
