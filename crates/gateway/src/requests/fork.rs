//! `/acp fork`: spawns a session on the node of the original, which has its files and its snapshots.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::command::{ForkCommand, ThreadMode};
use threadbound_core::error::{Code, UserError};
use threadbound_core::event::LogPosition;
use threadbound_core::id::{NodeId, RunId, SessionKey};
use threadbound_core::plan::fork::{apply_fork, build_fork_origin, build_fork_spawn, format_fork_title};
use threadbound_core::plan::spawn::SpawnContext;
use threadbound_core::request::{IdempotencyKey, Reply, RequestContext};
use threadbound_core::session::{Session, SpawnParams, check_prompt_allowed};
use threadbound_core::view::{RequestResult, SessionState};
use threadbound_store::Store;
use threadbound_store::tables::{conversation_log, requests, sessions};

use super::placement::plan_remotely;
use super::query::SessionQueries;
use super::router::SessionRouter;
use super::spawn::SpawnPlanner;
use crate::common::clock::Clock;
use crate::fleet::{FleetHandle, SpawnPlanRequest};
use crate::history::TurnReader;
use crate::session::{NotCommitted, SpawnRequest};
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct ForkPlanner {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    fleet: FleetHandle,
    queries: Arc<SessionQueries>,
    spawns: Arc<SpawnPlanner>,
    router: Arc<SessionRouter>,
}

impl ForkPlanner {
    /// The spawn is a request of its own, in the channel, under a key that a retry of `request` finds again.
    pub(super) async fn fork_session(
        &self,
        request: &RequestContext,
        source: SessionKey,
        command: ForkCommand,
    ) -> Result<Reply, UserError> {
        self.queries.wait_for_jobs(&source).await?;
        let key = IdempotencyKey { scope: "fork".into(), key: request.key.to_string() };
        let queried_key = key.clone();
        let read =
            self.store.read(move |tx| Ok((requests::get_result(tx, &queried_key)?, sessions::load(tx, &source)?)));
        let (stored_result, Some((source, _))) = read.await? else {
            return Err(UserError::new(
                Code::SessionNotFound,
                "The session was deleted.",
                "Start another with `/acp spawn`.",
            ));
        };
        let origin = build_fork_origin(&source, self.clock.now());
        let has_thread = origin.is_some();
        let result = match stored_result {
            Some(stored_result) => stored_result?,
            None => {
                let subrequest = RequestContext::new(key, request.requester.clone(), origin);
                let (node, mut spawn_request) = self.plan_spawn(&subrequest, &source, command).await?;
                self.offer_native_fork(&source, &mut spawn_request.params).await?;
                self.router.spawn(node, spawn_request).await.map_err(|NotCommitted(error)| error)??.result
            }
        };
        let key = result.session.as_ref().map(SessionKey::as_str).unwrap_or_default();
        let text = match has_thread {
            true => format!("🍴 Forked into session `{key}`, which gets a new thread in this channel."),
            false => format!("🍴 Forked into session `{key}`. `/focus {key}` switches to it."),
        };
        Ok(Reply { result: RequestResult { text, ..result }, ..Reply::default() })
    }

    /// The session gets a thread if `request` has an origin. Returns its node, unless that is this one.
    async fn plan_spawn(
        &self,
        request: &RequestContext,
        source: &Session,
        command: ForkCommand,
    ) -> Result<(Option<NodeId>, SpawnRequest), UserError> {
        let turn = command.turn;
        let (spawn, SpawnContext { cwd, parent_link }) = build_fork_spawn(source, command)?;
        if let Some(prompt) = &spawn.prompt {
            check_prompt_allowed(&self.settings.get().acp, prompt)?;
        }
        let position = self.find_position(source, turn).await?;
        let bind_target = self.spawns.resolve_bind_target(request, ThreadMode::Auto)?;
        let plan_request = SpawnPlanRequest { request: request.clone(), bind_target, spawn, cwd, parent_link };
        let (node, mut spawn_request) = match self.fleet.find_remote_node(&source.key).await? {
            Some((fleet, node)) => (Some(node.clone()), plan_remotely(fleet, &node, plan_request).await?),
            None => (None, self.spawns.plan_spawn_locally(plan_request).await?),
        };
        apply_fork(&mut spawn_request.params, source, position, &request.requester);
        spawn_request.params.profile.title = spawn_request.params.prompt.is_none().then(|| format_fork_title(source));
        Ok((node, spawn_request))
    }

    /// `session/fork` copies a whole session, so it is right only for the same agent and the latest turn.
    async fn offer_native_fork(&self, source: &Session, params: &mut SpawnParams) -> Result<(), UserError> {
        let is_same_agent = (&params.spec.agent, &params.spec.backend) == (&source.spec.agent, &source.spec.backend);
        if let Some(origin) =
            params.profile.forked_from.as_mut().filter(|_| is_same_agent && source.has_complete_context())
        {
            let (key, seq) = (source.key.clone(), origin.position.seq);
            let read = self.store.read(move |tx| match conversation_log::has_changed_since(tx, &key, seq)? {
                true => Ok(None),
                false => conversation_log::get_agent_session(tx, &key),
            });
            origin.agent_session = read.await?;
        }
        Ok(())
    }

    /// Without `turn`, a running turn's partial changes are left out.
    async fn find_position(&self, source: &Session, turn: Option<u64>) -> Result<LogPosition, UserError> {
        let current = LogPosition::at_seq(&source.key, source.seq);
        let number = match turn {
            Some(number) => number,
            None if !matches!(
                source.state(),
                SessionState::Running | SessionState::Cancelling | SessionState::Creating
            ) =>
            {
                return Ok(current);
            }
            None => {
                let turn = TurnReader::open(&self.store, current).await?.read_turn().await?;
                let run = turn.map(|turn| turn.run).filter(|run| run.session() == source.key);
                run.and_then(|run| run.number().parse().ok()).ok_or_else(|| {
                    let cause = format!("No turn of session `{}` has ended yet.", source.key);
                    UserError::new(Code::SessionBusy, cause, "Try again when it is idle.")
                })?
            }
        };
        find_turn_end(&self.store, &source.key, number).await
    }
}

pub(super) async fn find_turn_end(store: &Store, session: &SessionKey, number: u64) -> Result<LogPosition, UserError> {
    let run = RunId::new(session, number);
    let end = store.read(move |tx| conversation_log::find_turn_end(tx, &run)).await?;
    end.map_err(|problem| problem.to_error(session, number))
}
