//! Sums the ledger entries that a requester may see.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::budget::{BudgetStatus, list_statuses};
use super::ledger::{DayRange, LedgerEntry, Totals, resolve_person};
use crate::access::principal::Principal;
use crate::config::Acp;
use crate::event::Cost;
use crate::time::Timestamp;

/// What the turns of a period used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageReport {
    /// `YYYY-MM-DD`, in UTC.
    pub first_day: String,
    pub last_day: String,
    /// Set if the report covers only the requester's turns.
    #[serde(skip)]
    pub is_restricted: bool,
    pub total: UsageGroup,
    /// Highest usage first, like `projects` and `agents`.
    pub users: Vec<UsageGroup>,
    pub projects: Vec<UsageGroup>,
    pub agents: Vec<UsageGroup>,
    /// Newest first.
    pub days: Vec<UsageGroup>,
    /// The limits that a turn of the current month was subject to, most used first.
    pub budgets: Vec<BudgetStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageGroup {
    /// A name in `acp.users` or a user id, a project, an agent or a day. Empty for the total and for no project.
    pub id: String,
    /// The display name of a user who is not in `acp.users`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// `null` if no agent reported tokens.
    pub tokens: Option<i64>,
    /// One per currency. Empty if no agent reported a cost.
    pub costs: Vec<Cost>,
}

impl UsageGroup {
    pub(super) fn new(id: &str, totals: &Totals) -> Self {
        let tokens = Some(totals.token_count).filter(|count| *count > 0);
        Self { id: id.into(), name: None, tokens, costs: totals.list_costs() }
    }
}

/// `entries` are those of `days`, oldest first. `month_entries` are those of the current month, for the budgets.
pub fn build_report(
    acp: &Acp,
    requester: &Principal,
    days: DayRange,
    (entries, month_entries): (&[LedgerEntry], &[LedgerEntry]),
    now: Timestamp,
) -> UsageReport {
    let user_ids: BTreeSet<&str> = entries.iter().chain(month_entries).map(|entry| &*entry.spender.user_id).collect();
    let is_restricted = !requester.admin && requester.identity.is_some();
    let own_person = resolve_person(acp, &requester.id());
    let mut visible_persons: BTreeMap<&str, String> =
        user_ids.into_iter().map(|user_id| (user_id, resolve_person(acp, user_id))).collect();
    visible_persons.retain(|_, person| !is_restricted || *person == own_person);

    let (mut total, mut user_names) = (Totals::default(), BTreeMap::new());
    let mut groupings: [BTreeMap<&str, Totals>; 4] = Default::default();
    for entry in entries {
        let Some(person) = visible_persons.get(&*entry.spender.user_id) else { continue };
        total.add(entry);
        let ids = [person, &entry.spender.project, &entry.spender.agent, &entry.day];
        for (groups, id) in groupings.iter_mut().zip(ids) {
            groups.entry(id.as_str()).or_default().add(entry);
        }
        if !entry.user_name.is_empty() && !acp.users.contains_key(person) {
            user_names.insert(person, &entry.user_name);
        }
    }
    let [mut users, mut projects, mut agents, mut day_groups] =
        groupings.map(|groups| groups.iter().map(|(id, totals)| UsageGroup::new(id, totals)).collect::<Vec<_>>());
    for user in &mut users {
        user.name = user_names.get(&user.id).map(|name| name.to_string());
    }
    for groups in [&mut users, &mut projects, &mut agents] {
        let sum_costs = |group: &UsageGroup| group.costs.iter().map(|cost| cost.amount).sum::<f64>();
        groups.sort_by(|left, right| sum_costs(right).total_cmp(&sum_costs(left)).then(right.tokens.cmp(&left.tokens)));
    }
    day_groups.reverse();

    let spenders = month_entries.iter().map(|entry| &entry.spender);
    let spenders: BTreeSet<_> = spenders.filter(|spender| visible_persons.contains_key(&*spender.user_id)).collect();
    let mut budgets = list_statuses(acp, spenders, month_entries, now);
    budgets.sort_by(|left, right| (right.used / right.limit).total_cmp(&(left.used / left.limit)));
    UsageReport {
        first_day: days.first,
        last_day: days.last,
        is_restricted,
        total: UsageGroup::new("", &total),
        users,
        projects,
        agents,
        days: day_groups,
        budgets,
    }
}
