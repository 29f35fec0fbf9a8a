//! The approvals of a turn's control message: the open one, the outcomes of earlier ones, and when to mention a user.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::chat::conversation::{Button, Content};
use crate::id::ApprovalId;
use crate::session::Context;
use crate::text;
use crate::time::Timestamp;

/// A user who has acted this recently is watching the thread, and is not mentioned.
const ACTIVITY_WINDOW: Duration = Duration::from_secs(60);
/// After an answer the message is left unchanged for this long, unless the next approval replaces it. That saves an edit,
/// and a double click cannot hit Stop.
const REDRAW_DELAY: Duration = Duration::from_millis(500);
const MAX_OUTCOME_LINES: usize = 5;
/// Reserved for the mentions that an adapter puts before the text.
const MENTIONS_UNITS: usize = 120;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::session) struct ControlState {
    /// See [`Content::placement`].
    placement: u32,
    /// The open approval, with the users to mention.
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<Content>,
    /// The approvals that wait behind it.
    waiting_count: usize,
    mention: Mention,
    /// Nobody is mentioned before this time.
    mention_after: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    redraw_at: Option<Timestamp>,
    /// The latest of `outcome_count` lines, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outcomes: Vec<String>,
    outcome_count: usize,
    #[serde(skip)]
    is_changed: bool,
}

/// The mention of the open approval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mention {
    #[default]
    Pending,
    Shown,
    /// The message is about to move, which must not notify again.
    Removed,
}

impl ControlState {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// A user who may answer has acted at `now`.
    pub(in crate::session) fn postpone_mention(&mut self, now: Timestamp) {
        self.mention_after = now + ACTIVITY_WINDOW;
    }

    /// A user's message now follows the control message.
    pub(in crate::session) fn mark_displaced(&mut self) {
        self.placement += 1;
        self.is_changed |= self.approval.is_some();
        if self.mention == Mention::Shown {
            self.mention = Mention::Removed;
        }
    }

    pub(in crate::session) fn get_approval_id(&self) -> Option<&ApprovalId> {
        self.approval.as_ref()?.approval.as_ref()
    }

    pub(in crate::session) fn has_outcomes(&self) -> bool {
        self.outcome_count > 0
    }

    /// With `is_for_admins`, the requester's prompt is no sign that a user who may answer is watching.
    pub(in crate::session) fn show_approval(&mut self, approval: Content, is_for_admins: bool) {
        if is_for_admins && !self.has_outcomes() {
            self.mention_after = Timestamp::default();
        }
        (self.approval, self.mention, self.redraw_at, self.is_changed) = (Some(approval), Mention::Pending, None, true);
    }

    pub(in crate::session) fn set_waiting_count(&mut self, waiting_count: usize) {
        self.is_changed |= std::mem::replace(&mut self.waiting_count, waiting_count) != waiting_count;
    }

    pub(in crate::session) fn record_outcome(&mut self, id: &ApprovalId, line: String, now: Timestamp) {
        if self.get_approval_id() == Some(id) {
            (self.approval, self.redraw_at) = (None, Some(now + REDRAW_DELAY));
        }
        if self.outcomes.len() == MAX_OUTCOME_LINES {
            self.outcomes.remove(0);
        }
        self.outcomes.push(line);
        self.outcome_count += 1;
    }

    /// Runs the timers. Returns `true` if the message must be redrawn.
    pub(super) fn advance(&mut self, cx: &mut Context) -> bool {
        let has_recipient = self.approval.as_ref().is_some_and(|approval| approval.notify.is_some());
        if has_recipient && self.mention == Mention::Pending && cx.check_deadline(self.mention_after) {
            // Only a new message notifies.
            (self.mention, self.placement, self.is_changed) = (Mention::Shown, self.placement + 1, true);
            self.postpone_mention(cx.now);
        }
        self.is_changed |= self.redraw_at.take_if(|redraw_at| cx.check_deadline(*redraw_at)).is_some();
        std::mem::take(&mut self.is_changed)
    }

    pub(super) fn is_redraw_delayed(&self) -> bool {
        self.redraw_at.is_some()
    }

    pub(super) fn list_times_mut(&mut self) -> impl Iterator<Item = &mut Timestamp> {
        [&mut self.mention_after].into_iter().chain(&mut self.redraw_at)
    }

    /// Returns the live message. `status_lines` are dropped from the end if the approval needs the space.
    pub(super) fn render(&self, status_lines: &[&str], stop: Button, max_units: usize) -> Content {
        let mut content = self.approval.clone().unwrap_or_default();
        if self.mention != Mention::Shown {
            (content.notify, content.also_notify) = (None, Vec::new());
        }
        let waiting = (self.approval.is_some() && self.waiting_count > 0)
            .then(|| format!("{} queued behind this one", text::format_count(self.waiting_count, "request")));
        let notes = self.outcomes.last().into_iter().chain(&waiting).map(String::as_str);
        let mut lines: Vec<&str> = status_lines.iter().copied().chain(notes).collect();
        content.text = match &self.approval {
            None => text::truncate(&join_lines(&lines), max_units).into_owned(),
            Some(approval) => {
                let budget = max_units.saturating_sub(text::length(&approval.text) + MENTIONS_UNITS);
                while text::length(&join_lines(&lines)) > budget {
                    lines.pop();
                }
                format!("{}\n\n{}", join_lines(&lines), approval.text).trim_start().to_owned()
            }
        };
        content.buttons.push(stop);
        Content { placement: Some(self.placement), ..content }
    }

    /// Returns `summary`, followed by the latest outcomes that fit.
    pub(super) fn render_final(&self, summary: &str, max_units: usize) -> Content {
        let format_text = |skipped_count: usize| {
            let outcomes = &self.outcomes[skipped_count..];
            let earlier_count = self.outcome_count - outcomes.len();
            let earlier = (earlier_count > 0)
                .then(|| format!("{} in the session's log", text::format_count(earlier_count, "earlier approval")));
            let lines = earlier.iter().chain(outcomes).map(String::as_str);
            [summary].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
        };
        let fitting = (0..=self.outcomes.len()).map(format_text).find(|text| text::length(text) <= max_units);
        Content::text(fitting.unwrap_or_else(|| summary.to_owned()))
    }
}

/// In Markdown, a line that directly follows a quote would continue it.
fn join_lines(lines: &[&str]) -> String {
    let groups = lines.chunk_by(|line, next| !line.starts_with('>') || next.starts_with('>'));
    groups.map(|group| group.join("\n")).collect::<Vec<_>>().join("\n\n")
}
