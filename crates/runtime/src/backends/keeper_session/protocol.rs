//! The gateway's side of the protocol with a keeper's child, as a pure state machine: lines in, events and lines out.

use serde::Serialize;
use serde::de::DeserializeOwned;
use threadbound_core::agent::form::Answers;
use threadbound_core::agent::{AgentEvent, StartMode, SubmitMode};
use threadbound_core::chat::attachment::PromptContent;

use crate::acp::blob::{Blob, BlobStore};
use crate::acp::{Image, Line};
use crate::catalog::AgentSpec;
use crate::keeper::Launch;

/// A line for the keeper's child, and the images to embed in it when it is sent.
#[derive(Clone, Debug)]
pub(crate) struct Outgoing {
    pub(crate) line: String,
    pub(crate) images: Vec<Image>,
}

impl From<String> for Outgoing {
    fn from(line: String) -> Self {
        Self { line, images: Vec::new() }
    }
}

pub(crate) trait Protocol: Clone + Serialize + DeserializeOwned + Send + 'static {
    /// Settings that are fixed for the whole session.
    type SessionConfig: Send;
    /// State that is passed from one agent process to the next.
    type ResumeState: Serialize + DeserializeOwned + Send;

    /// The suffix of this backend's keeper names, so that no other backend kills them as orphans. It must contain no
    /// digit.
    const KEEPER_SUFFIX: &str;
    /// If `true`, a process is started to run `delete_state` when none is running.
    const HAS_EXTERNAL_STATE: bool = false;
    /// Set if the agent runs under a daemon that the first prompt starts: an argument that marks this daemon.
    const HOST_ARGUMENT: Option<&str> = None;

    fn build_launch(config: &Self::SessionConfig, agent: &AgentSpec) -> Launch;

    /// The new client has its first outgoing lines queued.
    fn new(
        config: &Self::SessionConfig,
        agent: &AgentSpec,
        resume_state: Option<Self::ResumeState>,
        start_mode: StartMode,
    ) -> Self;

    fn encode_handle(config: &Self::SessionConfig, handle_state: &impl Serialize) -> String;

    fn submit(&mut self, mode: SubmitMode, content: &PromptContent);

    fn cancel(&mut self);

    fn answer_approval(&mut self, _request: &str, _choice: Option<&str>) {}

    fn respond_to_form(&mut self, _request: &str, _answers: Option<&Answers>) {}

    fn configure(&mut self, _key: &str, _value: &str) {}

    fn list_sessions(&mut self) {}

    fn build_resume_state(_id: &str) -> Option<Self::ResumeState> {
        None
    }

    fn build_fork_state(_id: &str) -> Option<Self::ResumeState> {
        None
    }

    /// The inverse of [`Self::build_resume_state`]. `client` is set while a process is running.
    fn get_resume_id<'a>(_client: Option<&'a Self>, _resume_state: Option<&'a Self::ResumeState>) -> Option<&'a str> {
        None
    }

    fn delete_state(&mut self) {}

    /// A graceful stop waits while this returns `true`.
    fn is_cleaning_up(&self) -> bool {
        false
    }

    fn is_in_turn(&self) -> bool;

    /// Lists every value in the client that may be large.
    fn list_blobs(&mut self) -> Vec<&mut Blob>;

    fn read_line(&mut self, line: Line, blobs: &BlobStore, events: &mut Vec<AgentEvent>);

    fn take_outgoing(&mut self) -> Vec<Outgoing>;

    fn into_resume_state(self) -> Option<Self::ResumeState>;
}
