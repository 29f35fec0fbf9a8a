//! Plans a new session: gathers the facts that the core's spawn rules need. Nothing is created here.

use std::path::Path;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::agent::profile::Checkout;
use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::command::{Spawn, ThreadMode};
use threadbound_core::config::Project;
use threadbound_core::effects::MetricEvent;
use threadbound_core::error::UserError;
use threadbound_core::id::{AgentId, SessionKey};
use threadbound_core::plan::source_reference::SourceReference;
use threadbound_core::plan::spawn::{
    SpawnContext, SpawnOptions, check_label, check_thread_is_free, choose_bind_target,
};
use threadbound_core::request::{InputKind, Reply, RequestContext};
use threadbound_core::route::BindingState;
use threadbound_core::session::{BindTarget, SpawnParams};
use threadbound_core::workspace::source::WorktreeSource;
use threadbound_git::PlanOptions;
use threadbound_runtime::Registry;
use threadbound_store::Store;
use threadbound_store::tables::{conversations, sessions};

use super::forge_source::resolve_source;
use super::placement::place_session;
use super::plan::Plan;
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::metrics::Metrics;
use crate::fleet::{FleetHandle, SpawnPlanRequest};
use crate::session::SpawnRequest;
use crate::settings::Settings;
use crate::settings::handle::SettingsHandle;
use crate::settings::sandbox::SessionLocation;

#[derive(new)]
pub(crate) struct SpawnPlanner {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    backends: Registry,
    accounts: Accounts,
    fleet: FleetHandle,
    metrics: Arc<Metrics>,
}

impl SpawnPlanner {
    /// Every name that is an agent on this node or on another.
    pub(super) fn list_agent_names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.settings.get().catalog.list_known_agents().iter().map(ToString::to_string).collect();
        if let Some(fleet) = self.fleet.get() {
            names.extend(fleet.membership().0.iter().flat_map(|node| node.info.configured_agents.clone()));
        }
        names
    }

    pub(crate) async fn plan_spawn(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        spawn: Spawn,
        spawn_context: SpawnContext,
    ) -> Result<Plan, UserError> {
        let bind_target =
            self.resolve_bind_target(request, spawn.thread).map_err(|error| self.record_rejected_spawn(error))?;
        check_thread_is_free(&bind_target, bound_session)?;
        if let (BindTarget::ThreadOnMessage(Some(thread)), Some(origin)) = (&bind_target, &request.origin) {
            let conversation =
                ConversationRef { conversation_id: thread.clone(), ..origin.destination.conversation.clone() };
            let binding_state = self.store.read(move |tx| conversations::get_binding_state(tx, &conversation)).await?;
            // Another account of this gateway received the same command and handled it first.
            if binding_state == BindingState::BoundToOtherAccount {
                return Ok(Plan::Reply(Reply::silent()));
            }
        }
        let SpawnContext { cwd, parent_link } = spawn_context;
        let plan_request = SpawnPlanRequest { request: request.clone(), bind_target, spawn, cwd, parent_link };
        let plan = place_session(&self.fleet, plan_request, |plan_request| self.plan_spawn_locally(plan_request)).await;
        plan.map_err(|error| self.record_rejected_spawn(error))
    }

    fn record_rejected_spawn(&self, error: UserError) -> UserError {
        self.metrics.record(&self.settings.get().acp.backend, MetricEvent::Spawn(Err(error.code)));
        error
    }

    /// Plans the session on this host.
    pub(super) async fn plan_spawn_locally(&self, plan_request: SpawnPlanRequest) -> Result<SpawnRequest, UserError> {
        let SpawnPlanRequest { request, bind_target, spawn, cwd, parent_link } = plan_request;
        let settings = self.settings.get();
        let reference = SourceReference::from_spawn(&spawn)?;
        let context = SpawnContext { cwd, parent_link };
        let mut options = SpawnOptions::resolve(&settings.acp, &request, spawn, context.clone())?;
        settings.initialize_clones().await;
        let (backends, checked_options) = (self.backends.clone(), options.clone());
        let (agent, mut cwd, is_in_repository) =
            settings.check_paths(move |settings| inspect_host(settings, &backends, &checked_options)).await?;
        if let Some(label) = options.label() {
            // The store cannot look up every invalid label, such as one with a NUL.
            check_label(label, None)?;
            let stored_label = label.to_owned();
            check_label(label, self.store.read(move |tx| sessions::find_by_label(tx, &stored_label)).await?.as_ref())?;
        }
        let mut forge_source = None;
        if let Some(reference) = reference {
            let (spawn, source) = resolve_source(&settings, &reference, &options, &cwd).await?;
            (options, forge_source) =
                (SpawnOptions::resolve(&settings.acp, &request, spawn, context)?, Some(Box::new(source)));
        }
        let key = SessionKey::derive(&request.key.to_string(), self.clock.now());
        let mut checkout = is_in_repository.then(Checkout::default);
        if options.uses_worktree || is_in_clone(&settings, &cwd).await {
            let Spawn { base, branch, start, label, prompt, .. } = options.spawn().clone();
            let source =
                WorktreeSource { head_ref: start.head_ref, is_untrusted: start.is_untrusted, ..Default::default() };
            let topic = start.topic.or(label).or(prompt).unwrap_or_default();
            let plan_options = PlanOptions { base, branch, topic, source, default_base: None };
            let project = options.project_name().map(str::to_owned);
            let (worktree, worktree_cwd) = settings.plan_worktree(&key, &cwd, project, plan_options).await?;
            (checkout, cwd) = (Some(Checkout { worktree: Some(worktree), ..Checkout::default() }), worktree_cwd);
        }
        let params = options.into_params(&request, bind_target, agent, settings.acp.backend.clone(), cwd, checkout);
        Ok(SpawnRequest { key, params: SpawnParams { forge_source, ..params }, request })
    }

    pub(super) fn resolve_bind_target(
        &self,
        request: &RequestContext,
        thread_mode: ThreadMode,
    ) -> Result<BindTarget, UserError> {
        let (settings, origin) = (self.settings.get(), request.origin.as_ref());
        let account = origin.map(|origin| settings.account(&origin.destination.conversation.account));
        let predicted_thread = origin.filter(|origin| origin.input_kind == InputKind::Typed).and_then(|origin| {
            let channel = self.accounts.get_channel(&origin.destination.conversation.account)?;
            channel.predict_thread_id(&origin.conversation.id, &origin.message)
        });
        choose_bind_target(&settings.acp, account.as_deref(), request, thread_mode, predicted_thread)
    }
}

/// Whether `cwd` is the directory of a project that has a `url`, and so no files.
async fn is_in_clone(settings: &Arc<Settings>, cwd: &str) -> bool {
    let has_url = |project: &Project| project.url.is_some();
    settings.acp.projects.values().any(has_url) && {
        let name = settings.find_project_name(SessionLocation::from_directory(cwd)).await;
        settings.get_project(name.as_deref()).is_some_and(has_url)
    }
}

/// Returns the session's agent, its working directory, and whether that is in a git repository. Blocks.
fn inspect_host(
    settings: &Settings,
    backends: &Registry,
    options: &SpawnOptions,
) -> Result<(AgentId, String, bool), UserError> {
    let agent = settings.resolve_agent(backends, &settings.acp.backend, options.agent.as_deref());
    let agent = agent.map_err(|error| options.explain_agent_error(error, |name| settings.catalog.has_agent(name)))?;
    let cwd = options.resolve_cwd(&settings.workspace)?;
    let is_in_repository = threadbound_git::is_in_repository(Path::new(&cwd));
    Ok((agent.id, cwd, is_in_repository))
}
