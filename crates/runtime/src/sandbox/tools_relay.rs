//! Lets an agent that may create no Unix socket reach the tools socket, through a loopback port of its keeper. Each call
//! still needs the session's credential.

use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io, thread};

use crate::os::socket::SocketPath;

/// In the agent's temporary directory. Some agents give their MCP servers only a few variables, and `TMPDIR` is one.
const PORT_FILE: &str = "threadbound-tools-port";
const MAX_CONNECTIONS: usize = 32;

/// The relay runs until this process exits.
pub(super) fn start_relay(tools_socket: &Path, temporary_directory: &Path) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    fs::write(temporary_directory.join(PORT_FILE), listener.local_addr()?.port().to_string())?;
    let tools_socket = Arc::new(PathBuf::from(tools_socket));
    let accept_connections = move || {
        for client in listener.incoming().flatten().filter(|_| Arc::strong_count(&tools_socket) <= MAX_CONNECTIONS) {
            let tools_socket = tools_socket.clone();
            // If this fails, the connection closes and the client retries.
            let _ = thread::Builder::new().spawn(move || relay_connection(&client, &tools_socket));
        }
    };
    thread::Builder::new().spawn(accept_connections).map(drop)
}

fn relay_connection(client: &TcpStream, tools_socket: &Path) -> io::Result<()> {
    let gateway = &UnixStream::connect(SocketPath::new(tools_socket)?)?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || {
            let _ = io::copy(&mut { client }, &mut { gateway });
            gateway.shutdown(Shutdown::Write)
        })?;
        let _ = io::copy(&mut { gateway }, &mut { client });
        client.shutdown(Shutdown::Both)
    })
}

/// For a process in a sandbox: the address that replaces the tools socket, if its keeper has a relay.
pub fn find_tools_relay() -> Option<SocketAddr> {
    env::var_os("TMPDIR")
        .map(|directory| Path::new(&directory).join(PORT_FILE))
        .and_then(|file| Some((Ipv4Addr::LOCALHOST, fs::read_to_string(file).ok()?.parse().ok()?).into()))
}
