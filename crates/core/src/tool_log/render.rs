//! Renders the log as one message. What does not fit there is attached as a file.

use std::fmt::Write;

use super::builder::{LogEntry, TurnLog};
use crate::chat::conversation::{Content, File, Format};
use crate::command::{LogQuery, LogScope};
use crate::error::{Code, UserError};
use crate::event::Progress;
use crate::text::{self, format_code_block, format_count, format_inline_code};
use crate::time::format_duration;

const MAX_SUBJECT_UNITS: usize = 120;
/// How much of a failed call's output the list shows.
const MAX_TAIL_LINES: usize = 8;
const MAX_TAIL_BYTES: usize = 500;
/// Left for a line that names the session.
const RESERVED_UNITS: usize = 100;
const MAX_MESSAGE_UNITS: usize = 4000;
const FILE_NAME: &str = "tool-calls.txt";
const INCOMPLETE_NOTE: &str =
    "Earlier calls are omitted, because the log is too long. `threadbound transcript` has them.";

/// `turns` are those that `query` selects. `is_complete` is `false` if their earliest events were not read. Without a
/// `format`, the text has no length limit and no file.
pub fn render_log(
    turns: &[TurnLog],
    query: &LogQuery,
    is_complete: bool,
    format: Option<Format>,
) -> Result<Content, UserError> {
    let max_units = format.map_or(usize::MAX, |format| format.max_len.min(MAX_MESSAGE_UNITS) - RESERVED_UNITS);
    let Some(last_turn) = turns.last() else {
        return Ok(Content::text(match query.scope {
            LogScope::Turn(number) => format!("Turn {number} has no tool calls."),
            LogScope::LatestTurn | LogScope::AllTurns => "This session has no tool calls.".into(),
        }));
    };
    if let Some(number) = query.call {
        return render_call(last_turn, number, max_units);
    }
    let mut lines = Vec::from_iter((!is_complete).then(|| INCOMPLETE_NOTE.to_owned()));
    for turn in turns {
        lines.push(format!("**{}**", format_heading(turn)));
        lines.extend(turn.entries.iter().enumerate().map(|(index, entry)| format_list_item(turn, index + 1, entry)));
    }
    let (list, number) = (lines.join("\n"), last_turn.run.number());
    let session_flag = query.session.as_ref().map(|_| format!(" --session {}", last_turn.run.session().short()));
    let session_flag = session_flag.unwrap_or_default();
    let message = format!("{list}\n`/acp log {number}{session_flag} --call N` shows the input and output of call N.");
    if text::length(&message) <= max_units {
        return Ok(Content::text(message));
    }
    let mut log = String::from_iter((!is_complete).then(|| format!("{INCOMPLETE_NOTE}\n\n")));
    for turn in turns {
        let _ = writeln!(log, "== {} ==\n", format_heading(turn));
        for (index, entry) in turn.entries.iter().enumerate() {
            let _ = writeln!(log, "{}", format_plain_entry(turn, index + 1, entry));
        }
    }
    Ok(attach_log(format_summary(turns, max_units), log))
}

fn render_call(turn: &TurnLog, number: usize, max_units: usize) -> Result<Content, UserError> {
    let entry = number.checked_sub(1).and_then(|index| turn.entries.get(index)).ok_or_else(|| {
        let cause = format!("Turn {} has no call {number}.", turn.run.number());
        UserError::new(Code::InvalidCommand, cause, format!("Choose a call from 1 to {}.", turn.entries.len()))
    })?;
    let heading = format!("**Turn {}**\n{}", turn.run.number(), format_line(turn, number, entry));
    let format_section = |(name, body): (&str, &str)| format!("\n{name}\n{}", format_code_block("", body));
    let message = heading.clone() + &list_sections(entry).map(format_section).collect::<String>();
    if text::length(&message) <= max_units {
        return Ok(Content::text(message));
    }
    Ok(attach_log(heading, format_plain_entry(turn, number, entry)))
}

fn attach_log(text: String, log: String) -> Content {
    Content { file: Some(File { name: FILE_NAME.into(), bytes: log.into() }), ..Content::text(text) }
}

/// The text beside the file: the totals, and as many of the latest failures as fit.
fn format_summary(turns: &[TurnLog], max_units: usize) -> String {
    let mut summary = match turns {
        [turn] => format!("**{}**", format_heading(turn)),
        _ => format!("**{} · {}**", format_count(turns.len(), "turn"), format_totals(turns)),
    };
    summary += "\nThe file has every call with its output.";
    let [turn] = turns else { return summary };
    let (mut failures, mut units) = (Vec::new(), text::length(&summary));
    for (index, entry) in turn.entries.iter().enumerate().rev().filter(|(_, entry)| entry.has_failed()) {
        let item = format_list_item(turn, index + 1, entry);
        units += text::length(&item) + 1;
        if units > max_units {
            break;
        }
        failures.insert(0, item);
    }
    failures.insert(0, summary);
    failures.join("\n")
}

fn format_heading(turn: &TurnLog) -> String {
    format!("Turn {} · {}", turn.run.number(), format_totals(std::slice::from_ref(turn)))
}

fn format_totals(turns: &[TurnLog]) -> String {
    let calls = || turns.iter().flat_map(|turn| &turn.entries).filter(|entry| entry.is_tool_call);
    let total = format_count(calls().count(), "tool call");
    match calls().filter(|entry| entry.has_failed()).count() {
        0 => total,
        failed_count => format!("{total}, {failed_count} failed"),
    }
}

fn format_list_item(turn: &TurnLog, number: usize, entry: &LogEntry) -> String {
    let line = format_line(turn, number, entry);
    match entry.tool.details.output.as_deref().filter(|_| entry.has_failed()) {
        Some(output) => format!("{line}\n{}", format_code_block("", &format_tail(output))),
        None => line,
    }
}

/// Starts with the icon, so that no platform renumbers the lines as a list.
fn format_line(turn: &TurnLog, number: usize, entry: &LogEntry) -> String {
    let subject = entry.tool.details.command.as_deref().unwrap_or(entry.tool.title.trim_matches('`'));
    let subject = format_inline_code(&text::truncate(subject.trim(), MAX_SUBJECT_UNITS));
    let notes: String =
        list_notes(turn, entry).iter().map(|note| format!(" · {}", text::escape_markdown(note))).collect();
    format!("{} {number}. {subject}{notes}", get_icon(entry))
}

fn format_plain_entry(turn: &TurnLog, number: usize, entry: &LogEntry) -> String {
    let heading = [vec![entry.tool.title.clone()], list_notes(turn, entry)].concat().join(" · ");
    let mut plain = format!("{} {number}. {}\n", get_icon(entry), text::format_plain_label(&heading));
    for (name, body) in list_sections(entry) {
        // Indented, so that no output can imitate an entry.
        let _ = writeln!(plain, "  {name}:\n    {}", text::printable(body).trim_end().replace('\n', "\n    "));
    }
    plain
}

fn get_icon(entry: &LogEntry) -> &'static str {
    if entry.is_tool_call { entry.tool.status.get_icon() } else { "?" }
}

fn list_notes(turn: &TurnLog, entry: &LogEntry) -> Vec<String> {
    let (details, elapsed) = (&entry.tool.details, entry.updated_at.since(entry.started_at));
    let state = match entry.tool.status {
        _ if !entry.is_tool_call => None,
        Progress::Failed => Some(details.exit_code.map_or("failed".into(), |code| format!("exit code {code}"))),
        Progress::Completed => None,
        Progress::Pending | Progress::InProgress => Some(if turn.has_ended { "no result" } else { "running" }.into()),
    };
    let subagent = details.parent.as_ref().map(|parent| {
        let parent_index = turn.entries.iter().position(|other| other.tool.id == *parent);
        parent_index.map_or("subagent".into(), |index| format!("subagent of call {}", index + 1))
    });
    let duration = (elapsed.as_secs() > 0).then(|| format_duration(elapsed));
    [state, duration, subagent, entry.decision.clone()].into_iter().flatten().collect()
}

fn list_sections(entry: &LogEntry) -> impl Iterator<Item = (&'static str, &str)> {
    let details = &entry.tool.details;
    let sections = [
        ("Command", details.command.as_deref()),
        ("Input", details.input.as_deref()),
        ("Subagent", Some(entry.subagent_text.as_str())),
        ("Output", details.output.as_deref()),
    ];
    sections.into_iter().filter_map(|(name, body)| Some((name, body.filter(|body| !body.trim().is_empty())?)))
}

fn format_tail(output: &str) -> String {
    let output = output.trim_end();
    let line_start = output.rmatch_indices('\n').nth(MAX_TAIL_LINES - 1).map_or(0, |(offset, _)| offset + 1);
    match line_start.max(output.ceil_char_boundary(output.len().saturating_sub(MAX_TAIL_BYTES))) {
        0 => output.to_owned(),
        start => format!("…\n{}", &output[start..]),
    }
}
