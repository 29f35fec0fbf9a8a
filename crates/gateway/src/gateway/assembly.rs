//! Creates every component, gives each the handles that it uses, and starts them from the state in the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use threadbound_channels::Channel;
use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::error::UserError;
use threadbound_core::id::AccountId;
use threadbound_core::session::Input;
use threadbound_runtime::Registry;
use threadbound_store::Store;
use tokio::sync::{mpsc, watch};

use crate::attachments::storage::AttachmentStore;
use crate::background::heartbeat::Heartbeat;
use crate::background::incoming::IncomingHandler;
use crate::background::maintenance::Maintenance;
use crate::background::node::{NodeRunner, release_roles};
use crate::background::outage_cancel::OutageCanceller;
use crate::background::roles::Roles;
use crate::background::scheduler::Scheduler;
use crate::background::startup::Startup;
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::metrics::Metrics;
use crate::common::notifier::Notifier;
use crate::common::panic_flag::PanicFlag;
use crate::common::tasks::Tasks;
use crate::doctor::Doctor;
use crate::fleet::{Fleet, FleetHandle, NodeConfig};
use crate::inbox::{InboxRunner, SessionNotifier, Suggester, WorkerHandles};
use crate::outbox::Outbox;
use crate::outbox::blobs::Blobs;
use crate::outbox::committer::Committer;
use crate::requests::{
    ActionResolver, DelegationPlanner, Delegator, DiffReader, Eraser, FallbackStop, FocusPlanner, ForkPlanner,
    HistoryPlanner, HostPlanner, Logins, ReadCommands, RequestExecutor, RequestPlanner, ResultCommitter, RpcHandler,
    SchedulePlanner, SearchIndexer, SessionFinder, SessionQueries, SessionRouter, SpawnPlanner, UsageReader,
    UserGrants,
};
use crate::session::{
    ActorHandles, ActorRegistry, AgentSlots, CommitSubscribers, ForwardedRequest, JobRunner, LiveAgents,
    OperationRunner, Refetcher, SessionCommitter, SpoolRecovery, Supervisor, ThreadCreator, ThreadTransfer, WarmPool,
    WarmWorktrees,
};
use crate::settings::Settings;
use crate::settings::handle::SettingsHandle;

/// All of an [`Assembly`]'s I/O goes through these, so a simulation can run all of it.
pub struct Dependencies {
    pub store: Store,
    pub clock: Clock,
    pub settings: Settings,
    pub registry: Registry,
    pub channels: BTreeMap<AccountId, Arc<dyn Channel>>,
    /// `None` for a standalone gateway.
    pub node_config: Option<NodeConfig>,
}

/// A running gateway without its API. Dropping it is equivalent to a crash, which is always safe: turns keep running
/// under their keepers.
pub struct Assembly {
    pub(super) store: Store,
    pub(super) clock: Clock,
    pub(super) settings: SettingsHandle,
    pub(super) accounts: Accounts,
    pub(super) metrics: Arc<Metrics>,
    pub(super) fleet: FleetHandle,
    pub(super) panic_flag: PanicFlag,
    /// The tasks that are aborted when a fleet term ends.
    pub(super) tasks: Tasks,
    /// The tasks that run for the lifetime of the process, across fleet terms.
    pub(super) process_tasks: Tasks,
    /// Changes with each token revocation. That ends every stream, so each client must authenticate again.
    pub(super) revocations: watch::Sender<()>,
    pub(super) blobs: Arc<Blobs>,
    pub(super) outbox: Arc<Outbox>,
    pub(super) slots: Arc<AgentSlots>,
    pub(super) warm_pool: Arc<WarmPool>,
    pub(super) subscribers: Arc<CommitSubscribers>,
    pub(super) doctor: Arc<Doctor>,
    pub(super) queries: Arc<SessionQueries>,
    pub(super) finder: Arc<SessionFinder>,
    pub(super) usage: Arc<UsageReader>,
    pub(super) diffs: Arc<DiffReader>,
    pub(super) spawns: Arc<SpawnPlanner>,
    pub(super) schedules: Arc<SchedulePlanner>,
    pub(super) user_grants: Arc<UserGrants>,
    pub(super) logins: Arc<Logins>,
    pub(super) planner: Arc<RequestPlanner>,
    pub(super) executor: Arc<RequestExecutor>,
    pub(super) eraser: Arc<Eraser>,
    pub(super) fallback_stop: Arc<FallbackStop>,
}

impl Assembly {
    pub async fn start(dependencies: Dependencies) -> Result<Self, UserError> {
        Self::start_with(dependencies, false).await
    }

    /// If `halted`, no turn begins and no agent starts. Each component gets only components that are created before it.
    pub(super) async fn start_with(dependencies: Dependencies, halted: bool) -> Result<Self, UserError> {
        let Dependencies { store: unfenced_store, clock, settings, registry: backends, channels, node_config } =
            dependencies;
        let node = node_config.map(|node_config| Arc::new(Fleet::new(node_config, &unfenced_store, clock.clone())));
        let store = node.as_ref().map_or(&unfenced_store, |node| node.store()).clone();
        let fleet = FleetHandle::new(node.clone());
        let attachments = AttachmentStore::new(&settings.data_directory);
        let settings = SettingsHandle::new(settings, halted);
        let metrics = Arc::new(Metrics::new(channels.keys()));
        let accounts = Accounts::new(channels);
        let (panic_flag, schedules_changed, revocations) =
            (PanicFlag::default(), Notifier::default(), watch::Sender::default());
        let (tasks, process_tasks) = (Tasks::new(panic_flag.clone()), Tasks::new(panic_flag.clone()));
        let doctor = Arc::new(Doctor::new(
            store.clone(),
            settings.clone(),
            backends.clone(),
            accounts.clone(),
            fleet.clone(),
            panic_flag.clone(),
        ));

        // The outbox.
        let (deleted_tx, deleted_rx) = mpsc::unbounded_channel();
        let blobs = Arc::new(Blobs::new(store.clone(), clock.clone()));
        let outbox = Arc::new(Outbox::new(
            store.clone(),
            clock.clone(),
            tasks.clone(),
            settings.clone(),
            accounts.clone(),
            metrics.clone(),
            fleet.clone(),
            blobs.clone(),
            deleted_tx,
        ));
        let committer = Arc::new(Committer::new(store.clone(), clock.clone(), blobs.clone(), outbox.clone()));

        // Sessions.
        let (forward_tx, forward_rx) = mpsc::unbounded_channel();
        let (delegation_tx, delegation_rx) = mpsc::unbounded_channel();
        let slots = Arc::new(AgentSlots::default());
        let live_agents = Arc::new(LiveAgents::default());
        let subscribers = Arc::new(CommitSubscribers::default());
        let warm_pool = Arc::new(WarmPool::new(
            clock.clone(),
            tasks.clone(),
            settings.clone(),
            backends.clone(),
            slots.clone(),
            WarmWorktrees::new(store.clone(), settings.clone()),
        ));
        let session_committer = Arc::new(SessionCommitter::new(
            store.clone(),
            blobs.clone(),
            outbox.clone(),
            subscribers.clone(),
            fleet.clone(),
        ));
        let jobs = Arc::new(JobRunner::new(store.clone(), settings.clone(), forward_tx, delegation_tx));
        let threads = Arc::new(ThreadCreator::new(fleet.clone(), outbox.clone()));
        let refetcher = Arc::new(Refetcher::new(settings.clone(), accounts.clone(), fleet.clone(), outbox.clone()));
        let actor_handles = ActorHandles::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            backends.clone(),
            metrics.clone(),
            slots.clone(),
            live_agents.clone(),
            session_committer.clone(),
            jobs,
            threads.clone(),
            refetcher.clone(),
            Arc::new(OperationRunner::new(store.clone(), settings.clone(), accounts.clone())),
        );
        let supervisor = Arc::new(Supervisor::new(
            store.clone(),
            backends.clone(),
            fleet.clone(),
            metrics.clone(),
            slots.clone(),
            actor_handles,
        ));
        let actors = Arc::new(ActorRegistry::new(
            tasks.clone(),
            settings.clone(),
            metrics.clone(),
            slots.clone(),
            warm_pool.clone(),
            supervisor,
        ));
        let spool_recovery = SpoolRecovery::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            backends.clone(),
            fleet.clone(),
            session_committer.clone(),
        );
        let thread_transfer = ThreadTransfer::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            fleet.clone(),
            session_committer,
            actors.clone(),
        );

        // Requests.
        let queries = Arc::new(SessionQueries::new(store.clone(), backends.clone(), subscribers.clone()));
        let indexer = Arc::new(SearchIndexer::new(store.clone(), subscribers.clone()));
        let finder = Arc::new(SessionFinder::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            accounts.clone(),
            queries.clone(),
            indexer.clone(),
        ));
        let usage = Arc::new(UsageReader::new(store.clone(), clock.clone(), settings.clone()));
        let diffs = Arc::new(DiffReader::new(settings.clone(), fleet.clone(), queries.clone()));
        let results = Arc::new(ResultCommitter::new(settings.clone(), committer.clone()));
        let spawns = Arc::new(SpawnPlanner::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            backends.clone(),
            accounts.clone(),
            fleet.clone(),
            metrics.clone(),
        ));
        let delegations = Arc::new(DelegationPlanner::new(
            store.clone(),
            settings.clone(),
            backends.clone(),
            queries.clone(),
            diffs.clone(),
            spawns.clone(),
        ));
        let resolver = Arc::new(ActionResolver::new(
            store.clone(),
            settings.clone(),
            backends.clone(),
            queries.clone(),
            delegations.clone(),
        ));
        let router = Arc::new(SessionRouter::new(
            store.clone(),
            fleet.clone(),
            attachments.clone(),
            actors.clone(),
            resolver.clone(),
            results.clone(),
        ));
        let schedules =
            Arc::new(SchedulePlanner::new(store.clone(), clock.clone(), settings.clone(), accounts.clone()));
        let reads = ReadCommands::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            backends.clone(),
            queries.clone(),
            diffs.clone(),
            doctor.clone(),
        );
        let focus = FocusPlanner::new(store.clone(), settings.clone(), queries.clone(), spawns.clone(), router.clone());
        let forks = Arc::new(ForkPlanner::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            fleet.clone(),
            queries.clone(),
            spawns.clone(),
            router.clone(),
        ));
        let history = HistoryPlanner::new(store.clone(), queries.clone(), forks.clone());
        let hosts = HostPlanner::new(store.clone());
        let user_grants =
            Arc::new(UserGrants::new(store.clone(), clock.clone(), settings.clone(), accounts.clone(), fleet.clone()));
        let logins = Arc::new(Logins::new(
            store.clone(),
            settings.clone(),
            accounts.clone(),
            fleet.clone(),
            process_tasks.clone(),
            router.clone(),
        ));
        let planner = Arc::new(RequestPlanner::new(
            queries.clone(),
            finder.clone(),
            usage.clone(),
            reads,
            spawns.clone(),
            focus,
            history,
            schedules.clone(),
            hosts,
            user_grants.clone(),
            logins.clone(),
            delegations,
        ));
        let fallback_stop =
            Arc::new(FallbackStop::new(store.clone(), clock.clone(), settings.clone(), live_agents.clone(), resolver));
        let executor = Arc::new(RequestExecutor::new(
            clock.clone(),
            fleet.clone(),
            router.clone(),
            results.clone(),
            fallback_stop.clone(),
            thread_transfer,
            schedules_changed.clone(),
            user_grants.clone(),
            logins.clone(),
        ));
        let eraser = Arc::new(Eraser::new(
            store.clone(),
            tasks.clone(),
            settings.clone(),
            backends.clone(),
            fleet.clone(),
            blobs.clone(),
            attachments.clone(),
            subscribers.clone(),
        ));
        let delegator = Arc::new(Delegator::new(
            store.clone(),
            settings.clone(),
            queries.clone(),
            diffs.clone(),
            spawns.clone(),
            executor.clone(),
            eraser.clone(),
        ));

        // The inbox.
        let notifier = Arc::new(SessionNotifier::new(store.clone(), tasks.clone(), router.clone()));
        let suggester = Arc::new(Suggester::new(settings.clone(), queries.clone()));
        let worker_handles = Arc::new(WorkerHandles::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            metrics.clone(),
            attachments.clone(),
            committer.clone(),
            notifier.clone(),
            planner.clone(),
            executor.clone(),
            results,
        ));
        let inbox = Arc::new(InboxRunner::new(
            store.clone(),
            tasks.clone(),
            settings.clone(),
            accounts.clone(),
            notifier.clone(),
            suggester,
            worker_handles,
        ));

        // Background work.
        let scheduler = Arc::new(Scheduler::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            accounts.clone(),
            committer.clone(),
            queries.clone(),
            spawns.clone(),
            schedules.clone(),
            executor.clone(),
            schedules_changed.clone(),
            usage.clone(),
        ));
        let maintenance = Arc::new(Maintenance::new(
            store.clone(),
            clock.clone(),
            settings.clone(),
            blobs.clone(),
            committer,
            attachments.clone(),
            actors.clone(),
            eraser.clone(),
        ));
        let roles =
            Roles::new(tasks.clone(), accounts.clone(), outbox.clone(), user_grants.clone(), inbox, scheduler, indexer);
        let startup = Startup::new(
            store.clone(),
            tasks.clone(),
            settings.clone(),
            backends.clone(),
            slots.clone(),
            warm_pool.clone(),
            actors.clone(),
            maintenance,
        );
        let mode = match node {
            Some(node) => {
                let membership_changed = Notifier::default();
                let rpc_handler = Arc::new(RpcHandler::new(
                    attachments,
                    actors.clone(),
                    threads,
                    refetcher,
                    router.clone(),
                    spawns.clone(),
                    diffs.clone(),
                    eraser.clone(),
                ));
                let incoming = IncomingHandler::new(
                    tasks.clone(),
                    outbox.clone(),
                    actors.clone(),
                    subscribers.clone(),
                    rpc_handler,
                    user_grants.clone(),
                    schedules_changed,
                    membership_changed.clone(),
                    revocations.clone(),
                );
                let heartbeat = Heartbeat::new(
                    settings.clone(),
                    backends,
                    accounts.clone(),
                    node.clone(),
                    outbox.clone(),
                    actors,
                    subscribers.clone(),
                    roles,
                    membership_changed,
                );
                Mode::Fleet(Box::new(NodeRunner::new(
                    tasks.clone(),
                    accounts.clone(),
                    node,
                    outbox.clone(),
                    startup,
                    spool_recovery,
                    heartbeat,
                    incoming,
                    OutageCanceller::new(clock.clone(), settings.clone(), accounts.clone(), live_agents),
                    revocations.clone(),
                    unfenced_store,
                )))
            }
            None => Mode::Standalone(Box::new(startup), roles),
        };

        // From here on, a failure drops `assembly`, which aborts the tasks that have started.
        let assembly = Self {
            store,
            clock,
            settings,
            accounts,
            metrics,
            fleet,
            panic_flag,
            tasks,
            process_tasks,
            revocations,
            blobs,
            outbox,
            slots,
            warm_pool,
            subscribers,
            doctor,
            queries,
            finder,
            usage,
            diffs,
            spawns,
            schedules,
            user_grants,
            logins,
            planner,
            executor,
            eraser,
            fallback_stop,
        };
        match mode {
            Mode::Fleet(node_runner) => {
                let joined = node_runner.join().await?;
                assembly.process_tasks.spawn(node_runner.run(joined));
            }
            Mode::Standalone(startup, roles) => startup.start_standalone(&roles).await?,
        }
        assembly.process_tasks.spawn(assembly.user_grants.clone().run());
        assembly.process_tasks.spawn(handle_deleted_conversations(notifier, deleted_rx));
        assembly.process_tasks.spawn(forward_requests(router, assembly.tasks.clone(), forward_rx));
        assembly.process_tasks.spawn(delegator.serve(assembly.tasks.clone(), delegation_rx));
        Ok(assembly)
    }

    /// Applies `settings` to future decisions. Running turns are unaffected.
    pub fn reload(&self, settings: Settings) {
        self.settings.replace(settings);
        self.user_grants.reconfigure_adapters();
    }

    /// Aborts all tasks and, in a fleet, releases this node's roles.
    pub(super) async fn shut_down(&self) {
        self.abort();
        if let Some(fleet) = self.fleet.get() {
            release_roles(fleet).await;
        }
    }

    fn abort(&self) {
        self.process_tasks.abort();
        self.tasks.abort();
    }
}

impl Drop for Assembly {
    fn drop(&mut self) {
        self.abort();
    }
}

enum Mode {
    Standalone(Box<Startup>, Roles),
    Fleet(Box<NodeRunner>),
}

async fn handle_deleted_conversations(
    notifier: Arc<SessionNotifier>,
    mut deleted_rx: mpsc::UnboundedReceiver<ConversationRef>,
) {
    while let Some(conversation) = deleted_rx.recv().await {
        notifier.notify_bound_session(&conversation, Input::Deleted(conversation.clone())).await;
    }
}

/// Forwards requests from one session to another.
async fn forward_requests(
    router: Arc<SessionRouter>,
    tasks: Tasks,
    mut forward_rx: mpsc::UnboundedReceiver<ForwardedRequest>,
) {
    while let Some(ForwardedRequest { target_session, request, action, reply_tx }) = forward_rx.recv().await {
        let router = router.clone();
        tasks.spawn(async move { drop(reply_tx.send(router.send_request(&target_session, &request, action).await)) });
    }
}
