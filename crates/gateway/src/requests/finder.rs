//! Lists and searches the sessions that a requester may see.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::access::visibility::get_owner_filter;
use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::request::{Principal, Reply};
use threadbound_core::search::SearchQuery;
use threadbound_core::view::SessionSummary;
use threadbound_core::view::listing::{ListedSession, SearchResults, format_search_results, format_sessions};
use threadbound_core::view::session_list::SessionList;
use threadbound_store::Store;
use threadbound_store::tables::search::{self, SearchFilter, SearchMatch};
use threadbound_store::tables::session_details::{self, SessionDetails};
use threadbound_store::tables::session_list::{self, SessionListEntry, SessionListFilter};
use threadbound_store::tables::sessions;

use super::query::SessionQueries;
use super::search_index::SearchIndexer;
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::settings::handle::SettingsHandle;

const MAX_LISTED_SESSIONS: usize = 20;
const MAX_LISTED_MATCHES: usize = 5;

#[derive(new)]
pub(crate) struct SessionFinder {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    accounts: Accounts,
    queries: Arc<SessionQueries>,
    indexer: Arc<SearchIndexer>,
}

impl SessionFinder {
    pub(super) async fn render_session_list(&self, requester: &Principal) -> Result<Reply, UserError> {
        let sessions = self.queries.list_visible_sessions(requester, MAX_LISTED_SESSIONS + 1).await?;
        let (has_more, mut listed) = (sessions.len() > MAX_LISTED_SESSIONS, Vec::new());
        for session in sessions.into_iter().take(MAX_LISTED_SESSIONS) {
            listed.push(self.describe_session(session).await?);
        }
        Ok(Reply::from_text(format_sessions(&listed, has_more, self.clock.now())))
    }

    /// `bound_session` is the session of the requester's conversation, which everyone there may read.
    pub(super) async fn render_search(
        &self,
        requester: &Principal,
        bound_session: Option<&SessionKey>,
        text: &str,
    ) -> Result<Reply, UserError> {
        let (owner, bound_session) = (get_owner_filter(requester), bound_session.cloned());
        let results =
            self.search_sessions(text, SearchFilter { owner, bound_session, limit: MAX_LISTED_MATCHES }).await?;
        Ok(Reply::from_text(format_search_results(&results, self.clock.now())))
    }

    pub(crate) async fn search_sessions(&self, text: &str, filter: SearchFilter) -> Result<SearchResults, UserError> {
        let query = SearchQuery::parse(text)?;
        let indexing = !self.indexer.update_index().await;
        let (matches, total) = self.store.read(move |tx| search::find_sessions(tx, &query, &filter)).await?;
        let mut results = Vec::new();
        for SearchMatch { session, excerpt } in matches {
            // The session may have been erased since.
            if let Some(summary) = self.store.read(move |tx| sessions::get_summary(tx, &session)).await? {
                results.push(ListedSession { excerpt, ..self.describe_session(summary).await? });
            }
        }
        Ok(SearchResults { results, total, indexing })
    }

    pub(crate) async fn list_sessions(&self, filter: SessionListFilter) -> Result<SessionList, UserError> {
        let indexing = filter.search.is_some() && !self.indexer.update_index().await;
        let (entries, total) = self.store.read(move |tx| session_list::list_page(tx, &filter)).await?;
        let settings = self.settings.get();
        let describe_entry = |SessionListEntry { summary, first_prompt, attention, excerpt }| {
            let summary = self.queries.verify_handle(summary);
            ListedSession { attention, excerpt, ..ListedSession::new(&settings.acp, summary, first_prompt.as_deref()) }
        };
        Ok(SessionList { sessions: entries.into_iter().map(describe_entry).collect(), total, indexing })
    }

    async fn describe_session(&self, mut session: SessionSummary) -> Result<ListedSession, UserError> {
        let key = session.key.clone();
        let SessionDetails { first_prompt, thread, channel } =
            self.store.read(move |tx| session_details::get_details(tx, &key)).await?;
        session.thread_url = session.thread.clone().or(thread).and_then(|thread| {
            let channel = channel.as_ref().unwrap_or(&thread.conversation_id);
            self.accounts.get_channel(&thread.account)?.get_thread_url(channel, &thread.conversation_id)
        });
        Ok(ListedSession::new(&self.settings.get().acp, session, first_prompt.as_deref()))
    }
}
