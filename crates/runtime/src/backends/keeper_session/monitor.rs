//! Keeps a session's list of background processes current, by scanning its process tree between turns.

use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use threadbound_core::agent::AgentEvent;
use threadbound_core::text;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use super::protocol::Protocol;
use super::state::ProcessState;
use crate::keeper::{BackgroundProcess, ScanRules, find_background_processes};
use crate::os;
use crate::util::blocking;

/// After the agent's last output. A queued prompt waits longer than this, so there is a scan between any two turns.
const SCAN_DELAY: Duration = Duration::from_millis(100);
/// While there is a background process.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Monitor {
    /// The keeper's. A simulated keeper has no directory and no processes.
    directory: Option<PathBuf>,
    /// `None` while the last scan found nothing and the agent has been silent since.
    next_scan: Option<Instant>,
    /// [`os::read_last_pid`] at the start of the last scan between turns.
    last_scanned_pid: Option<u32>,
    job: Option<JoinHandle<Option<Vec<BackgroundProcess>>>>,
}

impl Monitor {
    pub(super) fn new(directory: Option<PathBuf>) -> Self {
        Self { directory, next_scan: Some(Instant::now() + SCAN_DELAY), last_scanned_pid: None, job: None }
    }

    pub(super) fn record_output(&mut self) {
        self.next_scan = Some(Instant::now() + SCAN_DELAY);
    }

    /// Returns when the list in `process` has changed. Cancel-safe.
    pub(super) async fn wait_for_change<P: Protocol>(&mut self, process: &mut ProcessState<P>) {
        // Once the agent is being stopped, the list records the processes that are stopped with it.
        while process.stop_mode.is_none() && needs_scan(process) {
            if self.job.is_none() {
                let Some(next_scan) = self.next_scan.filter(|_| self.directory.is_some()) else { break };
                sleep_until(next_scan).await;
                self.start_scan(process);
            }
            if self.finish_scan(process).await {
                return;
            }
        }
        pending().await
    }

    /// Updates the list before the agent is stopped.
    pub(super) async fn scan_now<P: Protocol>(&mut self, process: &mut ProcessState<P>) {
        if needs_scan(process) && (self.next_scan.is_some() || self.job.is_some()) {
            self.start_scan(process);
            self.finish_scan(process).await;
        }
    }

    fn start_scan<P: Protocol>(&mut self, process: &ProcessState<P>) {
        let rules = ScanRules { first_prompt: process.first_prompt_clock, host_argument: P::HOST_ARGUMENT };
        self.next_scan = None;
        let last_pid = os::read_last_pid().filter(|_| !process.client.is_in_turn());
        let is_unchanged = last_pid.is_some() && last_pid == self.last_scanned_pid;
        if is_unchanged && self.job.is_none() && process.background_processes.is_empty() {
            return;
        }
        self.last_scanned_pid = last_pid;
        self.job = self
            .directory
            .clone()
            .map(|directory| spawn_blocking(move || find_background_processes(&directory, rules)));
    }

    /// Returns whether the list changed.
    async fn finish_scan<P: Protocol>(&mut self, process: &mut ProcessState<P>) -> bool {
        let Some(job) = &mut self.job else { return false };
        let found = blocking::join(job).await;
        self.job = None;
        // Only a whole result between turns shows that no background process exists.
        if found.is_none() || process.client.is_in_turn() {
            self.last_scanned_pid = None;
        }
        let Some(mut found) = found else { return false };
        let known = &mut process.background_processes;
        // During a turn, a new process is most likely a tool that the agent waits for.
        if process.client.is_in_turn() {
            found.retain(|new| known.iter().any(|old| (old.pid, old.started) == (new.pid, new.started)));
        }
        if !found.is_empty() {
            self.next_scan.get_or_insert(Instant::now() + POLL_INTERVAL);
        }
        let is_changed = !found.iter().map(|process| process.pid).eq(known.iter().map(|process| process.pid));
        *known = found;
        is_changed
    }
}

fn needs_scan<P: Protocol>(process: &ProcessState<P>) -> bool {
    !process.background_processes.is_empty() || (process.last_prompt_frame > 0 && !process.client.is_in_turn())
}

/// The notice for `processes`, which were killed with their agent.
pub(super) fn build_stop_notice(processes: &[BackgroundProcess]) -> Option<AgentEvent> {
    let names: Vec<String> = processes.iter().map(|process| text::format_inline_code(&process.name)).collect();
    let (subject, object) = match names.len() {
        0 => return None,
        1 => ("A background process was", "it"),
        _ => ("Background processes were", "them"),
    };
    let names = names.join(", ");
    Some(AgentEvent::Notice(format!(
        "{subject} stopped with the agent: {names}. Ask it to restart {object} if needed."
    )))
}
