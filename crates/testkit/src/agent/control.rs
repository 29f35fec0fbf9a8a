//! The directory that a test shares with its scripted agents: behavior flags, gates and the log of received messages.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use crate::wait::wait_until;

/// A behavior flag. Each is a marker file, which the agent checks when the behavior applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentBehavior {
    /// "Authentication required" from `session/new` and `session/load`.
    LoggedOutAtStart,
    /// "Authentication required" from `session/prompt`.
    LoggedOutAtPrompt,
    /// Writes `still warming up` and its environment to stderr, and never answers `initialize`.
    NeverInitialize,
    /// Answers `initialize` only once the gate `start` is open.
    SlowStart,
    /// The next `session/load` is never answered.
    LoadHangsOnce,
    /// Every `session/load` says "not found". One for a session that was never prompted always does.
    LoadNotFound,
    /// Does not offer `session/load`.
    CannotLoad,
    /// Replays history just after the response to `session/load`, not before it.
    ReplayAfterResponse,
    /// Fails `session/set_mode`.
    RejectModes,
    /// Offers `_session/steering`, and answers it with `Steered: TEXT` inside the turn.
    Steering,
    /// Supports neither images nor MCP servers over HTTP.
    MinimalCapabilities,
    /// Offers `session/list`.
    SessionListing,
    /// Fails `session/set_config_option`.
    RejectOptions,
    /// Ignores SIGTERM and the end of its stdin.
    IgnoreShutdown,
}

#[derive(Clone, Debug)]
pub struct AgentControl {
    directory: PathBuf,
}

impl AgentControl {
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        let directory = directory.into();
        fs::create_dir_all(&directory).expect("the agent's directory can be created");
        Self { directory }
    }

    /// The agent's only command-line argument.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn enable_behavior(&self, behavior: AgentBehavior) {
        self.create_marker(&format!("quirk-{behavior:?}"));
    }

    /// Returns `true` if `behavior` was enabled.
    pub fn disable_behavior(&self, behavior: AgentBehavior) -> bool {
        fs::remove_file(self.directory.join(format!("quirk-{behavior:?}"))).is_ok()
    }

    pub(super) fn has_behavior(&self, behavior: AgentBehavior) -> bool {
        self.has_marker(&format!("quirk-{behavior:?}"))
    }

    /// A gate stays open, and may be opened before an agent reaches it.
    pub fn open_gate(&self, gate: &str) {
        self.create_marker(&format!("open-{gate}"));
    }

    /// Waits until an agent has reached the gate, having written all that comes before it.
    #[track_caller]
    pub fn wait_for_gate(&self, gate: &str) {
        wait_until(&format!("an agent reaches the gate `{gate}`"), || self.has_marker(&format!("reached-{gate}")));
    }

    pub(super) fn mark_gate_reached(&self, gate: &str) {
        self.create_marker(&format!("reached-{gate}"));
    }

    pub(super) fn is_gate_open(&self, gate: &str) -> bool {
        self.has_marker(&format!("open-{gate}"))
    }

    /// Every JSON-RPC message that any of the agents has received, in order.
    pub fn received_messages(&self) -> Vec<Value> {
        self.read_json_lines("received.jsonl")
    }

    /// The parameters of each call of a method.
    pub fn calls(&self, method: &str) -> Vec<Value> {
        self.received_messages()
            .into_iter()
            .filter(|call| call["method"] == method)
            .map(|call| call["params"].clone())
            .collect()
    }

    /// The text of each prompt.
    pub fn prompts(&self) -> Vec<String> {
        self.calls("session/prompt").iter().map(prompt_text).collect()
    }

    /// As [`Self::prompts`], including the line that names the sender.
    pub fn prompts_with_senders(&self) -> Vec<String> {
        self.calls("session/prompt").iter().map(join_text_blocks).collect()
    }

    /// The time at which each `stamp` step ran.
    pub fn timestamps(&self) -> Vec<SystemTime> {
        self.read_json_lines("stamps.jsonl")
            .into_iter()
            .filter_map(|stamp| serde_json::from_value(stamp).ok())
            .collect()
    }

    pub(super) fn append_json_line(&self, name: &str, entry: &Value) {
        let file = File::options().create(true).append(true).open(self.directory.join(name));
        file.and_then(|mut file| file.write_all(format!("{entry}\n").as_bytes()))
            .expect("the agent's directory is writable");
    }

    /// Skips a last line that is still being written.
    pub(super) fn read_json_lines(&self, name: &str) -> Vec<Value> {
        let bytes = fs::read(self.directory.join(name)).unwrap_or_default();
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    fn create_marker(&self, name: &str) {
        File::create(self.directory.join(name)).expect("the agent's directory is writable");
    }

    fn has_marker(&self, name: &str) -> bool {
        self.directory.join(name).exists()
    }
}

/// Leaves out the last line that names the sender, which is no part of a script.
pub(super) fn prompt_text(params: &Value) -> String {
    let text = join_text_blocks(params);
    text.rsplit_once("\n\nThis prompt is from ").map_or(text.as_str(), |(prompt, _)| prompt).to_owned()
}

fn join_text_blocks(params: &Value) -> String {
    let blocks = params["prompt"].as_array().into_iter().flatten();
    blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
}
