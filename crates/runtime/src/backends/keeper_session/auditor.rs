//! Audits what a sandboxed agent has written, after each turn and when it exits.

use std::future::pending;
use std::path::PathBuf;
use std::time::Duration;

use threadbound_core::agent::AgentEvent;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use crate::sandbox::Baseline;
use crate::util::blocking;

/// After the agent's last output. A queued prompt waits longer than this.
const AUDIT_DELAY: Duration = Duration::from_millis(100);

/// The new baseline, and a notice for each change.
type AuditResult = (Baseline, Vec<String>);

pub(super) struct Auditor {
    /// The keeper's. `None` for a simulated keeper, and once the agent is known to have no sandbox.
    directory: Option<PathBuf>,
    /// `None` until the first audit has loaded it.
    baseline: Option<Baseline>,
    /// The stored baseline predates a notice.
    is_unsaved: bool,
    due_at: Option<Instant>,
    job: Option<JoinHandle<Option<AuditResult>>>,
}

impl Auditor {
    pub(super) fn new(directory: Option<PathBuf>) -> Self {
        Self { directory, baseline: None, is_unsaved: false, due_at: Some(Instant::now()), job: None }
    }

    pub(super) fn record_output(&mut self) {
        // A running audit may have read the files too early.
        (self.due_at, self.job) = (Some(Instant::now() + AUDIT_DELAY), None);
    }

    /// Returns once an audit has found a change. Cancel-safe.
    pub(super) async fn wait_for_notices(&mut self) -> Vec<AgentEvent> {
        if let Some(due_at) = self.due_at.filter(|_| self.directory.is_some()) {
            sleep_until(due_at).await;
            let notices = self.audit_now().await;
            if !notices.is_empty() {
                return notices;
            }
        }
        pending().await
    }

    /// Cancel-safe.
    pub(super) async fn audit_now(&mut self) -> Vec<AgentEvent> {
        let Some(directory) = self.directory.clone() else { return Vec::new() };
        let baseline = self.baseline.clone();
        let audit = move || {
            let mut baseline = baseline.or_else(|| Baseline::load(&directory))?;
            let notices = baseline.audit();
            Some((baseline, notices))
        };
        let result = blocking::join(self.job.get_or_insert_with(|| spawn_blocking(audit))).await;
        (self.due_at, self.job) = (None, None);
        let Some((baseline, notices)) = result else {
            self.directory = None;
            return Vec::new();
        };
        self.baseline = Some(baseline);
        self.is_unsaved |= !notices.is_empty();
        notices.into_iter().map(AgentEvent::Notice).collect()
    }

    /// Call this after a commit. If the gateway is killed before it, the next one reports the changes.
    pub(super) fn save_baseline(&mut self) {
        if std::mem::take(&mut self.is_unsaved)
            && let Some((baseline, directory)) = self.baseline.clone().zip(self.directory.clone())
        {
            spawn_blocking(move || {
                if let Err(error) = baseline.save(&directory) {
                    tracing::warn!(%error, "cannot store the baseline of a sandbox's audit");
                }
            });
        }
    }
}
