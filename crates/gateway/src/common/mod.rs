//! The small handles that most components use. None of them knows another component.

pub(crate) mod accounts;
pub(crate) mod clock;
pub(crate) mod forge_access;
pub(crate) mod metrics;
pub(crate) mod notifier;
pub(crate) mod panic_flag;
pub(crate) mod retry;
pub(crate) mod tasks;
pub(crate) mod throttle;
