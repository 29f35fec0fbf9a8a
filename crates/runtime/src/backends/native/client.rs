//! The client side of ACP, as a pure state machine: lines in, events and lines out. Pending request ids are part of the
//! state, so that a new gateway recognises the responses to its predecessor's requests.

use std::collections::BTreeMap;

use agent_client_protocol_schema::MaybeUndefined;
use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, CLIENT_METHOD_NAMES, CancelNotification, Error, ErrorCode, ListSessionsRequest, Meta,
    PROTOCOL_LEVEL_METHOD_NAMES, PromptRequest, RequestPermissionOutcome, RequestPermissionResponse,
    SelectedPermissionOutcome,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use threadbound_core::agent::form::Answers;
use threadbound_core::agent::profile::{MODE, SelectOption};
use threadbound_core::agent::{AgentEvent, Output, StartMode, SubmitMode};
use threadbound_core::chat::attachment::PromptContent;

use super::handshake::{Handshake, HandshakeStep, ResumeState};
use super::{blocks, cursor, elicitation};
use crate::acp::blob::{Blob, BlobStore};
use crate::acp::incoming::{
    CancelRequest, ListedSession, PromptResult, SessionList, SessionNotification, SessionState, SessionUpdate,
    SteerResult, decode_result,
};
use crate::acp::outgoing::{self, Request};
use crate::acp::{self, Frame, Line, MAX_LINE_BYTES, PermissionRequest, Retention, RpcError, UpdateParser};
use crate::backends::keeper_session::{Outgoing, Protocol};
use crate::catalog::AgentSpec;
use crate::keeper::Launch;

const REQUEST_PERMISSION: &str = CLIENT_METHOD_NAMES.session_request_permission;
const CREATE_ELICITATION: &str = CLIENT_METHOD_NAMES.elicitation_create;
const SESSION_UPDATE: &str = CLIENT_METHOD_NAMES.session_update;
const CANCEL_REQUEST: &str = PROTOCOL_LEVEL_METHOD_NAMES.cancel_request;
/// An extension to ACP.
const STEER: &str = "_session/steering";
/// The outcome of a steer that arrived after its turn had ended.
const PROMPT_REQUIRED: &str = "promptRequired";
/// The outcomes of a steer that did not reach the model.
const UNDELIVERED_OUTCOMES: [&str; 6] = [PROMPT_REQUIRED, "failed", "error", "rejected", "declined", "unsupported"];
const MAX_EMPTY_PAGES: u32 = 50;
const MAX_COMMANDS: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Client {
    #[serde(rename = "handshake")]
    handshake: Handshake,
    #[serde(rename = "last_id")]
    last_id: u64,
    #[serde(rename = "calls")]
    pending_calls: BTreeMap<u64, PendingCall>,
    /// Until the first prompt, the agent's updates are a replay of its history.
    #[serde(rename = "prompted")]
    has_prompted: bool,
    #[serde(rename = "updates")]
    updates: UpdateParser,
    #[serde(skip)]
    outgoing: Vec<Outgoing>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum PendingCall {
    #[serde(rename = "handshake")]
    Handshake,
    #[serde(rename = "prompt")]
    Prompt,
    #[serde(rename = "steer")]
    Steer,
    #[serde(rename = "configure")]
    Configure {
        #[serde(rename = "key")]
        key: String,
        #[serde(rename = "value")]
        value: String,
    },
    #[serde(rename = "list")]
    List {
        #[serde(rename = "page")]
        page: u32,
    },
}

impl Protocol for Client {
    /// The working directory.
    type SessionConfig = String;
    type ResumeState = ResumeState;

    const KEEPER_SUFFIX: &str = "";

    fn build_launch(cwd: &String, agent: &AgentSpec) -> Launch {
        Launch {
            program: agent.get_program_path().unwrap_or_else(|_| agent.command.clone().into()),
            args: agent.args.clone(),
            env: agent.env.clone(),
            cwd: cwd.into(),
            sandbox: agent.sandbox.clone(),
            grace_period: agent.grace,
            stop_timeout: agent.stop_timeout,
        }
    }

    fn encode_handle(_cwd: &String, handle_state: &impl Serialize) -> String {
        serde_json::to_string(handle_state).expect("the handle has only text and number keys")
    }

    fn new(cwd: &String, agent: &AgentSpec, resume_state: Option<ResumeState>, _start_mode: StartMode) -> Self {
        let mut client = Self {
            handshake: Handshake::new(agent, cwd, resume_state),
            last_id: 0,
            pending_calls: BTreeMap::new(),
            has_prompted: false,
            updates: UpdateParser::default(),
            outgoing: Vec::new(),
        };
        client.apply_handshake_step(Handshake::build_initialize_request());
        client
    }

    fn into_resume_state(self) -> Option<ResumeState> {
        self.handshake.resume_state.filter(|resume_state| !resume_state.is_fork_source)
    }

    fn take_outgoing(&mut self) -> Vec<Outgoing> {
        std::mem::take(&mut self.outgoing)
    }

    fn submit(&mut self, mode: SubmitMode, content: &PromptContent) {
        let (prompt, images) = blocks::build_prompt_blocks(content, self.handshake.supports_images);
        let params = PromptRequest::new(self.handshake.build_session_id(), prompt);
        match mode {
            SubmitMode::Prompt => {
                (self.has_prompted, self.updates) = (true, UpdateParser::default());
                self.call(PendingCall::Prompt, &Request::new(AGENT_METHOD_NAMES.session_prompt, &params));
            }
            SubmitMode::Steer => {
                // Otherwise a steer that just missed its turn starts one that no response ever ends.
                let meta = Meta::from_iter([("steering".to_owned(), json!({ "idleBehavior": PROMPT_REQUIRED }))]);
                self.call(PendingCall::Steer, &Request::new(STEER, &params.meta(meta)));
            }
        }
        self.outgoing.last_mut().expect("the call was just queued").images = images;
    }

    fn is_in_turn(&self) -> bool {
        self.pending_calls.values().any(|call| matches!(call, PendingCall::Prompt))
    }

    fn list_blobs(&mut self) -> Vec<&mut Blob> {
        self.updates.list_blobs()
    }

    fn cancel(&mut self) {
        let params = CancelNotification::new(self.handshake.build_session_id());
        self.send_line(outgoing::encode_notification(AGENT_METHOD_NAMES.session_cancel, &params));
    }

    fn answer_approval(&mut self, request: &str, choice: Option<&str>) {
        let outcome = match choice {
            Some(choice) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(choice.to_owned())),
            None => RequestPermissionOutcome::Cancelled,
        };
        self.send_result(request, &RequestPermissionResponse::new(outcome));
    }

    fn respond_to_form(&mut self, request: &str, answers: Option<&Answers>) {
        match cursor::build_response(request, answers) {
            Some((id, result)) => self.send_result(id, &result),
            None => self.send_result(request, &elicitation::build_response(answers)),
        }
    }

    fn configure(&mut self, key: &str, value: &str) {
        let request = self.handshake.option_ids.build_set_request(self.handshake.build_session_id(), key, value);
        self.call(PendingCall::Configure { key: key.into(), value: value.into() }, &request);
    }

    fn list_sessions(&mut self) {
        self.request_session_page(1, None);
    }

    fn build_resume_state(id: &str) -> Option<ResumeState> {
        Some(ResumeState { id: id.into(), has_history: true, is_fork_source: false })
    }

    fn build_fork_state(id: &str) -> Option<ResumeState> {
        Some(ResumeState { id: id.into(), has_history: false, is_fork_source: true })
    }

    fn get_resume_id<'a>(client: Option<&'a Self>, resume_state: Option<&'a ResumeState>) -> Option<&'a str> {
        client.and_then(Self::session_id).or(resume_state.map(|resume_state| resume_state.id.as_str()))
    }

    fn read_line(&mut self, line: Line, blobs: &BlobStore, events: &mut Vec<AgentEvent>) {
        match line {
            Line::Complete(bytes) if bytes.trim_ascii().is_empty() => {}
            Line::Complete(bytes) => {
                let line = String::from_utf8_lossy(bytes);
                // A line of an agent's log may be JSON too, with an id of its own.
                let is_rpc =
                    |frame: &Frame| frame.method.is_some() || frame.error.is_some() || line.contains("\"result\"");
                match serde_json::from_str(&line).ok().filter(is_rpc) {
                    Some(frame) => self.handle_frame(frame, blobs, events),
                    None => self.log_skipped_output(bytes.len()),
                }
            }
            Line::TooLong(head) => {
                self.log_skipped_output(MAX_LINE_BYTES);
                self.updates.record_skipped_line(head);
                events.push(if self.has_prompted {
                    acp::build_overlong_line_notice(head)
                } else {
                    AgentEvent::Output(Output::Hidden)
                });
                // Respond to or complete the skipped message anyway, so that neither side waits forever.
                self.handle_frame(Frame::from_head(head), blobs, events);
            }
        }
    }
}

impl Client {
    fn handle_frame(&mut self, frame: Frame, blobs: &BlobStore, events: &mut Vec<AgentEvent>) {
        match (frame.method.as_deref(), frame.id) {
            (None, Some(id)) => {
                let Some(call) = id.as_u64().and_then(|id| self.pending_calls.remove(&id)) else { return };
                if matches!(call, PendingCall::Prompt) {
                    events.extend(self.updates.list_partial_outputs(blobs).into_iter().map(AgentEvent::Output));
                }
                let response = match frame.error {
                    Some(error) => Err(acp::parse_raw(Some(error)).unwrap_or_default()),
                    None => Ok(acp::parse_raw(frame.result).unwrap_or_default()),
                };
                let event = self.handle_response(call, response, events);
                events.extend(event);
            }
            (Some(REQUEST_PERMISSION), Some(id)) => {
                events.extend(self.handle_permission_request(&id, frame.params, blobs));
            }
            (Some(CREATE_ELICITATION), Some(id)) => events.extend(self.handle_elicitation(&id, frame.params)),
            (Some(method @ (cursor::ASK_QUESTION | cursor::CREATE_PLAN)), Some(id)) => {
                match cursor::parse_form(method, &id, frame.params) {
                    Some(form) => events.push(AgentEvent::Questions(form)),
                    None => self.send_line(outgoing::encode_error(&id, &Error::invalid_params())),
                }
            }
            (Some(_), Some(id)) => self.send_line(outgoing::encode_error(&id, &Error::method_not_found())),
            (Some(SESSION_UPDATE), None) => {
                if let Some(params) = frame.params {
                    self.handle_update(params, blobs, events);
                }
            }
            (Some(CANCEL_REQUEST), None) => {
                let CancelRequest { request_id } = acp::parse_raw(frame.params).unwrap_or_default();
                events.push(AgentEvent::Withdrawn { request: request_id.to_string() });
            }
            (_, None) => {}
        }
    }

    fn handle_permission_request(
        &mut self,
        id: &Value,
        params: Option<&RawValue>,
        blobs: &BlobStore,
    ) -> Option<AgentEvent> {
        match self.updates.read_permission_request(id.to_string(), params, blobs) {
            Some(PermissionRequest::Complete(request)) => {
                self.record_history();
                Some(AgentEvent::Approval(request))
            }
            Some(PermissionRequest::Incomplete { reject_option }) => {
                self.answer_approval(&id.to_string(), reject_option.as_deref());
                Some(acp::build_incomplete_request_notice())
            }
            None => {
                self.send_line(outgoing::encode_error(id, &Error::invalid_params()));
                None
            }
        }
    }

    fn handle_elicitation(&mut self, id: &Value, params: Option<&RawValue>) -> Option<AgentEvent> {
        let error = match acp::parse_raw(params).map(|request: elicitation::Request| request.into_form(id.to_string()))
        {
            Some(Ok(form)) => return Some(AgentEvent::Questions(form)),
            Some(Err(reason)) => Error::new(ErrorCode::InvalidParams.into(), reason),
            None => Error::invalid_params(),
        };
        self.send_line(outgoing::encode_error(id, &error));
        None
    }

    fn handle_update(&mut self, params: &RawValue, blobs: &BlobStore, events: &mut Vec<AgentEvent>) {
        let Some(outputs) = self.updates.read_update(params, blobs, Retention::Everything) else {
            return self.log_skipped_output(params.get().len());
        };
        if outputs.iter().any(|output| matches!(output, Output::Text(_) | Output::Tool { .. })) {
            self.record_history();
        }
        if outputs.is_empty()
            && acp::is_session_update(params)
            && let Some(SessionNotification { update }) = acp::parse_raw(Some(params))
        {
            events.extend(self.convert_session_update(update));
        }
        // Gemini reports a change of mode as if it were its answer.
        let is_configuring = self.pending_calls.values().any(|call| matches!(call, PendingCall::Configure { .. }));
        let is_echo = |output: &Output| {
            is_configuring && matches!(output, Output::Text(text) if text.starts_with("[MODE_UPDATE]"))
        };
        let is_live = self.has_prompted || acp::is_notice(params);
        let to_event = |output| AgentEvent::Output(if is_live && !is_echo(&output) { output } else { Output::Hidden });
        events.extend(outputs.into_iter().map(to_event));
    }

    fn convert_session_update(&mut self, update: SessionUpdate) -> Option<AgentEvent> {
        Some(match update {
            SessionUpdate::ConfigOptions(session) => {
                AgentEvent::Settings(self.handshake.option_ids.read_options(&session))
            }
            SessionUpdate::CurrentMode(mode) => {
                AgentEvent::SettingChanged { key: MODE.into(), value: mode.current_mode_id.to_string() }
            }
            SessionUpdate::Info(info) => {
                let MaybeUndefined::Value(title) = info.title else { return None };
                AgentEvent::Title(title)
            }
            SessionUpdate::Commands { mut commands } => {
                commands.truncate(MAX_COMMANDS);
                AgentEvent::Commands(commands)
            }
        })
    }

    fn handle_response(
        &mut self,
        call: PendingCall,
        response: Result<Value, RpcError>,
        events: &mut Vec<AgentEvent>,
    ) -> Option<AgentEvent> {
        match call {
            PendingCall::Configure { key, value } => {
                let result = response.map(decode_result::<SessionState>).map_err(|error| error.to_string());
                if let Ok(session) = &result {
                    if session.config_options.is_some() {
                        events.push(AgentEvent::Settings(self.handshake.option_ids.read_options(session)));
                    }
                    events.push(AgentEvent::SettingChanged { key, value });
                }
                Some(AgentEvent::Configured(result.map(drop)))
            }
            PendingCall::List { page } => match response {
                Ok(result) => self.handle_session_page(page, decode_result(result)),
                Err(error) => Some(AgentEvent::SessionsListed(Err(error.to_string()))),
            },
            PendingCall::Handshake => {
                let step = self.handshake.advance(response, events);
                self.apply_handshake_step(step)
            }
            PendingCall::Steer => Some(AgentEvent::Steered {
                accepted: response.is_ok_and(|result| {
                    !UNDELIVERED_OUTCOMES.contains(&decode_result::<SteerResult>(result).outcome.as_str())
                }),
            }),
            PendingCall::Prompt => Some(AgentEvent::Done(match response {
                Ok(result) => {
                    self.record_history();
                    events.extend(acp::parse_turn_tokens(&result).map(AgentEvent::TokensUsed));
                    let PromptResult { stop_reason } = decode_result(result);
                    Ok(self.updates.get_turn_result(&stop_reason.unwrap_or_default(), &self.handshake.agent))
                }
                Err(error) => {
                    acp::classify_prompt_error(&self.handshake.agent, self.handshake.login.as_deref(), &error)
                }
            })),
        }
    }

    fn request_session_page(&mut self, page: u32, cursor: Option<String>) {
        let params = ListSessionsRequest::new().cwd(self.handshake.cwd.as_str()).cursor(cursor);
        self.call(PendingCall::List { page }, &Request::new(AGENT_METHOD_NAMES.session_list, &params));
    }

    fn handle_session_page(&mut self, page: u32, mut list: SessionList) -> Option<AgentEvent> {
        list.sessions.retain(|session| Some(session.session_id.as_str()) != self.session_id());
        // An agent may paginate its list before it filters by working directory.
        if list.sessions.is_empty() && list.next_cursor.is_some() && page < MAX_EMPTY_PAGES {
            self.request_session_page(page + 1, list.next_cursor);
            return None;
        }
        let to_option = |ListedSession { session_id, title }| SelectOption {
            label: title.unwrap_or_else(|| session_id.clone()),
            value: session_id,
        };
        Some(AgentEvent::SessionsListed(Ok(list.sessions.into_iter().map(to_option).collect())))
    }

    fn apply_handshake_step(&mut self, step: HandshakeStep) -> Option<AgentEvent> {
        match step {
            HandshakeStep::Call(request) => {
                self.call(PendingCall::Handshake, &request);
                None
            }
            HandshakeStep::Ready { capabilities, replayed } => Some(AgentEvent::Ready { capabilities, replayed }),
            HandshakeStep::Fail(failure) => Some(AgentEvent::StartFailed(failure)),
        }
    }

    fn record_history(&mut self) {
        if let Some(resume_state) = &mut self.handshake.resume_state {
            resume_state.has_history |= self.has_prompted;
        }
    }

    fn session_id(&self) -> Option<&str> {
        self.handshake.session_id()
    }

    fn log_skipped_output(&self, bytes: usize) {
        tracing::warn!(agent = %self.handshake.agent, bytes, "skipped agent output that is not valid ACP or exceeds the line limit");
    }

    fn call(&mut self, call: PendingCall, request: &Request) {
        self.last_id += 1;
        self.pending_calls.insert(self.last_id, call);
        self.send_line(request.encode(self.last_id));
    }

    /// `request` is the id of the agent's request, as JSON.
    fn send_result(&mut self, request: &str, result: &impl Serialize) {
        self.send_line(outgoing::encode_result(&serde_json::from_str(request).unwrap_or_default(), result));
    }

    fn send_line(&mut self, line: String) {
        self.outgoing.push(line.into());
    }
}
