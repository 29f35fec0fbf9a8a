//! A process that a turn left running postpones idle sleep, and makes its session the last to be evicted.

use std::time::Duration;

use super::context::Context;
use super::state::Session;
use crate::time::Timestamp;

/// How long a background process can postpone idle sleep.
const MAX_BACKGROUND_DELAY: Duration = Duration::from_secs(4 * 60 * 60);

impl Session {
    pub(super) fn set_background_processes(&mut self, running: bool, cx: &Context) {
        if std::mem::replace(&mut self.data.has_background_process, running) && !running {
            self.data.background_exit_at = Some(cx.now);
        }
    }

    /// The time from which idle sleep and eviction count. It is in the future while a background process runs.
    pub(super) fn get_idle_since(&self) -> Timestamp {
        let (active_at, limit) = (self.data.active_at, self.data.active_at + MAX_BACKGROUND_DELAY);
        match self.data.background_exit_at {
            _ if self.data.has_background_process => limit,
            Some(exit_at) => exit_at.clamp(active_at, limit),
            None => active_at,
        }
    }
}
