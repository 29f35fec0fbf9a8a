//! The nodes of the fleet.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::fleet::{Node, no_fleet_error};
use threadbound_core::id::NodeId;
use threadbound_core::text::format_count;
use threadbound_core::view::RequestResult;
use threadbound_store::fleet::nodes;
use threadbound_store::{Store, StoreError, Tx};

use crate::api::error::ApiResult;
use crate::api::extract::{PathParam, RequestIdentity};
use crate::api::idempotency::Idempotency;
use crate::api::wire::NodeList;
use crate::fleet::{FleetHandle, Notice};

#[derive(new)]
pub(crate) struct NodeRoutes {
    store: Store,
    fleet: FleetHandle,
    idempotency: Arc<Idempotency>,
}

impl NodeRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/nodes", get(list_nodes))
            .route("/v1/nodes/{node}/drain", post(drain))
            .route("/v1/nodes/{node}/resume", post(resume))
            .route("/v1/nodes/{node}/forget", post(forget))
            .with_state(Arc::new(self))
    }
}

/// List the nodes of the fleet
///
/// The list is empty for a standalone gateway.
#[utoipa::path(get, path = "/v1/nodes", operation_id = "list_nodes",
    responses((status = OK, description = "All nodes", body = NodeList)))]
async fn list_nodes(State(routes): State<Arc<NodeRoutes>>) -> ApiResult<NodeList> {
    let nodes =
        if routes.fleet.get().is_some() { routes.store.read(nodes::get_membership).await?.0 } else { Vec::new() };
    Ok(Json(NodeList { nodes }))
}

/// Stop assigning sessions to a node, and move its accounts to another node
#[utoipa::path(post, path = "/v1/nodes/{node}/drain", params(("node" = String, Path)))]
async fn drain(
    State(routes): State<Arc<NodeRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    update_node(&routes, "drain", name, key, |tx, Node { name, live_sessions, .. }, _| {
        nodes::set_draining(tx, name, true)?;
        Ok(Ok(format!("Node `{name}` is draining. It has {}.", format_count(*live_sessions, "live session"))))
    })
    .await
}

/// Return a drained node to service
#[utoipa::path(post, path = "/v1/nodes/{node}/resume", params(("node" = String, Path)))]
async fn resume(
    State(routes): State<Arc<NodeRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    update_node(&routes, "resume", name, key, |tx, Node { name, .. }, _| {
        nodes::set_draining(tx, name, false).map(|()| Ok(format!("Node `{name}` is back in service.")))
    })
    .await
}

/// Remove a node that is permanently offline
///
/// Its sessions are reassigned to the node that receives this request.
#[utoipa::path(post, path = "/v1/nodes/{node}/forget", params(("node" = String, Path)))]
async fn forget(
    State(routes): State<Arc<NodeRoutes>>,
    PathParam(name): PathParam,
    key: RequestIdentity,
) -> ApiResult<RequestResult> {
    update_node(&routes, "forget", name, key, |tx, node, local_node| {
        let name = &node.name;
        if !node.has_no_agents() {
            let fix = "Stop its gateway, and wait for its `acp.runtime.detachGraceSeconds`.";
            return Ok(Err(UserError::new(Code::SessionBusy, format!("Node `{name}` may still have agents."), fix)));
        }
        let moved_sessions = format_count(nodes::remove_node(tx, name, local_node)?, "session");
        Ok(Ok(format!("Node `{name}` is forgotten, and node `{local_node}` has taken over {moved_sessions}.")))
    })
    .await
}

/// `update` receives the node called `name`, and the id of the local node.
async fn update_node(
    routes: &NodeRoutes,
    operation: &str,
    name: String,
    key: RequestIdentity,
    update: impl FnOnce(&mut dyn Tx, &Node, &NodeId) -> Result<Result<String, UserError>, StoreError> + Send + 'static,
) -> ApiResult<RequestResult> {
    let fleet = routes.fleet.get().ok_or_else(no_fleet_error)?;
    let local_node = fleet.local_node().clone();
    let transaction = routes.idempotency.run_write(format!("api:{operation}:{name}"), key, move |tx| {
        let text = match nodes::get_membership(tx)?.require_node(&name) {
            Ok(node) => update(tx, node, &local_node)?,
            Err(error) => Err(error),
        };
        let membership = nodes::get_membership(tx)?;
        Ok(text.map(|text| (text, membership)))
    });
    let (request_result, membership) = transaction.await?;
    if let Some(membership) = membership {
        fleet.set_membership(membership);
    }
    fleet.broadcast(Notice::Membership);
    Ok(Json(request_result))
}
