//! Several harnesses as the nodes of one fleet: one Discord simulator, one database, and a directory for each node.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use threadbound_gateway::core::fleet::Membership;
use threadbound_gateway::store::admin::invariants;
use threadbound_gateway::store::fleet::nodes;
use threadbound_gateway::store::{Engine, Tx};

use super::{DiscordHarness, Signal};
use crate::discord::{Discord, Id};
use crate::postgres::{Database, Server, TcpProxy};
use crate::wait::wait_until;

/// Dereferences to its first node, whose harness can drive Discord whether or not that node is running.
pub struct Fleet<const N: usize> {
    pub nodes: [Node; N],
    pub database: Arc<Database>,
}

pub struct Node {
    pub name: String,
    harness: DiscordHarness,
}

impl<const N: usize> Fleet<N> {
    /// Its nodes are called `a`, `b` and so on. Nothing runs yet.
    pub fn new(binary: impl AsRef<Path>, server: &Arc<Server>) -> Self {
        let (discord, database) = (Arc::new(Discord::start()), Arc::new(server.create_database()));
        discord.update_settings(|settings| settings.rate_limits = false);
        let nodes = std::array::from_fn(|index| {
            let name = char::from(b'a' + index as u8).to_string();
            let harness = DiscordHarness::in_fleet(binary.as_ref(), &discord, &database);
            harness.configure("acp.controlPlane.node", &name);
            Node { name, harness }
        });
        Self { nodes, database }
    }

    pub fn configure_all(&self, key: &str, value: impl serde::Serialize) -> &Self {
        for node in &self.nodes {
            node.configure(key, &value);
        }
        self
    }

    /// Routes the database connection of `node` through a proxy that can be partitioned.
    pub fn start_proxy(&self, node: &Node) -> TcpProxy {
        let proxy = TcpProxy::start(self.database.server.port());
        node.configure("acp.controlPlane.url", self.database.url_with_port(proxy.port()));
        proxy
    }

    /// Starts all nodes. The first node gets the Discord role.
    #[track_caller]
    pub fn start(&self) {
        for node in &self.nodes {
            node.join_fleet();
            self.discord.wait_until(|state| state.is_bot_online());
        }
    }

    pub fn load_membership(&self) -> Membership {
        nodes::get_membership(&mut *self.database.connection()).unwrap()
    }

    pub fn get_node(&self, name: &str) -> &Node {
        self.nodes.iter().find(|node| node.name == name).expect("the fleet has such a node")
    }

    /// Waits until a node holds the Discord account, and returns it.
    #[track_caller]
    pub fn wait_for_discord_holder(&self) -> &Node {
        wait_until("a node holds Discord", || {
            Some(self.get_node(self.load_membership().find_role_holder("discord")?.name.as_str()))
        })
    }

    #[track_caller]
    pub fn wait_for_node_offline(&self, node: &Node) {
        wait_until("the node is offline", || self.load_membership().get_alive(&node.name.as_str().into()).is_none());
    }

    #[track_caller]
    pub fn wait_for_all_nodes(&self) {
        let count_alive =
            || self.load_membership().0.iter().filter(|node| node.is_alive && !node.is_lease_expired()).count();
        wait_until("every node is up", || count_alive() == N);
    }

    pub fn get_home_node(&self, thread: Id) -> &Node {
        let sql = format!(
            "SELECT home_node FROM acp_sessions JOIN acp_bindings USING (session_key) WHERE thread_id = '{thread}'"
        );
        self.get_node(&self.database.connection().query(&sql, &[]).unwrap()[0].take::<String>().unwrap())
    }

    #[track_caller]
    pub fn assert_invariants(&self) {
        let mut store = self.database.open();
        assert_eq!(store.begin_read().and_then(|()| invariants::check(&mut store)), Ok(Vec::new()));
    }
}

impl Node {
    /// Starts the node's gateway, and waits until it accepts requests.
    #[track_caller]
    pub fn join_fleet(&self) {
        let count_starts = || self.read_log().matches("The gateway is ready").count();
        let before = count_starts();
        self.spawn_gateway();
        wait_until("the node has joined", || count_starts() > before);
    }

    /// Waits for a gateway that was signalled to stop. Another node may keep the bot online.
    #[track_caller]
    pub fn wait_for_exit(&self) {
        self.wait_for_process_exit();
    }

    /// SIGTERM.
    #[track_caller]
    pub fn leave_fleet(&self) {
        self.signal_gateway(Signal::TERM);
        self.wait_for_process_exit();
    }

    /// SIGKILL. Another node may keep the bot online.
    #[track_caller]
    pub fn crash(&self) {
        self.signal_gateway(Signal::KILL);
        self.wait_for_process_exit();
    }
}

impl<const N: usize> Deref for Fleet<N> {
    type Target = DiscordHarness;

    fn deref(&self) -> &DiscordHarness {
        &self.nodes[0]
    }
}

impl Deref for Node {
    type Target = DiscordHarness;

    fn deref(&self) -> &DiscordHarness {
        &self.harness
    }
}
