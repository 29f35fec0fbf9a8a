//! Finds sessions, and reads their summaries.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_core::access::policy;
use threadbound_core::access::visibility::{check_session_visible, get_owner_filter};
use threadbound_core::command::SessionSelector;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::request::{Principal, RequestContext};
use threadbound_core::text;
use threadbound_core::view::SessionSummary;
use threadbound_core::workspace::changes::Changes;
use threadbound_runtime::Registry;
use threadbound_store::Store;
use threadbound_store::tables::sessions::{self, ListFilter};
use threadbound_store::tables::{activity, reopening};
use tokio::time::{Instant, timeout_at};

use crate::session::CommitSubscribers;

const JOB_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(new)]
pub(crate) struct SessionQueries {
    store: Store,
    backends: Registry,
    subscribers: Arc<CommitSubscribers>,
}

impl SessionQueries {
    pub(super) async fn resolve_target(
        &self,
        bound_session: Option<&SessionKey>,
        target: SessionSelector,
    ) -> Result<SessionKey, UserError> {
        match target {
            Some(name) => self.find_session(&name).await,
            None => bound_session.cloned().ok_or_else(policy::no_bound_session_error),
        }
    }

    /// The session that last had the thread of `request`.
    pub(super) async fn find_last_session(&self, request: &RequestContext) -> Result<SessionKey, UserError> {
        let fix = "Name it: `/acp reopen SESSION`. `threadbound sessions --all` lists the closed sessions.";
        let not_found_error = || UserError::new(Code::SessionNotFound, "No session was closed here recently.", fix);
        let conversation =
            request.require_bindable_origin().map_err(|_| not_found_error())?.destination.conversation.clone();
        self.store.read(move |tx| reopening::find_last_session(tx, &conversation)).await?.ok_or_else(not_found_error)
    }

    /// Finds a session by key, label or unique key prefix.
    pub(crate) async fn find_session(&self, name: &str) -> Result<SessionKey, UserError> {
        let (owned_name, quoted_name) = (name.to_owned(), text::format_inline_code(&text::truncate(name, 80)));
        let mut keys = self.store.read(move |tx| sessions::find_matching(tx, &owned_name)).await?;
        match keys.len() {
            1 if !name.is_empty() => Ok(keys.remove(0)),
            0 | 1 => Err(session_not_found_error(&quoted_name)),
            _ => {
                let cause = format!("{quoted_name} is a prefix of several session keys.");
                Err(UserError::new(Code::SessionNotFound, cause, "Use a longer prefix."))
            }
        }
    }

    pub(super) async fn find_turn_changes(&self, run: RunId) -> Result<Option<Changes>, UserError> {
        Ok(self.store.read(move |tx| activity::find_turn_changes(tx, &run)).await?)
    }

    pub(crate) async fn get_summary(&self, key: SessionKey) -> Result<SessionSummary, UserError> {
        let quoted_name = text::format_inline_code(key.as_str());
        self.store
            .read(move |tx| sessions::get_summary(tx, &key))
            .await?
            .ok_or_else(|| session_not_found_error(&quoted_name))
    }

    pub(crate) async fn list_visible_sessions(
        &self,
        requester: &Principal,
        max_count: usize,
    ) -> Result<Vec<SessionSummary>, UserError> {
        let listing = ListFilter { owner: get_owner_filter(requester), limit: max_count, ..ListFilter::default() };
        let sessions = self.store.read(move |tx| sessions::list(tx, &listing)).await?;
        Ok(sessions.into_iter().map(|session| self.verify_handle(session)).collect())
    }

    /// Shows a session as failed if its backend cannot decode its handle. The store checks all other columns.
    pub(crate) fn verify_handle(&self, session: SessionSummary) -> SessionSummary {
        match &session.handle {
            Some(handle) if !self.backends.can_decode(&session.backend, handle) => {
                sessions::mark_undecodable(session, sessions::HANDLE_COLUMN)
            }
            _ => session,
        }
    }

    pub(super) async fn get_visible_session(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        key: SessionKey,
    ) -> Result<SessionSummary, UserError> {
        let session = self.get_summary(key).await?;
        if !session.profile.has_co_owner(&request.requester.id()) {
            check_session_visible(&request.requester, &session.owner, bound_session == Some(&session.key))?;
        }
        Ok(session)
    }

    /// Returns the session's summary once its git jobs have finished, or after [`JOB_TIMEOUT`].
    pub(super) async fn wait_for_jobs(&self, session: &SessionKey) -> Result<SessionSummary, UserError> {
        let has_no_jobs = |summary: &SessionSummary| {
            summary.profile.checkout.as_ref().is_none_or(|checkout| !checkout.snapshot_pending)
        };
        self.wait_for_session(session, JOB_TIMEOUT, has_no_jobs).await
    }

    /// Returns the session's summary once `condition` holds, or the latest summary when `timeout` expires.
    pub(crate) async fn wait_for_session(
        &self,
        session: &SessionKey,
        timeout: Duration,
        condition: impl Fn(&SessionSummary) -> bool,
    ) -> Result<SessionSummary, UserError> {
        let (mut commits, deadline) = (self.subscribers.subscribe(session), Instant::now() + timeout);
        loop {
            let summary = self.get_summary(session.clone()).await?;
            if condition(&summary) || timeout_at(deadline, commits.changed()).await.is_err() {
                return Ok(summary);
            }
        }
    }
}

fn session_not_found_error(quoted_name: &str) -> UserError {
    let fix = "List the sessions with `/acp sessions` in chat, or with `threadbound sessions`.";
    UserError::new(Code::SessionNotFound, format!("There is no session {quoted_name}."), fix)
}
