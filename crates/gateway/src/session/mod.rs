//! One task owns each active session: receive, decide, commit, apply effects. It never blocks on a turn or a platform,
//! so a cancel is always processed. If a commit fails, it discards its state and reloads from the store.

mod account_node;
mod actor;
mod agent_slots;
mod commit_subscribers;
mod committer;
mod handles;
mod jobs;
mod live_agents;
mod log;
mod message;
mod project_jobs;
mod pull_request;
mod quarantine;
mod refetch;
mod registry;
mod sandboxed_command;
mod shutdown;
mod snapshot_sweep;
mod spool_recovery;
mod supervisor;
mod thread_creation;
mod thread_transfer;
mod warm_pool;
mod warm_worktrees;

pub(crate) use actor::MAINTENANCE_INTERVAL;
pub(crate) use agent_slots::AgentSlots;
pub(crate) use commit_subscribers::CommitSubscribers;
pub(crate) use committer::SessionCommitter;
pub(crate) use handles::ActorHandles;
pub(crate) use jobs::JobRunner;
pub(crate) use live_agents::LiveAgents;
pub(crate) use message::{CommittedResult, ForwardedRequest, NotCommitted, SpawnRequest};
pub(crate) use pull_request::OperationRunner;
pub(crate) use refetch::Refetcher;
pub(crate) use registry::ActorRegistry;
pub use shutdown::stop_agents;
pub(crate) use shutdown::{Shutdown, stop_keepers};
pub(crate) use snapshot_sweep::sweep_snapshots;
pub(crate) use spool_recovery::SpoolRecovery;
pub(crate) use supervisor::Supervisor;
pub(crate) use thread_creation::ThreadCreator;
pub(crate) use thread_transfer::ThreadTransfer;
pub(crate) use warm_pool::WarmPool;
pub(crate) use warm_worktrees::WarmWorktrees;
