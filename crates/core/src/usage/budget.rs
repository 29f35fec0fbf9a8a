//! Decides which of `acp.budgets` apply to a turn, and whether one of them is exhausted.

use std::collections::BTreeMap;

use jiff::tz::Offset;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::{DayRange, LedgerEntry, Spender, Totals, resolve_person, to_utc_date};
use crate::config::{Acp, Budget, BudgetPeriod};
use crate::error::{Code, UserError};
use crate::text::{escape_markdown, format_cost, format_token_count};
use crate::time::{Timestamp, format_duration};

/// As a budget's `user`, `project` or `agent`, it gives each one a separate limit.
pub const EACH: &str = "*";

/// How much of one limit is used in its current period.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct BudgetStatus {
    /// Its name in `acp.budgets`.
    pub name: String,
    pub period: BudgetPeriod,
    /// `null` if the limit is shared by all users.
    pub user: Option<String>,
    pub project: Option<String>,
    pub agent: Option<String>,
    /// `null` for a limit in tokens.
    pub currency: Option<String>,
    pub used: f64,
    pub limit: f64,
    pub resets_at: Timestamp,
}

/// One limit of the config: a budget's name, and the user, project and agent that it is restricted to.
type BudgetScope<'a> = (&'a str, [Option<String>; 3]);

impl BudgetStatus {
    pub(super) fn is_exhausted(&self) -> bool {
        self.used >= self.limit
    }

    /// Such as `daily budget for user ada`.
    pub(super) fn format_name(&self) -> String {
        let restrictions = [("user", &self.user), ("project", &self.project), ("agent", &self.agent)];
        let restrictions: Vec<_> = restrictions
            .into_iter()
            .filter_map(|(kind, value)| Some(format!("{kind} {}", escape_markdown(value.as_deref()?))))
            .collect();
        let period = if self.period == BudgetPeriod::Day { "daily" } else { "monthly" };
        let subject = if restrictions.is_empty() { "the gateway".into() } else { restrictions.join(", ") };
        format!("{period} budget for {subject}")
    }

    /// Such as `1.50 USD of 5.00 USD`.
    pub(super) fn format_amounts(&self) -> String {
        let [used, limit] = [self.used, self.limit].map(|amount| match &self.currency {
            Some(currency) => format_cost(amount, currency),
            None => format_token_count(amount as i64),
        });
        format!("{used} of {limit}")
    }
}

/// Returns the days whose ledger entries [`check_budgets`] needs, or `None` if no budget applies to `spender`.
pub fn get_budget_days(acp: &Acp, spender: &Spender, now: Timestamp) -> Option<DayRange> {
    let scopes = list_scopes(acp, spender);
    scopes.iter().map(|(name, _)| acp.budgets[*name].period).max().map(|period| get_period_days(period, now))
}

/// Returns the days of the `period` that includes `now`.
pub fn get_period_days(period: BudgetPeriod, now: Timestamp) -> DayRange {
    let today = to_utc_date(now);
    match period {
        BudgetPeriod::Day => DayRange::new(today, today),
        BudgetPeriod::Month => DayRange::new(today.first_of_month(), today.last_of_month()),
    }
}

/// Fails if a budget that applies to `spender` is exhausted.
pub fn check_budgets(acp: &Acp, spender: &Spender, entries: &[LedgerEntry], now: Timestamp) -> Result<(), UserError> {
    let exhausted = list_statuses(acp, [spender], entries, now).into_iter().filter(BudgetStatus::is_exhausted);
    let Some(status) = exhausted.max_by_key(|status| status.resets_at) else { return Ok(()) };
    let cause = format!(
        "The {} is exhausted: {}. Only the gateway's operator can raise it, with `acp.budgets.{}.{}`.",
        status.format_name(),
        status.format_amounts(),
        status.name,
        if status.currency.is_some() { "cost" } else { "tokens" },
    );
    let fix = format!("Ask the operator, or wait until it resets in {}.", format_duration(status.resets_at.since(now)));
    Err(UserError::new(Code::LimitReached, cause, fix))
}

/// Returns each limit that applies to one of `spenders`.
pub(super) fn list_statuses<'a>(
    acp: &Acp,
    spenders: impl IntoIterator<Item = &'a Spender>,
    entries: &[LedgerEntry],
    now: Timestamp,
) -> Vec<BudgetStatus> {
    let scopes = spenders.into_iter().flat_map(|spender| list_scopes(acp, spender));
    let mut totals: BTreeMap<BudgetScope, Totals> = scopes.map(|scope| (scope, Totals::default())).collect();
    let [today, month] = [BudgetPeriod::Day, BudgetPeriod::Month].map(|period| get_period_days(period, now));
    let mut scope_cache = BTreeMap::new();
    for entry in entries {
        for scope in scope_cache.entry(&entry.spender).or_insert_with(|| list_scopes(acp, &entry.spender)).iter() {
            let days = if acp.budgets[scope.0].period == BudgetPeriod::Day { &today } else { &month };
            if let Some(scope_totals) = totals.get_mut(scope).filter(|_| days.contains(&entry.day)) {
                scope_totals.add(entry);
            }
        }
    }
    let mut statuses = Vec::new();
    for ((name, [user, project, agent]), scope_totals) in totals {
        let Budget { period, cost, currency, tokens, .. } = &acp.budgets[name];
        let cost_limit = cost.map(|limit| (Some(currency.clone()), scope_totals.get_cost_amount(currency), limit));
        let token_limit = tokens.map(|limit| (None, scope_totals.token_count as f64, limit as f64));
        statuses.extend(cost_limit.into_iter().chain(token_limit).map(|(currency, used, limit)| BudgetStatus {
            name: name.into(),
            period: *period,
            user: user.clone(),
            project: project.clone(),
            agent: agent.clone(),
            currency,
            used,
            limit,
            resets_at: get_reset_time(*period, now),
        }));
    }
    statuses
}

/// A budget that names a user, project or agent replaces one with the same period and scope that has [`EACH`] there.
fn list_scopes<'a>(acp: &'a Acp, spender: &Spender) -> Vec<BudgetScope<'a>> {
    if acp.budgets.is_empty() {
        return Vec::new();
    }
    let person = resolve_person(acp, &spender.user_id);
    let match_budget = |(name, budget): (&'a String, &'a Budget)| {
        let user = budget.user.as_deref().map(|user| resolve_person(acp, user));
        let selectors = [(&user, &person), (&budget.project, &spender.project), (&budget.agent, &spender.agent)];
        let is_match = selectors.iter().all(|&(selector, value)| {
            selector.as_ref().is_none_or(|selector| selector == value || (selector == EACH && !value.is_empty()))
        });
        let wildcard_count = selectors.iter().filter(|(selector, _)| selector.as_deref() == Some(EACH)).count();
        let values = selectors.map(|(selector, value)| selector.is_some().then(|| value.clone()));
        is_match.then_some((name.as_str(), (budget.period, values), wildcard_count))
    };
    let matches: Vec<_> = acp.budgets.iter().filter_map(match_budget).collect();
    let effective = matches.iter().filter(|(_, scope, count)| {
        !matches.iter().any(|(_, other, other_count)| other == scope && other_count < count)
    });
    effective.map(|(name, (_, values), _)| (*name, values.clone())).collect()
}

fn get_reset_time(period: BudgetPeriod, now: Timestamp) -> Timestamp {
    let today = to_utc_date(now);
    let last_day = if period == BudgetPeriod::Day { today } else { today.last_of_month() };
    let midnight = last_day.tomorrow().and_then(|day| Offset::UTC.to_timestamp(day.into()));
    midnight.map_or(now, |time| Timestamp::from_millis(time.as_millisecond()))
}
