//! Plans `/acp review` and `/acp race`, and the answers that a thread gives to their child sessions.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::command::{Command, Scope, Spawn, parse_typed_decision, resembles_agent_name};
use threadbound_core::delegation::{DelegationCommand, check_contender_count, no_changes_error};
use threadbound_core::error::UserError;
use threadbound_core::id::{AgentId, ApprovalId, SessionKey};
use threadbound_core::plan::spawn::SpawnContext;
use threadbound_core::request::{Action, RequestContext};
use threadbound_core::route::Route;
use threadbound_core::session::{InitialDelegation, check_race};
use threadbound_core::workspace::source::StartPoint;
use threadbound_runtime::Registry;
use threadbound_store::Store;
use threadbound_store::tables::sessions;

use super::diff::DiffReader;
use super::plan::Plan;
use super::query::SessionQueries;
use super::spawn::SpawnPlanner;
use crate::settings::Settings;
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct DelegationPlanner {
    store: Store,
    settings: SettingsHandle,
    backends: Registry,
    queries: Arc<SessionQueries>,
    diffs: Arc<DiffReader>,
    spawns: Arc<SpawnPlanner>,
}

impl DelegationPlanner {
    /// Call it on the session's node. Replaces the agents' names with their ids, and fails if one cannot start.
    pub(super) async fn resolve_command(
        &self,
        session: &SessionKey,
        command: &mut DelegationCommand,
    ) -> Result<(), UserError> {
        match command {
            DelegationCommand::StartReview { agent, instructions } => {
                let summary = self.queries.get_summary(session.clone()).await?;
                // As for a spawn, a first word that resembles no agent starts the text.
                let known_agents = self.spawns.list_agent_names();
                if let Some(text) = instructions
                    && let Some(word) = agent.take_if(|word| !resembles_agent_name(word, &known_agents))
                {
                    *text = format!("{word} {text}");
                }
                let name = match agent.take() {
                    Some(name) => name,
                    None => {
                        let author = summary.agent.clone();
                        self.settings.get().check_paths(move |settings| choose_reviewer(settings, author)).await
                    }
                };
                *agent = self.resolve_agents(vec![name]).await?.pop();
                // The session refuses a review during a turn, whose changes may not be known yet.
                if summary.active_run.is_none() && self.settings.get().branches.uses_worktrees() {
                    self.diffs.get_local_diff(session, Scope::Base, None).await?.ok_or_else(no_changes_error)?;
                }
            }
            DelegationCommand::StartRace { agents, .. } => {
                check_contender_count(agents.len())?;
                *agents = self.resolve_agents(agents.clone()).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn resolve_agents(&self, names: Vec<String>) -> Result<Vec<String>, UserError> {
        let backends = self.backends.clone();
        let resolve_all = move |settings: &Settings| -> Result<Vec<String>, UserError> {
            let resolve = |name: &String| settings.resolve_agent(&backends, &settings.acp.backend, Some(name));
            names.iter().map(|name| Ok(resolve(name)?.id.to_string())).collect()
        };
        self.settings.get().check_paths(resolve_all).await
    }

    /// For a conversation without a session: spawns one as `/acp spawn` would, which starts the race.
    pub(super) async fn plan_race_host(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        project: Option<String>,
        agents: Vec<String>,
        prompt: String,
    ) -> Result<Plan, UserError> {
        check_contender_count(agents.len())?;
        let start = StartPoint { topic: Some(format!("race {prompt}")), ..StartPoint::default() };
        let spawn = Spawn { agent: agents.first().cloned(), project, start, ..Spawn::default() };
        let mut plan = self.spawns.plan_spawn(request, bound_session, spawn, SpawnContext::default()).await?;
        if let Plan::Spawn(node, spawn_request) = &mut plan {
            let params = &mut spawn_request.params;
            check_race(&self.settings.get().acp, agents.len(), &prompt, params.profile.checkout.is_some())?;
            // Another node reports an agent that it lacks in the race's table.
            let agents = if node.is_none() { self.resolve_agents(agents).await? } else { agents };
            params.delegation = Some(Box::new(InitialDelegation::HostRace { agents, prompt }));
        }
        Ok(plan)
    }

    /// An answer without a request id goes to a child of `parent`, if the latest open approval above it is that child's.
    pub(super) async fn plan_child_answer(
        &self,
        request: &RequestContext,
        parent: Option<&SessionKey>,
        route: &Route,
    ) -> Result<Option<Plan>, UserError> {
        let Some((origin, parent)) = request.origin.as_ref().zip(parent) else { return Ok(None) };
        let mut shown: Vec<_> = origin.shown_approvals.iter().flatten().cloned().collect();
        if shown.iter().all(|approval| approval.id.session() == *parent) {
            return Ok(None);
        }
        let decision = match route {
            Route::Prompt(_, text) if origin.attachments.files.is_empty() => parse_typed_decision(text),
            Route::Command(Command::Answer { approval: None, decision }) => Some(decision.clone()),
            _ => None,
        };
        let Some(decision) = decision else { return Ok(None) };
        shown.sort_by_key(|approval| approval.visible_for);
        let parent = parent.clone();
        let find_approval = self.store.read(move |tx| {
            for id in shown.into_iter().map(|approval| approval.id) {
                let Some((session, _)) = sessions::load(tx, &id.session())? else { continue };
                if session.list_pending_approvals().any(|(pending_id, _)| *pending_id == id) {
                    return Ok(session.profile.role.is_some_and(|role| role.parent == parent).then_some(id));
                }
            }
            Ok(None)
        });
        let build_plan =
            |id: ApprovalId| Plan::SendAction(id.session(), Action::Answer { approval: Some(id), decision });
        Ok(find_approval.await?.map(build_plan))
    }
}

/// Returns an available agent other than `author` if there is one, and the default agent first. Blocks.
fn choose_reviewer(settings: &Settings, author: AgentId) -> String {
    let catalog = &settings.catalog;
    let candidates = catalog.resolve(None).map(|agent| agent.id).into_iter().chain(catalog.list_allowed_agents());
    // The built-in agent has no model, and so no files.
    let can_review = |id: &AgentId| {
        let agent = catalog.resolve(Some(id.as_str()));
        catalog.is_default_candidate(id.as_str())
            && agent.is_ok_and(|agent| agent.files.is_some() && agent.get_program_path().is_ok())
    };
    candidates.filter(|id| *id != author).find(can_review).unwrap_or(author.clone()).to_string()
}
