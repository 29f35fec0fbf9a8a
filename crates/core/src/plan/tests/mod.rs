//! The spawn and schedule rules, with no process, socket or file.

mod schedule;
mod spawn;

use crate::chat::conversation::{Conversation, ConversationKind, ConversationRef, Destination, Format};
use crate::request::{IdempotencyKey, InputKind, Origin, Principal, RequestContext};
use crate::time::Timestamp;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn create_user(id: &str) -> Principal {
    Principal { identity: Some(("chat".into(), id.into())), name: id.into(), admin: false }
}

fn create_api_request() -> RequestContext {
    let key = IdempotencyKey { scope: "test".into(), key: "1".into() };
    RequestContext::new(key, Principal::operator(), None)
}

/// A message that `bob` typed in the conversation `id`.
fn create_chat_request(id: &str, kind: ConversationKind) -> RequestContext {
    let conversation = ConversationRef { account: "chat".into(), conversation_id: id.into() };
    let destination = Destination { conversation, format: Format::with_max_len(2000) };
    let origin = Origin::synthetic(destination, Conversation { id: id.into(), kind }, NOW);
    let origin = Some(Origin { input_kind: InputKind::Typed, ..origin });
    RequestContext { requester: create_user("bob"), origin, ..create_api_request() }
}

fn create_channel_request(channel: &str) -> RequestContext {
    create_chat_request(channel, ConversationKind::Channel)
}

fn create_thread_request(channel: &str) -> RequestContext {
    create_chat_request("thread", ConversationKind::Thread { parent: channel.into() })
}

fn create_direct_request() -> RequestContext {
    create_chat_request("direct", ConversationKind::Direct)
}
