//! `/focus`: gives a thread to another session. The thread's current session leaves only once the other one exists, has
//! a running agent if it is new, and may be moved. Both sessions then change in one commit.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_core::access::policy::{self, Operation};
use threadbound_core::command::{SessionSelector, Spawn};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::plan::spawn::SpawnContext;
use threadbound_core::request::focus::check_focus_allowed;
use threadbound_core::request::{Action, IdempotencyKey, Reply, RequestContext};
use threadbound_core::session::BindTarget;
use threadbound_core::view::{RequestResult, SessionState};
use threadbound_store::Store;
use threadbound_store::tables::{requests, sessions};

use super::plan::Plan;
use super::query::SessionQueries;
use super::router::SessionRouter;
use super::spawn::SpawnPlanner;
use crate::session::NotCommitted;
use crate::settings::handle::SettingsHandle;

/// A session enforces its own startup timeout. This one applies if its node goes offline.
const START_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(new)]
pub(crate) struct FocusPlanner {
    store: Store,
    settings: SettingsHandle,
    queries: Arc<SessionQueries>,
    spawns: Arc<SpawnPlanner>,
    router: Arc<SessionRouter>,
}

impl FocusPlanner {
    pub(super) async fn plan_focus(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        target: SessionSelector,
    ) -> Result<Plan, UserError> {
        let in_chat = request.origin.is_some();
        if in_chat {
            let (origin, settings) = (request.require_bindable_origin()?, self.settings.get());
            policy::check_enabled(
                &settings.acp,
                Operation::Bind(&settings.account(&origin.destination.conversation.account)),
            )?;
        }
        let current = bound_session.filter(|_| in_chat);
        let Some(name) = target.as_ref().filter(|name| !self.settings.get().catalog.has_agent(name)) else {
            // A new session would have neither the worktree nor the conversation.
            if let Some((agent, session)) = target.as_deref().zip(bound_session) {
                let session = self.queries.get_summary(session.clone()).await?;
                if session.state != SessionState::Closed && !session.agent.as_str().eq_ignore_ascii_case(agent) {
                    return Ok(Plan::SendAction(session.key, Action::SwitchAgent(agent.into())));
                }
            }
            return self.plan_focus_on_agent(request, current, target).await;
        };
        let session = self.queries.get_summary(self.queries.find_session(name).await?).await?;
        check_focus_allowed(&session, &request.requester, in_chat && bound_session != Some(&session.key))?;
        if !in_chat {
            let text = format!("Now talking to session `{}`.", session.key);
            let request_result = RequestResult { session: Some(session.key), after: session.last_seq, text, run: None };
            return Ok(Plan::Reply(Reply { result: request_result, ..Reply::default() }));
        }
        self.plan_transfer(current, session.key, false).await
    }

    /// A session that replaces another starts without a thread, under a key that a retry of the request finds again.
    async fn plan_focus_on_agent(
        &self,
        request: &RequestContext,
        current: Option<&SessionKey>,
        agent: Option<String>,
    ) -> Result<Plan, UserError> {
        let spawn_subrequest = create_subrequest(request, "spawn");
        let key = spawn_subrequest.key.clone();
        let request_result = match self.store.read(move |tx| requests::get_result(tx, &key)).await? {
            Some(stored_result) => stored_result?,
            None => {
                if let Some(current) = current {
                    let current = current.clone();
                    let stored = self.store.read(move |tx| sessions::load(tx, &current)).await?;
                    stored.map_or(Ok(()), |(session, _)| session.check_unfocus(request))?;
                }
                let spawn = Spawn { agent, ..Spawn::default() };
                let (node, mut spawn_request) =
                    match self.spawns.plan_spawn(request, None, spawn, SpawnContext::default()).await? {
                        Plan::Spawn(node, spawn_request) if current.is_some() => (node, spawn_request),
                        plan => return Ok(plan),
                    };
                (spawn_request.request, spawn_request.params.bind_target) = (spawn_subrequest, BindTarget::Unbound);
                self.router.spawn(node, *spawn_request).await.map_err(|NotCommitted(error)| error)??.result
            }
        };
        let session = request_result.session.ok_or_else(start_failed_error)?;
        let summary = self
            .queries
            .wait_for_session(&session, START_TIMEOUT, |summary| summary.state != SessionState::Creating)
            .await?;
        if matches!(summary.state, SessionState::Creating | SessionState::Closed) {
            close_unused_session(&self.router, request, &session).await;
            return Err(summary.last_error.unwrap_or_else(start_failed_error));
        }
        self.plan_transfer(current, session, true).await
    }

    async fn plan_transfer(
        &self,
        current: Option<&SessionKey>,
        target: SessionKey,
        is_target_new: bool,
    ) -> Result<Plan, UserError> {
        let Some(current) = current.filter(|current| **current != target) else {
            return Ok(Plan::SendAction(target, Action::Focus));
        };
        // The transfer reloads both actors, which would interrupt a git job and repeat it.
        for session in [current, &target] {
            self.queries.wait_for_jobs(session).await?;
        }
        Ok(Plan::TransferThread { current: current.clone(), target, is_target_new })
    }
}

/// Closes the session that was spawned for the focus request `request`. If that fails, it remains without a thread.
pub(super) async fn close_unused_session(router: &SessionRouter, request: &RequestContext, session: &SessionKey) {
    let _ = router.send_request(session, &create_subrequest(request, "close"), Action::Close).await;
}

/// A subrequest has its own key and advances no cursor, so the focus request is still replayed after a crash.
fn create_subrequest(request: &RequestContext, name: &str) -> RequestContext {
    let key = IdempotencyKey { scope: "focus".into(), key: format!("{}/{name}", request.key) };
    RequestContext::new(key, request.requester.clone(), None)
}

fn start_failed_error() -> UserError {
    UserError::new(Code::SessionInitFailed, "The new session did not start. This thread is unchanged.", "Try again.")
}
