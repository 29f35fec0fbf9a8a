//! Formats a race's results.

use std::time::Duration;

use super::state::{ContenderResult, ContenderStatus, Race};
use crate::text;
use crate::time::format_duration;

/// A Markdown table, followed by the cause of each failure.
pub fn format_race_table(race: &Race) -> String {
    let mut lines = vec!["| # | Agent | Result | Diff | Time | Cost |".to_owned(), "|---|---|---|---|---|---|".into()];
    let mut failures = Vec::new();
    for (index, contender) in race.contenders.iter().enumerate() {
        let cells = contender.result.as_ref().map_or_else(|| "running | | |".into(), format_result_cells);
        let agent = text::escape_markdown(contender.agent.as_str());
        lines.push(format!("| {} | {agent} | {cells} |", index + 1));
        if let Some(error) = contender.result.as_ref().and_then(|result| result.error.as_ref()) {
            let name = text::escape_markdown(&race.format_contender_name(index));
            failures.push(format!("\n\n⚠️ **{name}**: {} {} (`{}`)", error.cause, error.fix, error.code));
        }
    }
    lines.join("\n") + &failures.concat()
}

fn format_result_cells(result: &ContenderResult) -> String {
    let status = match result.status {
        ContenderStatus::Passed => "check passed",
        ContenderStatus::CheckFailed => "check failed",
        ContenderStatus::Unchecked => "no check set",
        ContenderStatus::Stopped => "stopped",
        ContenderStatus::Failed => "failed",
    };
    let diff = match result.files {
        0 => "no changes".into(),
        count => format!("{} +{} -{}", text::format_count(count, "file"), result.added, result.removed),
    };
    let cost = match (&result.cost, result.tokens) {
        (Some(cost), _) => text::format_cost(cost.amount, &cost.currency),
        (None, 0) => "unknown".into(),
        (None, count) => text::format_token_count(i64::try_from(count).unwrap_or(i64::MAX)),
    };
    format!("{status} | {diff} | {} | {cost}", format_duration(Duration::from_millis(result.duration_ms)))
}
