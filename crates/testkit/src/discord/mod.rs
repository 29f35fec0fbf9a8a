//! Discord on loopback: REST v10 and an uncompressed JSON Gateway, written from Discord's documentation.
//!
//! A test performs user actions ([`Discord::send_message`], [`Discord::click`]), injects faults ([`Discord::inject`]),
//! and waits for a condition on the [`SimState`] ([`Discord::wait_until`]). Every call blocks; the simulator runs on
//! its own thread.

mod fault_injection;
mod handle;
mod model;
mod net;
mod platform;
mod shared_state;
mod simulation;
mod user_actions;

pub use handle::Discord;
pub use model::call::{Call, Route};
pub use model::channel::{Channel, Kind};
pub use model::components::{Button, Style};
pub use model::fault_rule::{FaultKind, FaultRule, FaultRuleId};
pub use model::fixture_ids::*;
pub use model::id::Id;
pub use model::message::{File, Mentions, Message};
pub use simulation::interactions::Interaction;
pub use simulation::sockets::GatewayStats;
pub use simulation::state::{Settings, SimState};
pub use simulation::traffic::Traffic;
pub use user_actions::Post;
