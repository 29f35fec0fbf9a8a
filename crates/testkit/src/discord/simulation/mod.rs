//! The simulator's state and its transitions. This module does no I/O.

mod gateway;
pub(super) mod interactions;
mod messages;
mod rest;
pub(super) mod sockets;
pub(super) mod state;
#[cfg(test)]
mod tests;
mod threads;
pub(crate) mod traffic;
mod view;
mod webhooks;
