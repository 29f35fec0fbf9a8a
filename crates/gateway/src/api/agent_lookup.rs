//! Finds out whether a TCP connection comes from an agent's process. That takes a scan of every process, so the
//! connections that arrive during one scan share the next.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use threadbound_runtime::keeper;
use tokio::sync::{Mutex as AsyncMutex, oneshot};

use crate::common::tasks::lock;

/// The peer's address, and the listener's.
type Endpoints = (SocketAddr, SocketAddr);

#[derive(Default)]
pub(super) struct AgentLookup {
    pending_lookups: Mutex<Vec<(Endpoints, oneshot::Sender<bool>)>>,
    scan_lock: Arc<AsyncMutex<()>>,
}

impl AgentLookup {
    /// A scan that fails counts as `true`.
    pub(super) async fn is_agent_connection(&self, keepers_directory: PathBuf, endpoints: Endpoints) -> bool {
        let (sender, mut result) = oneshot::channel();
        lock(&self.pending_lookups).push((endpoints, sender));
        let scan_guard = tokio::select! {
            biased;
            is_agent = &mut result => return is_agent.unwrap_or(true),
            scan_guard = self.scan_lock.clone().lock_owned() => scan_guard,
        };
        let (connections, senders): (Vec<_>, Vec<_>) =
            std::mem::take(&mut *lock(&self.pending_lookups)).into_iter().unzip();
        tokio::task::spawn_blocking(move || {
            let classifications = keeper::classify_connections(&keepers_directory, &connections);
            for (sender, is_agent) in senders.into_iter().zip(classifications) {
                let _ = sender.send(is_agent);
            }
            drop(scan_guard);
        });
        result.await.unwrap_or(true)
    }
}
