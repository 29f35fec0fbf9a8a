//! The shutdown sequence of an agent: close stdin, then SIGTERM, then SIGKILL. It is pure: the caller supplies the time
//! and sends the signals.

use std::time::{Duration, Instant};

use crate::keeper::connection::ExitReason;
use crate::keeper::tree::{KILL_INTERVAL, KILL_TIMEOUT};

/// The delay between SIGTERM and SIGKILL for the processes that remain after an agent exits by itself.
const ORPHAN_KILL_DELAY: Duration = Duration::from_millis(500);

/// A shutdown in progress.
pub(super) struct ShutdownSequence {
    pub reason: ExitReason,
    /// `None` once SIGTERM is sent.
    terminate_at: Option<Instant>,
    kill_at: Instant,
}

pub(super) enum ShutdownAction {
    Wait,
    Terminate,
    Kill,
    GiveUp,
}

impl ShutdownSequence {
    pub(super) fn from_stop_request(reason: ExitReason, timeout: Duration, now: Instant) -> Self {
        Self { reason, terminate_at: Some(now + timeout * 2 / 5), kill_at: now + timeout }
    }

    pub(super) fn from_agent_exit(reason: ExitReason, timeout: Duration, now: Instant) -> Self {
        Self { reason, terminate_at: Some(now), kill_at: now + timeout.min(ORPHAN_KILL_DELAY) }
    }

    pub(super) fn handle_agent_exit(&mut self, now: Instant) {
        self.terminate_at = self.terminate_at.map(|_| now);
    }

    pub(super) fn next_action(&mut self, now: Instant) -> ShutdownAction {
        if self.terminate_at.take_if(|deadline| now >= *deadline).is_some() {
            ShutdownAction::Terminate
        } else if now < self.kill_at {
            ShutdownAction::Wait
        } else if now < self.kill_at + KILL_TIMEOUT {
            ShutdownAction::Kill
        } else {
            ShutdownAction::GiveUp
        }
    }

    pub(super) fn next_deadline(&self, now: Instant) -> Instant {
        self.terminate_at.unwrap_or(self.kill_at.max(now + KILL_INTERVAL))
    }
}
