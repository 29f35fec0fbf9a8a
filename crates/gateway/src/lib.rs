//! The threadbound gateway, ready to embed: [`Gateway::builder`] takes a config, and any channels and backends of your
//! own.
//!
//! A message goes from `inbox` through `requests` to its actor in `session`, which decides, commits and then applies
//! the effects. Agent output returns through the same actor into the `outbox`. Only `gateway` sees every component.

#![expect(clippy::too_many_arguments, reason = "the derived constructor of a component takes each of its handles")]

pub mod api;
pub mod doctor;

mod attachments;
mod background;
mod common;
mod fleet;
mod gateway;
mod history;
mod inbox;
mod outbox;
mod requests;
mod session;
mod settings;
mod state_dir;

pub use api::routes::reload::ReloadResponder;
pub use async_trait::async_trait;
pub use common::clock::Clock;
pub use fleet::NodeConfig;
pub use gateway::{Assembly, Builder, Dependencies, Gateway};
pub use history::read_handoff;
pub use session::stop_agents;
pub use settings::branches::{Branches, SessionBranch};
pub use settings::{ProcessEnvironment, Settings};
pub use state_dir::engine::{get_database_config, open_engine};
pub use state_dir::{REPAIR_INTERVAL, StateDir, control_socket, has_keepers, is_store_locked};
pub use threadbound_channels as channels;
pub use threadbound_core as core;
pub use threadbound_forge as forge;
pub use threadbound_runtime as runtime;
pub use threadbound_store as store;
