//! Records that one of the gateway's tasks has panicked.

use threadbound_core::error::{Code, UserError};
use tokio::sync::watch;

pub(crate) const RESTART_FIX: &str =
    "Start the gateway again; its turns keep running. Report this bug with the gateway's log.";

#[derive(Clone, Default)]
pub(crate) struct PanicFlag(watch::Sender<bool>);

impl PanicFlag {
    pub(crate) fn set(&self) {
        self.0.send_replace(true);
    }

    /// Returns `None` if no task has panicked.
    pub(crate) fn get_error(&self) -> Option<UserError> {
        self.0.borrow().then(build_panic_error)
    }

    pub(crate) async fn wait_for_panic(&self) -> UserError {
        let _ = self.0.subscribe().wait_for(|has_panicked| *has_panicked).await;
        build_panic_error()
    }
}

fn build_panic_error() -> UserError {
    UserError::new(Code::GatewayUnavailable, "A task of the gateway panicked, and its work has stopped.", RESTART_FIX)
}
