//! What the checks read from the store, the platform and the agents.

use crate::sim::agent::AgentLog;
use crate::sim::disk::Disk;
use crate::sim::platform::State;
use std::collections::{BTreeMap, BTreeSet};

/// Rows of text, with null as the empty string.
pub(super) fn select<const N: usize>(disk: &Disk, sql: &str) -> Vec<[String; N]> {
    let rows = disk.select(sql).unwrap();
    rows.into_iter()
        .map(|mut row| std::array::from_fn(|_| row.take::<Option<String>>().unwrap().unwrap_or_default()))
        .collect()
}

pub(super) fn select_column(disk: &Disk, sql: &str) -> Vec<String> {
    select(disk, sql).into_iter().map(|[text]| text).collect()
}

pub(super) struct Run {
    pub(super) id: String,
    pub(super) session: String,
    pub(super) state: String,
    pub(super) code: String,
}

pub(super) struct Observations<'a> {
    pub(super) platform: &'a State,
    pub(super) agent_log: &'a AgentLog,
    pub(super) crashed_sessions: &'a BTreeSet<String>,
    /// Keyed by the id of the requesting message.
    pub(super) runs: BTreeMap<String, Run>,
    pub(super) threads: BTreeMap<String, String>,
    pub(super) run_texts: BTreeMap<String, String>,
}
