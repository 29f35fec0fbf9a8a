//! The first program in the sandbox. It opens the proxy's sockets there, and then replaces itself with the agent.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use serde::{Deserialize, Serialize};

use super::handoff::send_listeners;
use crate::os;

/// The first argument. An [`InitSpec`] follows, then the agent's program and its arguments.
pub(super) const SUBCOMMAND: &str = "egress-init";
const PROXY_VARIABLES: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
/// The agent's own servers.
const DIRECT_HOSTS: &str = "localhost,127.0.0.1,::1,0.0.0.0";

#[derive(Serialize, Deserialize)]
pub(super) struct InitSpec {
    /// An inherited socket, whose peer is the keeper.
    pub channel: RawFd,
    pub forwarded_addresses: Vec<SocketAddr>,
}

pub(crate) fn run_if_asked() {
    let mut args = env::args_os().skip(1);
    if args.next().is_some_and(|first| first == SUBCOMMAND)
        && let Some((spec, program)) = args.next().zip(args.next())
    {
        let Err(error) = exec_agent(spec.as_encoded_bytes(), Command::new(&program).args(args));
        eprintln!("Cannot run {} behind the sandbox's proxy: {error}", program.display());
        std::process::exit(126);
    }
}

fn exec_agent(spec: &[u8], agent: &mut Command) -> io::Result<Infallible> {
    let InitSpec { channel, forwarded_addresses } = serde_json::from_slice(spec)?;
    let channel = os::take_inherited_socket(channel)?;
    // A privileged port, or IPv6 on a system without it, cannot be bound. The proxy itself still reaches that endpoint.
    let mut listeners: Vec<_> = forwarded_addresses.iter().flat_map(TcpListener::bind).collect();
    let proxy_listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let proxy_url = format!("http://{}", proxy_listener.local_addr()?);
    listeners.insert(0, proxy_listener);
    send_listeners(channel, &listeners)?;
    os::restrict_socket_families()?;
    agent.envs(PROXY_VARIABLES.map(|name| (name, &proxy_url)));
    // Node's built-in clients ignore the other variables without the last one.
    agent.envs([("NO_PROXY", DIRECT_HOSTS), ("no_proxy", DIRECT_HOSTS), ("NODE_USE_ENV_PROXY", "1")]);
    Err(agent.exec())
}
