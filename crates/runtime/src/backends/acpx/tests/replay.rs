//! A fake driver. The client is serialized and deserialized after every line, to simulate a gateway restart at each
//! point.

use std::collections::BTreeMap;
use std::{fs, mem};

use threadbound_core::agent::{AgentEvent, Output, StartMode, StopReason, SubmitMode};
use threadbound_core::config::Acp;
use threadbound_core::error::UserError;

use crate::acp::Line;
use crate::acp::blob::BlobStore;
use crate::acpx_driver::{Call, DriverLine, Job, JobEnd, Task};
use crate::backends::acpx::client::Client;
use crate::backends::acpx::handle::SessionIdentity;
use crate::backends::acpx::resume_state::ResumeState;
use crate::backends::keeper_session::Protocol;
use crate::catalog::Catalog;

pub(super) const OLD_VERSION: &str = "0.1.13";
pub(super) const NEW_VERSION: &str = "0.19.1";
pub(super) const SESSION_NAME: &str = "agent:tiny:acp:0001";

pub(super) struct Replay {
    pub(super) client: Client,
    pub(super) events: Vec<AgentEvent>,
    version: &'static str,
    jobs: Vec<Job>,
}

impl Replay {
    /// Only the version query has completed.
    pub(super) fn after_version_query(version: &'static str, agent: &str, resume_state: Option<ResumeState>) -> Self {
        let config: Acp = toml::from_str("agents.tiny = { command = 'tiny', args = ['two words'] }").unwrap();
        let catalog = Catalog::new(config, BTreeMap::from([("PATH".into(), "/nowhere".into())]), Vec::new(), None);
        let identity =
            serde_json::json!({ "name": SESSION_NAME, "agent": agent, "cwd": "/work-dir", "mode": "persistent" });
        let identity: SessionIdentity = serde_json::from_value(identity).unwrap();
        let client = Client::new(&identity, &catalog.resolve(Some(agent)).unwrap(), resume_state, StartMode::Resume);
        let mut replay = Self { client, events: Vec::new(), version, jobs: Vec::new() };
        replay.emit_output("--version", version, Some(0));
        replay
    }

    /// A new session, which has just been given a prompt.
    pub(super) fn after_prompt(version: &'static str, prompt: &str) -> Self {
        let mut replay = Self::after_version_query(version, "tiny", None);
        replay.play_recording("ensure", "ensure-created", 0).reply_to_show_if_old();
        assert!(matches!(mem::take(&mut replay.events)[..], [AgentEvent::Ready { .. }]));
        replay.client.submit(SubmitMode::Prompt, &prompt.into());
        replay
    }

    /// A session that has completed one turn.
    pub(super) fn after_turn(version: &'static str, recording: &str, exit_code: i32) -> Self {
        let mut replay = Self::after_prompt(version, "hello");
        replay.play_recording("prompt", recording, exit_code).reply_to_show_if_old();
        replay
    }

    /// Only the old version is queried for its session record.
    pub(super) fn reply_to_show_if_old(&mut self) {
        if self.version == OLD_VERSION {
            self.emit_output("show", r#"{"acpxSessionId":"sess-5d56e4b5"}"#, Some(0));
        }
    }

    pub(super) fn play_recording(&mut self, expected_argument: &str, recording: &str, exit_code: i32) -> &mut Self {
        self.emit_output(expected_argument, &self.read_recording(recording), Some(exit_code))
    }

    pub(super) fn read_recording(&self, name: &str) -> String {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/src/backends/acpx/tests/fixtures");
        fs::read_to_string(format!("{directory}/{}/{name}.ndjson", self.version)).unwrap()
    }

    /// Makes the latest call that has `expected_argument` print `text` and exit.
    pub(super) fn emit_output(&mut self, expected_argument: &str, text: &str, exit_code: Option<i32>) -> &mut Self {
        let number = self.find_call(expected_argument).0;
        text.lines().for_each(|line| self.feed_line((DriverLine::format_output_prefix(number) + line).as_bytes()));
        self.end(number, JobEnd::Exited(exit_code))
    }

    pub(super) fn end(&mut self, job: u64, end: JobEnd) -> &mut Self {
        self.feed_line(end.encode_line(job).trim_ascii_end());
        self
    }

    #[track_caller]
    pub(super) fn find_call(&mut self, expected_argument: &str) -> (u64, &Call) {
        let found = self.collect_jobs().iter().rev().find_map(|job| match &job.task {
            Task::Call(call) if call.args.iter().any(|argument| argument == expected_argument) => {
                Some((job.number, call))
            }
            _ => None,
        });
        found.expect("such a call was made")
    }

    pub(super) fn collect_jobs(&mut self) -> &[Job] {
        self.jobs
            .extend(self.client.take_outgoing().iter().map(|frame| serde_json::from_str::<Job>(&frame.line).unwrap()));
        &self.jobs
    }

    fn feed_line(&mut self, line: &[u8]) {
        self.client.read_line(Line::Complete(line), &BlobStore::default(), &mut self.events);
        self.collect_jobs();
        self.client = serde_json::from_value(serde_json::to_value(&self.client).unwrap()).unwrap();
    }

    pub(super) fn collect_text(&self) -> String {
        let get_text = |event: &AgentEvent| match event {
            AgentEvent::Output(Output::Text(text)) => text.clone(),
            _ => String::new(),
        };
        self.events.iter().map(get_text).collect()
    }

    pub(super) fn list_notices(&self) -> Vec<&str> {
        self.events
            .iter()
            .filter_map(|event| if let AgentEvent::Notice(text) = event { Some(&**text) } else { None })
            .collect()
    }

    /// Returns the turn's outcome, or `None` if it has not ended. Asserts that no event follows it.
    pub(super) fn get_outcome(&self) -> Option<Result<StopReason, UserError>> {
        let mut rest = self.events.iter().skip_while(|event| !matches!(event, AgentEvent::Done(_)));
        let Some(AgentEvent::Done(outcome)) = rest.next() else { return None };
        assert_eq!(rest.next(), None);
        Some(outcome.clone())
    }
}
