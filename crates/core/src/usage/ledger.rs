//! The entries of the ledger, and their sums.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::Offset;

use crate::access::users::find_user;
use crate::config::Acp;
use crate::event::Cost;
use crate::time::Timestamp;

/// Follows the name of a schedule's author in its prompts. The ledger stores the name without it.
pub const SCHEDULED_NAME_SUFFIX: &str = " (scheduled)";
const MICROS_PER_UNIT: f64 = 1e6;

/// Who used which agent, in which project.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spender {
    /// The id of the principal that requested the turn.
    pub user_id: String,
    /// Empty if the session has no project.
    pub project: String,
    pub agent: String,
}

/// An amount of tokens or of cost. The store adds up the entries with the same day, spender and currency.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LedgerEntry {
    /// `YYYY-MM-DD`, in UTC.
    pub day: String,
    pub spender: Spender,
    /// Untrusted text. Empty if it is unknown.
    pub user_name: String,
    pub token_count: i64,
    /// Empty if the entry has no cost.
    pub currency: String,
    /// In millionths of `currency`, so that sums are exact.
    pub cost_micros: i64,
}

impl LedgerEntry {
    pub fn get_cost_amount(&self) -> f64 {
        from_micros(self.cost_micros)
    }
}

/// A range of days in the form of [`LedgerEntry::day`]. Both ends are inclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DayRange {
    pub first: String,
    pub last: String,
}

impl DayRange {
    pub(super) fn new(first: Date, last: Date) -> Self {
        Self { first: first.to_string(), last: last.to_string() }
    }

    pub(super) fn contains(&self, day: &str) -> bool {
        (self.first.as_str()..=self.last.as_str()).contains(&day)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Totals<'a> {
    pub(super) token_count: i64,
    micros_by_currency: BTreeMap<&'a str, i64>,
}

impl<'a> Totals<'a> {
    pub(super) fn add(&mut self, entry: &'a LedgerEntry) {
        self.token_count = self.token_count.saturating_add(entry.token_count);
        if entry.cost_micros > 0 {
            let micros = self.micros_by_currency.entry(&entry.currency).or_default();
            *micros = micros.saturating_add(entry.cost_micros);
        }
    }

    pub(super) fn get_cost_amount(&self, currency: &str) -> f64 {
        from_micros(self.micros_by_currency.get(currency).copied().unwrap_or_default())
    }

    pub(super) fn list_costs(&self) -> Vec<Cost> {
        let to_cost = |currency: &&str| Cost { amount: self.get_cost_amount(currency), currency: (*currency).into() };
        self.micros_by_currency.keys().map(to_cost).collect()
    }
}

/// Saturates, and converts NaN to zero.
pub(crate) fn to_micros(amount: f64) -> i64 {
    (amount * MICROS_PER_UNIT).round() as i64
}

fn from_micros(micros: i64) -> f64 {
    micros as f64 / MICROS_PER_UNIT
}

pub(crate) fn to_utc_date(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(jiff::Timestamp::from_millisecond(time.millis()).unwrap_or_default()).date()
}

/// Returns the name that `acp.users` has for `user_id`, or else the id without the name of a bot account. One person's
/// accounts share their usage and their budgets.
pub(super) fn resolve_person(acp: &Acp, user_id: &str) -> String {
    if let Some((name, _)) = find_user(acp, user_id) {
        return name.into();
    }
    match user_id.split_once(':') {
        Some((account, id)) => format!("{}:{id}", account.split_once('.').map_or(account, |(platform, _)| platform)),
        None => user_id.into(),
    }
}
