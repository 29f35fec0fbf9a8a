//! The gateway's side of the driver protocol, as a pure state machine: acpx output in, events and jobs out.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use threadbound_core::agent::{AgentEvent, StartMode, SubmitMode};
use threadbound_core::chat::attachment::PromptContent;

use super::calls::{self, JobQueue};
use super::handle::{self, SessionIdentity};
use super::resume_state::{AgentInfo, Origin, ResumeState};
use super::startup::Startup;
use super::turn::Turn;
use crate::acp::blob::{Blob, BlobStore};
use crate::acp::{self, Line};
use crate::acpx_driver::{self, DriverLine, JobEnd};
use crate::backends::keeper_session::{Outgoing, Protocol};
use crate::catalog::AgentSpec;
use crate::keeper::Launch;
use crate::os;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Client {
    #[serde(rename = "who")]
    agent_info: AgentInfo,
    #[serde(rename = "memory")]
    resume_state: ResumeState,
    #[serde(rename = "calls")]
    jobs: JobQueue,
    #[serde(rename = "startup_timeout")]
    startup_timeout: Duration,
    #[serde(rename = "state")]
    state: State,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum State {
    #[serde(rename = "starting")]
    Starting(Box<Startup>),
    #[serde(rename = "idle")]
    Idle,
    #[serde(rename = "running")]
    Running(Box<Turn>),
    #[serde(rename = "retiring")]
    Deleting {
        #[serde(rename = "job")]
        job: u64,
    },
}

impl Protocol for Client {
    type SessionConfig = SessionIdentity;
    type ResumeState = ResumeState;

    const KEEPER_SUFFIX: &str = "-acpx";
    const HAS_EXTERNAL_STATE: bool = true;
    const HOST_ARGUMENT: Option<&str> = Some("__queue-owner");

    fn build_launch(identity: &SessionIdentity, agent: &AgentSpec) -> Launch {
        let acpx = calls::find_acpx_program(agent)
            .map_or_else(|_| agent.acpx.command.clone(), |path| path.display().to_string());
        Launch {
            program: os::get_current_exe().unwrap_or_default(),
            args: [acpx_driver::SUBCOMMAND.into(), acpx].into_iter().chain(agent.acpx.args.clone()).collect(),
            env: agent.acpx.env.clone().into_iter().chain(agent.env.clone()).collect(),
            cwd: identity.cwd.clone().into(),
            sandbox: agent.sandbox.clone(),
            grace_period: agent.grace,
            stop_timeout: agent.acpx.stop_timeout,
        }
    }

    fn new(
        identity: &SessionIdentity,
        agent: &AgentSpec,
        resume_state: Option<ResumeState>,
        start_mode: StartMode,
    ) -> Self {
        let resume_state = resume_state.unwrap_or_default();
        let command = match &resume_state.origin {
            Origin::Adopted { command } => command.clone(),
            Origin::Local | Origin::Imported => calls::format_command_line(agent),
        };
        let mut jobs = JobQueue::new(identity, command, agent.acpx.permissions);
        Self {
            agent_info: AgentInfo { id: agent.id.clone(), login: agent.login.clone() },
            state: State::Starting(Box::new(Startup::new(agent, start_mode, &mut jobs))),
            startup_timeout: agent.acpx.startup_timeout,
            resume_state,
            jobs,
        }
    }

    fn encode_handle(identity: &SessionIdentity, handle_state: &impl Serialize) -> String {
        handle::encode(identity, Some(handle_state))
    }

    /// This backend does not support steering, so `_mode` is always `Prompt`.
    fn submit(&mut self, _mode: SubmitMode, content: &PromptContent) {
        self.state =
            State::Running(Box::new(Turn::new(&content.format_with_paths(), self.startup_timeout, &mut self.jobs)));
    }

    fn cancel(&mut self) {
        if let State::Running(turn) = &mut self.state {
            turn.cancel(&mut self.jobs);
        }
    }

    fn delete_state(&mut self) {
        self.state = State::Deleting { job: self.jobs.close_session() };
    }

    fn is_cleaning_up(&self) -> bool {
        matches!(self.state, State::Deleting { .. })
    }

    fn is_in_turn(&self) -> bool {
        matches!(self.state, State::Running(_))
    }

    fn list_blobs(&mut self) -> Vec<&mut Blob> {
        match &mut self.state {
            State::Running(turn) => turn.list_blobs(),
            _ => Vec::new(),
        }
    }

    fn read_line(&mut self, line: Line, blobs: &BlobStore, events: &mut Vec<AgentEvent>) {
        let line = match line {
            Line::Complete(bytes) => String::from_utf8_lossy(bytes),
            Line::TooLong(head) => {
                let is_live_output = matches!(&self.state, State::Running(turn) if !turn.is_replaying());
                return events.extend(is_live_output.then(|| acp::build_overlong_line_notice(head)));
            }
        };
        match (DriverLine::parse(&line), &mut self.state) {
            (Some((job, DriverLine::End(job_end))), _) => self.handle_job_end(job, job_end, events),
            (Some((job, DriverLine::Output(line))), State::Starting(start)) if job == start.job() => {
                start.read_line(line)
            }
            (Some((job, DriverLine::Output(line))), State::Running(turn)) => {
                turn.read_line(job, line, blobs, &mut self.resume_state, events)
            }
            _ => {}
        }
    }

    fn take_outgoing(&mut self) -> Vec<Outgoing> {
        self.jobs.outgoing.drain(..).map(Outgoing::from).collect()
    }

    fn into_resume_state(mut self) -> Option<ResumeState> {
        self.reset_to_idle();
        Some(self.resume_state)
    }
}

impl Client {
    fn handle_job_end(&mut self, job: u64, job_end: JobEnd, events: &mut Vec<AgentEvent>) {
        let Self { agent_info, resume_state, jobs, state, .. } = self;
        let outcome = match state {
            State::Starting(start) if job == start.job() => {
                start.advance(&job_end, agent_info, resume_state, jobs, events)
            }
            State::Running(turn) => {
                turn.advance((job, job_end), agent_info, resume_state, jobs, events).map(AgentEvent::Done)
            }
            State::Deleting { job: close_job } if job == *close_job => return *state = State::Idle,
            _ => None,
        };
        if let Some(outcome) = outcome {
            self.reset_to_idle();
            events.push(outcome);
        }
    }

    fn reset_to_idle(&mut self) {
        if let State::Running(turn) = std::mem::replace(&mut self.state, State::Idle) {
            turn.update_resume_state(&mut self.resume_state);
        }
    }
}
