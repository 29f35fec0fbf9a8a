//! Finds the sessions that contain every word of a query.

use std::collections::HashMap;

use threadbound_core::id::SessionKey;
use threadbound_core::search::{DocumentText, SearchQuery, SearchWord};

use super::documents;
use crate::sql::{Result, Tx, params};

#[derive(Clone, Debug, Default)]
pub struct SearchFilter {
    /// If set, only this user's sessions and `bound_session` are searched.
    pub owner: Option<String>,
    pub bound_session: Option<SessionKey>,
    pub limit: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct SearchMatch {
    pub session: SessionKey,
    pub excerpt: Option<String>,
}

/// The id of a document that has the word, by the id of its session.
type Postings = HashMap<i64, i64>;

/// The sessions that contain every word of a query.
pub(crate) struct Matches<'a> {
    query: &'a SearchQuery,
    /// The id and the key of each, most recently active first.
    pub(crate) sessions: Vec<(i64, SessionKey)>,
    /// The word that the fewest sessions contain.
    rarest: Option<(&'a SearchWord, Postings)>,
}

impl Matches<'_> {
    /// Returns the text around the rarest word, if `session` matches and has that word in an event.
    pub(crate) fn read_excerpt(&self, tx: &mut dyn Tx, session: &SessionKey) -> Result<Option<String>> {
        let found = self.sessions.iter().find(|(_, key)| key == session);
        let (Some((session_id, _)), Some((word, postings))) = (found, &self.rarest) else { return Ok(None) };
        let sql = "SELECT after_seq, last_seq FROM acp_search_documents WHERE document_id = ?1";
        let range = tx.query_one(sql, params![postings[session_id]], |row| Ok((row.take()?, row.take()?)))?;
        let mut text = DocumentText::default();
        documents::read_events(tx, session, range.unwrap_or_default(), &mut text)?;
        Ok(self.query.find_excerpt(word, &text))
    }
}

/// Returns the most recently active matches, and the number of all matches.
pub fn find_sessions(tx: &mut dyn Tx, query: &SearchQuery, filter: &SearchFilter) -> Result<(Vec<SearchMatch>, usize)> {
    let (matches, mut listed) = (find_matches(tx, query, filter)?, Vec::new());
    for (_, session) in matches.sessions.iter().take(filter.limit) {
        listed.push(SearchMatch { session: session.clone(), excerpt: matches.read_excerpt(tx, session)? });
    }
    Ok((listed, matches.sessions.len()))
}

/// Ignores `filter.limit`.
pub(crate) fn find_matches<'a>(tx: &mut dyn Tx, query: &'a SearchQuery, filter: &SearchFilter) -> Result<Matches<'a>> {
    let mut sessions = list_candidates(tx, filter)?;
    documents::require_index_scans(tx)?;
    let mut rarest: Option<(&SearchWord, Postings)> = None;
    for word in &query.words {
        if sessions.is_empty() {
            break;
        }
        let document_ids = documents::list_ids_with_term(tx, &word.term)?;
        let postings: Postings = document_ids.into_iter().map(|id| (documents::get_session_id(id), id)).collect();
        sessions.retain(|(session_id, _)| postings.contains_key(session_id));
        if rarest.as_ref().is_none_or(|(_, fewest)| postings.len() < fewest.len()) {
            rarest = Some((word, postings));
        }
    }
    Ok(Matches { query, sessions, rarest })
}

/// Returns the id and the key of each session that `filter` allows, most recently active first.
fn list_candidates(tx: &mut dyn Tx, filter: &SearchFilter) -> Result<Vec<(i64, SessionKey)>> {
    let (condition, params) = match &filter.owner {
        Some(_) => (
            "session_key IN (SELECT session_key FROM acp_sessions WHERE owner = ?1
                 UNION ALL SELECT session_key FROM acp_session_co_owners WHERE principal_id = ?1
                 UNION ALL SELECT CAST(?2 AS TEXT)) AND",
            params![filter.owner, filter.bound_session].to_vec(),
        ),
        None => ("", Vec::new()),
    };
    let sql = format!(
        "SELECT session_id, session_key FROM acp_search_sessions
         WHERE {condition} session_key NOT IN (SELECT session_key FROM acp_sessions WHERE erase = 1)
         ORDER BY active_at DESC, session_id"
    );
    tx.query_all(&sql, &params, |row| Ok((row.take()?, row.take()?)))
}
