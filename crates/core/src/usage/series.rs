//! Usage per day of each user, project or agent, for a plot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ledger::{LedgerEntry, Totals, resolve_person};
use super::report::UsageGroup;
use crate::config::Acp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum SeriesGrouping {
    User,
    Project,
    #[default]
    Agent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageSeries {
    /// The `id` of a group in the usage report.
    pub id: String,
    /// The days with any usage, oldest first.
    pub days: Vec<UsageGroup>,
}

pub fn build_series(acp: &Acp, entries: &[LedgerEntry], grouping: SeriesGrouping) -> Vec<UsageSeries> {
    let mut totals: BTreeMap<String, BTreeMap<&str, Totals>> = BTreeMap::new();
    for entry in entries {
        let id = match grouping {
            SeriesGrouping::User => resolve_person(acp, &entry.spender.user_id),
            SeriesGrouping::Project => entry.spender.project.clone(),
            SeriesGrouping::Agent => entry.spender.agent.clone(),
        };
        totals.entry(id).or_default().entry(entry.day.as_str()).or_default().add(entry);
    }
    let series = totals.into_iter().map(|(id, days)| UsageSeries {
        id,
        days: days.iter().map(|(day, totals)| UsageGroup::new(day, totals)).collect(),
    });
    series.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::usage::ledger::Spender;

    #[test]
    fn entries_are_summed_by_group_and_day() {
        let build_entry = |day: &str, user_id: &str, agent: &str| LedgerEntry {
            day: day.into(),
            spender: Spender { user_id: user_id.into(), project: String::new(), agent: agent.into() },
            token_count: 10,
            ..LedgerEntry::default()
        };
        let entries = [
            build_entry("2027-01-01", "discord:1", "claude"),
            build_entry("2027-01-01", "discord.second:1", "codex"),
            build_entry("2027-01-02", "local", "claude"),
        ];
        let format_series = |grouping| {
            let series = build_series(&Acp::default(), &entries, grouping);
            let points = series.iter().flat_map(|series| {
                series.days.iter().map(move |day| format!("{} {} {}", series.id, day.id, day.tokens.unwrap()))
            });
            points.collect::<Vec<_>>()
        };
        assert_eq!(format_series(SeriesGrouping::User), ["discord:1 2027-01-01 20", "local 2027-01-02 10"]);
        assert_eq!(
            format_series(SeriesGrouping::Agent),
            ["claude 2027-01-01 10", "claude 2027-01-02 10", "codex 2027-01-01 10"]
        );
    }
}
