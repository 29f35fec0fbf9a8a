//! Handlers that start, control and close sessions. They use the same code path as chat commands, with the operator's
//! permissions.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{ConnectInfo, State};
use axum::routing::post;
use axum::{Extension, Json, Router};
use derive_new::new;
use sha2::{Digest, Sha256};
use threadbound_core::access::policy::check_channel_allowed;
use threadbound_core::command::{self, Spawn, ThreadMode};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::plan::spawn::SpawnContext;
use threadbound_core::request::{Action, Origin, RequestContext};
use threadbound_core::route::Route;
use threadbound_core::session::check_prompt_allowed;
use threadbound_core::view::{RequestResult, SessionState, SessionSummary};

use crate::api::auth::UnixPeer;
use crate::api::error::{ApiError, ApiResult};
use crate::api::extract::{Body, PathParam, RequestIdentity, SessionPath};
use crate::api::idempotency::Idempotency;
use crate::api::wire::{CancelBody, NewSession, PromptBody, TextBody, UploadedFile};
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::requests::{Eraser, FallbackStop, Plan, RequestPlanner, SessionQueries, SpawnPlanner};
use crate::settings::handle::SettingsHandle;

/// How long a close waits for the cleanup of its worktree, whose result it reports. Git runs at a low priority.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(new)]
pub(crate) struct SessionActionRoutes {
    clock: Clock,
    settings: SettingsHandle,
    accounts: Accounts,
    queries: Arc<SessionQueries>,
    spawns: Arc<SpawnPlanner>,
    planner: Arc<RequestPlanner>,
    eraser: Arc<Eraser>,
    fallback_stop: Arc<FallbackStop>,
    idempotency: Arc<Idempotency>,
}

impl SessionActionRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/sessions", post(spawn))
            .route("/v1/sessions/{session}/prompt", post(prompt))
            .route("/v1/sessions/{session}/steer", post(steer))
            .route("/v1/sessions/{session}/rename", post(rename))
            .route("/v1/sessions/{session}/messages", post(message))
            .route("/v1/sessions/{session}/cancel", post(cancel))
            .route("/v1/sessions/{session}/close", post(close))
            .route("/v1/sessions/{session}/sleep", post(sleep))
            .route("/v1/sessions/{session}/delete", post(delete))
            .with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for SessionActionRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

/// Start a session
///
/// The response is sent before the agent is ready and before any thread exists. The events `agent_ready` and `bound`
/// follow.
#[utoipa::path(post, path = "/v1/sessions", request_body = Option<NewSession>)]
async fn spawn(
    State(routes): State<Arc<SessionActionRoutes>>,
    local_peer: Option<Extension<ConnectInfo<UnixPeer>>>,
    key: RequestIdentity,
    Body(body): Body<NewSession>,
) -> ApiResult<RequestResult> {
    if !body.files.is_empty() && body.prompt.as_ref().is_none_or(|prompt| prompt.trim().is_empty()) {
        return Err(UserError::new(
            Code::InvalidCommand,
            "The files have no prompt.",
            "Say what the agent should do with them.",
        )
        .into());
    }
    let key = key.with_parameters(&body).with_files(body.files);
    let spawn = Spawn {
        agent: body.agent,
        mode: body.mode,
        thread: ThreadMode::Auto,
        project: body.project,
        worktree: body.worktree,
        base: body.base,
        branch: body.branch,
        start: Default::default(),
        cwd: body.cwd,
        label: body.label,
        node: body.node,
        model: body.model,
        timeout: body.timeout,
        permissions: body.permissions,
        pr: body.pr,
        issue: body.issue,
        prompt: body.prompt,
    };
    let (caller_cwd, to, agent_mode) = (body.caller_cwd, body.to, body.agent_mode);
    let settings = routes.settings.get();
    let plan = async |request: &RequestContext| {
        // In chat, the reply says that the session was created without its prompt. An API client would read that as
        // success, so validate first.
        if let Some(prompt_text) = &spawn.prompt
            && !prompt_text.trim().is_empty()
        {
            check_prompt_allowed(&settings.acp, prompt_text)?;
        }
        let origin = to.map(|to| resolve_origin(&routes, &to)).transpose()?;
        let caller_cwd = caller_cwd.filter(|_| spawn.cwd.is_none() && spawn.project.is_none());
        let has_project = |channel| settings.acp.projects.values().any(|project| project.channels.contains(channel));
        let (is_local, channel_has_project) =
            (local_peer.is_some(), origin.as_ref().map(|origin| has_project(&origin.conversation.id)));
        let default_cwd = match caller_cwd {
            Some(cwd) => {
                settings
                    .check_paths(move |settings| {
                        settings.workspace.resolve_caller_cwd(&cwd, is_local, channel_has_project)
                    })
                    .await?
            }
            None => None,
        };
        let spawn_context = SpawnContext { cwd: default_cwd, parent_link: None };
        let request = RequestContext { origin, ..request.clone() };
        let mut plan = routes.spawns.plan_spawn(&request, None, spawn, spawn_context).await?;
        if let (Plan::Spawn(_, spawn_request), Some(mode)) = (&mut plan, agent_mode) {
            spawn_request.params.profile.set_initial_mode(&request.requester, mode)?;
        }
        Ok(plan)
    };
    routes.idempotency.run_plan("api:spawn".into(), key, plan).await
}

/// Builds a synthetic origin in the channel `to`, which has the form `ACCOUNT:CHANNEL`.
fn resolve_origin(routes: &SessionActionRoutes, to: &str) -> Result<Origin, UserError> {
    let ((to, channel), settings) = (routes.accounts.resolve_channel(to)?, routes.settings.get());
    check_channel_allowed(&settings.account(&to.conversation.account), &channel)?;
    Ok(Origin::synthetic(to, channel, routes.clock.now()))
}

/// Send a prompt
///
/// The prompt is queued if a turn is running.
#[utoipa::path(post, path = "/v1/sessions/{session}/prompt", request_body = PromptBody)]
async fn prompt(
    State(routes): State<Arc<SessionActionRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(body): Body<PromptBody>,
) -> ApiResult<RequestResult> {
    send_prompt(&routes, "prompt", session, key, Action::Prompt(body.text), body.files).await
}

/// Steer a session
///
/// The text is added to the running turn if the agent supports that. Otherwise it interrupts the turn and runs next.
#[utoipa::path(post, path = "/v1/sessions/{session}/steer", request_body = PromptBody)]
async fn steer(
    State(routes): State<Arc<SessionActionRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(body): Body<PromptBody>,
) -> ApiResult<RequestResult> {
    send_prompt(&routes, "steer", session, key, Action::Steer(body.text), body.files).await
}

async fn send_prompt(
    routes: &SessionActionRoutes,
    operation: &str,
    session: SessionKey,
    key: RequestIdentity,
    action: Action,
    files: Vec<UploadedFile>,
) -> ApiResult<RequestResult> {
    let (scope, key) = (format!("api:{operation}:{session}"), key.with_parameters(&action).with_files(files));
    routes.idempotency.run_plan(scope, key, async |_| Ok(Plan::SendAction(session, action))).await
}

/// Set the title of a session and its thread
#[utoipa::path(post, path = "/v1/sessions/{session}/rename", request_body = TextBody)]
async fn rename(
    State(routes): State<Arc<SessionActionRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(body): Body<TextBody>,
) -> ApiResult<RequestResult> {
    routes.idempotency.send_request("rename", session, key, Action::Rename(body.text)).await
}

/// Send a command or a prompt, as typed in chat
#[utoipa::path(post, path = "/v1/sessions/{session}/messages", request_body = TextBody)]
async fn message(
    State(routes): State<Arc<SessionActionRoutes>>,
    SessionPath(session): SessionPath,
    key: RequestIdentity,
    Body(TextBody { text }): Body<TextBody>,
) -> ApiResult<RequestResult> {
    let key = key.with_parameters(&text);
    let plan = async |request: &RequestContext| {
        let mut route =
            command::parse(&text)?.map_or_else(|| Route::Prompt(session.clone(), text.clone()), Route::Command);
        routes.planner.resolve_agent_word(&mut route, &text);
        routes.planner.plan_request(request, Some(&session), route).await
    };
    routes.idempotency.run_plan(format!("api:message:{session}"), key, plan).await
}

/// Cancel a run
#[utoipa::path(post, path = "/v1/sessions/{session}/cancel", request_body = Option<CancelBody>)]
async fn cancel(
    State(routes): State<Arc<SessionActionRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
    Body(body): Body<CancelBody>,
) -> ApiResult<RequestResult> {
    request_stop(&routes, "cancel", &name, key, Action::Cancel(body.run))
        .await
        .map(|(_, request_result)| request_result)
}

/// Close a session
///
/// The response is sent once all of the session's processes have exited.
#[utoipa::path(post, path = "/v1/sessions/{session}/close")]
async fn close(
    State(routes): State<Arc<SessionActionRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    request_stop_and_wait(&routes, "close", &name, key, Action::Close).await
}

/// End a session's agent until its next prompt
#[utoipa::path(post, path = "/v1/sessions/{session}/sleep")]
async fn sleep(
    State(routes): State<Arc<SessionActionRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    request_stop_and_wait(&routes, "sleep", &name, key, Action::Sleep).await
}

/// Close a session and erase its history
#[utoipa::path(post, path = "/v1/sessions/{session}/delete")]
async fn delete(
    State(routes): State<Arc<SessionActionRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    // The session is looked up only for a new key, since a repeat comes after it is gone.
    let plan =
        async |_: &RequestContext| Ok(Plan::SendAction(routes.queries.find_session(&name).await?, Action::Delete));
    // The scope outlives the session, so it must not hold a label.
    let scope = format!("api:delete:{}", hex::encode(Sha256::digest(&name)));
    let Json(request_result) =
        stop_on_store_failure(&routes, &name, &Action::Delete, routes.idempotency.run_plan(scope, key, plan).await)
            .await?;
    let Some(session) = request_result.session.clone() else { return Ok(Json(request_result)) };
    let request_result = append_cleanup_summary(request_result, wait_for_agent_exit(&routes, &session).await.ok());
    let status = match (routes.eraser.erase(session.clone()).await?, routes.eraser.find_pending_node(session).await?) {
        (true, None) => "It is erased.".to_owned(),
        (true, Some(node)) => {
            format!("Its history is erased. Node `{node}` is offline, and erases its files when it returns.")
        }
        (false, _) => {
            "Its erasure continues, and finishes once its agent has ended and no other program is reading the store."
                .to_owned()
        }
    };
    Ok(Json(RequestResult { text: format!("{} {status}", request_result.text), ..request_result }))
}

async fn request_stop(
    routes: &SessionActionRoutes,
    operation: &str,
    name: &str,
    key: RequestIdentity,
    action: Action,
) -> Result<(SessionKey, Json<RequestResult>), ApiError> {
    let send_request = async {
        let session = routes.queries.find_session(name).await?;
        Ok((session.clone(), routes.idempotency.send_request(operation, session, key, action.clone()).await?))
    };
    stop_on_store_failure(routes, name, &action, send_request.await).await
}

/// If the store failed, even in the lookup of `name`, the agent is stopped anyway, or the error says that it was not.
async fn stop_on_store_failure<T>(
    routes: &SessionActionRoutes,
    name: &str,
    action: &Action,
    result: Result<T, ApiError>,
) -> Result<T, ApiError> {
    match result {
        Ok(value) => Ok(value),
        Err(ApiError(status, error)) => {
            Err(ApiError(status, routes.fallback_stop.stop_named_session(name, action, error).await))
        }
    }
}

async fn request_stop_and_wait(
    routes: &SessionActionRoutes,
    operation: &str,
    name: &str,
    key: RequestIdentity,
    action: Action,
) -> ApiResult<RequestResult> {
    let (session, Json(request_result)) = request_stop(routes, operation, name, key, action).await?;
    let session = wait_for_agent_exit(routes, &session).await?;
    let has_agent = session.has_process && session.active_run.is_none();
    let text =
        if has_agent { format!("{} Its agent has not exited yet.", request_result.text) } else { request_result.text };
    Ok(Json(append_cleanup_summary(RequestResult { text, ..request_result }, Some(session))))
}

fn append_cleanup_summary(request_result: RequestResult, session: Option<SessionSummary>) -> RequestResult {
    let Some(checkout) = session.and_then(|session| session.profile.checkout) else { return request_result };
    let Some(summary) = checkout.cleanup_summary else { return request_result };
    let close_note = checkout.worktree.map(|worktree| worktree.format_close_note()).unwrap_or_default();
    RequestResult { text: format!("{} {summary}", request_result.text.replace(&close_note, "")), ..request_result }
}

async fn wait_for_agent_exit(routes: &SessionActionRoutes, session: &SessionKey) -> Result<SessionSummary, UserError> {
    // A queued prompt may restart the agent immediately.
    let has_exited = |summary: &SessionSummary| !summary.has_process || summary.active_run.is_some();
    let timeout = routes.settings.get().acp.runtime.stop_timeout() * 3;
    let summary = routes.queries.wait_for_session(session, timeout, has_exited).await?;
    if summary.state != SessionState::Closed || summary.has_process {
        return Ok(summary);
    }
    let is_cleaned_up =
        |summary: &SessionSummary| summary.profile.checkout.as_ref().is_none_or(|checkout| !checkout.snapshot_pending);
    routes.queries.wait_for_session(session, CLEANUP_TIMEOUT, is_cleaned_up).await
}
