//! Simulators and a scripted agent for testing threadbound. Never shipped.

pub mod agent;
pub mod chaos;
pub mod conformance;
pub mod discord;
pub mod forge;
pub mod format_fixture;
pub mod harness;
pub mod matrix;
pub mod platform;
pub mod postgres;
pub mod sim;
pub mod slack;
pub mod telegram;
pub mod wait;

mod test_server;
