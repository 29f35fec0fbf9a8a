//! Checks a finished run against the messages in Discord and the agents' logs, and then checks the store's invariants.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use threadbound_gateway::store::Sqlite;
use threadbound_gateway::store::admin::invariants;

use super::agent_log::Turn;
use super::answers;
use super::prompts::{END_MARKER, Tag};
use super::report::{CheckReport, Violation};
use super::workload::Thread;
use crate::discord::{BOT, Message, SimState};

/// Several times the duration of the longest script.
const STALL_THRESHOLD: Duration = Duration::from_secs(60);

/// The kind of a bot message. An unrecognized message counts as part of an answer, and is therefore reported as a
/// difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum MessageKind {
    Answer,
    Intro,
    Summary,
    Mention,
    CloseNotice,
    Unfinished,
    Failure,
}

impl MessageKind {
    fn from_message(message: &Message) -> Self {
        let text = message.content.as_str();
        match () {
            () if !message.buttons.is_empty() || text.starts_with('⏳') => Self::Unfinished,
            () if ["⚠️", "⏹️", "⌛", "🚫", "with no output"].iter().any(|marker| text.contains(marker)) => {
                Self::Failure
            }
            () if text.starts_with("**scripted**") => Self::Intro,
            () if text.starts_with("Worked for ") => Self::Summary,
            () if text.starts_with("<@") && text.ends_with("Done.") => Self::Mention,
            () if text.starts_with("Session `") && text.ends_with("is closed.") => Self::CloseNotice,
            () => Self::Answer,
        }
    }
}

pub(super) fn check_discord(state: &SimState, threads: &[Thread], sessions: &[Vec<Turn>], report: &mut CheckReport) {
    for (index, thread) in threads.iter().enumerate() {
        let belongs_to_thread =
            |turns: &&Vec<Turn>| turns.first().and_then(|turn| turn.tag).is_some_and(|tag| tag.thread == index);
        let session_count = sessions.iter().filter(belongs_to_thread).count();
        report.add(
            Violation::Misrouted,
            session_count.saturating_sub(1),
            format!("thread {index} had {session_count} sessions"),
        );
        let turns: Vec<_> = sessions.iter().filter(belongs_to_thread).flatten().collect();
        let messages = state.bot_messages(thread.id);
        check_prompts(index, thread, &turns, report);
        check_text(index, thread, &turns, &messages, report);
        check_notices(index, &turns, &messages, report);
        let wait = thread.max_answer_interval;
        report.add(Violation::Stalled, usize::from(wait > STALL_THRESHOLD), format!("thread {index}: {wait:.0?}"));
    }
    for turn in sessions.iter().flatten().filter(|turn| turn.tag.is_none()) {
        report.add(Violation::Misrouted, 1, format!("an agent was given {:?}", turn.prompt));
    }
    let is_outside = |message: &&Message| threads.iter().all(|thread| thread.id != message.channel);
    for message in state.messages.values().filter(|message| message.author == BOT).filter(is_outside) {
        report.add(Violation::Misrouted, 1, format!("outside the threads: {:?}", message.content));
    }
}

fn check_prompts(index: usize, thread: &Thread, turns: &[&Turn], report: &mut CheckReport) {
    for (number, prompt) in thread.prompts.iter().enumerate() {
        let tag = Tag { thread: index, number };
        let run_count = turns.iter().filter(|turn| turn.prompt.contains(&prompt.text)).count();
        report.add(Violation::PromptLost, usize::from(run_count == 0), tag);
        report.add(Violation::PromptRunTwice, run_count.saturating_sub(1), tag);
    }
    let mut latest = None;
    for (turn, tag) in turns.iter().filter_map(|turn| Some((turn, turn.tag?))) {
        report.add(Violation::Misrouted, usize::from(tag.thread != index), format!("{tag} ran in thread {index}"));
        report.add(Violation::PromptOutOfOrder, usize::from(Some(tag) < latest), tag);
        report.add(
            Violation::TurnFailed,
            usize::from(!turn.answer.ends_with(END_MARKER)),
            format!("{tag} was cut short"),
        );
        latest = latest.max(Some(tag));
    }
}

fn check_text(index: usize, thread: &Thread, turns: &[&Turn], messages: &[&Message], report: &mut CheckReport) {
    let answers: Vec<_> =
        messages.iter().filter(|message| MessageKind::from_message(message) == MessageKind::Answer).collect();
    let posted: Vec<_> = answers.iter().map(|message| message.content.as_str()).collect();
    let written: Vec<_> = turns.iter().map(|turn| turn.answer.as_str()).collect();
    let (lost, repeated) = answers::count_lost_and_repeated(&written, &posted);
    report.add(Violation::CharacterLost, lost, format!("{lost} in thread {index}"));
    report.add(Violation::CharacterRepeated, repeated, format!("{repeated} in thread {index}"));
    if let Some(difference) = answers::find_first_difference(&written.join("\n"), &posted) {
        report.add(Violation::ThreadDiffers, 1, format!("thread {index}: {difference}"));
    }
    for message in answers {
        let follows_prompt = |tag: &Tag| thread.prompts.get(tag.number).is_some_and(|prompt| prompt.id < message.id);
        if let Some(tag) = Tag::find_all(&message.content).find(|tag| tag.thread != index || !follows_prompt(tag)) {
            report.add(Violation::Misrouted, 1, format!("{tag} shows in thread {index}, message {}", message.id));
        }
    }
}

fn check_notices(index: usize, turns: &[&Turn], messages: &[&Message], report: &mut CheckReport) {
    let mut counts = BTreeMap::<MessageKind, usize>::new();
    for message in messages {
        let kind = MessageKind::from_message(message);
        *counts.entry(kind).or_default() += 1;
        match kind {
            MessageKind::Unfinished => {
                report.add(Violation::StaleMessage, 1, format!("thread {index}: {:?}", message.content))
            }
            MessageKind::Failure => {
                report.add(Violation::TurnFailed, 1, format!("thread {index}: {:?}", message.content))
            }
            _ => {}
        }
    }
    let approved_count: usize = turns.iter().map(|turn| turn.answer.matches("Outcome: allow.").count()).sum();
    let shown_count: usize = messages.iter().map(|message| message.content.matches('✅').count()).sum();
    let example = format!("thread {index}: {shown_count} approvals are shown, not {approved_count}");
    report.add(Violation::WrongNoticeCount, shown_count.abs_diff(approved_count), example);
    let tool_turn_count =
        turns.iter().filter(|turn| ["; tool ", "; ask "].iter().any(|step| turn.prompt.contains(step))).count();
    for (kind, min, max) in [
        (MessageKind::Intro, 1, 1),
        (MessageKind::CloseNotice, 1, 1),
        (MessageKind::Summary, tool_turn_count, turns.len()),
        (MessageKind::Mention, 0, turns.len()),
    ] {
        let count = counts.get(&kind).copied().unwrap_or(0);
        let example = format!("thread {index}: {kind:?} {count} times, not {min} to {max}");
        report.add(Violation::WrongNoticeCount, count.abs_diff(count.clamp(min, max)), example);
    }
}

pub(super) fn check_store(file: &Path, report: &mut CheckReport) {
    match Sqlite::open(file).and_then(|mut store| invariants::check(&mut store)) {
        Ok(violations) => {
            violations.iter().for_each(|violation| report.add(Violation::Invariant, 1, format!("{violation:?}")))
        }
        Err(error) => report.add(Violation::Invariant, 1, format!("the store cannot be read: {error}")),
    }
}
