//! Which chat messages overtake their conversation's queue, and what happens to the messages that they overtake.
//!
//! The goal is the outcome of in-order processing, without its latency.

use serde::{Deserialize, Serialize};

use crate::access::principal::Principal;
use crate::chat::conversation::{ConversationKind, Message};
use crate::command::{self, Command};
use crate::error::{Code, UserError};
use crate::id::{MessageId, SessionKey};
use crate::route::{self, BindingState, Route};
use crate::time::Timestamp;

/// A command that ends or unblocks a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// Cancels the active run, or else the next one.
    Cancel,
    /// Cancels a named run, as the Stop button does.
    CancelRun,
    Close,
    Answer,
}

impl Control {
    pub fn parse(text: &str) -> Option<Self> {
        match command::parse(text).ok()?? {
            Command::Cancel { run: None, .. } => Some(Self::Cancel),
            Command::Cancel { run: Some(_), .. } => Some(Self::CancelRun),
            Command::Close { .. } => Some(Self::Close),
            Command::Answer { .. } => Some(Self::Answer),
            _ => None,
        }
    }
}

/// An uncommitted queue entry that precedes a control message.
#[derive(Clone, Debug, PartialEq)]
pub enum PendingInput {
    /// Will queue a run in this conversation. Holds its author's id.
    Prompt(String),
    /// Missed messages that have not been fetched yet.
    Backfill,
    /// Will queue a run in a session that it names.
    NamedSteer,
    /// May change which session the conversation is bound to.
    Rebind,
    Other,
}

impl PendingInput {
    pub fn classify(message: &Message, author: &Principal, binding_state: &BindingState) -> Self {
        let is_command = || matches!(command::parse(&message.text), Ok(Some(_)));
        match route::route(message, binding_state) {
            Ok(Route::Prompt(..) | Route::Command(Command::Steer { session: None, .. })) => Self::Prompt(author.id()),
            Ok(Route::Command(Command::Steer { .. })) => Self::NamedSteer,
            Ok(Route::Command(Command::Spawn(_)))
                if !is_command() && message.conversation.kind != ConversationKind::Channel =>
            {
                Self::Prompt(author.id())
            }
            Ok(Route::Command(
                Command::Spawn(_) | Command::Focus { .. } | Command::Unfocus | Command::Delegate { .. },
            )) => Self::Rebind,
            _ => Self::Other,
        }
    }
}

/// The session that a control message addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// This conversation's session.
    Bound { has_runs: bool },
    /// A session that is not bound to this conversation.
    Other { has_runs: bool },
    /// The message names no session, and the conversation has none.
    Unbound,
    /// The session that the message names does not exist.
    NotFound,
}

impl Target {
    /// `resolved` is the session that the message resolves to, and whether it has unfinished runs.
    pub fn classify(
        resolved: Option<(&SessionKey, bool)>,
        bound_session: Option<&SessionKey>,
        names_session: bool,
    ) -> Self {
        match resolved {
            Some((session, has_runs)) if bound_session == Some(session) => Self::Bound { has_runs },
            Some((_, has_runs)) => Self::Other { has_runs },
            None if names_session || bound_session.is_some() => Self::NotFound,
            None => Self::Unbound,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Execute,
    /// Execute it, and commit a [`Preemption`] with it.
    ExecuteAndSupersede,
    /// No run exists yet, so it cancels the pending prompt at this index.
    Withdraw(usize),
    /// No run exists yet, and its effect depends on the pending entries. Decide again when they change.
    Defer,
}

pub fn decide(control: Control, sender: &Principal, target: Target, pending: &[PendingInput]) -> Decision {
    let first_relevant = pending.iter().enumerate().find(|(_, entry)| **entry != PendingInput::Other);
    match (control, target) {
        (Control::Answer, Target::Bound { .. }) if pending.contains(&PendingInput::Backfill) => {
            Decision::ExecuteAndSupersede
        }
        (Control::Answer | Control::CancelRun, _) => Decision::Execute,
        (_, Target::Bound { has_runs: true }) => Decision::ExecuteAndSupersede,
        (_, Target::Other { has_runs: true }) | (Control::Close, Target::Other { .. }) => Decision::Execute,
        (Control::Close, Target::Bound { .. }) if pending.contains(&PendingInput::Rebind) => Decision::Defer,
        (Control::Close, Target::Bound { .. }) => Decision::ExecuteAndSupersede,
        (_, target) => match (control, target, first_relevant) {
            (_, Target::Bound { .. } | Target::Other { .. }, None) => Decision::Execute,
            (Control::Cancel, Target::Bound { .. } | Target::Unbound, Some((index, PendingInput::Prompt(author))))
                if sender.is_owner_or_admin(author) =>
            {
                Decision::Withdraw(index)
            }
            _ => Decision::Defer,
        },
    }
}

/// Records that a control message was committed before earlier messages of its conversation. It is stored until those
/// are committed too, so it also applies to the ones that are replayed after a crash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preemption {
    pub control: Control,
    pub message: MessageId,
    /// No overtaken message has a later timestamp.
    pub sent_at: Timestamp,
}

impl Preemption {
    /// Returns the error that rejects `message`, if running it now would counteract the control message.
    pub fn supersede(&self, message: &Message) -> Option<UserError> {
        let command = command::parse(&message.text).ok().filter(|_| message.sent_at <= self.sent_at)?;
        let (code, cause, fix) = match (self.control, command) {
            (Control::Close, None)
                if route::is_blank(message) || (message.starts_with_mention && !message.mentions_bot) =>
            {
                return None;
            }
            (Control::Close, None | Some(Command::Steer { session: None, .. })) => (
                Code::SessionNotFound,
                "A prompt that was sent before the session was closed did not run.",
                "Start a session with `/acp spawn`, and send it again.",
            ),
            (Control::Cancel, Some(Command::Steer { session: None, .. })) => (
                Code::TurnFailed,
                "A steer that was sent before its turn was cancelled did not run.",
                "Send it again as a prompt.",
            ),
            (Control::Answer, Some(Command::Answer { approval: None, .. })) => (
                Code::ApprovalExpired,
                "An answer that was typed during the outage was not applied: a later answer arrived first.",
                "Nothing was changed.",
            ),
            _ => return None,
        };
        Some(UserError::new(code, cause, fix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::conversation::{Conversation, Sender};
    use crate::id::Position;

    const RUNNING: Target = Target::Bound { has_runs: true };
    const IDLE: Target = Target::Bound { has_runs: false };

    fn build_guest() -> Principal {
        Principal { identity: Some(("chat".into(), "guest".into())), name: String::new(), admin: false }
    }

    fn build_message(text: &str, sent_at: i64) -> Message {
        let sender = Sender { id: "guest".into(), name: String::new(), roles: Vec::new(), is_bot: false };
        let conversation = Conversation { id: "dm".into(), kind: ConversationKind::Direct };
        Message::from_text("1".into(), conversation, Position(1), Timestamp::from_millis(sent_at), sender, text.into())
    }

    fn classify_all(texts: &[&str], binding_state: &BindingState) -> Vec<PendingInput> {
        texts
            .iter()
            .map(|text| PendingInput::classify(&build_message(text, 0), &build_guest(), binding_state))
            .collect()
    }

    fn decide_behind(control: Control, target: Target, texts: &[&str]) -> Decision {
        decide(control, &build_guest(), target, &classify_all(texts, &BindingState::Bound("s".into())))
    }

    #[test]
    fn only_cancel_close_and_answers_are_control_messages() {
        let parsed = ["/acp cancel", "!acp close", "/acp deny", "/acp approve", "/acp status", "cancel it"];
        let expected = [Control::Cancel, Control::Close, Control::Answer, Control::Answer].map(Some);
        assert_eq!(parsed.map(Control::parse).as_slice(), [&expected[..], &[None, None]].concat());
    }

    #[test]
    fn no_pending_entry_defers_a_control_message_while_a_run_exists() {
        let prompt = PendingInput::Prompt("other".into());
        let pending =
            [prompt, PendingInput::Backfill, PendingInput::NamedSteer, PendingInput::Rebind, PendingInput::Other];
        for control in [Control::Cancel, Control::CancelRun, Control::Close, Control::Answer] {
            for target in [RUNNING, Target::Other { has_runs: true }] {
                let decision = decide(control, &build_guest(), target, &pending);
                assert!(matches!(decision, Decision::Execute | Decision::ExecuteAndSupersede), "{control:?}");
            }
        }
    }

    #[test]
    fn a_cancel_without_a_run_withdraws_the_first_pending_prompt() {
        assert_eq!(decide_behind(Control::Cancel, IDLE, &["/acp doctor", "a", "b"]), Decision::Withdraw(1));
        assert_eq!(decide_behind(Control::Cancel, IDLE, &["/acp doctor"]), Decision::Execute);
        let first_direct_message = classify_all(&["a"], &BindingState::NeverBound);
        assert_eq!(
            decide(Control::Cancel, &build_guest(), Target::Unbound, &first_direct_message),
            Decision::Withdraw(0)
        );
    }

    #[test]
    fn a_control_message_without_a_run_is_deferred_if_its_effect_is_unknown() {
        for pending in [PendingInput::Backfill, PendingInput::Rebind, PendingInput::Prompt("another user".into())] {
            assert_eq!(decide(Control::Cancel, &build_guest(), IDLE, &[pending]), Decision::Defer);
        }
        assert_eq!(decide_behind(Control::Close, IDLE, &["a", "/unfocus"]), Decision::Defer);
        assert_eq!(decide_behind(Control::Close, Target::Unbound, &["a"]), Decision::Defer);
        assert_eq!(decide_behind(Control::Close, IDLE, &["a"]), Decision::ExecuteAndSupersede);
    }

    #[test]
    fn a_preemption_supersedes_only_earlier_messages_that_would_counteract_it() {
        let texts = ["prompt", "/acp steer left", "/acp approve", "/acp status", ""];
        let find_superseded = |control, sent_at| {
            let preemption = Preemption { control, message: "2".into(), sent_at: Timestamp::from_millis(10) };
            texts.into_iter().filter(|text| preemption.supersede(&build_message(text, sent_at)).is_some()).collect()
        };
        let superseded: [Vec<&str>; 4] =
            [(Control::Close, 10), (Control::Cancel, 10), (Control::Answer, 10), (Control::Close, 11)]
                .map(|(control, sent_at)| find_superseded(control, sent_at));
        assert_eq!(superseded, [&texts[..2], &texts[1..2], &texts[2..3], &[]]);
    }
}
