//! End-to-end tests of the real binary, against the Discord simulator and the scripted agent.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "some tests need Linux"))]

mod access;
mod api;
mod approvals;
mod backends;
mod cli;
mod config;
mod delivery;
mod files;
mod filtered_agent;
#[path = "../fixtures/mod.rs"]
mod fixtures;
mod inbox;
mod messages;
mod openclaw;
mod operations;
mod processes;
mod pull_requests;
mod scenarios;
mod sessions;
mod setup;
mod store;
mod worktrees;
