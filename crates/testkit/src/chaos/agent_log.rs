//! Reads the prompts and answers from the agents' own history files.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::prompts::{END_MARKER, Tag};
use crate::agent::AgentControl;

/// Long enough for an answer's last chunk, and shorter than any prompt's record.
const TAIL_BYTES: i64 = 100;

pub(super) struct Turn {
    pub(super) tag: Option<Tag>,
    pub(super) prompt: String,
    pub(super) answer: String,
}

/// Returns the turns of each agent session, in execution order.
pub(super) fn read_sessions(agents: &AgentControl) -> Vec<Vec<Turn>> {
    list_history_files(agents)
        .map(|file| parse_turns(&fs::read_to_string(file).expect("a history can be read")))
        .collect()
}

/// Returns the number of agents that are in the middle of a turn.
pub(super) fn count_running_turns(agents: &AgentControl) -> usize {
    list_history_files(agents).filter(|file| read_tail(file).is_ok_and(|tail| !has_ended(&tail))).count()
}

fn has_ended(tail: &str) -> bool {
    tail.contains(END_MARKER) && !tail.contains("user_message_chunk")
}

fn list_history_files(agents: &AgentControl) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(agents.directory()).expect("the agents' directory exists").flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("history-")).map(|entry| entry.path())
}

fn read_tail(file: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(file)?, Vec::new());
    file.seek(SeekFrom::End(-TAIL_BYTES))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn parse_turns(history: &str) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for entry in history.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        let text = entry["update"]["content"]["text"].as_str().unwrap_or_default();
        match (entry["update"]["sessionUpdate"].as_str(), turns.last_mut()) {
            (Some("user_message_chunk"), _) => {
                turns.push(Turn { tag: Tag::find_all(text).next(), prompt: text.to_owned(), answer: String::new() });
            }
            (Some("agent_message_chunk"), Some(turn)) => turn.answer.push_str(text),
            _ => {}
        }
    }
    turns
}
