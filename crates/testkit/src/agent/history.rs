//! A session's history, stored in a file so that another process can load it.

use serde_json::{Value, json};

use super::control::AgentControl;
use super::wire;

pub(super) struct History {
    control: AgentControl,
    pub(super) session_id: String,
}

impl History {
    pub(super) fn new(control: &AgentControl, session_id: &str) -> Self {
        Self { control: control.clone(), session_id: session_id.to_owned() }
    }

    /// Lists every session that has history, in the `session/list` format. A session's title is its first prompt.
    pub(super) fn list(control: &AgentControl) -> Vec<Value> {
        let describe = |file: &str| {
            let session_id = file.strip_prefix("history-")?.strip_suffix(".jsonl")?;
            let first = Self::new(control, session_id).read_entries().into_iter().next()?;
            Some(json!({ "sessionId": session_id, "title": first["update"]["content"]["text"] }))
        };
        let files = std::fs::read_dir(control.directory()).into_iter().flatten().flatten();
        files.filter_map(|file| describe(file.file_name().to_str()?)).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.read_entries().is_empty()
    }

    pub(super) fn record_prompt(&self, text: &str) {
        self.append_entry(&json!({ "update": wire::text_chunk("user_message_chunk", text) }));
    }

    /// Sends an update, and keeps it for replay.
    pub(super) fn send_update(&self, update: &Value) {
        self.append_entry(&json!({ "update": update }));
        wire::send_update(&self.session_id, update);
    }

    pub(super) fn send_text(&self, text: &str) {
        self.send_update(&wire::text_chunk("agent_message_chunk", text));
    }

    pub(super) fn send_huge_tool_result(&self, megabytes: usize) {
        self.append_entry(&json!({ "huge": megabytes }));
        wire::send_huge_tool_result(&self.session_id, megabytes);
    }

    pub(super) fn store_word(&self, word: &str) {
        self.append_entry(&json!({ "word": word }));
    }

    pub(super) fn stored_words(&self) -> Vec<String> {
        self.read_entries().iter().filter_map(|entry| entry["word"].as_str().map(str::to_owned)).collect()
    }

    pub(super) fn replay(&self) {
        for entry in self.read_entries() {
            if let Some(update) = entry.get("update") {
                wire::send_update(&self.session_id, update);
            } else if let Some(megabytes) = entry["huge"].as_u64() {
                wire::send_huge_tool_result(&self.session_id, megabytes as usize);
            }
        }
    }

    fn append_entry(&self, entry: &Value) {
        self.control.append_json_line(&self.file_name(), entry);
    }

    fn read_entries(&self) -> Vec<Value> {
        self.control.read_json_lines(&self.file_name())
    }

    fn file_name(&self) -> String {
        format!("history-{}.jsonl", self.session_id)
    }
}
