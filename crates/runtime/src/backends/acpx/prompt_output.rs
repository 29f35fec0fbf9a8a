//! Parses the output of a `prompt` call. No line of it ends the turn: 0.1.13 prints `done` before its last text, a
//! response to a permission request may share the prompt's id, and an error may be one that acpx sent to the agent.

use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES, CLIENT_METHOD_NAMES, RequestPermissionOutcome, RequestPermissionResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use threadbound_core::agent::{AgentEvent, Output, StopReason};
use threadbound_core::error::UserError;
use threadbound_core::event::ChoiceKind;

use super::errors;
use super::output::AcpxOutput;
use super::resume_state::{AgentInfo, ResumeState};
use crate::acp::blob::BlobStore;
use crate::acp::incoming::{PromptResult, SessionState};
use crate::acp::{self, Frame, Retention, RpcError, UpdateParser};
use crate::acpx_driver::JobEnd;

const INITIALIZE: &str = AGENT_METHOD_NAMES.initialize;
const PROMPT: &str = AGENT_METHOD_NAMES.session_prompt;
const SESSION_UPDATE: &str = CLIENT_METHOD_NAMES.session_update;
const REQUEST_PERMISSION: &str = CLIENT_METHOD_NAMES.session_request_permission;
/// acpx answers each request immediately, so an older open request will never be answered.
const MAX_OPEN_REQUESTS: usize = 16;
const MAX_GRANTS: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct PromptOutput {
    /// The agent is loading its session, so its updates are a replay of history.
    #[serde(rename = "loading")]
    pub(super) is_loading: bool,
    #[serde(rename = "updates")]
    pub(super) updates: UpdateParser,
    /// The permission requests that acpx has yet to answer, each with the choices that would grant it.
    #[serde(rename = "requests")]
    requests: Vec<(String, Vec<String>)>,
    #[serde(rename = "told_of_denial")]
    is_denial_reported: bool,
    #[serde(rename = "spoke")]
    pub(super) has_output: bool,
    #[serde(rename = "stop_reason")]
    pub(super) stop_reason: Option<String>,
    #[serde(rename = "error")]
    error: Option<RpcError>,
}

impl PromptOutput {
    pub(super) fn read_line(
        &mut self,
        line: &str,
        blobs: &BlobStore,
        resume_state: &mut ResumeState,
        events: &mut Vec<AgentEvent>,
    ) {
        match AcpxOutput::parse(line) {
            Some(AcpxOutput::Acp(frame)) => self.handle_frame(frame, blobs, resume_state, events),
            Some(AcpxOutput::Update(params)) => self.handle_update(&params, blobs, events),
            Some(AcpxOutput::Done(reason)) => self.stop_reason = Some(acp::shorten_id(&reason)),
            Some(AcpxOutput::Error(error)) if error.to_string().contains("Permission denied for ") => {
                self.report_denial(events)
            }
            Some(AcpxOutput::Error(error)) => self.error = Some(error.truncate()),
            Some(AcpxOutput::Record(_)) | None => {}
        }
    }

    pub(super) fn report_denial(&mut self, events: &mut Vec<AgentEvent>) {
        if !std::mem::replace(&mut self.is_denial_reported, true) {
            events.push(AgentEvent::Notice(errors::PERMISSION_DENIED_NOTICE.into()));
        }
    }

    /// The agent's stop reason takes precedence over the exit code.
    pub(super) fn get_turn_result(&self, job_end: &JobEnd, agent_info: &AgentInfo) -> Result<StopReason, UserError> {
        match (&self.stop_reason, &self.error) {
            (Some(reason), _) => match self.updates.get_turn_result(reason, &agent_info.id) {
                StopReason::Finished if self.is_denial_reported => Ok(StopReason::Denied),
                reason => Ok(reason),
            },
            (None, Some(error)) if error.data["detailCode"] == "AGENT_DISCONNECTED" => {
                Err(errors::agent_died_error(&agent_info.id))
            }
            (None, Some(error)) => acp::classify_prompt_error(&agent_info.id, agent_info.login.as_deref(), error),
            (None, None) => Err(errors::no_output_error(job_end)),
        }
    }

    fn handle_frame(
        &mut self,
        frame: Frame,
        blobs: &BlobStore,
        resume_state: &mut ResumeState,
        events: &mut Vec<AgentEvent>,
    ) {
        let id = acp::shorten_id(&frame.id.unwrap_or_default().to_string());
        match frame.method.as_deref() {
            Some(INITIALIZE) => self.is_loading = true,
            Some(PROMPT) => {
                (self.is_loading, self.error) = (false, None);
                let SessionState { session_id, .. } = acp::parse_raw(frame.params).unwrap_or_default();
                resume_state.record_session_id(session_id.as_deref(), events);
            }
            Some(SESSION_UPDATE) => {
                if let Some(params) = frame.params {
                    self.handle_update(params, blobs, events);
                }
            }
            Some(REQUEST_PERMISSION) => {
                let choices = acp::parse_choices(frame.params).into_iter();
                let grants =
                    choices.filter(|choice| matches!(choice.kind, ChoiceKind::AllowOnce | ChoiceKind::AllowAlways));
                if self.requests.len() >= MAX_OPEN_REQUESTS {
                    self.requests.remove(0);
                }
                self.requests.push((id, grants.take(MAX_GRANTS).map(|choice| acp::shorten_id(&choice.id)).collect()));
            }
            Some(_) => {}
            None => self.handle_response(&id, frame.result, blobs, events),
        }
    }

    fn handle_response(
        &mut self,
        id: &str,
        result: Option<&RawValue>,
        blobs: &BlobStore,
        events: &mut Vec<AgentEvent>,
    ) {
        if let Some(PromptResult { stop_reason: Some(reason) }) = acp::parse_raw(result) {
            events.extend(self.updates.list_partial_outputs(blobs).into_iter().map(AgentEvent::Output));
            let token_count = acp::parse_raw(result).as_ref().and_then(acp::parse_turn_tokens);
            events.extend(token_count.map(AgentEvent::TokensUsed));
            self.stop_reason = Some(acp::shorten_id(&reason));
        } else if let Some(index) = self.requests.iter().position(|(request, _)| request == id)
            && let Some(RequestPermissionResponse { outcome, .. }) = acp::parse_raw(result)
        {
            let (_, grants) = self.requests.remove(index);
            match outcome {
                RequestPermissionOutcome::Selected(selected)
                    if grants.contains(&acp::shorten_id(&selected.option_id.0)) => {}
                _ => self.report_denial(events),
            }
        }
    }

    fn handle_update(&mut self, params: &RawValue, blobs: &BlobStore, events: &mut Vec<AgentEvent>) {
        if !self.is_loading {
            let outputs = self.updates.read_update(params, blobs, Retention::TitleOnly).unwrap_or_default();
            self.has_output |= outputs.iter().any(|output| matches!(output, Output::Text(_) | Output::Tool { .. }));
            events.extend(outputs.into_iter().map(AgentEvent::Output));
        }
    }
}
