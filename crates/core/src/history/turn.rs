//! Groups events into turns, and quotes a turn for an agent.

use std::collections::BTreeMap;

use crate::chat::attachment::PromptAttachments;
use crate::chat::content::sanitize_name;
use crate::event::{Event, EventRecord, Outcome, Tool, UndoOutcome};
use crate::id::{RunId, Seq};
use crate::text::{self, build_excerpt};
use crate::workspace::changes::Changes;

/// Of a longer answer, only the end is kept.
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Of more tool calls, only the latest are kept.
const MAX_TOOL_CALLS: usize = 200;
const MAX_TITLE_UNITS: usize = 160;
const MIN_EXCERPT_BYTES: usize = 64;

/// A turn that has ended. Its lists are newest first.
#[derive(Clone, Debug, PartialEq)]
pub struct PastTurn {
    pub run: RunId,
    /// The event that started it.
    pub started_seq: Seq,
    pub(super) request: String,
    pub(super) outcome: Outcome,
    pub(super) output: TurnOutput,
    requester: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TurnOutput {
    pub(super) changes: Option<Changes>,
    /// Whether the user undid its changes. `None` if no undo followed it.
    is_undone: Option<bool>,
    outcome: Option<Outcome>,
    steers: Vec<String>,
    answer_chunks: Vec<String>,
    answer_byte_count: usize,
    tools: Vec<Tool>,
}

/// Takes events newest first.
#[derive(Default)]
pub struct TurnCollector {
    outputs: BTreeMap<RunId, TurnOutput>,
}

impl TurnCollector {
    /// Returns the turn that `record` started, if that turn has ended. It still needs [`PastTurn::set_request`].
    pub fn add_event(&mut self, EventRecord { seq, run, event, .. }: EventRecord) -> Option<PastTurn> {
        let run = run?;
        if event == Event::RunStarted {
            let mut output = self.outputs.remove(&run)?;
            let (outcome, request) = (output.outcome.take()?, String::new());
            return Some(PastTurn { run, started_seq: seq, request, outcome, output, requester: None });
        }
        let output = self.outputs.entry(run).or_default();
        match event {
            Event::RunEnded { outcome, .. } => output.outcome = Some(outcome),
            Event::Steered { text, .. } => output.steers.push(text),
            Event::FilesChanged { changes } => output.changes = Some(changes),
            Event::Notice { undo: Some(UndoOutcome::Applied), .. } => {
                output.is_undone = Some(output.is_undone != Some(true))
            }
            Event::Text { text } if output.answer_byte_count <= MAX_ANSWER_BYTES => {
                output.answer_byte_count += text.len();
                output.answer_chunks.push(text);
            }
            // A call's latest update repeats all of its fields.
            Event::Tool { tool }
                if tool.details.parent.is_none()
                    && output.tools.len() < MAX_TOOL_CALLS
                    && output.tools.iter().all(|later| later.id != tool.id) =>
            {
                output.tools.push(tool)
            }
            _ => {}
        }
        None
    }
}

impl PastTurn {
    /// `event` is the run's last `run_queued` or `run_edited` event.
    pub fn set_request(&mut self, event: Event) {
        match event {
            Event::RunQueued { text, requester } => (self.request, self.requester) = (text, Some(requester)),
            Event::RunEdited { text } => self.request = text,
            _ => {}
        }
    }

    /// Each of its four quotes takes at most `max_quote_bytes`.
    pub(super) fn format_quoted(&self, max_quote_bytes: usize, has_tool_details: bool) -> String {
        let TurnOutput { steers, answer_chunks, answer_byte_count, tools, is_undone, .. } = &self.output;
        let ending = match &self.outcome {
            Outcome::Completed => "completed",
            Outcome::Cancelled => "cancelled by a user",
            Outcome::Failed { .. } => "interrupted by an error",
        };
        let undo_note = if *is_undone == Some(true) { "; a user then undid the latest changes to files" } else { "" };
        let author = self.requester.as_ref().map(|name| format!(" by \"{}\"", sanitize_name(name))).unwrap_or_default();
        let answer_heading = if *answer_byte_count > MAX_ANSWER_BYTES { "The end of the answer:" } else { "Answer:" };
        let quotes = [
            (&*format!("Request{author}:"), self.request.clone()),
            ("Instructions added during the turn:", steers.iter().rev().map(|text| format!("{text}\n")).collect()),
            ("Tool calls:", tools.iter().rev().map(|tool| format_tool(tool, has_tool_details)).collect()),
            (answer_heading, answer_chunks.iter().rev().map(String::as_str).collect()),
        ]
        .map(|(heading, data)| (!data.trim().is_empty()).then(|| format_quote(heading, &data, max_quote_bytes)));
        let heading = format!("### Turn {} ({ending}{undo_note})", self.run);
        [heading].into_iter().chain(quotes.into_iter().flatten()).collect::<Vec<_>>().join("\n")
    }
}

fn format_tool(Tool { title, status, details, .. }: &Tool, has_details: bool) -> String {
    let title = text::truncate(title, MAX_TITLE_UNITS).replace('\n', " ");
    let parts = [&details.command, &details.input, &details.output].into_iter().flatten().filter(|_| has_details);
    parts.fold(format!("{} {title}\n", status.get_icon()), |line, part| format!("{line}{part}\n"))
}

/// Quotes `data`, without its middle if the result would exceed `max_bytes`.
pub(super) fn format_quote(heading: &str, data: &str, max_bytes: usize) -> String {
    let mut max_data_bytes = max_bytes;
    loop {
        let mut quote = PromptAttachments::default();
        quote.append_quote(heading, &build_excerpt(data, max_data_bytes));
        if quote.text.len() <= max_bytes || max_data_bytes <= MIN_EXCERPT_BYTES {
            return quote.text;
        }
        // The fence grows with the backticks in the data, so its length is known only now.
        max_data_bytes = (max_data_bytes / 8 * 7).max(MIN_EXCERPT_BYTES);
    }
}
