//! Embeds the gateway, with a third backend whose agent echoes each prompt.
//!
//! Run it with the path of a store. Any `threadbound` command whose config names that store then talks to it.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use threadbound_gateway::Gateway;
use threadbound_gateway::core::agent::{
    AgentCapabilities, AgentEvent, AgentExit, Output, StartMode, StopMode, StopReason, SubmitMode,
};
use threadbound_gateway::core::chat::attachment::PromptContent;
use threadbound_gateway::core::config::{Agent, Config};
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::id::{BackendId, RunId, SessionKey};
use threadbound_gateway::core::session::SessionSpec;
use threadbound_gateway::runtime::{AgentSpec, Runtime, RuntimeSession, keeper};

fn main() -> Result<(), Box<dyn Error>> {
    // The built-in backends start this same program as their keeper.
    keeper::run_if_asked();
    let store = std::env::args_os().nth(1).ok_or("usage: embed STORE")?;

    let mut config = Config::default();
    config.acp.backend = EchoRuntime.id();
    // An agent must have a command, though this backend never runs it.
    config.acp.agents.insert("parrot".into(), Agent { command: Some("parrot".into()), ..Agent::default() });

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let gateway = Gateway::builder(config, store.into()).backend(Arc::new(EchoRuntime)).start().await?;
        println!("Ready.");
        gateway.stopped().await?;
        Ok(())
    })
}

struct EchoRuntime;

#[async_trait]
impl Runtime for EchoRuntime {
    fn id(&self) -> BackendId {
        "parrot".into()
    }

    fn health(&self, _: &AgentSpec) -> Result<(), UserError> {
        Ok(())
    }

    fn ensure_session(
        &self,
        _: &SessionKey,
        _: &SessionSpec,
        handle: Option<&str>,
    ) -> Result<Box<dyn RuntimeSession>, UserError> {
        let mut session: EchoSession = serde_json::from_str(handle.unwrap_or("{}")).map_err(|error| {
            UserError::new(Code::BackendUnavailable, format!("The handle is damaged: {error}."), "Close the session.")
        })?;
        session.needs_caught_up = session.is_running;
        session.committed();
        Ok(Box::new(session))
    }

    async fn sweep(&self, _: &[String]) {}
}

/// One session. Each call is queued, and is executed only after the gateway has committed the queue.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct EchoSession {
    #[serde(rename = "awake")]
    is_running: bool,
    #[serde(rename = "heard")]
    prompt_count: u32,
    calls: VecDeque<PendingCall>,
    /// The number of `calls` that are committed.
    #[serde(skip)]
    committed_count: usize,
    /// A new gateway must still be told that the agent is running.
    #[serde(skip)]
    needs_caught_up: bool,
}

#[derive(Serialize, Deserialize)]
enum PendingCall {
    Start,
    Prompt(String),
    Close,
}

#[async_trait]
impl RuntimeSession for EchoSession {
    fn start(&mut self, _: &AgentSpec, start_mode: StartMode) {
        if start_mode == StartMode::Fresh {
            self.prompt_count = 0;
        }
        self.is_running = true;
        self.calls.push_back(PendingCall::Start);
    }

    fn submit(&mut self, _: &RunId, _: SubmitMode, content: &PromptContent) {
        self.calls.push_back(PendingCall::Prompt(content.format_with_paths()));
    }

    /// A turn ends as soon as it begins.
    fn cancel(&mut self, _: &RunId) {}

    /// This agent never requests approval.
    fn answer_approval(&mut self, _: &str, _: Option<&str>) {}

    fn close(&mut self, _: StopMode) {
        self.calls.push_back(PendingCall::Close);
    }

    async fn stream(&mut self) -> Vec<AgentEvent> {
        if std::mem::take(&mut self.needs_caught_up) {
            return vec![AgentEvent::CaughtUp];
        }
        let Some(remaining) = self.committed_count.checked_sub(1) else { return std::future::pending().await };
        self.committed_count = remaining;
        match self.calls.pop_front().expect("a call that is due was noted") {
            PendingCall::Start => vec![AgentEvent::Ready {
                capabilities: AgentCapabilities { resume: true, ..AgentCapabilities::default() },
                replayed: false,
            }],
            PendingCall::Prompt(text) => {
                self.prompt_count += 1;
                let answer = Output::Text(format!("{}. {text}", self.prompt_count));
                vec![AgentEvent::Output(answer), AgentEvent::Done(Ok(StopReason::Finished))]
            }
            PendingCall::Close => {
                self.is_running = false;
                let description = "was stopped".into();
                vec![AgentEvent::Gone(AgentExit {
                    description,
                    stderr: String::new(),
                    is_external_cause: true,
                    prompt_unsent: false,
                })]
            }
        }
    }

    fn handle(&self) -> String {
        serde_json::json!(self).to_string()
    }

    fn wants_commit(&self) -> bool {
        self.committed_count < self.calls.len()
    }

    fn committed(&mut self) {
        self.committed_count = self.calls.len();
    }
}
