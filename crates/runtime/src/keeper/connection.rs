//! A backend's interface to a keeper, either a real process or a simulated one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use threadbound_core::network::{Endpoint, HostRules};
use tokio::sync::mpsc;

use crate::sandbox::SandboxSpec;

/// Identifies one launch of one agent: its socket, its spool and its positions. It is committed before the launch,
/// contains only ASCII letters, digits and `-`, and is never reused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Incarnation(pub String);

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The agent's complete environment, except for the variable that marks its process tree.
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    /// How long the agent keeps running after the last message from a gateway.
    pub grace_period: Duration,
    /// How long a graceful stop may take before it escalates to SIGKILL.
    pub stop_timeout: Duration,
    /// With `None` the agent runs unconfined.
    pub sandbox: Option<SandboxSpec>,
}

#[async_trait]
pub trait KeeperLauncher: Send + Sync {
    /// Reads the agent's output from byte `start_position`: from its keeper or, if that has exited, from its spool.
    /// With `launch`, first starts the keeper, unless this incarnation was ever started. Dropping the connection
    /// detaches.
    fn open_connection(
        &self,
        incarnation: &Incarnation,
        launch: Option<Launch>,
        start_position: u64,
    ) -> KeeperConnection;

    /// The directory of a real keeper, where the session may keep files until [`Self::discard_incarnation`]. It does no
    /// I/O.
    fn get_directory(&self, _incarnation: &Incarnation) -> Option<PathBuf> {
        None
    }

    /// Every incarnation that has a keeper or files.
    fn list_incarnations(&self) -> Vec<Incarnation>;

    /// Kills the remaining processes of `incarnation` and deletes its files.
    async fn discard_incarnation(&self, incarnation: &Incarnation);
}

/// If `events` closes before [`KeeperEvent::Exit`], the connection broke while the keeper was running: open it again.
pub struct KeeperConnection {
    pub requests: mpsc::UnboundedSender<KeeperRequest>,
    pub events: mpsc::Receiver<KeeperEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeeperRequest {
    /// Bytes for the agent's stdin, accepted atomically. `number` counts from 1, and a duplicate is dropped.
    Frame { number: u64, bytes: Vec<u8> },
    /// Output before this position is committed, and its space may be freed.
    Ack(u64),
    /// Only for a keeper that has reported [`KeeperEvent::WaitingHosts`].
    SetHostRules(HostRules),
    /// Close stdin once it is written, then SIGTERM the tree, then SIGKILL it.
    Stop,
    /// SIGKILL the keeper and its tree externally, for an unresponsive keeper.
    Kill,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeeperEvent {
    /// The next chunk of the agent's stdout, split at any byte, and the number of the last frame that the keeper
    /// accepted.
    Output { bytes: Vec<u8>, last_accepted_frame: u64 },
    /// The first event of a keeper that has a proxy. It is sent again whenever it changes.
    WaitingHosts(Vec<Endpoint>),
    /// Sent once, after all output written before the connection opened, and only if the agent was still running then.
    CaughtUp,
    /// The last event. All output has been delivered, and every process of the tree has exited.
    Exit(ExitInfo),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExitInfo {
    #[serde(rename = "cause")]
    pub reason: ExitReason,
    /// The agent's last lines of stderr.
    pub stderr: String,
    /// The last frame of which any byte was written to the agent, if that is known.
    #[serde(rename = "written")]
    pub last_written_frame: Option<u64>,
}

impl ExitInfo {
    pub(crate) fn spawn_failed(message: String) -> Self {
        Self { reason: ExitReason::SpawnFailed(message), stderr: String::new(), last_written_frame: Some(0) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitReason {
    Exited(i32),
    Signalled(i32),
    /// By [`KeeperRequest::Stop`].
    Stopped,
    /// By [`stop_agents`](super::stop_agents). A keeper never writes this itself.
    Cancelled,
    /// No gateway sent a message within the grace period.
    #[serde(rename = "abandoned")]
    GraceExpired,
    /// The program could not be run. Holds the system's error message.
    #[serde(rename = "unlaunched")]
    SpawnFailed(String),
    /// The keeper died or the machine restarted, so the output may be truncated.
    #[serde(rename = "lost")]
    KeeperLost,
}

/// Accepts each numbered frame once, even if a restarted gateway resends it.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameDeduplicator {
    last_accepted_frame: u64,
}

impl FrameDeduplicator {
    pub fn accept_frame(&mut self, number: u64) -> bool {
        let is_new = number > self.last_accepted_frame;
        self.last_accepted_frame = self.last_accepted_frame.max(number);
        is_new
    }

    pub fn last_accepted_frame(self) -> u64 {
        self.last_accepted_frame
    }
}
