//! Shared by the backends that run under a keeper: each supplies a pure [`Protocol`], from which this module builds a
//! session.

mod auditor;
mod monitor;
mod protocol;
mod reader;
mod session;
mod state;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt::Display;

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;

pub(crate) use self::protocol::{Outgoing, Protocol};
pub(crate) use self::session::{KeeperSession, kill_orphans};
pub(crate) use self::state::HandleState;
use crate::keeper::{KeeperLauncher, format_session_name};

pub(crate) fn undecodable_handle_error(key: &SessionKey, error: &dyn Display) -> UserError {
    let cause = format!("The stored state of session `{key}` cannot be decoded ({error}).");
    let fix = "If a newer threadbound stored it, upgrade. Otherwise close the session and spawn a new one.";
    UserError::new(Code::BackendUnavailable, cause, fix)
}

/// Ends every keeper of this protocol that was launched for the session `key`, and removes its files.
pub(crate) async fn discard_keepers<P: Protocol>(launcher: &dyn KeeperLauncher, key: &SessionKey) {
    let prefix = format_session_name(key) + "-";
    for incarnation in launcher.list_incarnations() {
        let launch_number = incarnation.0.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(P::KEEPER_SUFFIX));
        if launch_number.is_some_and(|number| number.parse::<u64>().is_ok()) {
            launcher.discard_incarnation(&incarnation).await;
        }
    }
}
