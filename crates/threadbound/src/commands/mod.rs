//! The subcommands, and their command-line definition.

pub(crate) mod backup;
mod cancellation;
pub(crate) mod chat;
pub(crate) mod definition;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod mcp;
pub(crate) mod nodes;
pub(crate) mod openclaw;
pub(crate) mod report;
pub(crate) mod request;
mod run_streamer;
pub(crate) mod schedule;
pub(crate) mod serve;
pub(crate) mod setup;
pub(crate) mod stop;
pub(crate) mod web;
