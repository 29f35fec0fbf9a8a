//! A session's total cost. An agent reports a running total, which starts again with a new context and, for some
//! agents, with each process. Claude Code saves its total when it exits, so a kill rolls it back to the exit before.

use serde::{Deserialize, Serialize};

use crate::event::{Cost, Usage};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct CostCounter {
    /// The sum of the agent's earlier running totals.
    carried_amount: f64,
    /// `None` before the first report, and in a session that was stored without this counter.
    last_reported_amount: Option<f64>,
    /// The agent's next process gets a different context.
    context_replaced: bool,
    /// What has happened to the agent since its last report.
    restart: Option<Restart>,
    /// This agent's running total has been seen to start again with a new process.
    counts_per_process: bool,
    /// The sum of the totals that a new process was assumed to have restored, since its first report was no lower.
    #[serde(skip_serializing_if = "Option::is_none")]
    assumed_restored_amount: Option<f64>,
    /// The total that the agent's process continued from.
    #[serde(skip_serializing_if = "Option::is_none")]
    initial_amount: Option<f64>,
    /// A process exited without being asked to, since the last report.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_crashed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Restart {
    SameContext,
    NewContext,
}

impl CostCounter {
    pub(super) fn record_agent_start(&mut self) {
        let new_context = std::mem::take(&mut self.context_replaced) || self.restart == Some(Restart::NewContext);
        self.restart = Some(if new_context { Restart::NewContext } else { Restart::SameContext });
    }

    pub(super) fn record_agent_exit(&mut self, is_crash: bool) {
        self.has_crashed |= is_crash && self.last_reported_amount.is_some();
    }

    /// Returns the session's total, given the agent's `reported` running total and the session's `previous` total.
    fn add_report(&mut self, reported: Cost, previous: Option<Cost>) -> Cost {
        // Amounts in different currencies cannot be added.
        let previous_amount = previous.filter(|cost| cost.currency == reported.currency).map(|cost| cost.amount);
        let last_amount = self.last_reported_amount.or(previous_amount);
        let decreased = last_amount.is_some_and(|last| reported.amount < last);
        let restart = self.restart.take();
        let has_crashed = std::mem::take(&mut self.has_crashed);
        if has_crashed && decreased && restart == Some(Restart::SameContext) && !self.counts_per_process {
            self.initial_amount = self.initial_amount.filter(|initial| *initial < reported.amount);
            self.carried_amount = previous_amount.unwrap_or_default() - self.initial_amount.unwrap_or_default();
            return self.compute_total(reported);
        }
        self.counts_per_process |= decreased && restart == Some(Restart::SameContext);
        let was_reset = match restart {
            Some(Restart::NewContext) => true,
            Some(Restart::SameContext) => self.counts_per_process,
            None => decreased,
        };
        if was_reset || previous_amount.is_none() {
            (self.carried_amount, self.initial_amount) = (previous_amount.unwrap_or_default(), None);
        }
        if previous_amount.is_none() {
            self.assumed_restored_amount = None;
        } else if self.counts_per_process {
            // The assumption was wrong, so those totals were never counted.
            self.carried_amount =
                (self.carried_amount + self.assumed_restored_amount.take().unwrap_or_default()).min(f64::MAX);
        } else if restart == Some(Restart::SameContext) {
            let amount = self.assumed_restored_amount.unwrap_or_default() + last_amount.unwrap_or_default();
            (self.assumed_restored_amount, self.initial_amount) = (Some(amount.min(f64::MAX)), last_amount);
        }
        self.compute_total(reported)
    }

    fn compute_total(&mut self, reported: Cost) -> Cost {
        self.last_reported_amount = Some(reported.amount);
        // JSON has no infinity.
        Cost { amount: (self.carried_amount + reported.amount).min(f64::MAX), ..reported }
    }

    /// Copies `usage` to `stored`, and replaces its cost, if it has one, with the session's total.
    pub(super) fn update_usage(&mut self, stored: &mut Option<Usage>, usage: &mut Usage) {
        let previous = stored.take().and_then(|usage| usage.cost);
        usage.cost = match usage.cost.take() {
            Some(reported) if reported.amount > 0.0 => Some(self.add_report(reported, previous.clone())),
            // An agent may report zero before it has loaded its total, so zero does not show that it started again.
            Some(zero) => previous.clone().or(Some(zero)),
            None => None,
        };
        *stored = Some(Usage { cost: usage.cost.clone().or(previous), ..*usage });
    }

    /// Empties the context window and keeps the cost.
    pub(super) fn reset_context_usage(&mut self, stored: &mut Option<Usage>) {
        self.context_replaced = true;
        let usage = stored.take().filter(|usage| usage.cost.is_some());
        *stored = usage.map(|usage| Usage { used: 0, ..usage });
    }
}
