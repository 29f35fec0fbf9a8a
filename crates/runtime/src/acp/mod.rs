//! The Agent Client Protocol, version 1. Only the fields in use are parsed, so agent-specific extensions are ignored.
//!
//! The types of `agent-client-protocol-schema` are never stored. They are not used for the output of a turn, since they
//! parse every tool input into a tree, and reject text that ends in half a surrogate pair.

pub(crate) mod blob;
pub(crate) mod incoming;
pub(crate) mod outgoing;

mod content;
mod errors;
#[cfg(test)]
mod fidelity_tests;
mod frame;
mod images;
mod lines;
mod meta;
mod notices;
mod payload;
mod surrogates;
#[cfg(test)]
mod tests;
mod token_usage;
mod tool_details;
mod tools;
mod updates;

pub(crate) use errors::{
    build_incomplete_request_notice, build_overlong_line_notice, classify_prompt_error, login_required_error,
};
pub(crate) use frame::{Frame, RpcError, parse_raw};
pub(crate) use images::{Image, embed_images};
pub(crate) use lines::{Checkpoint, Line, LineBuffer, MAX_LINE_BYTES, Segment};
pub(crate) use payload::quote_shell_word;
pub(crate) use token_usage::parse_turn_tokens;
pub(crate) use tools::{PermissionRequest, Retention, shorten_id};
pub(crate) use updates::{UpdateParser, is_notice, is_session_update, parse_choices};
