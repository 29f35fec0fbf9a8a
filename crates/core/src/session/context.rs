//! The environment of a state transition, and the effects that it produces.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::agent::AgentCommand;
use crate::config::{Account, Acp};
use crate::effects::{Effects, MetricEvent, Write};
use crate::id::AccountId;
use crate::text::Redactor;
use crate::time::Timestamp;

pub struct Context<'a> {
    pub now: Timestamp,
    /// With the overrides of the session's backend applied to `runtime`.
    pub config: &'a Acp,
    pub accounts: &'a BTreeMap<AccountId, Account>,
    pub redactor: &'a Redactor,
    /// The gateway is stopping: turns are cancelled and no agent starts.
    pub is_stopping: bool,
    pub effects: &'a mut Effects,
}

impl Context<'_> {
    /// Returns `true` if `deadline` has passed. Otherwise schedules a wake-up for it, so a timer is declared only where
    /// it is checked.
    pub(super) fn check_deadline(&mut self, deadline: Timestamp) -> bool {
        if deadline > self.now {
            self.effects.wake_at = Some(self.effects.wake_at.map_or(deadline, |wake_at| wake_at.min(deadline)));
        }
        deadline <= self.now
    }

    pub(super) fn write(&mut self, write: Write) {
        self.effects.writes.push(write);
    }

    pub(super) fn record_metric(&mut self, measure: MetricEvent) {
        self.effects.metrics.push(measure);
    }

    pub(super) fn send_command(&mut self, order: AgentCommand) {
        self.effects.commands.push(order);
        self.effects.commit_now = true;
    }

    /// For a user's text that is displayed or recorded. An agent's text has passed `sanitize` already.
    pub(super) fn redact(&self, text: &str) -> String {
        self.redactor.redact(text).into_owned()
    }

    pub(super) fn stop_timeout(&self) -> Duration {
        self.config.runtime.stop_timeout()
    }

    pub(super) fn startup_timeout(&self) -> Duration {
        Duration::from_millis(self.config.runtime.startup_timeout_ms.get())
    }
}
