//! A bot cannot read a chat's history. Telegram replays the edits that were made during an outage, so the latest edits
//! substitute for fetching a message again.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Duration;

use threadbound_core::chat::conversation::{Message, SendError};
use threadbound_core::id::{MessageId, Position};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::channel::{Inbound, Page};
use crate::common::sync::lock;

/// An edit is needed here only until the inbox has stored it, which it does ahead of any slow message.
const MAX_EDITS: usize = 200;
const REPLAY_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct RecentEdits {
    edits: Mutex<VecDeque<Message>>,
    /// The last poll succeeded and left no update at Telegram.
    is_current: watch::Sender<bool>,
}

impl RecentEdits {
    pub(super) fn record(&self, events: &[Inbound]) {
        let mut edits = lock(&self.edits);
        for event in events {
            if let Inbound::Edited(message) = event {
                edits.push_front(message.clone());
            }
        }
        edits.truncate(MAX_EDITS);
    }

    pub(super) fn set_current(&self, is_current: bool) {
        self.is_current.send_replace(is_current);
    }

    /// Waits for the replay, and returns the message if it was edited.
    pub(super) async fn find_message(&self, id: &MessageId) -> Result<Option<Message>, SendError> {
        if timeout(REPLAY_TIMEOUT, self.is_current.subscribe().wait_for(|is_current| *is_current)).await.is_err() {
            return Err(SendError::NotSent("Telegram has not delivered the missed updates yet".into()));
        }
        Ok(lock(&self.edits).iter().find(|message| message.id == *id).cloned())
    }
}

/// Fails unless `after` is the start of the conversation, whose history is then reported as empty.
pub(super) fn fetch_page(after: Position) -> Result<Page, SendError> {
    let reason =
        "Telegram does not let a bot read a chat's history. It delivers only the last 24 hours of messages, once.";
    if after == Position::default() { Ok(Page::default()) } else { Err(SendError::Rejected(reason.into())) }
}
