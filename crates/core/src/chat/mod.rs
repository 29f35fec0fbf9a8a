//! Platform-independent chat types: conversations, attachments and bindings.

mod forwarded;

pub(crate) mod asides;

pub mod attachment;
pub mod binding;
pub mod content;
pub mod conversation;
pub mod native;
