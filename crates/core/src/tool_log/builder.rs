//! Folds a session's events into one entry per tool call.

use std::collections::HashMap;

use crate::event::{Approval, ApprovalPayload, Event, EventRecord, Progress, Tool, ToolDetails};
use crate::id::{ApprovalId, RunId};
use crate::text;
use crate::time::Timestamp;

const MAX_SUBAGENT_BYTES: usize = 8000;
const MAX_SUBJECT_UNITS: usize = 2000;

/// The title and the payload of a request for permission.
type Request = (String, Option<ApprovalPayload>);

/// The tool calls of one turn, in the order in which they started.
#[derive(Debug)]
pub struct TurnLog {
    pub(super) run: RunId,
    pub(super) entries: Vec<LogEntry>,
    pub(super) has_ended: bool,
}

/// A tool call, or a request for approval that belongs to no known call.
#[derive(Debug)]
pub(super) struct LogEntry {
    pub(super) tool: Tool,
    pub(super) is_tool_call: bool,
    pub(super) started_at: Timestamp,
    pub(super) updated_at: Timestamp,
    /// Such as `Allow (alice)`.
    pub(super) decision: Option<String>,
    pub(super) subagent_text: String,
}

/// Folds events, oldest first, into the logs of their turns.
#[derive(Debug, Default)]
pub struct LogBuilder {
    turns: Vec<TurnLog>,
    /// The indexes of a call's turn and entry, by its id. An agent may use an id again, so it is the latest such call.
    calls: HashMap<String, (usize, usize)>,
    open_approvals: HashMap<ApprovalId, ((usize, usize), Vec<String>)>,
}

impl LogBuilder {
    pub fn add_event(&mut self, EventRecord { run, at, event, .. }: EventRecord) {
        let Some(run) = run else { return };
        match event {
            Event::Tool { tool } => self.add_tool_update(run, tool, at),
            Event::SubagentText { parent, text, is_thought: false } => {
                if let Some(&(turn_index, entry_index)) = self.calls.get(&parent) {
                    let earlier = &mut self.turns[turn_index].entries[entry_index].subagent_text;
                    *earlier = text::build_excerpt(&format!("{earlier}{text}"), MAX_SUBAGENT_BYTES).into_owned();
                }
            }
            // One with a hint is a question.
            Event::ApprovalRequested { approval } if approval.hint.is_none() => self.add_approval(run, approval, at),
            Event::ApprovalResolved { id, choice, resolved_by, .. } => {
                if let Some(((turn_index, entry_index), labels)) = self.open_approvals.remove(&id) {
                    let label = choice.and_then(|index| labels.get(index)).map_or("Not approved", String::as_str);
                    let user = resolved_by.map(|name| format!(" ({name})")).unwrap_or_default();
                    self.turns[turn_index].entries[entry_index].decision = Some(format!("{label}{user}"));
                }
            }
            Event::Notice { text, .. } => {
                if let Some((request, outcome)) = parse_automatic_answer(&text) {
                    self.add_decision(run, request, outcome, at);
                }
            }
            Event::RunEnded { .. } => {
                if let Some(turn) = self.turns.iter_mut().rfind(|turn| turn.run == run) {
                    turn.has_ended = true;
                }
            }
            _ => {}
        }
    }

    /// Only the turns that have entries.
    pub fn into_turns(self) -> Vec<TurnLog> {
        self.turns
    }

    fn add_tool_update(&mut self, run: RunId, tool: Tool, at: Timestamp) {
        let known = self.calls.get(&tool.id).filter(|(turn_index, _)| self.turns[*turn_index].run == run);
        if let Some(&(turn_index, entry_index)) = known {
            let entry = &mut self.turns[turn_index].entries[entry_index];
            let is_restarted = entry.tool.status.is_finished() && !tool.status.is_finished();
            if !is_restarted {
                return entry.apply_update(tool, at);
            }
        }
        let id = tool.id.clone();
        let indexes = self.push_entry(run, tool, true, at);
        self.calls.insert(id, indexes);
    }

    fn add_approval(&mut self, run: RunId, approval: Approval, at: Timestamp) {
        let indexes = self.add_decision(run, (approval.title, approval.payload), "Waiting for approval".into(), at);
        let labels = approval.choices.into_iter().map(|choice| choice.label).collect();
        self.open_approvals.insert(approval.id, (indexes, labels));
    }

    /// The decision is shown with a call only if exactly one unfinished call matches the request.
    fn add_decision(
        &mut self,
        run: RunId,
        (title, payload): Request,
        decision: String,
        at: Timestamp,
    ) -> (usize, usize) {
        let turn_index = self.turns.iter().rposition(|turn| turn.run == run);
        let entries = turn_index.map_or(&[][..], |index| &self.turns[index].entries);
        let matches: Vec<usize> =
            (0..entries.len()).filter(|&index| entries[index].is_subject_of(&title, payload.as_ref())).collect();
        let indexes = match (turn_index, &matches[..]) {
            (Some(turn_index), &[entry_index]) => (turn_index, entry_index),
            _ => {
                let subject =
                    payload.as_ref().map(|payload| text::truncate(payload.text(), MAX_SUBJECT_UNITS).into_owned());
                let details = match payload {
                    Some(ApprovalPayload::Command(_)) => ToolDetails { command: subject, ..ToolDetails::default() },
                    _ => ToolDetails { input: subject, ..ToolDetails::default() },
                };
                self.push_entry(run, Tool { title, details, ..Tool::default() }, false, at)
            }
        };
        self.turns[indexes.0].entries[indexes.1].decision = Some(decision);
        indexes
    }

    fn push_entry(&mut self, run: RunId, tool: Tool, is_tool_call: bool, at: Timestamp) -> (usize, usize) {
        let turn_index = self.turns.iter().rposition(|turn| turn.run == run).unwrap_or_else(|| {
            self.turns.push(TurnLog { run, entries: Vec::new(), has_ended: false });
            self.turns.len() - 1
        });
        let entries = &mut self.turns[turn_index].entries;
        let subagent_text = String::new();
        entries.push(LogEntry { tool, is_tool_call, started_at: at, updated_at: at, decision: None, subagent_text });
        (turn_index, entries.len() - 1)
    }
}

impl LogEntry {
    /// An update after a call has finished may lack the fields that the backend no longer holds.
    fn apply_update(&mut self, update: Tool, at: Timestamp) {
        let (newer, older) = (update.details, std::mem::take(&mut self.tool.details));
        self.tool.details = ToolDetails {
            command: newer.command.or(older.command),
            input: newer.input.or(older.input),
            output: newer.output.or(older.output),
            exit_code: newer.exit_code.or(older.exit_code),
            parent: newer.parent.or(older.parent),
        };
        if update.title != Tool::DEFAULT_TITLE {
            self.tool.title = update.title;
        }
        (self.tool.status, self.updated_at) = (update.status, at);
    }

    fn is_subject_of(&self, title: &str, payload: Option<&ApprovalPayload>) -> bool {
        let is_match = match (&self.tool.details.command, payload) {
            (Some(command), Some(payload @ ApprovalPayload::Command(_))) => payload.repeats_title(command),
            _ => self.tool.title == title,
        };
        is_match && self.is_tool_call && self.decision.is_none() && !self.tool.status.is_finished()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.tool.status == Progress::Failed
    }
}

/// Parses the notice that records an automatic answer: `OUTCOME:`, any title as inline code, and any payload as a code
/// block. Returns the request and the outcome.
fn parse_automatic_answer(notice: &str) -> Option<(Request, String)> {
    if !["Allowed by ", "Denied by ", "Denied, "].iter().any(|prefix| notice.starts_with(prefix)) {
        return None;
    }
    let (heading, block) = notice.split_once("\n```").unwrap_or((notice, ""));
    let (outcome, title) =
        heading.strip_suffix(':').map(|outcome| (outcome, "")).or_else(|| heading.split_once(": `"))?;
    let payload = block.strip_suffix("\n```").and_then(|block| block.split_once('\n')).map(|(language, code)| {
        if language == "sh" { ApprovalPayload::Command(code.into()) } else { ApprovalPayload::Input(code.into()) }
    });
    Some(((title.trim_matches('`').trim().to_owned(), payload), outcome.replace('`', "")))
}
