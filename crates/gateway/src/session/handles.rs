//! The handles that a session's actor uses.

use std::sync::Arc;

use derive_new::new;
use threadbound_runtime::Registry;
use threadbound_store::Store;

use super::agent_slots::AgentSlots;
use super::committer::SessionCommitter;
use super::jobs::JobRunner;
use super::live_agents::LiveAgents;
use super::pull_request::OperationRunner;
use super::refetch::Refetcher;
use super::thread_creation::ThreadCreator;
use crate::common::clock::Clock;
use crate::common::metrics::Metrics;
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct ActorHandles {
    pub(super) store: Store,
    pub(super) clock: Clock,
    pub(super) settings: SettingsHandle,
    pub(super) backends: Registry,
    pub(super) metrics: Arc<Metrics>,
    pub(super) slots: Arc<AgentSlots>,
    pub(super) live_agents: Arc<LiveAgents>,
    pub(super) committer: Arc<SessionCommitter>,
    pub(super) jobs: Arc<JobRunner>,
    pub(super) threads: Arc<ThreadCreator>,
    pub(super) refetcher: Arc<Refetcher>,
    pub(super) operations: Arc<OperationRunner>,
}
