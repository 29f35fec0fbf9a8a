//! The units of work in a conversation's queue.

use threadbound_core::chat::conversation::Message;
use threadbound_core::error::UserError;
use threadbound_core::id::{MessageId, Position};
use threadbound_core::request::{InputKind, Principal};
use threadbound_core::route::preemption::Control;
use threadbound_core::run::piece::Revision;

#[derive(Clone)]
pub(super) enum Job {
    Message(AuthorizedMessage),
    /// Fetch what followed `since`, unless the conversation is known to have been read up to `latest`.
    Backfill {
        since: Position,
        latest: Option<Position>,
    },
    Revised(Revision),
    /// Tell the conversation, once per `key`, that messages could not be read.
    ReportLoss {
        key: String,
        error: UserError,
    },
    Renamed,
    Archived,
    Deleted,
}

/// A message whose sender has passed the access check.
#[derive(Clone)]
pub(super) struct AuthorizedMessage {
    /// One message, or all those of an album or a split paste.
    pub(super) pieces: Vec<Message>,
    pub(super) requester: Principal,
    pub(super) input_kind: InputKind,
    /// Cached from the text of the first piece.
    pub(super) control: Option<Control>,
}

impl AuthorizedMessage {
    pub(super) fn get_id(&self) -> &MessageId {
        &self.pieces[0].id
    }

    /// Returns whether one of the pieces changed.
    pub(super) fn apply_revision(&mut self, (id, text): &Revision) -> bool {
        let Some(piece) = self.pieces.iter_mut().find(|piece| piece.id == *id) else { return false };
        match text {
            Some(text) if *text == piece.text => return false,
            Some(text) => piece.text.clone_from(text),
            None => piece.clear_content(),
        }
        self.control = Control::parse(&self.pieces[0].text);
        true
    }
}

impl Job {
    pub(super) fn from_message(message: Message, requester: Principal, input_kind: InputKind) -> Self {
        Self::Message(AuthorizedMessage {
            control: Control::parse(&message.text),
            pieces: vec![message],
            requester,
            input_kind,
        })
    }

    pub(super) fn as_message(&self) -> Option<&AuthorizedMessage> {
        if let Self::Message(message) = self { Some(message) } else { None }
    }

    pub(super) fn is_control(&self) -> bool {
        self.as_message().is_some_and(|message| message.control.is_some())
    }
}
