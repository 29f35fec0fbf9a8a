//! Whether a session may take over a thread.

use crate::access::policy::{not_owner_error, session_busy_error, session_closed_error};
use crate::access::principal::Principal;
use crate::error::UserError;
use crate::view::{SessionState, SessionSummary};

/// Checked before a thread unbinds its current session in favor of `session`, which then repeats the check.
pub fn check_focus_allowed(session: &SessionSummary, requester: &Principal, is_moving: bool) -> Result<(), UserError> {
    match session.state {
        SessionState::Closed => Err(session_closed_error(&session.key)),
        _ if !session.is_managed_by(requester) => Err(not_owner_error("session")),
        _ if is_moving && (session.active_run.is_some() || session.queued > 0) => {
            Err(session_busy_error(&session.key, "Changing threads"))
        }
        _ => Ok(()),
    }
}
