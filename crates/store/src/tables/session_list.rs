//! Lists one page of the sessions that match a filter, in the order of `core/view/session_list.rs`.

use std::collections::HashSet;

use serde::Deserialize;
use threadbound_core::id::SessionKey;
use threadbound_core::search::SearchQuery;
use threadbound_core::view::SessionSummary;
use threadbound_core::view::listing::Attention;
use threadbound_core::view::session_list::{SessionRow, StateFilter, sort_rows};

use crate::sql::{Result, Row, Tx};
use crate::tables::search::{self, SearchFilter};
use crate::tables::{approvals, session_details, sessions};

#[derive(Debug, Default)]
pub struct SessionListFilter {
    pub state: StateFilter,
    /// The text as it was typed, and its words.
    pub search: Option<(String, SearchQuery)>,
    pub agent: Option<String>,
    pub project: Option<String>,
    pub keys: Option<HashSet<SessionKey>>,
    pub offset: usize,
    pub limit: usize,
}

pub struct SessionListEntry {
    pub summary: SessionSummary,
    /// Read only if the session has no title.
    pub first_prompt: Option<String>,
    pub attention: Option<Attention>,
    pub excerpt: Option<String>,
}

/// The one field of `profile_json` that a list is filtered by.
#[derive(Deserialize)]
struct ProfileProject {
    project: Option<String>,
}

/// Returns the page, and the number of matches on all pages.
pub fn list_page(tx: &mut dyn Tx, filter: &SessionListFilter) -> Result<(Vec<SessionListEntry>, usize)> {
    let mut rows = list_rows(tx, filter)?;
    let mut search_matches = None;
    if let Some((text, query)) = &filter.search {
        let matches = search::find_matches(tx, query, &SearchFilter::default())?;
        let keys: HashSet<&SessionKey> = matches.sessions.iter().map(|(_, key)| key).collect();
        rows.retain(|row| keys.contains(&row.key) || row.matches_name(text));
        search_matches = Some(matches);
    }
    sort_rows(&mut rows);
    let mut entries = Vec::new();
    for row in rows.iter().skip(filter.offset).take(filter.limit) {
        let Some(summary) = sessions::get_summary(tx, &row.key)? else { continue };
        let first_prompt = match summary.profile.title {
            Some(_) => None,
            None => session_details::get_first_prompt(tx, &row.key)?,
        };
        let excerpt = match &search_matches {
            Some(matches) => matches.read_excerpt(tx, &row.key)?,
            None => None,
        };
        entries.push(SessionListEntry { summary, first_prompt, attention: row.get_attention(), excerpt });
    }
    Ok((entries, rows.len()))
}

/// Applies every condition of `filter` except its search.
fn list_rows(tx: &mut dyn Tx, filter: &SessionListFilter) -> Result<Vec<SessionRow>> {
    let sessions_with_approval: HashSet<SessionKey> =
        approvals::list_open(tx, None, usize::MAX)?.iter().map(|open| open.approval.id.session()).collect();
    let sql = "SELECT DISTINCT session_key FROM acp_outbox WHERE state = 'parked'";
    let parked_sessions: HashSet<SessionKey> =
        tx.query_all(sql, &[], Row::take::<Option<SessionKey>>)?.into_iter().flatten().collect();
    let profile_column = if filter.project.is_some() { ", profile_json" } else { "" };
    let open_condition = if filter.state.includes_closed() { "" } else { "AND closed_at IS NULL" };
    let sql = format!(
        "SELECT session_key, label, agent, state, active_at{profile_column} FROM acp_sessions
         WHERE erase = 0 {open_condition}"
    );
    let rows = tx.query_all(&sql, &[], |columns| {
        let key: SessionKey = columns.take()?;
        let row = SessionRow {
            has_approval: sessions_with_approval.contains(&key),
            has_parked_message: parked_sessions.contains(&key),
            key,
            label: columns.take()?,
            agent: columns.take()?,
            state: columns.decode_enum()?,
            active_at: columns.take()?,
        };
        let is_match = row.matches_state(filter.state)
            && filter.keys.as_ref().is_none_or(|keys| keys.contains(&row.key))
            && filter.agent.as_deref().is_none_or(|agent| agent == row.agent.as_str())
            && (filter.project.is_none()
                || columns.decode_json::<ProfileProject>().is_ok_and(|profile| profile.project == filter.project));
        Ok(is_match.then_some(row))
    })?;
    Ok(rows.into_iter().flatten().collect())
}
