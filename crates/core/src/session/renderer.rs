//! Renders a turn as messages: the answer, at most one control message, and one outcome.

mod control;
mod failed_tools;
mod message_stream;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) use self::control::ControlState;
use self::failed_tools::FailedTools;
use self::message_stream::{MessageStream, StreamTarget};
use super::context::Context;
use crate::chat::conversation::{Button, ButtonStyle, Content, ConversationAction, Destination, Format, Urgency};
use crate::chat::native::Activity;
use crate::command::format_stop_command;
use crate::delivery::{OutboxEntry, Priority, Source};
use crate::effects::Write;
use crate::event::{Event, Outcome, PlanStep, Progress, Tool};
use crate::id::{RunId, Seq, UserId};
use crate::run::Run;
use crate::text;
use crate::time::{Timestamp, format_duration};
use crate::view::render;

const TYPING_DELAY: Duration = Duration::from_millis(400);
const STATUS_DELAY: Duration = Duration::from_secs(4);
const STATUS_REFRESH_INTERVAL: Duration = Duration::from_secs(15);
/// An approval is edited less often, since that must not wait for the rate limit of previews.
const APPROVAL_REFRESH_INTERVAL: Duration = Duration::from_secs(60);
/// After this long without output from the agent, the status says so.
const SILENCE_THRESHOLD: Duration = Duration::from_secs(60);
/// A turn this long ends with a mention, since its requester is probably no longer watching and edits do not notify.
const LONG_TURN_THRESHOLD: Duration = Duration::from_secs(60);
/// An overflow is posted once its stream has had no text for this long, during the turn and after it.
const OVERFLOW_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const LATE_OVERFLOW_IDLE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LINE_UNITS: usize = 80;
const MAX_RUNNING_TOOLS: usize = 8;
const MAX_PLAN_LINES: usize = 7;
const MENTION_UNITS: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TurnRenderer {
    #[serde(rename = "to")]
    destination: Destination,
    run: RunId,
    seq: Seq,
    requester: Option<UserId>,
    #[serde(rename = "began")]
    started_at: Timestamp,
    #[serde(flatten)]
    answer: MessageStream,
    /// The notices that the agent caused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    notices: Option<MessageStream>,
    status: StatusMessage,
    #[serde(default, skip_serializing_if = "ControlState::is_unused")]
    control: ControlState,
    /// The answer's open message is above the status. The first tool call ends it, so that the result comes below.
    #[serde(default)]
    #[serde(rename = "above_status")]
    is_above_status: bool,
    phase: Phase,
    #[serde(rename = "silent_for")]
    silent_minutes: Option<u64>,
    #[serde(rename = "tools")]
    tool_count: usize,
    #[serde(default, skip_serializing_if = "FailedTools::is_empty")]
    failed_tools: FailedTools,
    #[serde(rename = "tool")]
    tool_line: Option<String>,
    /// The unfinished tool calls since the agent last wrote text, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    running_tools: Vec<RunningTool>,
    plan: Vec<String>,
    typing_due: bool,
    /// What the thread was last told to show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    activity: Option<Activity>,
    #[serde(skip)]
    status_changed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RunningTool {
    id: String,
    title: String,
    started_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StatusMessage {
    Hidden,
    Shown {
        at: Timestamp,
    },
    #[serde(rename = "over")]
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Starting,
    Working,
    #[serde(rename = "asking")]
    AwaitingApproval,
    Cancelling,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OutcomeNotice {
    Post,
    Skip,
}

impl TurnRenderer {
    pub(super) fn new(destination: Destination, run: &Run, cx: &Context) -> Self {
        let mut control = ControlState::default();
        // A prompt from a schedule or the API has no message.
        if run.prompt.message.is_some() {
            control.postpone_mention(run.queued_at);
        }
        let max_len = cx.config.stream.max_chunk_chars.map_or(usize::MAX, usize::from).min(destination.format.max_len);
        Self {
            requester: run.prompt.requester.get_user_id(&destination.conversation.account),
            answer: MessageStream::new(Format { max_len, ..destination.format }, cx.now),
            destination,
            run: run.id.clone(),
            control,
            seq: Seq::default(),
            started_at: cx.now,
            notices: None,
            status: StatusMessage::Hidden,
            is_above_status: false,
            phase: Phase::Working,
            silent_minutes: None,
            tool_count: 0,
            failed_tools: FailedTools::default(),
            tool_line: None,
            running_tools: Vec::new(),
            plan: Vec::new(),
            typing_due: true,
            activity: None,
            status_changed: false,
        }
    }

    pub(super) fn destination(&self) -> &Destination {
        &self.destination
    }

    pub(super) fn control_mut(&mut self) -> &mut ControlState {
        &mut self.control
    }

    /// Entries rendered from now on cover the session's events up to `seq`.
    pub(super) fn at_seq(&mut self, seq: Seq) -> &mut Self {
        self.seq = seq;
        self
    }

    pub(super) fn count_tool(&mut self) {
        self.tool_count += 1;
        self.answer.end_segment();
    }

    pub(super) fn render_event(&mut self, event: &Event, cx: &mut Context) {
        match event {
            Event::Text { text } => {
                let finalized_count = self.answer.finalized_count();
                self.answer.push(text, &self.build_answer_target(), cx);
                self.typing_due = false;
                // Some agents never report that a call has finished.
                self.running_tools.clear();
                self.is_above_status &= self.answer.finalized_count() == finalized_count;
                self.is_above_status |= self.status == StatusMessage::Hidden;
                return;
            }
            Event::Tool { tool } => {
                if self.is_above_status {
                    self.end_message(cx);
                }
                self.tool_line = Some(format!("{} {}", tool.status.get_icon(), format_line(&tool.title)));
                self.track_tool(tool, cx.now);
                self.failed_tools.record_update(tool);
            }
            Event::Plan { steps } => self.plan = format_plan_lines(steps),
            _ => return,
        }
        self.status_changed = true;
        if self.status == StatusMessage::Hidden {
            // Queue the status now, ahead of any text that follows in this transition.
            self.status = StatusMessage::Shown { at: cx.now };
            self.flush(cx);
            cx.effects.commit_now = true;
        }
    }

    fn track_tool(&mut self, tool: &Tool, now: Timestamp) {
        let [id, title] = [&tool.id, &tool.title].map(|text| text::truncate(text.trim(), MAX_LINE_UNITS).into_owned());
        let previous = self.running_tools.extract_if(.., |running| running.id == id).next();
        if matches!(tool.status, Progress::Pending | Progress::InProgress) {
            let started_at = previous.map_or(now, |running| running.started_at);
            self.running_tools.push(RunningTool { id, title, started_at });
        }
        if self.running_tools.len() > MAX_RUNNING_TOOLS {
            self.running_tools.remove(0);
        }
    }

    /// Later text starts a new message, unless it is overflowing.
    pub(super) fn end_message(&mut self, cx: &mut Context) {
        self.answer.finalize_message(&self.build_answer_target(), cx);
        self.is_above_status = false;
    }

    /// Posts all text so far, with any overflow. Later text starts a new message.
    pub(super) fn flush_text(&mut self, cx: &mut Context) {
        self.for_each_stream(|stream, target| stream.flush_all(target, cx));
        self.is_above_status = false;
    }

    /// Returns `false` if the budget has room for `notice` as a separate message.
    pub(super) fn coalesce_notice(&mut self, notice: &str, cx: &mut Context) -> bool {
        let (format, target) = (self.destination.format, self.build_notice_target());
        let notices = self.notices.get_or_insert_with(|| MessageStream::new(format, cx.now));
        notices.coalesce_notice(&format.rewrite_command_prefix(notice), &target, cx)
    }

    pub(super) fn is_overflowing(&self) -> bool {
        self.answer.is_overflowing() || self.notices.as_ref().is_some_and(MessageStream::is_overflowing)
    }

    pub(super) fn close_idle_overflows(&mut self, cx: &mut Context) {
        if self.is_overflowing() {
            let timeout =
                if self.status == StatusMessage::Finished { LATE_OVERFLOW_IDLE_TIMEOUT } else { OVERFLOW_IDLE_TIMEOUT };
            self.for_each_stream(|stream, target| stream.close_if_idle(timeout, target, cx));
        }
    }

    /// Posts all text so far as final.
    pub(super) fn finish_text(&mut self, cx: &mut Context) {
        self.for_each_stream(|stream, target| stream.finish(target, cx));
    }

    pub(super) fn list_times_mut(&mut self) -> Vec<&mut Timestamp> {
        let mut times = vec![&mut self.started_at];
        if let StatusMessage::Shown { at } = &mut self.status {
            times.push(at);
        }
        times.extend(self.running_tools.iter_mut().map(|tool| &mut tool.started_at));
        times.extend(self.control.list_times_mut());
        let streams = [&mut self.answer].into_iter().chain(&mut self.notices);
        times.extend(streams.flat_map(MessageStream::list_times_mut));
        times
    }

    pub(super) fn update_status(&mut self, phase: Phase, last_output_at: Timestamp, cx: &mut Context) {
        self.close_idle_overflows(cx);
        if self.typing_due && self.status == StatusMessage::Hidden && cx.check_deadline(self.started_at + TYPING_DELAY)
        {
            (self.typing_due, cx.effects.typing) = (false, Some(self.destination.conversation.clone()));
            cx.effects.commit_now = true;
        }
        if self.destination.format.native.thread_activity && cx.check_deadline(self.started_at + TYPING_DELAY) {
            let is_waiting = phase == Phase::AwaitingApproval;
            self.set_activity(if is_waiting { Activity::AwaitingAnswer } else { Activity::Working }, cx);
        }
        let silence = cx.now.since(last_output_at);
        let silent_minutes =
            (phase == Phase::Working && silence >= SILENCE_THRESHOLD).then_some(silence.as_secs() / 60);
        let is_control_changed = self.control.advance(cx);
        let refresh_interval =
            if self.control.get_approval_id().is_some() { APPROVAL_REFRESH_INTERVAL } else { STATUS_REFRESH_INTERVAL };
        let redraw = match self.status {
            StatusMessage::Hidden => is_control_changed || cx.check_deadline(self.started_at + STATUS_DELAY),
            StatusMessage::Shown { at } => {
                is_control_changed
                    || (phase, silent_minutes) != (self.phase, self.silent_minutes)
                    || cx.check_deadline(at + refresh_interval)
            }
            StatusMessage::Finished => false,
        };
        (self.phase, self.silent_minutes) = (phase, silent_minutes);
        if redraw {
            (self.status, self.status_changed) = (StatusMessage::Shown { at: cx.now }, true);
            cx.effects.commit_now = true;
            cx.check_deadline(cx.now + refresh_interval);
        }
    }

    /// All turns of a session share the entry's key, so that the latest activity replaces a pending one.
    fn set_activity(&mut self, activity: Activity, cx: &mut Context) {
        if self.activity.replace(activity) != Some(activity) {
            let conversation = &self.destination.conversation;
            let key = format!("{}/activity/{}", self.run.session(), conversation.conversation_id);
            cx.write(Write::Outbox(OutboxEntry::action(key, conversation, ConversationAction::SetActivity(activity))));
            cx.effects.commit_now = true;
        }
    }

    pub(super) fn flush(&mut self, cx: &mut Context) {
        let urgency = self.get_text_urgency();
        self.for_each_stream(|stream, target| stream.flush(urgency, target, cx));
        if std::mem::take(&mut self.status_changed)
            && matches!(self.status, StatusMessage::Shown { .. })
            && !self.control.is_redraw_delayed()
        {
            let urgency = if self.control.get_approval_id().is_some() { Urgency::Final } else { Urgency::Preview };
            let entry = self.build_answer_target().build_entry("status", self.render_status(cx.now));
            cx.write(Write::Outbox(OutboxEntry { urgency, priority: Priority::Control, ..entry }));
        }
    }

    /// Returns the user who was notified of the turn's completion, if any.
    pub(super) fn finish(&mut self, outcome: &Outcome, notice: OutcomeNotice, cx: &mut Context) -> Option<UserId> {
        let had_status = self.status != StatusMessage::Hidden;
        self.status = StatusMessage::Finished;
        self.finish_text(cx);
        if self.activity.is_some() {
            self.set_activity(Activity::Idle, cx);
        }

        let elapsed = cx.now.since(self.started_at);
        let notify =
            self.requester.clone().filter(|_| elapsed >= LONG_TURN_THRESHOLD && *outcome != Outcome::Cancelled);
        let is_empty = self.answer.is_empty();
        let last_line = match outcome {
            _ if notice == OutcomeNotice::Skip => None,
            Outcome::Completed if is_empty => {
                // Uses the answer's outbox key, so that late text replaces it.
                self.write_entry("0", Content::text("The agent finished with no output."), Priority::Normal, cx);
                notify.is_some().then(|| "Done.".to_owned())
            }
            Outcome::Completed => notify.is_some().then(|| "Done.".to_owned()),
            Outcome::Cancelled => Some("⏹️ Cancelled.".to_owned()),
            Outcome::Failed { error } => Some(render::format_error(error)),
        };
        if had_status {
            let (tools, failures) = (self.format_tool_count(), self.failed_tools.format_suffix());
            let summary = format!("Worked for {}{tools}{failures}", format_duration(elapsed));
            let summary = self.destination.format.rewrite_command_prefix(&summary);
            let content = self.control.render_final(&summary, self.destination.format.max_len);
            self.write_entry("status", content, Priority::Control, cx);
        }
        let format = Format { max_len: self.destination.format.max_len - MENTION_UNITS, ..self.destination.format };
        let priority = if *outcome == Outcome::Cancelled { Priority::Control } else { Priority::Normal };
        for (index, content) in Content::text(last_line.unwrap_or_default()).split(format).into_iter().enumerate() {
            let is_alert = index == 0 && matches!(outcome, Outcome::Failed { .. });
            let content = Content { notify: notify.clone().filter(|_| index == 0), is_alert, ..content };
            self.write_entry(&format!("end/{index}"), content, priority, cx);
        }
        notify.filter(|_| *outcome == Outcome::Completed)
    }

    fn write_entry(&self, name: &str, content: Content, priority: Priority, cx: &mut Context) {
        cx.write(Write::Outbox(OutboxEntry { priority, ..self.build_answer_target().build_entry(name, content) }));
    }

    fn get_text_urgency(&self) -> Urgency {
        if self.status == StatusMessage::Finished { Urgency::Final } else { Urgency::Preview }
    }

    fn for_each_stream(&mut self, mut visit: impl FnMut(&mut MessageStream, &StreamTarget)) {
        let target = self.build_answer_target();
        visit(&mut self.answer, &target);
        if let Some(mut notices) = self.notices.take() {
            visit(&mut notices, &self.build_notice_target());
            self.notices = Some(notices);
        }
    }

    fn build_answer_target(&self) -> StreamTarget {
        let source = Source { session: self.run.session(), run: Some(self.run.clone()), seq: self.seq };
        StreamTarget {
            key_prefix: self.run.to_string(),
            file_name: "answer.md",
            conversation: self.destination.conversation.clone(),
            source,
        }
    }

    fn build_notice_target(&self) -> StreamTarget {
        StreamTarget {
            key_prefix: format!("{}/notice", self.run),
            file_name: "notices.md",
            ..self.build_answer_target()
        }
    }

    fn render_status(&self, now: Timestamp) -> Content {
        let running_tool = self.running_tools.last().filter(|_| self.phase == Phase::Working);
        let heading = match running_tool {
            Some(RunningTool { title, started_at, .. }) => {
                let title = text::format_inline_code(title.trim_matches('`'));
                format!("⏳ Running {title} · {}", format_duration(now.since(*started_at)))
            }
            None => {
                let activity = match self.phase {
                    Phase::Starting => "Starting the agent",
                    Phase::Working => "Working",
                    Phase::AwaitingApproval => "Waiting for approval",
                    Phase::Cancelling => "Stopping",
                };
                let (elapsed, tools) = (format_duration(now.since(self.started_at)), self.format_tool_count());
                let silence = self.silent_minutes.map(|minutes| format!(" · no output for {minutes}m"));
                format!("⏳ {activity} · {elapsed}{tools}{}", silence.unwrap_or_default())
            }
        };
        let tool_line =
            self.tool_line.as_ref().filter(|_| running_tool.is_none() && self.control.get_approval_id().is_none());
        let lines: Vec<&str> = [&heading].into_iter().chain(tool_line).chain(&self.plan).map(String::as_str).collect();
        let stop =
            Button { label: "Stop".into(), command: format_stop_command(&self.run), style: ButtonStyle::Default };
        self.control.render(&lines, stop, self.destination.format.max_len)
    }

    fn format_tool_count(&self) -> String {
        if self.tool_count == 0 {
            String::new()
        } else {
            format!(" · {}", text::format_count(self.tool_count, "tool call"))
        }
    }
}

fn format_line(text: &str) -> String {
    text::escape_markdown(&text::truncate(text, MAX_LINE_UNITS))
}

/// The part of a long plan around the first step that is not completed.
fn format_plan_lines(steps: &[PlanStep]) -> Vec<String> {
    let completed_count = steps.iter().take_while(|step| step.status == Progress::Completed).count();
    let first = completed_count.saturating_sub(1).min(steps.len().saturating_sub(MAX_PLAN_LINES));
    let lines = steps
        .iter()
        .skip(first)
        .take(MAX_PLAN_LINES)
        .map(|step| format!("> {} {}", step.status.get_icon(), format_line(&step.text)));
    let summary = (steps.len() > MAX_PLAN_LINES).then(|| format!("> {completed_count} of {} steps done", steps.len()));
    lines.chain(summary).collect()
}
