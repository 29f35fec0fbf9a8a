//! The API's routes. Each file has one group of routes, whose state holds the handles that its handlers use.

pub(crate) mod activity;
pub(crate) mod approvals;
pub(crate) mod control;
pub(crate) mod delegation;
pub(crate) mod files;
pub(crate) mod history;
pub(crate) mod hold;
pub(crate) mod hosts;
pub(crate) mod logins;
pub(crate) mod logout;
pub(crate) mod monitoring;
pub(crate) mod nodes;
pub(crate) mod options;
pub(crate) mod parked;
pub(crate) mod pull_requests;
pub(crate) mod reload;
pub(crate) mod schedules;
pub(crate) mod search;
pub(crate) mod session_actions;
pub(crate) mod sessions;
pub(crate) mod stream;
pub(crate) mod tokens;
pub(crate) mod tools;
pub(crate) mod usage;
pub(crate) mod users;
pub(crate) mod worktrees;
