//! The access rules, with no process, socket or file.

mod quoting;
mod roots;
mod users;

use crate::chat::conversation::{Conversation, ConversationKind, Sender};
use crate::config::Account;

/// `alice` is an admin, `bob` is listed, and the role `staff` is allowed.
fn create_account() -> Account {
    Account {
        admins: vec!["alice".into()],
        allow_from: vec!["bob".into()],
        allow_roles: vec!["staff".into()],
        ..Account::new("chat".into())
    }
}

fn create_sender(id: &str) -> Sender {
    Sender { id: id.into(), name: id.into(), roles: Vec::new(), is_bot: false }
}

fn create_thread(parent: &str) -> Conversation {
    Conversation { id: "thread".into(), kind: ConversationKind::Thread { parent: parent.into() } }
}
