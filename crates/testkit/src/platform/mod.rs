//! A user's view of any chat platform.

mod proxy;
pub mod transcriber;
mod user;

pub use proxy::HttpProxy;
pub use user::{
    ConversationId, Feature, File, MessageDraft, MessageId, ObservedMessage, Ping, Platform, PlatformFault, TestUser,
};
