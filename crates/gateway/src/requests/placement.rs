//! Chooses a new session's node: the least loaded one on which the agent and the working directory resolve.

use threadbound_core::error::{Code, UserError};
use threadbound_core::fleet::no_fleet_error;
use threadbound_core::id::NodeId;
use threadbound_core::plan::spawn::uses_caller_cwd;

use super::plan::Plan;
use crate::fleet::{Fleet, FleetHandle, RpcCall, SpawnPlanRequest};
use crate::session::SpawnRequest;

/// `plan_locally` plans the session on this node.
pub(super) async fn place_session<F: Future<Output = Result<SpawnRequest, UserError>>>(
    fleet: &FleetHandle,
    mut plan_request: SpawnPlanRequest,
    plan_locally: impl Fn(SpawnPlanRequest) -> F,
) -> Result<Plan, UserError> {
    let Some(fleet) = fleet.get() else {
        return match plan_request.spawn.node {
            Some(_) => Err(no_fleet_error()),
            None => Ok(Plan::Spawn(None, Box::new(plan_locally(plan_request).await?))),
        };
    };
    let spawn = &plan_request.spawn;

    let requires_local_node =
        uses_caller_cwd(spawn, plan_request.cwd.as_deref()) && !fleet.node_config().shared_storage;
    let pinned_node = spawn.node.as_deref().or(requires_local_node.then(|| fleet.local_node().as_str()));
    fleet.refresh_node_load().await?;
    let candidates = fleet.membership().list_candidates(fleet.local_node(), pinned_node)?;
    if requires_local_node && !candidates.contains(fleet.local_node()) {
        plan_request.cwd = None;
    }
    let mut errors = Vec::new();
    for node in candidates {
        // Count the session immediately, or a burst of spawns would all pick the same node.
        fleet.adjust_session_count(&node, 1);
        let result = match node == *fleet.local_node() {
            true => plan_locally(plan_request.clone()).await,
            false => plan_remotely(fleet, &node, plan_request.clone()).await,
        };
        match result {
            Ok(spawn_request) => {
                return Ok(Plan::Spawn(Some(node).filter(|node| node != fleet.local_node()), Box::new(spawn_request)));
            }
            Err(error) if error.code == Code::StoreUnavailable => return Err(error),
            Err(error) => errors.push((node != *fleet.local_node(), error)),
        }
        fleet.adjust_session_count(&node, -1);
    }
    Err(errors.into_iter().min_by_key(|(is_remote, _)| *is_remote).map_or_else(no_fleet_error, |(_, error)| error))
}

pub(super) async fn plan_remotely(
    fleet: &Fleet,
    node: &NodeId,
    plan_request: SpawnPlanRequest,
) -> Result<SpawnRequest, UserError> {
    let request = plan_request.request.clone();
    let planned: Result<_, UserError> = fleet.call(node, RpcCall::PlanSpawn(Box::new(plan_request))).await?;
    planned.map(|(key, params)| SpawnRequest { key, params, request })
}
