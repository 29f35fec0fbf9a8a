//! Filters and orders a list of sessions, so that those that need an operator come first.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::{AgentId, SessionKey};
use crate::time::Timestamp;
use crate::view::SessionState;
use crate::view::listing::{Attention, ListedSession};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateFilter {
    #[default]
    Open,
    Attention,
    Running,
    Closed,
    All,
}

impl StateFilter {
    pub fn includes_closed(self) -> bool {
        matches!(self, Self::Closed | Self::All)
    }
}

/// The columns by which a session is filtered and ordered.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionRow {
    pub key: SessionKey,
    pub label: Option<String>,
    pub agent: AgentId,
    pub state: SessionState,
    pub active_at: Timestamp,
    pub has_approval: bool,
    pub has_parked_message: bool,
}

impl SessionRow {
    pub fn get_attention(&self) -> Option<Attention> {
        let reasons = [
            (self.has_approval, Attention::Approval),
            (self.state == SessionState::Error, Attention::Failed),
            (self.has_parked_message, Attention::Parked),
        ];
        let reason = reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        reason.filter(|_| self.state != SessionState::Closed)
    }

    /// Whether `text` starts the session's key or is part of its label. The search index has only whole words.
    pub fn matches_name(&self, text: &str) -> bool {
        let text = text.trim().to_lowercase();
        self.key.as_str().starts_with(&text)
            || self.label.as_ref().is_some_and(|label| label.to_lowercase().contains(&text))
    }

    fn is_running(&self) -> bool {
        matches!(self.state, SessionState::Creating | SessionState::Running | SessionState::Cancelling)
    }

    pub fn matches_state(&self, filter: StateFilter) -> bool {
        match filter {
            StateFilter::Open => self.state != SessionState::Closed,
            StateFilter::Attention => self.get_attention().is_some(),
            StateFilter::Running => self.is_running(),
            StateFilter::Closed => self.state == SessionState::Closed,
            StateFilter::All => true,
        }
    }
}

/// Sessions that need attention, then running ones, then the rest. Within each group, the most recently active first.
pub fn sort_rows(rows: &mut [SessionRow]) {
    let get_rank = |row: &SessionRow| {
        let attention = row.get_attention();
        // A running session is active all the time, so its position would change with every event.
        let active_at = if row.is_running() { Timestamp::default() } else { row.active_at };
        (attention.is_none(), attention, !row.is_running(), Reverse(active_at))
    };
    rows.sort_unstable_by(|left, right| get_rank(left).cmp(&get_rank(right)).then_with(|| left.key.cmp(&right.key)));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SessionList {
    pub sessions: Vec<ListedSession>,
    /// The number of matching sessions on all pages.
    pub total: usize,
    /// Part of the history is not in the search index yet.
    pub indexing: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_rows() -> Vec<SessionRow> {
        let build_row = |key: &str, state, active_at| SessionRow {
            key: key.into(),
            label: Some(format!("Fix-{key}")),
            agent: "claude".into(),
            state,
            active_at: Timestamp::from_millis(active_at),
            has_approval: key == "approval",
            has_parked_message: matches!(key, "parked" | "closed"),
        };
        vec![
            build_row("old", SessionState::Idle, 5),
            build_row("closed", SessionState::Closed, 6),
            build_row("recent", SessionState::Idle, 7),
            build_row("running", SessionState::Running, 4),
            build_row("parked", SessionState::Idle, 3),
            build_row("failed", SessionState::Error, 2),
            build_row("approval", SessionState::Running, 1),
        ]
    }

    #[test]
    fn each_filter_lists_the_most_urgent_sessions_first() {
        let list_keys = |filter| {
            let mut rows = build_rows();
            rows.retain(|row| row.matches_state(filter));
            sort_rows(&mut rows);
            rows.iter().map(|row| row.key.as_str()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(list_keys(StateFilter::All), "approval failed parked running recent closed old");
        assert_eq!(list_keys(StateFilter::Open), "approval failed parked running recent old");
        assert_eq!(list_keys(StateFilter::Attention), "approval failed parked");
        assert_eq!(list_keys(StateFilter::Running), "approval running");
        assert_eq!(list_keys(StateFilter::Closed), "closed");
    }

    #[test]
    fn a_name_matches_by_key_prefix_or_part_of_the_label() {
        let row = &build_rows()[0];
        assert_eq!(["OL", " x-o ", "new"].map(|text| row.matches_name(text)), [true, true, false]);
    }
}
