//! The HTTP API. The CLI uses it over the Unix socket; the console and other clients use it over TCP.

pub mod credential;
pub mod wire;

pub(crate) mod routes;

mod access;
mod agent_lookup;
mod auth;
mod buffers;
mod console;
mod error;
mod event_reader;
mod extract;
mod idempotency;
mod listener;
mod listener_set;
mod openapi;
mod server;
mod write_timeout;

pub(crate) use event_reader::SharedReads;
pub(crate) use idempotency::Idempotency;
pub(crate) use listener_set::CloseSignal;
pub use routes::delegation::{NewRace, NewReview, RaceChoice, ReviewReport};
pub(crate) use server::{Listeners, Routers, Server};
