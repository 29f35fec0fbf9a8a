//! Who may read what: sessions, schedules and the gateway's diagnostics.

use super::policy::not_owner_error;
use crate::access::principal::Principal;
use crate::error::{Code, UserError};

/// The owner to whom a list of sessions or schedules is restricted, or `None` if `requester` may list all.
pub fn get_owner_filter(requester: &Principal) -> Option<String> {
    (!requester.admin).then(|| requester.id())
}

/// A session's status and diff are visible in its own thread, and elsewhere only to its `owner` and to admins.
pub fn check_session_visible(requester: &Principal, owner: &str, is_in_its_thread: bool) -> Result<(), UserError> {
    if is_in_its_thread || requester.is_owner_or_admin(owner) { Ok(()) } else { Err(not_owner_error("session")) }
}

pub fn check_doctor_allowed(requester: &Principal) -> Result<(), UserError> {
    if requester.admin {
        return Ok(());
    }
    Err(UserError::new(Code::PolicyRejected, "Only an admin may run the doctor.", "Ask an admin to run it."))
}
