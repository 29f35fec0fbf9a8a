//! Discord's objects and their validation rules.

pub(super) mod call;
pub(super) mod channel;
pub(super) mod commands;
pub(super) mod components;
pub(super) mod error;
pub(super) mod fault_rule;
pub(super) mod fixture_ids;
pub(super) mod id;
pub(super) mod limits;
pub(super) mod message;
pub(super) mod modal;
