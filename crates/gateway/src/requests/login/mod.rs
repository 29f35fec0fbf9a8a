//! The logins in progress, at most one per agent. They exist only in memory, and their links and codes bypass the outbox,
//! so that none reaches the store.

mod attempt;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backon::Retryable;
use derive_new::new;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::command::{Command, LoginCommand};
use threadbound_core::error::UserError;
use threadbound_core::id::AgentId;
use threadbound_core::login::{check_login_allowed, no_login_error, normalize_code};
use threadbound_core::provider::{FailureKind, HoldCommand};
use threadbound_core::request::{Action, IdempotencyKey, Origin, Principal, Reply, RequestContext};
use threadbound_core::route::Route;
use threadbound_core::time::iterate_backoff;
use threadbound_core::view::render;
use threadbound_runtime::AgentSpec;
use threadbound_store::Store;
use threadbound_store::tables::sessions::{self, ListFilter};
use tokio::sync::{mpsc, oneshot, watch};

use self::attempt::Attempt;
pub(crate) use self::attempt::LoginState;
use super::plan::LoginStep;
use super::router::SessionRouter;
use crate::common::accounts::Accounts;
use crate::common::tasks::{Tasks, lock};
use crate::fleet::FleetHandle;
use crate::settings::handle::SettingsHandle;

const MAX_SEND_RETRIES: usize = 4;
const MAX_LISTED_SESSIONS: usize = 10_000;

struct Entry {
    /// The id of the user who started it.
    owner: String,
    state: watch::Receiver<LoginState>,
    codes: mpsc::Sender<String>,
    /// Dropping it ends the attempt.
    _guard: oneshot::Sender<()>,
}

#[derive(new)]
pub(crate) struct Logins {
    store: Store,
    settings: SettingsHandle,
    accounts: Accounts,
    fleet: FleetHandle,
    tasks: Tasks,
    router: Arc<SessionRouter>,
    #[new(default)]
    entries: Mutex<BTreeMap<AgentId, Entry>>,
}

impl Logins {
    /// Turns a message into the login command, if it can only be the code that its sender's login waits for. As a
    /// prompt it would be stored.
    pub(super) fn intercept_code(&self, request: &RequestContext, mut route: Route) -> Route {
        let is_expected =
            self.find_code_sender(&request.requester, None).is_some() && check_login_allowed(request).is_ok();
        let is_code = |text: &&mut String| text.len() >= 6 && normalize_code(text).is_ok();
        match route.prompt_text_mut().filter(|text| is_expected && is_code(text)).map(std::mem::take) {
            Some(code) => Route::Command(Command::Login(LoginCommand { code: Some(code), ..LoginCommand::default() })),
            None => route,
        }
    }

    pub(super) async fn plan_command(
        &self,
        request: &RequestContext,
        LoginCommand { mut agent, method, mut code }: LoginCommand,
    ) -> Result<(LoginStep, Reply), UserError> {
        check_login_allowed(request)?;
        // The code may have been sent without the agent's name, and an error about that name would repeat it.
        let may_be_code = |name: &mut String| {
            !self.settings.get().catalog.has_agent(name)
                && (name.len() > 20 || self.find_code_sender(&request.requester, None).is_some())
        };
        code = code.or_else(|| agent.take_if(may_be_code));
        if let Some(code) = code {
            let step = self.plan_code(&request.requester, agent.as_deref(), &code)?;
            return Ok((step, Reply::from_text("The code was passed to the agent. You can delete your message.")));
        }
        let agent = self.resolve_agent(agent).await?;
        let node = self.fleet.get_local_node().map(|node| format!(" on node `{node}`")).unwrap_or_default();
        let reply = Reply::from_text(format!("Starting the login of `{}`{node}.", agent.id));
        Ok((LoginStep::Start { agent: Box::new(agent), method }, reply))
    }

    pub(crate) fn plan_code(
        &self,
        requester: &Principal,
        agent: Option<&str>,
        code: &str,
    ) -> Result<LoginStep, UserError> {
        Ok(LoginStep::SendCode(
            self.find_code_sender(requester, agent).ok_or_else(no_login_error)?,
            normalize_code(code)?,
        ))
    }

    /// `None` selects the default agent.
    pub(crate) async fn resolve_agent(&self, name: Option<String>) -> Result<AgentSpec, UserError> {
        self.settings.get().check_paths(move |settings| settings.catalog.resolve(name.as_deref())).await
    }

    /// A login's progress is sent to `origin`, if there is one.
    pub(crate) fn execute_step(self: &Arc<Self>, requester: &Principal, origin: Option<&Origin>, step: LoginStep) {
        let (agent, method) = match step {
            LoginStep::Start { agent, method } => (*agent, method),
            // A full channel has a code that the agent has yet to read.
            LoginStep::SendCode(sender, code) => return drop(sender.try_send(code)),
        };
        let ((state_tx, state), (codes, codes_rx)) = (watch::channel(LoginState::Starting), mpsc::channel(1));
        let ((_guard, replaced), id, settings) = (oneshot::channel(), agent.id.clone(), self.settings.get());
        if let Some(origin) = origin {
            self.tasks.spawn(self.clone().report_progress(id.clone(), origin.clone(), state.clone()));
        }
        lock(&self.entries).insert(id.clone(), Entry { owner: requester.id(), state, codes, _guard });
        let attempt = Attempt { settings, agent, method, state: state_tx.clone(), codes: codes_rx, replaced };
        let logins = self.clone();
        self.tasks.spawn(async move {
            let result = match attempt.run().await {
                Ok(outcome) => Ok(outcome.render(&id, logins.retry_held_sessions(&id).await)),
                Err(error) => Err(error),
            };
            state_tx.send_replace(LoginState::Finished(result));
        });
    }

    /// The state of the latest login of `agent`, if `requester` started it.
    pub(crate) fn watch_state(&self, requester: &Principal, agent: &AgentId) -> Option<watch::Receiver<LoginState>> {
        lock(&self.entries).get(agent).filter(|entry| entry.owner == requester.id()).map(|entry| entry.state.clone())
    }

    fn find_code_sender(&self, requester: &Principal, agent: Option<&str>) -> Option<mpsc::Sender<String>> {
        let entries = lock(&self.entries);
        let (_, entry) = entries.iter().find(|(id, entry)| {
            agent.is_none_or(|name| id.as_str().eq_ignore_ascii_case(name))
                && entry.owner == requester.id()
                && matches!(&*entry.state.borrow(), LoginState::Waiting(prompt) if prompt.accepts_code)
        })?;
        Some(entry.codes.clone())
    }

    async fn report_progress(self: Arc<Self>, agent: AgentId, origin: Origin, mut state: watch::Receiver<LoginState>) {
        let conversation = &origin.destination.conversation;
        let Some(channel) = self.accounts.get_channel(&conversation.account) else { return };
        while state.changed().await.is_ok() {
            let text = match state.borrow_and_update().clone() {
                LoginState::Starting => continue,
                LoginState::Waiting(prompt) => prompt.render(&agent),
                LoginState::Finished(result) => result.unwrap_or_else(|error| render::format_error(&error)),
            };
            let text = origin.destination.format.rewrite_command_prefix(&text);
            let delays = iterate_backoff(Duration::from_secs(1), Duration::from_secs(8)).take(MAX_SEND_RETRIES);
            let send = || channel.reply(&conversation.conversation_id, &origin.message, &text);
            let is_transient = |error: &SendError| matches!(error, SendError::RetryAfter(_) | SendError::NotSent(_));
            if send.retry(delays).when(is_transient).await.is_err() {
                tracing::warn!(%agent, account = %conversation.account, "could not send a login's progress");
            }
        }
    }

    /// Continues this node's sessions that `agent` held for lack of a login, and returns their number.
    async fn retry_held_sessions(&self, agent: &AgentId) -> usize {
        let filter = ListFilter { limit: MAX_LISTED_SESSIONS, ..ListFilter::default() };
        let sessions = self.store.read(move |tx| sessions::list(tx, &filter)).await.unwrap_or_default();
        let mut session_count = 0;
        for session in sessions.into_iter().filter(|session| session.node.as_ref() == self.fleet.get_local_node()) {
            let hold = session.profile.hold.filter(|hold| hold.reason == FailureKind::Authentication);
            let Some(hold) = hold.filter(|hold| hold.agent == *agent) else { continue };
            let key = IdempotencyKey { scope: "login".into(), key: hold.run.to_string() };
            let request = RequestContext::new(key, Principal::operator(), None);
            let result = self.router.send_request(&session.key, &request, Action::Hold(HoldCommand::Retry)).await;
            session_count += usize::from(matches!(result, Ok(Ok(_))));
        }
        session_count
    }
}
