//! Reads the ledger, for usage reports and for budgets.

use derive_new::new;
use threadbound_core::config::BudgetPeriod;
use threadbound_core::error::UserError;
use threadbound_core::request::{Principal, Reply};
use threadbound_core::usage::budget::{check_budgets, get_budget_days, get_period_days};
use threadbound_core::usage::ledger::{DayRange, LedgerEntry, Spender};
use threadbound_core::usage::query::UsageQuery;
use threadbound_core::usage::render::format_report;
use threadbound_core::usage::report::{UsageReport, build_report};
use threadbound_core::usage::series::{SeriesGrouping, UsageSeries, build_series};
use threadbound_store::tables::ledger;
use threadbound_store::{Store, StoreError};

use crate::common::clock::Clock;
use crate::settings::handle::SettingsHandle;

const MAX_SECTION_LINES: usize = 10;
/// For a grouping that the user asked for. It fits the days of a month.
const MAX_REQUESTED_SECTION_LINES: usize = 31;

#[derive(new)]
pub(crate) struct UsageReader {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
}

impl UsageReader {
    pub(crate) fn parse_query(&self, arguments: &str) -> Result<UsageQuery, UserError> {
        UsageQuery::parse(arguments, self.clock.now())
    }

    pub(crate) async fn get_report(&self, requester: &Principal, days: DayRange) -> Result<UsageReport, UserError> {
        let (settings, now) = (self.settings.get(), self.clock.now());
        let entries = self.list_entries(days.clone()).await?;
        let month_entries = match settings.acp.budgets.is_empty() {
            true => Vec::new(),
            false => self.list_entries(get_period_days(BudgetPeriod::Month, now)).await?,
        };
        Ok(build_report(&settings.acp, requester, days, (&entries, &month_entries), now))
    }

    /// Covers all users, so it is for the operator only.
    pub(crate) async fn get_series(
        &self,
        days: DayRange,
        grouping: SeriesGrouping,
    ) -> Result<Vec<UsageSeries>, UserError> {
        let entries = self.list_entries(days).await?;
        Ok(build_series(&self.settings.get().acp, &entries, grouping))
    }

    pub(super) async fn render_report(&self, requester: &Principal, arguments: &str) -> Result<Reply, UserError> {
        let UsageQuery { days, groupings } = self.parse_query(arguments)?;
        let max_line_count = if groupings.is_empty() { MAX_SECTION_LINES } else { MAX_REQUESTED_SECTION_LINES };
        Ok(Reply::from_text(format_report(&self.get_report(requester, days).await?, &groupings, max_line_count)))
    }

    /// Returns the error with which a turn of `spender` would be refused now.
    pub(crate) async fn find_exhausted_budget(&self, spender: &Spender) -> Result<Option<UserError>, StoreError> {
        let (settings, now) = (self.settings.get(), self.clock.now());
        let Some(days) = get_budget_days(&settings.acp, spender, now) else { return Ok(None) };
        let entries = self.list_entries(days).await?;
        Ok(check_budgets(&settings.acp, spender, &entries, now).err())
    }

    async fn list_entries(&self, days: DayRange) -> Result<Vec<LedgerEntry>, StoreError> {
        self.store.read(move |tx| ledger::list_entries(tx, &days)).await
    }
}
