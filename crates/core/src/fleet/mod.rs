//! Assigns sessions and roles to a fleet's nodes. The store decides by its own clock which leases are alive, and fences
//! the other nodes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, UserError};
use crate::id::NodeId;
use crate::text;

/// The role that runs schedules. Every other role is an account, whose holder connects to it and sends from it.
pub const SCHEDULER_ROLE: &str = "schedules";

/// One continuous lease of a node. Writes with an earlier term are rejected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    pub node: NodeId,
    pub epoch: i64,
}

/// The metadata that a node advertises.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
#[schema(as = Card)]
pub struct NodeInfo {
    pub version: String,
    /// Its `acp.maxConcurrentSessions`.
    pub capacity: usize,
    /// The roles that it can hold.
    #[serde(rename = "offers")]
    pub eligible_roles: Vec<String>,
    /// How long after its lease expires its keepers are guaranteed to have stopped their agents.
    pub agents_end_after_ms: u64,
    /// The agents that its config defines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub configured_agents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub name: NodeId,
    pub epoch: i64,
    /// Its lease term has not ended.
    #[serde(rename = "present")]
    pub is_alive: bool,
    /// How long ago its lease expired, or 0.
    #[serde(rename = "lapsedMs")]
    pub lease_expired_ms: u64,
    pub draining: bool,
    /// Its sessions that have an agent, or work to do.
    pub live_sessions: usize,
    /// The accounts that it is connected to, and `schedules` if it runs the scheduler.
    #[serde(rename = "duties")]
    pub roles: Vec<String>,
    #[serde(flatten)]
    pub info: NodeInfo,
}

/// The assignment of a session to nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The node that has its keeper and its files.
    pub home: NodeId,
    /// The node that runs its actor: its home, or a proxy node while the home is offline.
    pub node: NodeId,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Membership(pub Vec<Node>);

impl Assignment {
    pub fn at_home(home: &NodeId) -> Self {
        Self { home: home.clone(), node: home.clone() }
    }
}

impl Node {
    pub fn term(&self) -> Term {
        Term { node: self.name.clone(), epoch: self.epoch }
    }

    /// The lease has expired, but the store has not ended the term yet.
    pub fn is_lease_expired(&self) -> bool {
        self.is_alive && self.lease_expired_ms > 0
    }

    pub fn has_no_agents(&self) -> bool {
        !self.is_alive && self.lease_expired_ms > self.info.agents_end_after_ms
    }

    fn accepts_sessions(&self) -> bool {
        self.is_alive && !self.draining
    }
}

impl Membership {
    pub fn get(&self, name: &NodeId) -> Option<&Node> {
        self.0.iter().find(|node| node.name == *name)
    }

    pub fn get_alive(&self, name: &NodeId) -> Option<&Node> {
        self.get(name).filter(|node| node.is_alive)
    }

    pub fn find_role_holder(&self, role: &str) -> Option<&Node> {
        self.0.iter().find(|node| node.is_alive && node.roles.iter().any(|held| held == role))
    }

    /// A draining node holds a role only while no other node is eligible.
    pub fn should_hold_role(&self, local_node: &Node, role: &str) -> bool {
        let is_eligible = |node: &Node| node.info.eligible_roles.iter().any(|offered| offered == role);
        is_eligible(local_node)
            && (!local_node.draining || !self.0.iter().any(|other| other.accepts_sessions() && is_eligible(other)))
    }

    /// The unassigned roles that `local_node` should acquire.
    pub fn list_unassigned_roles(&self, local_node: &Node) -> Vec<String> {
        let should_acquire =
            |role: &&String| self.find_role_holder(role).is_none() && self.should_hold_role(local_node, role);
        local_node.info.eligible_roles.iter().filter(should_acquire).cloned().collect()
    }

    /// The nodes that accept new sessions, least loaded first. A tie prefers `local_node`, which saves a hop.
    fn list_by_load(&self, local_node: &NodeId) -> Vec<&Node> {
        let mut nodes: Vec<&Node> = self.0.iter().filter(|node| node.accepts_sessions()).collect();
        nodes
            .sort_by_key(|node| (node.live_sessions * 1_000_000 / node.info.capacity.max(1), node.name != *local_node));
        nodes
    }

    /// The nodes to offer a new session to, in order.
    pub fn list_candidates(&self, local_node: &NodeId, pinned: Option<&str>) -> Result<Vec<NodeId>, UserError> {
        let Some(name) = pinned else {
            let nodes: Vec<NodeId> = self.list_by_load(local_node).into_iter().map(|node| node.name.clone()).collect();
            let cause = "No node accepts new sessions: all are offline or draining.";
            let no_node_error = || {
                UserError::new(Code::BackendUnavailable, cause, "Start a node, or run `threadbound nodes resume NODE`.")
            };
            return if nodes.is_empty() { Err(no_node_error()) } else { Ok(nodes) };
        };
        let node = self.require_node(name)?;
        let (state, fix) = match (node.is_alive, node.draining) {
            (true, false) => return Ok(vec![node.name.clone()]),
            (true, true) => {
                ("draining", format!("Run `threadbound nodes resume {}`, or choose another node.", node.name))
            }
            (false, _) => ("offline", "Start its gateway, or choose another node.".into()),
        };
        Err(UserError::new(
            Code::BackendUnavailable,
            format!("Node `{}` is {state}, and does not accept new sessions.", node.name),
            fix,
        ))
    }

    pub fn require_node(&self, name: &str) -> Result<&Node, UserError> {
        self.0.iter().find(|node| node.name.as_str().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let names: Vec<String> = self.0.iter().map(|node| text::format_inline_code(node.name.as_str())).collect();
            let cause = format!("There is no node called {}.", text::format_inline_code(&text::truncate(name, 64)));
            UserError::new(Code::InvalidCommand, cause, format!("Choose from {}.", names.join(", ")))
        })
    }

    /// Computes a session's assignment from its `current` one. It leaves its home only if storage is `shared`, and only
    /// once no agent can be running there.
    pub fn compute_assignment(
        &self,
        local_node: &NodeId,
        current: Option<&Assignment>,
        has_agent: bool,
        shared: bool,
    ) -> Assignment {
        let Some(current) = current else { return Assignment::at_home(local_node) };
        let home = self.get(&current.home);
        let is_movable = shared && (!has_agent || home.is_none_or(Node::has_no_agents));
        let target = self
            .list_by_load(local_node)
            .first()
            .filter(|_| is_movable && !home.is_some_and(Node::accepts_sessions))
            .copied();
        match target {
            Some(other) => Assignment::at_home(&other.name),
            None if self.get_alive(&current.node).is_some() => current.clone(),
            None => Assignment { home: current.home.clone(), node: local_node.clone() },
        }
    }
}

pub fn no_fleet_error() -> UserError {
    let fix = "Several gateways can share a PostgreSQL store: see `acp.controlPlane.store`.";
    UserError::new(Code::UnsupportedControl, "This gateway is not part of a fleet, so there are no nodes.", fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_node(name: &str, live_sessions: usize) -> Node {
        let info = NodeInfo {
            capacity: 10,
            eligible_roles: vec!["discord".into()],
            agents_end_after_ms: 1000,
            ..NodeInfo::default()
        };
        let (lease_expired_ms, draining, roles) = Default::default();
        Node { name: name.into(), epoch: 1, is_alive: true, lease_expired_ms, draining, live_sessions, roles, info }
    }

    fn build_offline_node(name: &str, lease_expired_ms: u64) -> Node {
        Node { is_alive: false, lease_expired_ms, ..build_node(name, 0) }
    }

    fn compute_assignment_for_node_a(a: Node, has_agent: bool, shared: bool) -> (String, String) {
        let membership = Membership(vec![a, build_node("b", 5), build_node("c", 1)]);
        let Assignment { home, node } =
            membership.compute_assignment(&"b".into(), Some(&Assignment::at_home(&"a".into())), has_agent, shared);
        (home.to_string(), node.to_string())
    }

    #[test]
    fn a_proxy_node_holds_a_session_while_its_home_is_offline() {
        assert_eq!(
            compute_assignment_for_node_a(build_offline_node("a", u64::MAX), false, false),
            ("a".into(), "b".into())
        );
    }

    #[test]
    fn on_shared_storage_a_session_moves_only_once_it_can_have_no_agent() {
        assert_eq!(compute_assignment_for_node_a(build_offline_node("a", 1000), true, true), ("a".into(), "b".into()));
        assert_eq!(compute_assignment_for_node_a(build_offline_node("a", 1001), true, true), ("c".into(), "c".into()));
        assert_eq!(compute_assignment_for_node_a(build_offline_node("a", 1), false, true), ("c".into(), "c".into()));
    }

    #[test]
    fn a_draining_node_keeps_sessions_with_a_running_agent() {
        let draining = Node { draining: true, ..build_node("a", 0) };
        assert_eq!(compute_assignment_for_node_a(draining.clone(), true, true), ("a".into(), "a".into()));
        assert_eq!(compute_assignment_for_node_a(draining, false, true), ("c".into(), "c".into()));
        assert_eq!(compute_assignment_for_node_a(build_node("a", 9), false, true), ("a".into(), "a".into()));
    }

    #[test]
    fn load_is_weighed_against_capacity() {
        let big = Node { info: NodeInfo { capacity: 100, ..NodeInfo::default() }, ..build_node("big", 20) };
        let membership = Membership(vec![
            build_node("small", 3),
            big,
            build_offline_node("gone", 1),
            Node { draining: true, ..build_node("old", 0) },
        ]);
        assert_eq!(membership.list_candidates(&"small".into(), None).unwrap(), ["big".into(), "small".into()]);
    }

    #[test]
    fn a_draining_node_keeps_an_account_that_no_other_could_connect() {
        let draining = Node { draining: true, ..build_node("a", 0) };
        assert_eq!(
            Membership(vec![draining.clone(), build_offline_node("b", 1)]).list_unassigned_roles(&draining),
            ["discord"]
        );
        assert!(Membership(vec![draining.clone(), build_node("b", 0)]).list_unassigned_roles(&draining).is_empty());
    }
}
