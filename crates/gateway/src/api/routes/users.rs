//! The routes for the users whom an admin allowed.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::command::{MemberCommand, UserArgument};
use threadbound_core::error::UserError;
use threadbound_core::view::RequestResult;

use crate::api::buffers::limit_concurrency;
use crate::api::error::ApiResult;
use crate::api::extract::{Body, RequestIdentity};
use crate::api::idempotency::Idempotency;
use crate::api::wire::{UserList, UserRequest};
use crate::requests::UserGrants;

#[derive(new)]
pub(crate) struct UserRoutes {
    grants: Arc<UserGrants>,
    idempotency: Arc<Idempotency>,
}

impl UserRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/users", limit_concurrency(get(list_users)))
            .route("/v1/users/allow", post(allow_user))
            .route("/v1/users/remove", post(remove_user))
            .with_state(Arc::new(self))
    }

    async fn run_command(&self, scope: &str, key: RequestIdentity, command: MemberCommand) -> ApiResult<RequestResult> {
        self.idempotency
            .run_plan(scope.into(), key, async |request| self.grants.plan_command(request, command).await)
            .await
    }
}

/// List the users whom an admin allowed
///
/// The users of the config are not included.
#[utoipa::path(get, path = "/v1/users", operation_id = "list_users",
    responses((status = OK, description = "All stored grants", body = UserList)))]
async fn list_users(State(routes): State<Arc<UserRoutes>>) -> ApiResult<UserList> {
    Ok(Json(UserList { users: routes.grants.list_grants().await.map_err(UserError::from)? }))
}

/// Allow a user to use a bot
///
/// The user can then run code on the host, but is not an admin.
#[utoipa::path(post, path = "/v1/users/allow", operation_id = "allow_user", request_body = UserRequest)]
async fn allow_user(
    State(routes): State<Arc<UserRoutes>>,
    key: RequestIdentity,
    Body(UserRequest { user }): Body<UserRequest>,
) -> ApiResult<RequestResult> {
    let key = key.with_parameters(&user);
    routes.run_command("api:users:allow", key, MemberCommand::Add(UserArgument { id: user, name: String::new() })).await
}

/// Remove a user whom an admin allowed
#[utoipa::path(post, path = "/v1/users/remove", operation_id = "remove_user", request_body = UserRequest)]
async fn remove_user(
    State(routes): State<Arc<UserRoutes>>,
    key: RequestIdentity,
    Body(UserRequest { user }): Body<UserRequest>,
) -> ApiResult<RequestResult> {
    let key = key.with_parameters(&user);
    routes
        .run_command("api:users:remove", key, MemberCommand::Remove(UserArgument { id: user, name: String::new() }))
        .await
}
