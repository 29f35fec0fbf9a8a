//! Finds the peers of TCP connections in the output of `lsof`. macOS ships it, and `libc` does not declare the
//! structures from which it reads them.

use std::net::SocketAddr;

/// Lists a line `pPID` per process, and then a line `nLOCAL->REMOTE` for each of its connections.
#[cfg(target_os = "macos")]
pub(super) const ARGUMENTS: [&str; 5] = ["-nP", "-w", "-iTCP", "-sTCP:ESTABLISHED", "-Fpn"];

/// Compares only ports, since one address has several spellings. A connection whose local end is not listed is `None`.
pub(super) fn find_peers(listing: &str, connections: &[(SocketAddr, SocketAddr)]) -> Vec<Option<Vec<u32>>> {
    let parse_port = |address: &str| address.rsplit(':').next()?.parse::<u16>().ok();
    let (mut sockets, mut pid) = (Vec::new(), None);
    for line in listing.lines() {
        if let Some(digits) = line.strip_prefix('p') {
            pid = digits.parse::<u32>().ok();
        } else if let Some((local, remote)) = line.strip_prefix('n').and_then(|name| name.split_once("->")) {
            sockets.extend(pid.zip(parse_port(local).zip(parse_port(remote))));
        }
    }
    let list_holders = |local: &SocketAddr, remote: &SocketAddr| -> Vec<u32> {
        sockets.iter().filter(|(_, ports)| *ports == (local.port(), remote.port())).map(|(pid, _)| *pid).collect()
    };
    let find_holders = |(peer, local): &(SocketAddr, SocketAddr)| {
        (!list_holders(local, peer).is_empty()).then(|| list_holders(peer, local))
    };
    connections.iter().map(find_holders).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peer_is_local_remote_or_disconnected() {
        let listing = "p10\nf7\nn127.0.0.1:80->127.0.0.1:5001\nf8\nn[::1]:80->[::1]:5002\nf9\nn10.0.0.1:80->10.0.0.2:5003\n\
            p20\nf3\nn127.0.0.1:5001->127.0.0.1:80\np30\nf3\nn127.0.0.1:5001->127.0.0.1:80\nf4\nn[::1]:5002->[::1]:80\n";
        let build_address = |port: u16| SocketAddr::from(([127, 0, 0, 1], port));
        let connections = [5001, 5002, 5003, 5004].map(|port| (build_address(port), build_address(80)));

        assert_eq!(find_peers(listing, &connections), [Some(vec![20, 30]), Some(vec![30]), Some(vec![]), None]);
        assert_eq!(find_peers("", &connections), [None, None, None, None]);
    }
}
