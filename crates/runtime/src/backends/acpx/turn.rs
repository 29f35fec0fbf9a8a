//! One `prompt` call and its auxiliary calls. The turn ends only when all of them have, so that a late cancel cannot
//! affect the next turn.
//!
//! Version 0.1.13 neither reports that it started a new session nor detects that its agent has died. So its session
//! record is read during the turn, for a pid to monitor, and after it, for the session id.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use threadbound_core::agent::{AgentEvent, StopReason};
use threadbound_core::error::UserError;

use super::calls::JobQueue;
use super::errors;
use super::output::{CallResponse, SessionRecord};
use super::prompt_output::PromptOutput;
use super::resume_state::{AgentInfo, ResumeState};
use crate::acp::blob::{Blob, BlobStore};
use crate::acpx_driver::JobEnd;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Every permission request of the turn was denied.
const ALL_DENIED_EXIT: JobEnd = JobEnd::Exited(Some(5));

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Turn {
    #[serde(rename = "job")]
    job: u64,
    #[serde(rename = "transcript")]
    output: PromptOutput,
    #[serde(rename = "end")]
    job_end: Option<JobEnd>,
    #[serde(rename = "cancel")]
    cancel_state: CancelState,
    #[serde(rename = "watch")]
    monitor: MonitorState,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum CancelState {
    #[serde(rename = "unasked")]
    NotRequested,
    #[serde(rename = "asking")]
    InProgress(CallResponse),
    #[serde(rename = "asked")]
    Completed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum MonitorState {
    #[serde(rename = "off")]
    Off,
    #[serde(rename = "seeking")]
    FindingPid {
        #[serde(rename = "answer")]
        response: CallResponse,
        #[serde(rename = "looks_left")]
        remaining_polls: u64,
    },
    #[serde(rename = "outliving")]
    WaitingForExit {
        #[serde(rename = "job")]
        job: u64,
    },
    #[serde(rename = "reviewing")]
    Verifying(CallResponse),
}

impl Turn {
    /// `startup_timeout` is how long the agent may take to start.
    pub(super) fn new(text: &str, startup_timeout: Duration, jobs: &mut JobQueue) -> Self {
        let job = jobs.send_prompt(text);
        let remaining_polls = startup_timeout.as_secs() / POLL_INTERVAL.as_secs();
        let monitor = match jobs.prints_raw_acp() {
            true => MonitorState::Off,
            false => MonitorState::FindingPid {
                response: CallResponse::for_job(jobs.show_session(POLL_INTERVAL)),
                remaining_polls,
            },
        };
        Self { job, output: PromptOutput::default(), job_end: None, cancel_state: CancelState::NotRequested, monitor }
    }

    /// Call when the turn has ended or is aborted.
    pub(super) fn update_resume_state(&self, resume_state: &mut ResumeState) {
        if self.output.has_output || self.output.stop_reason.is_some() {
            // The session id was not verified after this first turn, so the recorded id is stale.
            if !resume_state.has_history && !matches!(self.monitor, MonitorState::Off) {
                resume_state.session_id = None;
            }
            resume_state.has_history = true;
        }
    }

    pub(super) fn cancel(&mut self, jobs: &mut JobQueue) {
        if matches!(self.cancel_state, CancelState::NotRequested) && self.job_end.is_none() {
            self.cancel_state = CancelState::InProgress(CallResponse::for_job(jobs.cancel_turn()));
        }
    }

    /// Whether the agent is loading its session, and so repeats earlier output.
    pub(super) fn is_replaying(&self) -> bool {
        self.output.is_loading
    }

    pub(super) fn list_blobs(&mut self) -> Vec<&mut Blob> {
        self.output.updates.list_blobs()
    }

    pub(super) fn read_line(
        &mut self,
        job: u64,
        line: &str,
        blobs: &BlobStore,
        resume_state: &mut ResumeState,
        events: &mut Vec<AgentEvent>,
    ) {
        match (&mut self.cancel_state, &mut self.monitor) {
            _ if job == self.job => self.output.read_line(line, blobs, resume_state, events),
            (CancelState::InProgress(response), _)
            | (_, MonitorState::FindingPid { response, .. } | MonitorState::Verifying(response))
                if response.job == job =>
            {
                response.read_line(line);
            }
            _ => {}
        }
    }

    /// Returns `None` until the turn has ended.
    pub(super) fn advance(
        &mut self,
        (job, job_end): (u64, JobEnd),
        agent_info: &AgentInfo,
        resume_state: &mut ResumeState,
        jobs: &mut JobQueue,
        events: &mut Vec<AgentEvent>,
    ) -> Option<Result<StopReason, UserError>> {
        match (&mut self.cancel_state, &mut self.monitor) {
            _ if job == self.job => self.handle_prompt_end(job_end, jobs, events),
            (CancelState::InProgress(response), _) if response.job == job => {
                // The cancel arrived before the prompt had reached acpx's queue.
                let was_too_early =
                    self.job_end.is_none() && response.record.as_ref().is_some_and(|record| !record.cancelled);
                self.cancel_state = if was_too_early {
                    CancelState::InProgress(CallResponse::for_job(jobs.cancel_turn()))
                } else {
                    CancelState::Completed
                };
            }
            (_, MonitorState::FindingPid { response, remaining_polls }) if response.job == job => {
                self.monitor = match response.record.take() {
                    Some(SessionRecord { pid: Some(pid), last_prompt_at, .. })
                        if last_prompt_at != resume_state.last_prompt_at =>
                    {
                        MonitorState::WaitingForExit { job: jobs.wait_for_exit(pid) }
                    }
                    Some(_) if *remaining_polls == 0 => return Some(Err(errors::agent_died_error(&agent_info.id))),
                    _ => MonitorState::FindingPid {
                        response: CallResponse::for_job(jobs.show_session(POLL_INTERVAL)),
                        remaining_polls: remaining_polls.saturating_sub(1),
                    },
                };
            }
            (_, MonitorState::WaitingForExit { job: wait_job })
                if *wait_job == job && self.output.stop_reason.is_none() =>
            {
                return Some(Err(errors::agent_died_error(&agent_info.id)));
            }
            (_, MonitorState::Verifying(response)) if response.job == job => {
                if let Some(record) = response.record.take() {
                    resume_state.record_session_id(record.acpx_session_id.as_deref(), events);
                    resume_state.last_prompt_at = record.last_prompt_at;
                }
                self.monitor = MonitorState::Off;
            }
            _ => {}
        }
        let is_complete = matches!(
            (&self.cancel_state, &self.monitor),
            (CancelState::NotRequested | CancelState::Completed, MonitorState::Off)
        );
        self.job_end.as_ref().filter(|_| is_complete).map(|job_end| self.output.get_turn_result(job_end, agent_info))
    }

    fn handle_prompt_end(&mut self, job_end: JobEnd, jobs: &mut JobQueue, events: &mut Vec<AgentEvent>) {
        if !jobs.prints_raw_acp() {
            if job_end == ALL_DENIED_EXIT && matches!(self.cancel_state, CancelState::NotRequested) {
                self.output.report_denial(events);
            }
            self.monitor = MonitorState::Verifying(CallResponse::for_job(jobs.show_session(Duration::ZERO)));
        }
        self.job_end = Some(job_end);
    }
}
