//! Reports and budgets, on 2027-01-15 at 08:00 UTC.

use super::budget::{check_budgets, get_budget_days};
use super::ledger::{LedgerEntry, Spender};
use super::query::{Grouping, UsageQuery};
use super::render::format_report;
use super::report::build_report;
use crate::access::principal::Principal;
use crate::config::Acp;
use crate::time::Timestamp;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn create_spender(user_id: &str, project: &str, agent: &str) -> Spender {
    Spender { user_id: user_id.into(), project: project.into(), agent: agent.into() }
}

fn create_entries() -> Vec<LedgerEntry> {
    let entries = [
        ("2027-01-02", "discord:1", "shop", "claude", 1_000_000, 4_000_000),
        ("2027-01-15", "slack:U1", "shop", "claude", 234_567, 1_000_000),
        ("2027-01-15", "discord:2", "", "codex", 900, 0),
        ("2027-01-15", "discord.work:2", "", "codex", 100, 0),
    ];
    let to_entry = |(day, user_id, project, agent, token_count, cost_micros): (&str, _, _, _, _, _)| LedgerEntry {
        day: day.into(),
        spender: create_spender(user_id, project, agent),
        user_name: "*name*".into(),
        token_count,
        currency: "USD".into(),
        cost_micros,
    };
    entries.map(to_entry).into()
}

fn create_config(budgets: &str) -> Acp {
    let json = format!(r#"{{"users": {{"first": {{"accounts": ["discord:1", "slack:U1"]}}}}, "budgets": {budgets}}}"#);
    serde_json::from_str(&json).unwrap()
}

fn render_report(acp: &Acp, requester: &Principal, arguments: &str) -> String {
    let (query, entries) = (UsageQuery::parse(arguments, NOW).unwrap(), create_entries());
    format_report(&build_report(acp, requester, query.days, (&entries, &entries), NOW), &query.groupings, 10)
}

#[test]
fn a_report_merges_the_accounts_of_a_person_and_shows_no_cost_of_zero() {
    let expected = "**Usage**, 2027-01-01 to 2027-01-15 (UTC): 5.00 USD · 1,235,567 tokens\n\
        Costs exclude the agents that report none: codex.\n\n\
        **By user**\n- first: 5.00 USD · 1,234,567 tokens\n- \\*name\\*: 1,000 tokens\n\n\
        **By project**\n- shop: 5.00 USD · 1,234,567 tokens\n- no project: 1,000 tokens\n\n\
        **By agent**\n- claude: 5.00 USD · 1,234,567 tokens\n- codex: 1,000 tokens";
    assert_eq!(render_report(&create_config("{}"), &Principal::operator(), ""), expected);
}

#[test]
fn a_user_sees_only_their_own_usage_and_budgets() {
    let user = Principal { identity: Some(("discord".into(), "2".into())), name: "name".into(), admin: false };
    let acp = create_config(r#"{"each": {"user": "*", "tokens": 1000}, "shop": {"project": "shop", "cost": 9}}"#);
    let expected = "**Your usage**, 2027-01-01 to 2027-01-15 (UTC): 1,000 tokens\n\n\
        **By day**\n- 2027-01-15: 1,000 tokens\n\n\
        **Budgets**\n- `each`, the monthly budget for user discord:2: 1,000 tokens of 1,000 tokens, exhausted";
    assert_eq!(render_report(&acp, &user, "by day"), expected);
}

#[test]
fn a_budget_counts_only_its_own_scope_period_and_currency() {
    let spender = create_spender("discord:1", "shop", "claude");
    for (budgets, is_refused) in [
        (r#"{"a": {"cost": 5}}"#, true),
        (r#"{"a": {"cost": 5.01}}"#, false),
        (r#"{"a": {"cost": 5, "currency": "EUR"}}"#, false),
        (r#"{"a": {"cost": 2, "period": "day"}}"#, false),
        (r#"{"a": {"cost": 1, "period": "day", "user": "slack:U1"}}"#, true),
        (r#"{"a": {"tokens": 1235000}}"#, true),
        (r#"{"a": {"tokens": 1235000, "project": "*"}}"#, false),
        (r#"{"a": {"tokens": 0, "agent": "codex"}}"#, false),
        (r#"{"a": {"cost": 5, "user": "*"}, "b": {"cost": 6, "user": "first"}}"#, false),
        (r#"{"a": {"cost": 5, "user": "*"}, "b": {"cost": 6, "user": "first", "period": "day"}}"#, true),
        (r#"{"a": {"cost": 5}, "b": {"cost": 6, "user": "first"}}"#, true),
    ] {
        let result = check_budgets(&create_config(budgets), &spender, &create_entries(), NOW);
        assert_eq!(result.is_err(), is_refused, "{budgets}: {result:?}");
    }
    assert_eq!(get_budget_days(&create_config(r#"{"a": {"cost": 1, "agent": "codex"}}"#), &spender, NOW), None);
}

#[test]
fn a_refusal_names_the_amounts_the_key_and_the_reset() {
    let acp = create_config(r#"{"each": {"user": "*", "period": "day", "cost": 0.5}}"#);
    let error = check_budgets(&acp, &create_spender("discord:1", "", "codex"), &create_entries(), NOW).unwrap_err();
    let expected = "ACP_LIMIT_REACHED: The daily budget for user first is exhausted: 1.00 USD of 0.50 USD. Only the \
        gateway's operator can raise it, with `acp.budgets.each.cost`. Ask the operator, or wait until it resets in 16h.";
    assert_eq!(error.to_string(), expected);
}

#[test]
fn periods_and_groupings_are_parsed_as_users_type_them() {
    for (text, first, last) in [
        ("Today", "2027-01-15", "2027-01-15"),
        ("yesterday", "2027-01-14", "2027-01-14"),
        ("this week", "2027-01-09", "2027-01-15"),
        ("--period=30D", "2026-12-17", "2027-01-15"),
        ("4000000000d", "1970-01-01", "2027-01-15"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("`2026-03-31`", "2026-03-31", "2026-03-31"),
    ] {
        let query = UsageQuery::parse(&format!("{text} —by projects"), NOW).unwrap();
        assert_eq!((&*query.days.first, &*query.days.last, query.groupings), (first, last, vec![Grouping::Project]));
    }
    for text in ["0d", "2026-13", "today week", "model"] {
        assert!(UsageQuery::parse(text, NOW).is_err(), "{text}");
    }
}
