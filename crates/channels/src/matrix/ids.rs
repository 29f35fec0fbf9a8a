//! Converts between Matrix ids and the core's. A room is `!room`, and a thread is `!room/$root`.

use sha2::{Digest, Sha256};
use threadbound_core::id::{ConversationId, DeliveryKey, MessageId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Address<'a> {
    pub room: &'a str,
    /// The thread's root event.
    pub root: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub(super) fn from_id(conversation: &'a ConversationId) -> Self {
        let (room, root) = split_id(conversation.as_str());
        Self { room, root }
    }

    pub(super) fn with_root(self, root_message: &'a MessageId) -> Self {
        Self { root: Some(get_event_id(root_message)), ..self }
    }

    pub(super) fn id(self) -> ConversationId {
        self.root.map_or_else(|| self.room.into(), |root| format!("{}/{root}", self.room).into())
    }
}

/// A reaction can neither be a thread root nor receive the queued reaction, so its id also includes `target`, the
/// message that it is on.
pub(super) fn build_reaction_id(target: &str, reaction: &str) -> MessageId {
    format!("{target}/{reaction}").into()
}

/// The id of the notice that stands for an undecryptable `event`, whose own id must stay unused until it runs.
pub(super) fn build_undecrypted_id(event: &str) -> MessageId {
    format!("{event}/$undecrypted").into()
}

/// A client needs `via_server`, a homeserver that is in the room, to open a room that it has not joined.
pub(super) fn build_permalink(Address { room, root }: Address<'_>, via_server: Option<&str>) -> String {
    let path: Vec<String> = [room].into_iter().chain(root).map(|id| id.replace('/', "%2F")).collect();
    let query = via_server.map(|server| format!("?via={}", server.replace('[', "%5B").replace(']', "%5D")));
    format!("https://matrix.to/#/{}{}", path.join("/"), query.unwrap_or_default())
}

/// Returns `None` for a room id of room version 12 or later, which names no server.
pub(super) fn get_server_name(id: &str) -> Option<&str> {
    id.split_once(':').map(|(_, server)| server)
}

/// Returns the id of the visible event for `message`.
pub(super) fn get_event_id(message: &MessageId) -> &str {
    split_id(message.as_str()).0
}

/// Event ids begin with `$`, and those of older rooms hold slashes.
fn split_id(id: &str) -> (&str, Option<&str>) {
    id.find("/$").map_or((id, None), |index| (&id[..index], Some(&id[index + 1..])))
}

pub(super) fn build_transaction_id(key: &DeliveryKey) -> String {
    hex::encode(&Sha256::digest(key.as_str())[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permalink_names_a_server_that_is_in_the_room() {
        let link = build_permalink(Address { room: "!a", root: Some("$b/c") }, get_server_name("@bot:[::1]:8448"));
        assert_eq!(link, "https://matrix.to/#/!a/$b%2Fc?via=%5B::1%5D:8448");
    }

    #[test]
    fn ids_of_every_room_version_round_trip() {
        for room in ["!a/b:example.org:8448", "!31hneApxJ_1o-63DmFrpeqnkFfWppnzWso1JvH3ogLM"] {
            for root in [None, Some("$old:example.org"), Some("$acR1l0r/aoZ+nm60CB/"), Some("$Rqnc-F-dvnEYJTy_iKx")] {
                assert_eq!(Address::from_id(&Address { room, root }.id()), Address { room, root });
            }
        }
        assert_eq!(get_event_id(&build_reaction_id("$a/b", "$c")), "$a/b");
    }
}
