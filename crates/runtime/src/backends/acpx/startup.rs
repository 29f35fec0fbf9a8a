//! The startup sequence of a new driver: query the version, find or create the session, then set its options.

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use threadbound_core::agent::{AgentCapabilities, AgentEvent, StartFailure, StartMode};
use threadbound_core::config::BackendPermissions;
use threadbound_core::error::{Code, UserError};

use super::calls::JobQueue;
use super::errors;
use super::output::{CallResponse, SessionRecord};
use super::resume_state::{AgentInfo, Origin, ResumeState};
use super::version::{self, OPTIONS_SINCE, Version};
use crate::acp::{self, RpcError};
use crate::acpx_driver::JobEnd;
use crate::catalog::AgentSpec;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Startup {
    #[serde(rename = "step")]
    step: StartupStep,
    #[serde(rename = "answer")]
    response: CallResponse,
    #[serde(rename = "recall")]
    start_mode: StartMode,
    #[serde(rename = "options")]
    options: VecDeque<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum StartupStep {
    #[serde(rename = "version")]
    Version(Option<Version>),
    #[serde(rename = "look_up")]
    LookUp,
    #[serde(rename = "resume")]
    Resume,
    #[serde(rename = "ensure")]
    Ensure,
    #[serde(rename = "show")]
    Show,
    #[serde(rename = "set")]
    Set {
        #[serde(rename = "key")]
        key: String,
        #[serde(rename = "value")]
        value: String,
    },
    /// Holds an index into the resume state's `imported_options`.
    #[serde(rename = "set_imported")]
    SetImported(usize),
}

impl Startup {
    pub(super) fn new(agent: &AgentSpec, start_mode: StartMode, jobs: &mut JobQueue) -> Self {
        // An agent that auto-approves sends no permission requests for acpx to deny.
        let needs_approval_mode =
            agent.auto_approves_by_default && agent.acpx.permissions != BackendPermissions::ApproveAll;
        let mode = agent.mode.as_ref().or(agent.approval_mode.as_ref().filter(|_| needs_approval_mode));
        // The mode is set as an option, because acpx repeats options after a load and does not repeat `set-mode`.
        let options = [("mode", mode), ("model", agent.model.as_ref())];
        let options = options.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?.clone()))).collect();
        Self {
            step: StartupStep::Version(None),
            response: CallResponse::for_job(jobs.query_version()),
            start_mode,
            options,
        }
    }

    pub(super) fn job(&self) -> u64 {
        self.response.job
    }

    pub(super) fn read_line(&mut self, line: &str) {
        match &mut self.step {
            StartupStep::Version(version) => *version = version::parse(line).or(*version),
            _ => self.response.read_line(line),
        }
    }

    /// Returns `None` until startup has succeeded or failed.
    pub(super) fn advance(
        &mut self,
        job_end: &JobEnd,
        agent_info: &AgentInfo,
        resume_state: &mut ResumeState,
        jobs: &mut JobQueue,
        events: &mut Vec<AgentEvent>,
    ) -> Option<AgentEvent> {
        let CallResponse { record, error, .. } = std::mem::take(&mut self.response);
        let (step, job) = match (&self.step, record.filter(|_| *job_end == JobEnd::Exited(Some(0)))) {
            (&StartupStep::Version(Some(version)), _) => {
                jobs.version = version;
                if let Some((key, value)) = self.options.front().filter(|_| version < OPTIONS_SINCE) {
                    return Some(build_start_failed(
                        errors::unsupported_option_error(&agent_info.id, key, value),
                        false,
                    ));
                }
                match (self.start_mode, &resume_state.origin) {
                    (StartMode::Fresh, _) => (StartupStep::Ensure, jobs.create_session()),
                    (_, Origin::Imported) => (StartupStep::LookUp, jobs.look_up_session(agent_info.id.as_str())),
                    _ => resume_or_ensure_session(resume_state, jobs),
                }
            }
            (StartupStep::LookUp, Some(SessionRecord { agent_command: Some(command), .. })) => {
                (jobs.command, resume_state.origin, resume_state.session_id) =
                    (command.clone(), Origin::Adopted { command }, None);
                (StartupStep::Ensure, jobs.ensure_session())
            }
            // The session may still be stored under the configured command.
            (StartupStep::LookUp, None)
                if error.as_ref().is_some_and(|error| error.message.starts_with("No named session")) =>
            {
                resume_or_ensure_session(resume_state, jobs)
            }
            (StartupStep::Resume, None) if error.as_ref().is_some_and(|error| !error.is_auth_required()) => {
                (StartupStep::Ensure, jobs.ensure_session())
            }
            (step @ (StartupStep::Resume | StartupStep::Ensure), Some(record)) => {
                if record.created && matches!(step, StartupStep::Ensure) {
                    resume_state.report_context_loss(events);
                }
                if resume_state.origin == Origin::Imported {
                    // The id that the other program recorded may be stale.
                    (resume_state.origin, resume_state.session_id) = (Origin::Local, None);
                }
                resume_state.record_session_id(record.acpx_session_id.as_deref(), events);
                if jobs.prints_raw_acp() {
                    return self.set_next_option(resume_state, jobs, events);
                }
                (StartupStep::Show, jobs.show_session(Duration::ZERO))
            }
            (StartupStep::Show, Some(record)) => {
                resume_state.last_prompt_at = record.last_prompt_at;
                return self.set_next_option(resume_state, jobs, events);
            }
            (StartupStep::Set { .. }, Some(_)) => return self.set_next_option(resume_state, jobs, events),
            (&StartupStep::SetImported(index), Some(_)) => {
                return self.set_imported_option(index + 1, resume_state, jobs);
            }
            // A user cannot change an imported option, so failing here would leave the session unusable.
            (&StartupStep::SetImported(index), None)
                if error.as_ref().is_some_and(|error| !error.is_auth_required()) =>
            {
                let (key, value) = resume_state.imported_options.remove(index);
                let reason = error.unwrap_or_default().to_string();
                events.push(AgentEvent::Notice(errors::format_imported_option_notice(&key, &value, &reason)));
                return self.set_imported_option(index, resume_state, jobs);
            }
            _ => return Some(self.build_failure(job_end, error, agent_info)),
        };
        (self.step, self.response) = (step, CallResponse::for_job(job));
        None
    }

    /// The imported options follow those of the config, which they override.
    fn set_next_option(
        &mut self,
        resume_state: &ResumeState,
        jobs: &mut JobQueue,
        events: &mut Vec<AgentEvent>,
    ) -> Option<AgentEvent> {
        if let Some((key, value)) = self.options.pop_front() {
            self.response = CallResponse::for_job(jobs.set_option(&key, &value));
            self.step = StartupStep::Set { key, value };
            None
        } else if jobs.version < OPTIONS_SINCE && !resume_state.imported_options.is_empty() {
            events.push(AgentEvent::Notice(errors::format_imported_options_unsupported_notice()));
            Some(build_ready())
        } else {
            self.set_imported_option(0, resume_state, jobs)
        }
    }

    fn set_imported_option(
        &mut self,
        index: usize,
        resume_state: &ResumeState,
        jobs: &mut JobQueue,
    ) -> Option<AgentEvent> {
        let Some((key, value)) = resume_state.imported_options.get(index) else { return Some(build_ready()) };
        self.response = CallResponse::for_job(jobs.set_option(key, value));
        self.step = StartupStep::SetImported(index);
        None
    }

    fn build_failure(&self, job_end: &JobEnd, error: Option<RpcError>, agent_info: &AgentInfo) -> AgentEvent {
        match (&self.step, error) {
            (_, None) => build_start_failed(errors::no_output_error(job_end), matches!(job_end, JobEnd::Exited(_))),
            (_, Some(error)) if error.is_auth_required() => build_start_failed(
                acp::login_required_error(Code::SessionInitFailed, &agent_info.id, agent_info.login.as_deref(), &error),
                false,
            ),
            (StartupStep::Set { key, value }, Some(error)) => build_start_failed(
                errors::unsupported_option_error(&agent_info.id, key, value).with_detail(&error.to_string()),
                false,
            ),
            (_, Some(error)) => {
                let cause = format!("acpx could not start a session of the agent `{}`.", agent_info.id);
                let init_error =
                    UserError::new(Code::SessionInitFailed, cause, "Fix the error that it reports, then try again.");
                build_start_failed(init_error.with_detail(&error.to_string()), true)
            }
        }
    }
}

/// acpx does not find a session whose agent command has changed, or that was stored elsewhere. The agent can still
/// resume it.
fn resume_or_ensure_session(resume_state: &ResumeState, jobs: &mut JobQueue) -> (StartupStep, u64) {
    match resume_state.session_id.as_deref().filter(|_| resume_state.has_history && jobs.version >= OPTIONS_SINCE) {
        Some(session_id) => (StartupStep::Resume, jobs.resume_session(session_id)),
        None => (StartupStep::Ensure, jobs.ensure_session()),
    }
}

fn build_ready() -> AgentEvent {
    AgentEvent::Ready {
        capabilities: AgentCapabilities { resume: true, ..AgentCapabilities::default() },
        replayed: false,
    }
}

fn build_start_failed(error: UserError, is_retryable: bool) -> AgentEvent {
    AgentEvent::StartFailed(StartFailure { error, is_retryable })
}
