//! Formats a usage report as Markdown.

use super::budget::BudgetStatus;
use super::query::Grouping;
use super::report::{UsageGroup, UsageReport};
use crate::text::{escape_markdown, format_cost, format_token_count};

/// A section lists at most `max_line_count` entries.
pub fn format_report(report: &UsageReport, groupings: &[Grouping], max_line_count: usize) -> String {
    let UsageReport { first_day, last_day, .. } = report;
    let period = if first_day == last_day { first_day.clone() } else { format!("{first_day} to {last_day}") };
    let heading = if report.is_restricted { "Your usage" } else { "Usage" };
    let mut sections = vec![format!("**{heading}**, {period} (UTC): {}", format_amounts(&report.total))];
    let agents_without_cost = report.agents.iter().filter(|agent| agent.costs.is_empty());
    let agents_without_cost: Vec<_> = agents_without_cost.map(|agent| escape_markdown(&agent.id)).collect();
    if !report.total.costs.is_empty() && !agents_without_cost.is_empty() {
        sections[0] += &format!("\nCosts exclude the agents that report none: {}.", agents_without_cost.join(", "));
    }
    for (grouping, title, groups) in [
        (Grouping::User, "By user", &report.users),
        (Grouping::Project, "By project", &report.projects),
        (Grouping::Agent, "By agent", &report.agents),
        (Grouping::Day, "By day", &report.days),
    ] {
        let is_default = match grouping {
            Grouping::User => !report.is_restricted,
            Grouping::Project => groups.iter().any(|group| !group.id.is_empty()),
            Grouping::Agent => true,
            Grouping::Day => false,
        };
        if groupings.contains(&grouping) || (groupings.is_empty() && is_default) {
            sections.extend(format_section(title, groups.iter().map(format_group).collect(), max_line_count));
        }
    }
    sections.extend(format_section("Budgets", report.budgets.iter().map(format_budget).collect(), max_line_count));
    sections.join("\n\n")
}

fn format_section(title: &str, mut lines: Vec<String>, max_line_count: usize) -> Option<String> {
    let omitted_count = lines.len().saturating_sub(max_line_count);
    lines.truncate(max_line_count);
    lines.extend((omitted_count > 0).then(|| format!("…and {omitted_count} more, which `threadbound usage` lists")));
    (!lines.is_empty()).then(|| format!("**{title}**\n- {}", lines.join("\n- ")))
}

fn format_group(group: &UsageGroup) -> String {
    let name = group.name.as_deref().unwrap_or(if group.id.is_empty() { "no project" } else { &group.id });
    format!("{}: {}", escape_markdown(name), format_amounts(group))
}

fn format_amounts(UsageGroup { tokens, costs, .. }: &UsageGroup) -> String {
    if tokens.is_none() && costs.is_empty() {
        return "no agent reported tokens or a cost".into();
    }
    let costs = costs.iter().map(|cost| format_cost(cost.amount, &cost.currency));
    costs.chain(tokens.map(format_token_count)).collect::<Vec<_>>().join(" · ")
}

fn format_budget(status: &BudgetStatus) -> String {
    let suffix = if status.is_exhausted() { ", exhausted" } else { "" };
    format!("`{}`, the {}: {}{suffix}", status.name, status.format_name(), status.format_amounts())
}
