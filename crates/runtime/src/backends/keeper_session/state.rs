//! The stored part of a session, which every commit rewrites.
//!
//! Every stored field and variant, here and in the protocols, names itself with `#[serde(rename)]`, and occurs in
//! `tests/fixtures`. Raise `HANDLE_VERSION` when an older build would misread the new form.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use threadbound_core::agent::{AgentEvent, StopMode};
use threadbound_core::format_version::FormatVersion;
use threadbound_core::network::HostRules;

use super::protocol::{Outgoing, Protocol};
use crate::acp::blob::Blob;
use crate::acp::{Checkpoint, Image};
use crate::keeper::{BackgroundProcess, Incarnation};

/// Version 1 has no version field, and no blob in a file.
const HANDLE_VERSION: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct HandleState<P: Protocol> {
    /// First, so that a newer handle is reported as newer rather than as malformed.
    #[serde(rename = "version", default)]
    version: FormatVersion<HANDLE_VERSION>,
    /// The state for resuming the agent's own session, while no process is running.
    #[serde(rename = "memory")]
    pub(super) resume_state: Option<P::ResumeState>,
    /// That of the previous agent, in case the session goes back to it.
    #[serde(rename = "saved_resume_state", default, skip_serializing_if = "Option::is_none")]
    pub(super) saved_resume_state: Option<P::ResumeState>,
    #[serde(rename = "launches")]
    pub(super) launch_count: u64,
    #[serde(rename = "process")]
    pub(super) process: Option<ProcessState<P>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ProcessState<P> {
    #[serde(rename = "incarnation")]
    pub(super) incarnation: Incarnation,
    /// The end of the output that `client` has read.
    #[serde(rename = "lines")]
    pub(super) checkpoint: Checkpoint,
    #[serde(rename = "client")]
    pub(super) client: P,
    #[serde(rename = "frames")]
    pub(super) last_frame: u64,
    /// Frames that the keeper is not known to have. They are sent again on each attach.
    #[serde(rename = "untaken")]
    pub(super) unacked_frames: VecDeque<Frame>,
    #[serde(rename = "last_prompt_frame")]
    pub(super) last_prompt_frame: u64,
    #[serde(rename = "closing")]
    pub(super) stop_mode: Option<StopMode>,
    #[serde(rename = "blob_file_count", default)]
    pub(super) blob_file_count: u64,
    /// Processes that started before this reading of the process clock belong to the agent itself.
    #[serde(rename = "first_prompt_clock", default)]
    pub(super) first_prompt_clock: Option<(u64, u32)>,
    #[serde(rename = "background_processes", default)]
    pub(super) background_processes: Vec<BackgroundProcess>,
    /// Sent again on each attach. `None` unless the keeper has a proxy.
    #[serde(rename = "host_rules", default, skip_serializing_if = "Option::is_none")]
    pub(super) host_rules: Option<HostRules>,
}

/// The frame's number, its line, and the images to embed in it. Version 1 stored the first two as a pair.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Frame(
    pub(super) u64,
    pub(super) Blob,
    #[serde(default, skip_serializing_if = "Vec::is_empty")] pub(super) Vec<Image>,
);

impl<P: Protocol> HandleState<P> {
    pub(crate) fn without_process(resume_state: Option<P::ResumeState>) -> Self {
        Self { version: FormatVersion, resume_state, saved_resume_state: None, launch_count: 0, process: None }
    }
}

impl<P: Protocol> ProcessState<P> {
    pub(super) fn new(incarnation: Incarnation, client: P) -> Self {
        let mut process = Self {
            incarnation,
            checkpoint: Checkpoint::default(),
            client,
            last_frame: 0,
            unacked_frames: VecDeque::new(),
            last_prompt_frame: 0,
            stop_mode: None,
            blob_file_count: 0,
            first_prompt_clock: None,
            background_processes: Vec::new(),
            host_rules: None,
        };
        process.enqueue_outgoing_frames();
        process
    }

    pub(super) fn effective_stop_mode(&self) -> Option<StopMode> {
        self.stop_mode.filter(|stop_mode| *stop_mode == StopMode::Kill || !self.client.is_cleaning_up())
    }

    pub(super) fn report_background_processes(&self) -> AgentEvent {
        AgentEvent::BackgroundProcesses { running: !self.background_processes.is_empty() }
    }

    pub(super) fn enqueue_outgoing_frames(&mut self) {
        for Outgoing { line, images } in self.client.take_outgoing() {
            self.last_frame += 1;
            self.unacked_frames.push_back(Frame(self.last_frame, Blob::Inline(line), images));
        }
    }

    /// Also returns the counter that numbers their files.
    pub(super) fn list_blobs(&mut self) -> (Vec<&mut Blob>, &mut u64) {
        let mut blobs = self.client.list_blobs();
        blobs.extend(self.unacked_frames.iter_mut().map(|Frame(_, line, _)| line));
        (blobs, &mut self.blob_file_count)
    }
}
