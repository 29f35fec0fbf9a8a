//! The sync position to resume from after a restart, with the state that the homeserver does not resend.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use threadbound_core::id::Position;
use threadbound_core::time::Timestamp;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    /// The other fields are valid only for this user id.
    pub user: String,
    /// The homeserver's token.
    pub since: Option<String>,
    /// The time of the newest event, for when the token is no longer known.
    pub newest: Option<Position>,
    pub invitations: Vec<Invitation>,
    /// By room id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stalled_rooms: BTreeMap<String, StalledRoom>,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undecrypted: Vec<UndecryptedEvent>,
}

/// A room whose events between two sync tokens have not been delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StalledRoom {
    /// `None` if the token was lost.
    pub since: Option<String>,
    pub until: String,
    /// The value of [`Checkpoint::newest`] at `since`.
    pub newest: Option<Position>,
}

/// An allowlisted user's event that waits for its key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct UndecryptedEvent {
    pub room: String,
    pub id: String,
    pub received_at: Timestamp,
    pub is_reported: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Invitation {
    pub room: String,
    pub from: String,
    pub is_direct: bool,
}
