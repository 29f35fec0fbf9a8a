//! Outgoing messages.

mod backlog;
mod duplicates;
mod parked;
mod presentation;
mod streaming;
