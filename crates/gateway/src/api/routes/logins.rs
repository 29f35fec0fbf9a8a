//! Handlers that log an agent in. Their responses may hold a link or a code, so none is stored under an idempotency key.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::error::UserError;
use threadbound_core::id::AgentId;
use threadbound_core::login::no_login_error;
use threadbound_core::request::Principal;
use tokio::time::timeout;

use crate::api::error::ApiResult;
use crate::api::extract::Body;
use crate::api::wire::{LoginBody, LoginCodeBody, LoginProgress};
use crate::requests::{LoginState, LoginStep, Logins};

/// How long one request waits for a login to finish.
const POLL_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(new)]
pub(crate) struct LoginRoutes {
    logins: Arc<Logins>,
}

impl LoginRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/logins", post(start_login))
            .route("/v1/logins/finish", post(finish_login))
            .with_state(Arc::new(self))
    }

    /// Waits until the login has a link or has finished. With `poll_timeout`, waits up to that long for the latter.
    async fn wait_for_progress(&self, agent: AgentId, poll_timeout: Duration) -> Result<LoginProgress, UserError> {
        let mut states = self.logins.watch_state(&Principal::operator(), &agent).ok_or_else(no_login_error)?;
        drop(states.wait_for(|state| !matches!(state, LoginState::Starting)).await);
        let wait_until_finished =
            async { drop(states.wait_for(|state| matches!(state, LoginState::Finished(_))).await) };
        let _ = timeout(poll_timeout, wait_until_finished).await;
        let state = states.borrow().clone();
        let (is_done, url, accepts_code, text) = match state {
            LoginState::Starting => return Err(no_login_error()),
            LoginState::Waiting(prompt) => (false, Some(prompt.url), prompt.accepts_code, prompt.message),
            LoginState::Finished(result) => (true, None, false, result?),
        };
        Ok(LoginProgress { agent, is_done, url, accepts_code, text })
    }
}

/// Start an agent's login
///
/// Responds once the agent has named a URL for a user to open, or has logged in without one. It replaces an unfinished
/// login of that agent.
#[utoipa::path(post, path = "/v1/logins", request_body = Option<LoginBody>,
    responses((status = OK, description = "The login's progress", body = LoginProgress)))]
async fn start_login(State(routes): State<Arc<LoginRoutes>>, Body(body): Body<LoginBody>) -> ApiResult<LoginProgress> {
    let agent = Box::new(routes.logins.resolve_agent(body.agent).await?);
    let id = agent.id.clone();
    routes.logins.execute_step(&Principal::operator(), None, LoginStep::Start { agent, method: body.method });
    Ok(Json(routes.wait_for_progress(id, Duration::ZERO).await?))
}

/// Wait for an agent's login to finish
///
/// Passes `code` to the agent, if it is given. Responds within 20 seconds: repeat the request, without the code, until
/// `done` is true.
#[utoipa::path(post, path = "/v1/logins/finish", request_body = LoginCodeBody,
    responses((status = OK, description = "The login's progress", body = LoginProgress)))]
async fn finish_login(
    State(routes): State<Arc<LoginRoutes>>,
    Body(body): Body<LoginCodeBody>,
) -> ApiResult<LoginProgress> {
    let (operator, agent) = (Principal::operator(), routes.logins.resolve_agent(Some(body.agent)).await?.id);
    if let Some(code) = &body.code {
        routes.logins.execute_step(&operator, None, routes.logins.plan_code(&operator, Some(agent.as_str()), code)?);
    }
    Ok(Json(routes.wait_for_progress(agent, POLL_TIMEOUT).await?))
}
