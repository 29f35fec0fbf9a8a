//! The client of a running gateway.

mod api;
pub(crate) mod discovery;
mod event_stream;

pub(crate) use self::api::{Client, EmptyBody, IdempotencyKey, ProbeResult, build_url};
pub(crate) use self::event_stream::{EventStream, session_closed_error};
