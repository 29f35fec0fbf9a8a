//! Text channels, forums, threads and DMs.

use serde_json::{Value, json};

use super::fixture_ids::{GUILD, user_json};
use super::id::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Forum,
    Dm { recipient: Id },
    Thread { parent: Id, owner: Id, private: bool },
}

#[derive(Clone, Debug)]
pub struct Channel {
    pub id: Id,
    pub kind: Kind,
    pub name: String,
    pub archived: bool,
    pub locked: bool,
    /// A deleted channel is kept, so that a test can still read what was in it.
    pub deleted: bool,
    pub last_message: Option<Id>,
    /// The users whom the bot has added to this thread.
    pub members: Vec<Id>,
    pub(crate) overwrites: Vec<Value>,
}

impl Channel {
    pub(crate) fn new(id: Id, kind: Kind, name: &str) -> Self {
        Self {
            id,
            kind,
            name: name.to_owned(),
            archived: false,
            locked: false,
            deleted: false,
            last_message: None,
            members: Vec::new(),
            overwrites: Vec::new(),
        }
    }

    /// The parent channel, if this is a thread.
    pub fn parent(&self) -> Option<Id> {
        match self.kind {
            Kind::Thread { parent, .. } => Some(parent),
            Kind::Text | Kind::Forum | Kind::Dm { .. } => None,
        }
    }

    /// The earliest possible archive time: that of the last message.
    pub(crate) fn archived_at(&self) -> Id {
        self.last_message.unwrap_or(self.id)
    }

    pub(crate) fn is_in_guild(&self) -> bool {
        !matches!(self.kind, Kind::Dm { .. })
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut channel = match self.kind {
            Kind::Text => {
                json!({ "type": 0, "parent_id": null, "position": 0, "permission_overwrites": self.overwrites })
            }
            Kind::Forum => json!({ "type": 15, "parent_id": null, "position": 1, "available_tags": [],
                "default_reaction_emoji": null, "default_sort_order": null, "default_forum_layout": 0 }),
            Kind::Dm { recipient } => json!({ "type": 1, "name": null, "recipients": [user_json(recipient)] }),
            Kind::Thread { parent, owner, private } => json!({
                "type": if private { 12 } else { 11 },
                "parent_id": parent,
                "owner_id": owner,
                "thread_metadata": {
                    "archived": self.archived,
                    "locked": self.locked,
                    "auto_archive_duration": 1440,
                    "archive_timestamp": self.archived_at().timestamp(),
                },
            }),
        };
        channel["id"] = json!(self.id);
        channel["last_message_id"] = json!(self.last_message);
        if self.is_in_guild() {
            channel["guild_id"] = json!(GUILD);
            channel["name"] = json!(self.name);
        }
        channel
    }
}
