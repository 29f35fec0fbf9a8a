//! The gateway's side: launches a keeper, relays its input and output, inspects its processes and stops it.

pub(super) mod background;
pub(super) mod command;
pub(super) mod launcher;
pub(super) mod shutdown;

mod fork_server;
mod outbound;
mod relay;
