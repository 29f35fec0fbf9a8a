//! The keeper's handle on its proxy, which runs on a thread of its own.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::{FdFlags, fcntl_setfd};
use threadbound_core::network::{Endpoint, HostRules, ProxyPolicy};

use super::gate::Gate;
use super::handoff::{MAX_LISTENERS, receive_listeners};
use super::init::{InitSpec, SUBCOMMAND};
use super::server::Server;
use super::upstream::{Upstream, is_proxy_variable};
use crate::os;

/// Each runs one DNS lookup.
const MAX_BLOCKING_THREADS: usize = 16;

pub(crate) struct Proxy {
    gate: Arc<Gate>,
    /// Becomes readable when the set of waiting hosts changes.
    changes: UnixStream,
}

/// What the sandbox must run instead of the agent's own command. Drop it after the spawn.
pub(crate) struct InitCommand {
    pub program: PathBuf,
    pub args: Vec<String>,
    _channel: UnixStream,
}

impl Proxy {
    /// Removes the upstream proxy from the agent's `env`, since its URL may hold a password.
    pub(crate) fn start(
        policy: ProxyPolicy,
        agent_program: &Path,
        agent_args: &[String],
        env: &mut BTreeMap<String, String>,
    ) -> io::Result<(Self, InitCommand)> {
        let upstream = Upstream::from_env(env).map_err(io::Error::other)?;
        env.retain(|name, _| !is_proxy_variable(name));
        let ((channel, init_channel), (changes, notifier)) = (UnixStream::pair()?, UnixStream::pair()?);
        fcntl_setfd(&init_channel, FdFlags::empty())?;
        changes.set_nonblocking(true)?;
        notifier.set_nonblocking(true)?;
        let forwards = list_forwards(&policy);
        let spec =
            InitSpec { channel: init_channel.as_raw_fd(), forwarded_addresses: forwards.keys().copied().collect() };
        let mut args = vec![SUBCOMMAND.into(), serde_json::to_string(&spec)?, agent_program.display().to_string()];
        args.extend_from_slice(agent_args);
        // If the socket is full, it is already readable.
        let gate = Arc::new(Gate::new(policy, move || drop((&notifier).write(&[0]))));
        let server = Server::new(gate.clone(), upstream);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .build()?;
        // If the thread fails, its sockets close and the agent has no network.
        std::thread::Builder::new().spawn(move || runtime.block_on(serve_sandbox(channel, server, forwards)))?;
        Ok((Self { gate, changes }, InitCommand { program: os::get_current_exe()?, args, _channel: init_channel }))
    }

    pub(crate) fn set_rules(&self, rules: HostRules) {
        self.gate.set_rules(rules);
    }

    /// The descriptor is not readable again until the result changes.
    pub(crate) fn read_waiting_hosts(&self) -> Vec<Endpoint> {
        while matches!((&self.changes).read(&mut [0; 64]), Ok(1..)) {}
        self.gate.list_waiting()
    }
}

impl AsFd for Proxy {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changes.as_fd()
    }
}

/// Maps addresses in the sandbox to the endpoints on the host's loopback that they stand for.
fn list_forwards(policy: &ProxyPolicy) -> BTreeMap<SocketAddr, Endpoint> {
    let forwards = policy.list_loopback_endpoints().into_iter().flat_map(|endpoint| {
        let addresses = endpoint.host.resolve_statically().into_iter().flatten();
        addresses.map(move |address| (SocketAddr::new(address, endpoint.port), endpoint.clone()))
    });
    forwards.take(MAX_LISTENERS - 1).collect()
}

async fn serve_sandbox(
    channel: UnixStream,
    server: Arc<Server>,
    forwards: BTreeMap<SocketAddr, Endpoint>,
) -> io::Result<()> {
    // Blocking is harmless here, since no other task exists yet.
    for listener in receive_listeners(channel)? {
        let forward_to = forwards.get(&listener.local_addr()?).cloned();
        listener.set_nonblocking(true)?;
        tokio::spawn(server.clone().accept_connections(tokio::net::TcpListener::from_std(listener)?, forward_to));
    }
    std::future::pending().await
}
