//! A short-lived process of an agent, under a keeper so that it runs in its sandbox and leaves no descendant.

use threadbound_core::network::HostRules;

use crate::keeper::{
    ExitInfo, ExitReason, Incarnation, KeeperConnection, KeeperEvent, KeeperLauncher, KeeperRequest, Launch,
};

pub(super) struct LoginProcess {
    connection: KeeperConnection,
    frame_count: u64,
}

impl LoginProcess {
    pub(super) fn start(launcher: &dyn KeeperLauncher, name: &str, launch: Launch) -> Self {
        Self { connection: launcher.open_connection(&Incarnation(name.into()), Some(launch), 0), frame_count: 0 }
    }

    pub(super) fn write_input(&mut self, text: String) {
        self.frame_count += 1;
        // If the process has exited, the next read reports that.
        let _ = self.connection.requests.send(KeeperRequest::Frame { number: self.frame_count, bytes: text.into() });
    }

    /// Returns the next chunk of stdout, or how the process ended. Cancel-safe.
    pub(super) async fn read_output(&mut self) -> Result<Vec<u8>, ExitInfo> {
        loop {
            match self.connection.events.recv().await {
                Some(KeeperEvent::Output { bytes, .. }) => return Ok(bytes),
                Some(KeeperEvent::Exit(exit)) => return Err(exit),
                // No user can approve a host, so only the preset's own are reachable.
                Some(KeeperEvent::WaitingHosts(_)) => {
                    let _ = self.connection.requests.send(KeeperRequest::SetHostRules(HostRules::default()));
                }
                Some(KeeperEvent::CaughtUp) => {}
                None => {
                    return Err(ExitInfo {
                        reason: ExitReason::KeeperLost,
                        stderr: String::new(),
                        last_written_frame: None,
                    });
                }
            }
        }
    }
}

pub(super) fn describe_exit(exit: &ExitInfo) -> String {
    match &exit.reason {
        ExitReason::SpawnFailed(message) => message.clone(),
        _ if !exit.stderr.trim().is_empty() => exit.stderr.clone(),
        ExitReason::Exited(code) => format!("The agent exited with code {code}."),
        _ => "The agent was killed.".into(),
    }
}
