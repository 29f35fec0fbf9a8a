//! The queries, one module per table or group of tables.

pub(crate) mod apply;
pub(crate) mod runs;
pub(crate) mod session_payloads;

pub mod activity;
pub mod approvals;
pub mod co_owners;
pub mod conversation_log;
pub mod conversations;
pub mod erasure;
pub mod events;
pub mod file_erasures;
pub mod history;
pub mod host_grants;
pub mod import;
pub mod inbound;
pub mod ledger;
pub mod outbox;
pub mod parked;
pub mod reopening;
pub mod requests;
pub mod schedules;
pub mod search;
pub mod session_details;
pub mod session_list;
pub mod sessions;
pub mod tokens;
pub mod tool_log;
pub mod undecodable;
pub mod user_grants;
