//! A session with a simulated clock, thread and agent.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::agent::profile::{MODE, MODEL, Profile, SelectOption, Setting};
use crate::agent::{AgentCapabilities, AgentCommand, AgentEvent, AgentExit, ApprovalRequest, StopReason};
use crate::chat::conversation::{Content, Conversation, ConversationKind, ConversationRef, Destination, Format};
use crate::command::{ApprovalDecision, Mode, OptionChange};
use crate::config::Acp;
use crate::delivery::{OutboxEntry, Payload};
use crate::effects::{Effects, Write};
use crate::error::UserError;
use crate::event::{ApprovalPayload, Choice, ChoiceKind, Event};
use crate::network::Host;
use crate::request::{Action, IdempotencyKey, Origin, Principal, Reply, RequestContext};
use crate::session::{BindTarget, Context, Input, Session, SessionSpec, SpawnParams};
use crate::text::Redactor;
use crate::time::Timestamp;

/// The one secret that the fixture's redactor knows.
pub(super) const SECRET: &str = "sk-0123456789abcdef";
const MODES: [&str; 7] = ["plan", "read-only", "ask", "default", "acceptEdits", "auto", "custom"];

pub(super) fn create_admin() -> Principal {
    Principal { identity: Some(("chat".into(), "admin".into())), name: "admin".into(), admin: true }
}

/// The session's owner, who is not an admin.
pub(super) fn create_owner() -> Principal {
    Principal { identity: Some(("chat".into(), "owner".into())), name: "owner".into(), admin: false }
}

pub(super) fn create_setting(key: &str, current: &str, values: &[&str]) -> Setting {
    let values = values.iter().map(|&value| SelectOption { value: value.into(), label: value.into() }).collect();
    Setting { key: key.into(), current: current.into(), values, is_permission_neutral: key == MODEL }
}

/// Its choices are 1 allow once, 2 allow always and 3 reject.
pub(super) fn create_permission(command: &str) -> ApprovalRequest {
    let kinds = [("once", ChoiceKind::AllowOnce), ("always", ChoiceKind::AllowAlways), ("no", ChoiceKind::RejectOnce)];
    ApprovalRequest {
        request: "1".into(),
        shell_command: Some(crate::agent::ShellCommand { line: command.into(), cwd: None }),
        title: "Run a command".into(),
        payload: Some(ApprovalPayload::Command(command.into())),
        choices: kinds.map(|(id, kind)| Choice { id: id.into(), label: id.into(), kind }).into(),
    }
}

/// The simulated agent starts, accepts options and exits on command. A test sends every other event itself.
pub(super) struct SessionFixture {
    pub(super) session: Session,
    pub(super) config: Acp,
    pub(super) now: Timestamp,
    pub(super) wake_at: Option<Timestamp>,
    /// All writes and agent commands that the session has produced.
    pub(super) writes: Vec<Write>,
    pub(super) commands: Vec<AgentCommand>,
    /// If `false`, the agent ignores its commands.
    pub(super) agent_responds: bool,
    /// Whether the agent is behind a proxy when it next starts.
    pub(super) has_proxy: bool,
    /// The grants in the store.
    pub(super) grants: Vec<Host>,
    initial_mode: String,
    request_count: usize,
}

impl SessionFixture {
    /// An idle session in a thread, whose agent is ready.
    pub(super) fn new() -> Self {
        Self::spawn("default", Profile::default(), None)
    }

    /// The agent is in `initial_mode` whenever it starts.
    pub(super) fn spawn(initial_mode: &str, profile: Profile, prompt: Option<&str>) -> Self {
        Self::spawn_with(initial_mode, profile, prompt, |_| {})
    }

    /// `setup` runs before the spawn.
    pub(super) fn spawn_with(
        initial_mode: &str,
        profile: Profile,
        prompt: Option<&str>,
        setup: impl FnOnce(&mut Self),
    ) -> Self {
        let spec = SessionSpec {
            agent: "agent".into(),
            backend: "backend".into(),
            mode: Mode::Persistent,
            cwd: "/work".into(),
            label: None,
            owner: create_owner().id(),
            account: Some("chat".into()),
        };
        let mut fixture = Self {
            session: Session::new("session".into(), spec.clone()),
            config: Acp::default(),
            now: Timestamp::from_millis(1_800_000_000_000),
            wake_at: None,
            writes: Vec::new(),
            commands: Vec::new(),
            agent_responds: true,
            has_proxy: false,
            grants: Vec::new(),
            initial_mode: initial_mode.into(),
            request_count: 0,
        };
        setup(&mut fixture);
        let params = SpawnParams {
            permissions: None,
            spec,
            profile,
            bind_target: BindTarget::Here,
            prompt: prompt.map(Into::into),
            forge_source: None,
            delegation: None,
        };
        let request = fixture.create_request(&create_owner());
        fixture.run_transition(|session, cx| *session = Session::spawn(session.key.clone(), params, &request, cx).0);
        fixture
    }

    /// Runs `transition`, commits as the actor would, and lets the agent respond.
    pub(super) fn run_transition<T>(&mut self, transition: impl FnOnce(&mut Session, &mut Context) -> T) -> T {
        let (mut effects, redactor) =
            (Effects { wake_at: self.wake_at, ..Effects::default() }, Redactor::new([SECRET.into()]));
        let (config, accounts) = (&self.config, &BTreeMap::new());
        let mut cx =
            Context { now: self.now, config, accounts, redactor: &redactor, is_stopping: false, effects: &mut effects };
        let result = transition(&mut self.session, &mut cx);
        if self.session.should_start_agent() {
            self.session.handle_input(Input::SlotGranted(Ok(())), &mut cx);
        }
        self.grants.extend(cx.effects.writes.iter().filter_map(|write| match write {
            Write::HostGrant(grant) => Some(grant.host.clone()),
            _ => None,
        }));
        if self.session.get_grant_query().is_some() {
            self.session.handle_input(Input::HostGrants(self.grants.clone()), &mut cx);
        }
        self.session.render(&mut cx);
        self.wake_at = effects.wake_at;
        self.writes.extend(effects.writes);
        self.commands.extend(effects.commands.clone());
        let responses: Vec<_> = effects.commands.iter().flat_map(|command| self.respond_to(command)).collect();
        if self.agent_responds && !responses.is_empty() {
            self.send_input(Input::Agent(responses));
        }
        result
    }

    fn respond_to(&self, command: &AgentCommand) -> Vec<AgentEvent> {
        match command.clone() {
            AgentCommand::Start(_) => {
                let settings = vec![
                    create_setting(MODE, &self.initial_mode, &MODES),
                    create_setting(MODEL, "small", &["small", "large"]),
                    create_setting("sandbox", "off", &["off", "on"]),
                ];
                let capabilities = AgentCapabilities { steer: true, resume: true, configure: true, list: true };
                let events = [AgentEvent::Settings(settings), AgentEvent::Ready { capabilities, replayed: false }];
                self.has_proxy.then(|| AgentEvent::WaitingHosts(Vec::new())).into_iter().chain(events).collect()
            }
            AgentCommand::Configure { key, value } => {
                vec![AgentEvent::SettingChanged { key, value }, AgentEvent::Configured(Ok(()))]
            }
            AgentCommand::Close(_) => {
                let (description, stderr) = ("exited".into(), String::new());
                vec![AgentEvent::Gone(AgentExit {
                    description,
                    stderr,
                    is_external_cause: false,
                    prompt_unsent: false,
                })]
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn send_input(&mut self, input: Input) {
        self.run_transition(|session, cx| session.handle_input(input, cx));
    }

    pub(super) fn send_event(&mut self, event: AgentEvent) {
        self.send_input(Input::Agent(vec![event]));
    }

    pub(super) fn create_request(&mut self, requester: &Principal) -> RequestContext {
        self.request_count += 1;
        let conversation_ref = ConversationRef { account: "chat".into(), conversation_id: "thread".into() };
        let conversation =
            Conversation { id: "thread".into(), kind: ConversationKind::Thread { parent: "channel".into() } };
        let origin = Origin::synthetic(
            Destination { conversation: conversation_ref, format: Format::with_max_len(2000) },
            conversation,
            self.now,
        );
        let key = IdempotencyKey { scope: "test".into(), key: self.request_count.to_string() };
        RequestContext::new(key, requester.clone(), Some(origin))
    }

    /// Makes a request in the session's thread.
    pub(super) fn send_request(&mut self, requester: &Principal, action: Action) -> Result<Reply, UserError> {
        let request = self.create_request(requester);
        self.run_transition(|session, cx| session.handle_request(&request, action, cx))
    }

    pub(super) fn set_option(&mut self, requester: &Principal, key: &str, value: &str) -> Result<Reply, UserError> {
        self.send_request(
            requester,
            Action::SetOption(OptionChange::Setting { key: Some(key.into()), value: Some(value.into()) }),
        )
    }

    /// Picks the 1-based choice `number` of the oldest pending approval.
    pub(super) fn pick_choice(&mut self, requester: &Principal, number: usize) -> Result<Reply, UserError> {
        self.send_request(requester, Action::Answer { approval: None, decision: ApprovalDecision::Choose(number) })
    }

    pub(super) fn advance_time(&mut self, duration: Duration) {
        self.now = self.now + duration;
        self.send_input(Input::Tick);
    }

    /// Returns once the agent has the owner's prompt.
    pub(super) fn start_turn(&mut self) {
        self.send_request(&create_owner(), Action::Prompt("work".into())).unwrap();
        self.advance_time(Duration::from_secs(1));
    }

    pub(super) fn finish_turn(&mut self) {
        self.send_event(AgentEvent::Done(Ok(StopReason::Finished)));
    }

    /// Ends any turn and the agent's process, and starts a turn in a new process.
    pub(super) fn restart_agent(&mut self) {
        self.finish_turn();
        self.send_request(&create_owner(), Action::Sleep).unwrap();
        self.start_turn();
    }

    /// The value that the agent has for a setting.
    pub(super) fn get_setting(&self, key: &str) -> &str {
        &self.session.agent_options.find_setting(key).unwrap().current
    }

    pub(super) fn list_events(&self) -> Vec<&Event> {
        let events = self.writes.iter().filter_map(|write| match write {
            Write::Event { event: stored_event, .. } => Some(&stored_event.event),
            _ => None,
        });
        events.collect()
    }

    /// Every version of every message for the thread, oldest first.
    pub(super) fn list_messages(&self) -> Vec<&Content> {
        let messages = self.writes.iter().filter_map(|write| match write {
            Write::Outbox(OutboxEntry { payload: Payload::Message(content), .. }) => Some(content),
            _ => None,
        });
        messages.collect()
    }

    pub(super) fn count_prompts(&self) -> usize {
        self.commands.iter().filter(|command| matches!(command, AgentCommand::Submit { .. })).count()
    }
}
