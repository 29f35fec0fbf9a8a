//! The ACP handshake with a new process: initialize, resume or create the session, then set the mode and the model.

use std::collections::VecDeque;
use std::path::PathBuf;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, AuthenticateRequest, ClientCapabilities, ClientSessionCapabilities, ElicitationCapabilities,
    ElicitationFormCapabilities, Implementation, InitializeRequest, LoadSessionRequest, NewSessionRequest,
    NoticeCapabilities, SessionId,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use threadbound_core::agent::profile::{MODE, MODEL};
use threadbound_core::agent::{AgentCapabilities, AgentEvent, StartFailure};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::AgentId;
use threadbound_core::{provider, text};

use super::blocks;
use super::settings::OptionIds;
use crate::acp::RpcError;
use crate::acp::incoming::{AUTH_STATUS_METHOD, AuthStatus, InitializeResult, SessionState, decode_result};
use crate::acp::outgoing::Request;
use crate::catalog::{AgentSpec, LoginCheck};

const PROTOCOL_VERSION: ProtocolVersion = ProtocolVersion::V1;
/// Not stable in ACP yet, so the schema has neither it nor its capability.
const FORK_METHOD: &str = "session/fork";
/// Codex adds a reason to this message if it has a login that no longer works.
const NO_LOGIN_MESSAGE: &str = "Authentication required";
const NEW_SESSION_HINT: &str = "`/new` starts a new conversation here, without the earlier context.";

/// The state for resuming the agent's own session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ResumeState {
    #[serde(rename = "id")]
    pub(super) id: String,
    /// While `false`, the agent may not have saved the session, and starting a new one loses no context.
    #[serde(rename = "has_history")]
    pub(super) has_history: bool,
    /// The session belongs to another thread, and may only be copied.
    #[serde(rename = "is_fork_source", default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_fork_source: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Handshake {
    #[serde(rename = "agent")]
    pub(super) agent: AgentId,
    #[serde(rename = "memory")]
    pub(super) resume_state: Option<ResumeState>,
    #[serde(rename = "login")]
    pub(super) login: Option<String>,
    /// The method that logs the agent in with the key in its environment, until it has been tried.
    #[serde(rename = "api_key_method", default, skip_serializing_if = "Option::is_none")]
    api_key_method: Option<String>,
    #[serde(skip)]
    login_check: LoginCheck,
    #[serde(rename = "cwd")]
    pub(super) cwd: String,
    #[serde(rename = "controls")]
    pub(super) option_ids: OptionIds,
    #[serde(rename = "takes_images")]
    pub(super) supports_images: bool,
    #[serde(rename = "mcp_servers")]
    mcp_servers: Vec<Value>,
    #[serde(rename = "additional_directories", default, skip_serializing_if = "Vec::is_empty")]
    additional_directories: Vec<PathBuf>,
    #[serde(rename = "mode")]
    mode: Option<String>,
    #[serde(rename = "asking_mode")]
    approval_mode: Option<String>,
    /// Without `approval_mode`, the agent approves its own tool calls.
    #[serde(rename = "auto_approves", default)]
    auto_approves: bool,
    #[serde(rename = "model")]
    model: Option<String>,
    #[serde(rename = "abilities")]
    capabilities: AgentCapabilities,
    #[serde(rename = "replayed")]
    replayed: bool,
    #[serde(rename = "stage")]
    state: HandshakeState,
    #[serde(rename = "settings")]
    pending_options: VecDeque<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum HandshakeState {
    #[serde(rename = "initializing")]
    Initializing,
    #[serde(rename = "authenticating")]
    Authenticating,
    #[serde(rename = "checking_login")]
    CheckingLogin,
    #[serde(rename = "resuming")]
    Resuming,
    #[serde(rename = "forking")]
    Forking,
    #[serde(rename = "creating")]
    Creating,
    #[serde(rename = "setting")]
    SettingOption {
        #[serde(rename = "key")]
        key: String,
        #[serde(rename = "value")]
        value: String,
    },
}

pub(super) enum HandshakeStep {
    Call(Request),
    Ready { capabilities: AgentCapabilities, replayed: bool },
    Fail(StartFailure),
}

impl Handshake {
    pub(super) fn new(agent: &AgentSpec, cwd: &str, resume_state: Option<ResumeState>) -> Self {
        Self {
            agent: agent.id.clone(),
            resume_state,
            login: agent.login.clone(),
            api_key_method: agent.api_key_method.clone(),
            login_check: agent.login_check,
            cwd: cwd.to_owned(),
            option_ids: OptionIds::default(),
            supports_images: false,
            mcp_servers: blocks::encode_mcp_servers(&agent.mcp_servers),
            additional_directories: agent.additional_directories.clone(),
            mode: agent.mode.clone(),
            approval_mode: agent.approval_mode.clone(),
            auto_approves: agent.auto_approves_by_default,
            model: agent.model.clone(),
            capabilities: AgentCapabilities::default(),
            replayed: false,
            state: HandshakeState::Initializing,
            pending_options: VecDeque::new(),
        }
    }

    /// No file or terminal capability is offered. Without `notices`, Codex puts its warnings in the answer.
    pub(super) fn build_initialize_request() -> HandshakeStep {
        let capabilities = ClientCapabilities::new()
            .session(ClientSessionCapabilities::new().notices(NoticeCapabilities::new()))
            .elicitation(ElicitationCapabilities::new().form(ElicitationFormCapabilities::new()));
        let params = InitializeRequest::new(PROTOCOL_VERSION)
            .client_capabilities(capabilities)
            .client_info(Implementation::new("threadbound", env!("CARGO_PKG_VERSION")));
        HandshakeStep::Call(Request::new(AGENT_METHOD_NAMES.initialize, &params))
    }

    pub(super) fn advance(&mut self, response: Result<Value, RpcError>, events: &mut Vec<AgentEvent>) -> HandshakeStep {
        match (&self.state, response) {
            (HandshakeState::Initializing, Ok(result)) => {
                if self.login_check == LoginCheck::Status && !AuthStatus::is_offered(&result) {
                    self.login_check = LoginCheck::Off;
                }
                // OpenCode's `session/fork` ignores `cwd`: the copy keeps the source session's working directory.
                let is_opencode = self.agent.as_str() == "opencode" || result["agentInfo"]["name"] == "OpenCode";
                let can_fork = !is_opencode && result["agentCapabilities"]["sessionCapabilities"]["fork"].is_object();
                self.resume_state.take_if(|resume_state| resume_state.is_fork_source && !can_fork);
                self.handle_initialize_result(decode_result(result))
            }
            (HandshakeState::Authenticating, Ok(_)) => self.open_session(),
            (HandshakeState::Authenticating, Err(error)) => self.build_login_failure(&error.to_string()),
            (HandshakeState::CheckingLogin, response) => {
                match decode_result::<AuthStatus>(response.unwrap_or_default()).is_logged_in() {
                    Some(false) => self.build_login_failure(""),
                    Some(true) | None => self.set_next_option(),
                }
            }
            (HandshakeState::Forking, Ok(result)) => self.handle_forked_session(&decode_result(result), events),
            (HandshakeState::Forking, Err(_)) => self.create_session(),
            (HandshakeState::Resuming, Ok(result)) => self.configure_session(&decode_result(result), events),
            (HandshakeState::Creating, Ok(result)) => self.handle_new_session(&decode_result(result), events),
            (HandshakeState::SettingOption { key, value }, Ok(result)) => {
                let options = self.option_ids.clone().read_options(&decode_result(result));
                if let Some(mode) = options.iter().find(|option| key == MODE && option.key == MODE)
                    && mode.current != *value
                {
                    let problem =
                        format!("stayed in mode {}, so nothing was run", text::format_inline_code(&mode.current));
                    let fix = format!("Set `acp.agents.{}.mode` to a value that the agent supports.", self.agent);
                    return self.build_init_failure(&problem, &fix, &format!("Requested mode: {value}"));
                }
                events.push(AgentEvent::SettingChanged { key: key.clone(), value: value.clone() });
                self.set_next_option()
            }
            (_, Err(error)) if error.is_auth_required() => self.handle_auth_required(&error),
            (HandshakeState::Resuming, Err(_)) if !self.has_history() => self.create_session(),
            (HandshakeState::Resuming, Err(error)) => {
                let cause = format!("The agent `{}` failed to resume its session.", self.agent);
                let fix = format!("Send a message to try again. {NEW_SESSION_HINT}");
                build_failure(UserError::new(Code::SessionInitFailed, cause, fix).with_detail(&error.to_string()), true)
            }
            (HandshakeState::SettingOption { key, value }, Err(error)) => {
                let cause = format!(
                    "The agent `{}` rejected the {key} {}, so nothing was run.",
                    self.agent,
                    text::format_inline_code(value)
                );
                let fix = format!("Set `acp.agents.{}.{key}` to a value that the agent supports.", self.agent);
                build_failure(
                    UserError::new(Code::InvalidRuntimeOption, cause, fix).with_detail(&error.to_string()),
                    false,
                )
            }
            (HandshakeState::Initializing | HandshakeState::Creating, Err(error)) => self.build_init_failure(
                "failed to start a session",
                "Fix the error that it reports, then try again.",
                &error.to_string(),
            ),
        }
    }

    fn handle_initialize_result(&mut self, result: InitializeResult) -> HandshakeStep {
        let InitializeResult { protocol_version, agent_capabilities: capabilities, auth_methods, agent_info, meta } =
            result;
        let expected_version = u64::from(PROTOCOL_VERSION.as_u16());
        if let Some(version) = protocol_version.filter(|version| *version != expected_version) {
            let fix = format!("Install a release that supports ACP version {expected_version}.");
            return self.build_init_failure(&format!("uses the unsupported ACP version {version}"), &fix, "");
        }
        // Resuming is loading without the replay.
        let supports_resume = capabilities.session_capabilities.resume.is_some();
        self.capabilities = AgentCapabilities {
            steer: meta["steering"]["supported"] == true,
            resume: supports_resume || capabilities.load_session,
            configure: true,
            list: capabilities.session_capabilities.list.is_some(),
        };
        self.supports_images = capabilities.prompt_capabilities.image;
        if !capabilities.mcp_capabilities.http {
            self.mcp_servers.retain(|server| server["type"] != "http");
        }
        if let (None, Some(method)) = (&self.login, auth_methods.iter().find(|method| !method.description.is_empty())) {
            let description = text::format_inline_code(&text::truncate(&method.description, 200));
            self.login = Some(format!("follow the agent's login instructions ({description})"));
        }
        if self.login_check == LoginCheck::NoCredentials
            && agent_info["version"].as_str().is_some_and(|version| version.starts_with("1."))
        {
            return self.build_login_failure("No saved login, API key or provider URL was found.");
        }
        self.replayed = self.resume_state.is_some() && self.capabilities.resume && !supports_resume;
        self.open_session()
    }

    fn handle_auth_required(&mut self, error: &RpcError) -> HandshakeStep {
        let is_opening = matches!(self.state, HandshakeState::Resuming | HandshakeState::Creating);
        match self.api_key_method.take().filter(|_| is_opening && error.message == NO_LOGIN_MESSAGE) {
            Some(method) => {
                self.state = HandshakeState::Authenticating;
                HandshakeStep::Call(Request::new(AGENT_METHOD_NAMES.authenticate, &AuthenticateRequest::new(method)))
            }
            None => self.build_login_failure(&error.to_string()),
        }
    }

    fn build_login_failure(&self, detail: &str) -> HandshakeStep {
        let error = provider::login_required_error(Code::SessionInitFailed, &self.agent, self.login.as_deref());
        build_failure(error.with_detail(detail), false)
    }

    fn open_session(&mut self) -> HandshakeStep {
        if self.resume_state.as_ref().is_some_and(|resume_state| resume_state.is_fork_source) {
            (self.state, self.replayed) = (HandshakeState::Forking, true);
            HandshakeStep::Call(self.build_load_request(FORK_METHOD))
        } else if self.resume_state.is_some() && self.capabilities.resume {
            self.state = HandshakeState::Resuming;
            let method =
                if self.replayed { AGENT_METHOD_NAMES.session_load } else { AGENT_METHOD_NAMES.session_resume };
            HandshakeStep::Call(self.build_load_request(method))
        } else if self.has_history() {
            let problem = "cannot resume a session: it supports neither `session/load` nor `session/resume`";
            self.build_init_failure(problem, NEW_SESSION_HINT, "")
        } else {
            self.create_session()
        }
    }

    /// `ResumeSessionRequest` has the same fields, but omits an empty `mcpServers`, which an agent may require.
    fn build_load_request(&self, method: &'static str) -> Request {
        let params = LoadSessionRequest::new(self.build_session_id(), &self.cwd)
            .additional_directories(self.additional_directories.clone())
            .mcp_servers(blocks::decode_mcp_servers(&self.mcp_servers));
        Request::new(method, &params)
    }

    fn handle_forked_session(&mut self, session: &SessionState, events: &mut Vec<AgentEvent>) -> HandshakeStep {
        if session.session_id.is_none() || session.session_id.as_deref() == self.session_id() {
            return self.create_session();
        }
        events.push(AgentEvent::ContextForked);
        self.handle_new_session(session, events)
    }

    fn handle_new_session(&mut self, session: &SessionState, events: &mut Vec<AgentEvent>) -> HandshakeStep {
        let Some(id) = session.session_id.clone() else {
            let problem = "returned no `sessionId` from `session/new`";
            return self.build_init_failure(problem, "Check that it implements ACP.", "");
        };
        self.resume_state = Some(ResumeState { id, has_history: false, is_fork_source: false });
        self.configure_session(session, events)
    }

    fn create_session(&mut self) -> HandshakeStep {
        self.state = HandshakeState::Creating;
        let params = NewSessionRequest::new(&self.cwd)
            .additional_directories(self.additional_directories.clone())
            .mcp_servers(blocks::decode_mcp_servers(&self.mcp_servers));
        HandshakeStep::Call(Request::new(AGENT_METHOD_NAMES.session_new, &params))
    }

    /// Agents reset the mode and the model when they load a session, regardless of the values that they report.
    fn configure_session(&mut self, session: &SessionState, events: &mut Vec<AgentEvent>) -> HandshakeStep {
        let options = self.option_ids.read_options(session);
        let current_mode = options.iter().find(|option| option.key == MODE).map(|mode| &mode.current);
        let is_resumed = matches!(self.state, HandshakeState::Resuming | HandshakeState::Forking);
        // A resumed session may omit its modes. Its mode is set regardless, and a rejection fails the start.
        if self.auto_approves && self.mode.is_none() && current_mode.is_none() && !is_resumed {
            let fix = format!(
                "Install a release that has modes, or check `acp.agents.{}.command`. To run it without approvals, \
                define it under a name that is not a preset.",
                self.agent
            );
            return self.build_init_failure(
                "reports no modes, so approvals cannot be enabled and it was not started",
                &fix,
                "",
            );
        }
        let needs_mode = self.auto_approves || current_mode.is_some();
        let mode = self.mode.as_ref().or(self.approval_mode.as_ref().filter(|_| needs_mode));
        let mode = mode.filter(|mode| is_resumed || current_mode != Some(mode));
        let requested_options = [(MODE, mode), (MODEL, self.model.as_ref())];
        self.pending_options =
            requested_options.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.clone()))).collect();
        events.push(AgentEvent::Settings(options));
        self.set_next_option()
    }

    fn set_next_option(&mut self) -> HandshakeStep {
        match self.pending_options.pop_front() {
            Some((key, value)) => {
                let request = self.option_ids.build_set_request(self.build_session_id(), &key, &value);
                self.state = HandshakeState::SettingOption { key, value };
                HandshakeStep::Call(request)
            }
            None if self.login_check == LoginCheck::Status => {
                (self.state, self.login_check) = (HandshakeState::CheckingLogin, LoginCheck::Off);
                HandshakeStep::Call(Request::new(AUTH_STATUS_METHOD, &serde_json::Map::new()))
            }
            None => {
                // They hold credentials, and the handle is stored with every commit.
                self.mcp_servers.clear();
                HandshakeStep::Ready { capabilities: self.capabilities, replayed: self.replayed }
            }
        }
    }

    pub(super) fn session_id(&self) -> Option<&str> {
        self.resume_state.as_ref().map(|resume_state| resume_state.id.as_str())
    }

    pub(super) fn build_session_id(&self) -> SessionId {
        SessionId::new(self.session_id().unwrap_or_default())
    }

    fn has_history(&self) -> bool {
        self.resume_state.as_ref().is_some_and(|resume_state| resume_state.has_history)
    }

    fn build_init_failure(&self, problem: &str, fix: &str, detail: &str) -> HandshakeStep {
        let cause = format!("The agent `{}` {problem}.", self.agent);
        build_failure(UserError::new(Code::SessionInitFailed, cause, fix).with_detail(detail), false)
    }
}

fn build_failure(error: UserError, is_retryable: bool) -> HandshakeStep {
    HandshakeStep::Fail(StartFailure { error, is_retryable })
}
