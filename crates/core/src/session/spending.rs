//! Charges what the agent reports to the ledger, and refuses a turn whose budget is exhausted. A charge is committed
//! with the read position of its report, so a crash neither loses nor repeats it.

use super::context::Context;
use super::state::{Session, Turn};
use super::stored::BudgetCheck;
use crate::effects::Write;
use crate::event::{Outcome, Usage};
use crate::request::Principal;
use crate::text;
use crate::usage::budget::{check_budgets, get_budget_days};
use crate::usage::ledger::{DayRange, LedgerEntry, SCHEDULED_NAME_SUFFIX, Spender, to_micros, to_utc_date};
use crate::view::render;

/// Limits one charge, so that an absurd report cannot overflow a sum.
const MAX_CHARGE: i64 = 1_000_000_000_000;
const MAX_QUOTE_UNITS: usize = 300;

impl Session {
    /// Replaces the cost in `usage` with the session's total, and charges the increase.
    pub(super) fn record_usage(&mut self, usage: &mut Usage, cx: &mut Context) {
        let previous = self.profile.usage.as_ref().and_then(|usage| usage.cost.clone());
        self.data.cost.update_usage(&mut self.profile.usage, usage);
        if self.has_active_prompt() {
            self.data.spending.context_tokens = usage.used;
        }
        let Some(total) = &usage.cost else { return };
        let previous_amount = previous.filter(|cost| cost.currency == total.currency).map_or(0.0, |cost| cost.amount);
        let cost_micros = to_micros(total.amount).saturating_sub(to_micros(previous_amount)).min(MAX_CHARGE);
        if cost_micros > 0 {
            let currency = total.currency.to_uppercase();
            cx.write(Write::Charge(LedgerEntry { currency, cost_micros, ..self.create_ledger_entry(cx) }));
        }
    }

    /// `token_count` is the agent's total for one turn. It may arrive after the session has ended that turn.
    pub(super) fn record_turn_tokens(&mut self, token_count: u64, cx: &mut Context) {
        self.record_assignment_tokens(token_count);
        let estimate = std::mem::take(&mut self.data.spending.estimated_tokens);
        self.data.spending.context_tokens = 0;
        self.charge_tokens(
            if self.has_active_prompt() { token_count } else { token_count.saturating_sub(estimate) },
            cx,
        );
    }

    /// If the agent reported no total for `turn`, charges the size of its context, which the turn used at least once.
    pub(super) fn finish_turn_spending(&mut self, turn: &Turn, cx: &mut Context) {
        if turn.has_reached_agent() {
            let spending = &mut self.data.spending;
            spending.last_requester = (turn.requester.id() != self.spec.owner).then(|| turn.requester.clone());
            spending.estimated_tokens = std::mem::take(&mut spending.context_tokens);
            self.charge_tokens(self.data.spending.estimated_tokens, cx);
        }
    }

    fn has_active_prompt(&self) -> bool {
        self.data.turn.as_ref().is_some_and(Turn::has_reached_agent)
    }

    fn charge_tokens(&self, token_count: u64, cx: &mut Context) {
        if token_count > 0 {
            let token_count = i64::try_from(token_count).unwrap_or(MAX_CHARGE).min(MAX_CHARGE);
            cx.write(Write::Charge(LedgerEntry { token_count, ..self.create_ledger_entry(cx) }));
        }
    }

    /// An entry without amounts, for the user whose prompt the agent received last.
    fn create_ledger_entry(&self, cx: &Context) -> LedgerEntry {
        let turn = self.data.turn.as_ref().filter(|turn| turn.has_reached_agent());
        let (user_id, user_name) = match turn.map(|turn| &turn.requester).or(self.data.spending.last_requester.as_ref())
        {
            Some(requester) => (requester.id(), requester.name.as_str()),
            None => (self.spec.owner.clone(), self.profile.owner_name.as_deref().unwrap_or_default()),
        };
        // Every API token has the operator's id.
        let operator = Principal::operator();
        let user_name = if user_id == operator.id() { operator.name.as_str() } else { user_name };
        LedgerEntry {
            day: to_utc_date(cx.now).to_string(),
            spender: self.create_spender(user_id),
            user_name: user_name.trim_end_matches(SCHEDULED_NAME_SUFFIX).into(),
            ..LedgerEntry::default()
        }
    }

    fn create_spender(&self, user_id: String) -> Spender {
        let project = self.profile.project.clone().unwrap_or_default();
        Spender { user_id, project, agent: self.spec.agent.to_string() }
    }

    /// Returns `true` if the first queued run may start. If a budget applies to it, the ledger is requested first.
    pub(super) fn check_next_run_budget(&mut self, cx: &Context) -> bool {
        let previous_check = self.data.budget_check.take();
        let Some(run) = self.queue.front().filter(|_| !cx.config.budgets.is_empty()) else { return true };
        if previous_check == Some(BudgetCheck::Passed(run.id.clone())) {
            return true;
        }
        let days = get_budget_days(cx.config, &self.create_spender(run.prompt.requester.id()), cx.now);
        self.data.budget_check = days.map(|days| BudgetCheck::Requested(run.id.clone(), days));
        self.data.budget_check.is_none()
    }

    /// If `Some`, the caller commits, and then responds with those days' entries in
    /// [`Input::Ledger`](super::Input::Ledger).
    pub fn get_ledger_query(&self) -> Option<&DayRange> {
        match &self.data.budget_check {
            Some(BudgetCheck::Requested(_, days)) => Some(days),
            Some(BudgetCheck::Passed(_)) | None => None,
        }
    }

    pub(super) fn finish_budget_check(&mut self, entries: &[LedgerEntry], cx: &mut Context) {
        let Some(BudgetCheck::Requested(run_id, _)) = self.data.budget_check.take() else { return };
        let Some(run) = self.queue.front().filter(|run| run.id == run_id) else { return };
        let Err(error) = check_budgets(cx.config, &self.create_spender(run.prompt.requester.id()), entries, cx.now)
        else {
            self.data.budget_check = Some(BudgetCheck::Passed(run_id));
            return;
        };
        let Some(run) = self.queue.pop_front() else { return };
        let quote = text::escape_markdown(&text::truncate(&cx.redact(&run.prompt.text), MAX_QUOTE_UNITS));
        let notice = format!("{}\nThis prompt was not run:\n> {quote}", render::format_error(&error));
        self.end_queued_run(&run, Outcome::Failed { error }, cx);
        if let Some(destination) = self.get_prompt_destination(&run.prompt) {
            self.post_text(&destination, "budget", &notice, cx);
        }
    }
}
