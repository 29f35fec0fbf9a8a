//! All of threadbound's decision logic, with no sockets, SQL or clock: callers pass in the time and execute the
//! resulting effects.

pub mod access;
pub mod agent;
pub mod chat;
pub mod command;
pub mod config;
pub mod delegation;
pub mod delivery;
pub mod effects;
pub mod event;
pub mod fleet;
pub mod forge;
pub mod history;
pub mod login;
pub mod network;
pub mod plan;
pub mod provider;
pub mod pull_request;
pub mod request;
pub mod route;
pub mod run;
pub mod sandbox;
pub mod schedule;
pub mod search;
pub mod session;
pub mod text;
pub mod tool_log;
pub mod usage;
pub mod view;
pub mod workspace;

mod types;

pub use types::{error, format_version, id, time};
