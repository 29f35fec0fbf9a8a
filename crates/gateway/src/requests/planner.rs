//! Turns a routed message into a [`Plan`].

use std::sync::Arc;

use derive_new::new;
use threadbound_core::access::policy::no_bound_session_error;
use threadbound_core::command::{self, Command};
use threadbound_core::delegation::DelegationCommand;
use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::plan::spawn::SpawnContext;
use threadbound_core::request::{Action, Reply, RequestContext};
use threadbound_core::route::Route;

use super::delegation::DelegationPlanner;
use super::finder::SessionFinder;
use super::focus::FocusPlanner;
use super::history::HistoryPlanner;
use super::host_grants::HostPlanner;
use super::login::Logins;
use super::plan::Plan;
use super::query::SessionQueries;
use super::read_commands::ReadCommands;
use super::schedule::SchedulePlanner;
use super::spawn::SpawnPlanner;
use super::usage::UsageReader;
use super::user_grants::UserGrants;

#[derive(new)]
pub(crate) struct RequestPlanner {
    queries: Arc<SessionQueries>,
    finder: Arc<SessionFinder>,
    usage: Arc<UsageReader>,
    reads: ReadCommands,
    spawns: Arc<SpawnPlanner>,
    focus: FocusPlanner,
    history: HistoryPlanner,
    schedules: Arc<SchedulePlanner>,
    hosts: HostPlanner,
    user_grants: Arc<UserGrants>,
    logins: Arc<Logins>,
    delegations: Arc<DelegationPlanner>,
}

impl RequestPlanner {
    /// If `route` is a spawn that was typed as `text`, decides whether its first word is an agent or starts the prompt.
    pub(crate) fn resolve_agent_word(&self, route: &mut Route, text: &str) {
        if let Route::Command(command @ Command::Spawn(_)) = route
            && let Ok(Some(resolved)) = command::parse_with_agents(text, &self.spawns.list_agent_names())
        {
            *command = resolved;
        }
    }

    /// `bound_session` is the session of the conversation that the request came from.
    pub(crate) async fn plan_request(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        route: Route,
    ) -> Result<Plan, UserError> {
        if let Some(plan) = self.delegations.plan_child_answer(request, bound_session, &route).await? {
            return Ok(plan);
        }
        let command = match self.logins.intercept_code(request, route) {
            Route::Command(command) => command,
            Route::Prompt(session, text) => return Ok(Plan::SendAction(session, Action::Prompt(text))),
            Route::Aside(session, text) => return Ok(Plan::SendAction(session, Action::Aside(text))),
            Route::Ignore => return Ok(Plan::Reply(Reply::silent())),
        };
        let (target, action) = match command {
            Command::Spawn(spawn) => {
                return self.spawns.plan_spawn(request, bound_session, spawn, SpawnContext::default()).await;
            }
            Command::Focus { target } => return self.focus.plan_focus(request, bound_session, target).await,
            Command::History { session, command } => {
                return self.history.plan_command(request, bound_session, session, command).await;
            }
            Command::Sessions => return self.finder.render_session_list(&request.requester).await.map(Plan::Reply),
            Command::Search(text) => {
                return self.finder.render_search(&request.requester, bound_session, &text).await.map(Plan::Reply);
            }
            Command::Usage(arguments) => {
                return self.usage.render_report(&request.requester, &arguments).await.map(Plan::Reply);
            }
            Command::Status { session } => {
                return self.reads.render_status(request, bound_session, session).await.map(Plan::Reply);
            }
            Command::Log(query) => return self.reads.render_log(request, bound_session, query).await.map(Plan::Reply),
            Command::Schedule(schedule_command) => {
                return self.schedules.plan_schedule(request, bound_session, schedule_command).await;
            }
            Command::Hosts(hosts_command) => return self.hosts.plan_command(request, hosts_command).await,
            Command::Users(command) => return self.user_grants.plan_command(request, command).await,
            Command::Login(command) => {
                return self.logins.plan_command(request, command).await.map(|(step, reply)| Plan::Login(step, reply));
            }
            Command::Doctor => return self.reads.run_doctor(request).await.map(Plan::Reply),
            Command::Help => return Ok(Plan::Reply(Reply::from_text(command::format_help()))),
            Command::CommandHelp(text) => return Ok(Plan::Reply(Reply::from_text(text))),
            Command::Reopen { session: None } if bound_session.is_none() => {
                return Ok(Plan::SendAction(self.queries.find_last_session(request).await?, Action::Reopen));
            }
            Command::Reopen { session } => (session, Action::Reopen),
            Command::Delegate {
                session: None,
                project,
                command: DelegationCommand::StartRace { agents, prompt },
                ..
            } if bound_session.is_none() || project.is_some() => {
                return self.delegations.plan_race_host(request, bound_session, project, agents, prompt).await;
            }
            Command::Delegate { session, number, command, .. } => (session, Action::Delegate { command, number }),
            Command::Check => (None, Action::Check),
            Command::Diff { session, scope, path, run } => {
                let target = session.or(run.as_ref().map(|run| run.session().to_string()));
                let session = match (target, bound_session) {
                    (None, None) => {
                        self.queries.find_last_session(request).await.map_err(|_| no_bound_session_error())?
                    }
                    (target, _) => self.queries.resolve_target(bound_session, target).await?,
                };
                let session = self.queries.get_visible_session(request, bound_session, session).await?;
                return self.reads.render_diff(request, session.key, scope, run, path).await.map(Plan::Reply);
            }
            Command::Steer { session, text } => (session, Action::Steer(text)),
            Command::Cancel { session, run } => {
                (session.or(run.as_ref().map(|run| run.session().to_string())), Action::Cancel(run))
            }
            Command::Rename { session, title } => (session, Action::Rename(title)),
            Command::Close { session } => (session, Action::Close),
            Command::Answer { approval, decision } => {
                (approval.as_ref().map(|id| id.session().to_string()), Action::Answer { approval, decision })
            }
            Command::Undo { run } => (run.as_ref().map(|run| run.session().to_string()), Action::Undo(run)),
            Command::Owners(command) => (None, Action::Owners(command)),
            Command::PullRequest { session, command } => (session, Action::PullRequest(command)),
            Command::Unfocus => (None, Action::Unfocus),
            Command::New => (None, Action::New),
            Command::Hold { session, command } => (session, Action::Hold(command)),
            Command::Queue(removal) => (None, Action::Queue(removal)),
            Command::SetOption(option_change) => (None, Action::SetOption(option_change)),
            Command::AgentCommands => (None, Action::AgentCommands),
            Command::Resume(id) => (None, Action::Resume(id)),
        };
        Ok(Plan::SendAction(self.queries.resolve_target(bound_session, target).await?, action))
    }
}
