//! Errors of an agent's model provider: their classes, their remedies, and the hold that they put on a session's queue.

mod classify;
mod failure;
mod hold;
mod kind;
mod reset_time;
#[cfg(test)]
mod tests;

pub use classify::ErrorReport;
pub(crate) use failure::is_login_error;
pub use failure::{ProviderFailure, login_required_error};
pub use hold::{Hold, HoldCommand};
pub use kind::FailureKind;
pub(crate) use reset_time::find_reset_time;
