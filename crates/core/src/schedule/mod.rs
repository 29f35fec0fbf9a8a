//! One-off and recurring scheduled prompts.

mod timing;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::timing::Timing;
use crate::access::principal::{IdempotencyKey, Principal};
use crate::chat::conversation::{Conversation, Destination};
use crate::error::{Code, UserError};
use crate::id::{ScheduleId, SessionKey};
use crate::text;
use crate::time::{Timestamp, backoff};

/// Per user.
pub const MAX_SCHEDULES: usize = 50;
/// The scope of an occurrence's idempotency key, which is kept until the schedule has advanced.
pub const OCCURRENCE_SCOPE: &str = "schedule";
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    pub id: ScheduleId,
    pub timing: Timing,
    pub prompt: String,
    #[serde(rename = "aim")]
    pub target: ScheduleTarget,
    /// The author is reauthorized at each occurrence.
    pub author: Principal,
    /// Where it runs, and where its errors are posted. `None` for a session that has no thread.
    #[serde(rename = "venue")]
    pub destination: Option<(Destination, Conversation)>,
    /// `None` while it is paused.
    pub next: Option<Timestamp>,
    /// Why its latest occurrence did not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "refusal")]
    pub rejection: Option<Rejection>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    #[serde(rename = "fault")]
    pub error: UserError,
    /// The number of consecutive rejected occurrences.
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ScheduleTarget {
    Session(SessionKey),
    NewThread { agent: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Pause,
    Resume,
    Delete,
}

impl Schedule {
    pub fn build_occurrence_key(&self, due: Timestamp) -> IdempotencyKey {
        IdempotencyKey { scope: OCCURRENCE_SCOPE.into(), key: format!("{}/{}", self.id, due.millis()) }
    }

    /// Returns the schedule after an occurrence, or `None` if it does not recur. One occurrence covers all missed ones.
    pub fn advance(self, now: Timestamp) -> Option<Self> {
        let next = self.timing.next_occurrence_after(self.next.map_or(now, |due| due.max(now)))?;
        Some(Self { next: Some(next), rejection: None, ..self })
    }

    /// Returns the schedule after `error` rejected an occurrence, and the notice for its author. An occurrence with a
    /// transient error is retried, and then also covers those that became due meanwhile.
    pub fn handle_rejection(self, error: UserError, now: Timestamp) -> (Self, Option<UserError>) {
        let retries = is_transient(&error);
        let earlier = self.rejection.as_ref().filter(|earlier| is_transient(&earlier.error) == retries);
        let count = earlier.map_or(1, |earlier| earlier.count.saturating_add(1));
        let is_permanent = matches!(error.code, Code::SessionNotFound | Code::PolicyRejected);
        let (next, status, fix) = match self.clone().advance(now).and_then(|repeated| repeated.next) {
            _ if retries => (
                Some(now + backoff(count, FIRST_RETRY_DELAY, MAX_RETRY_DELAY)),
                "has not run yet, and will be retried until it does",
                format!("`/acp schedule delete {}` cancels it.", self.id),
            ),
            Some(next) if !is_permanent => (Some(next), "did not run", error.fix.clone()),
            _ => (
                None,
                "did not run, and is paused",
                format!("{} Then use `/acp schedule resume {}`.", error.fix, self.id),
            ),
        };
        let cause = format!("Schedule `{}` {status}. {}", self.id, error.cause);
        let notice = (!retries || count == 1).then(|| UserError { cause, fix, ..error.clone() });
        (Self { next, rejection: Some(Rejection { error, count }), ..self }, notice)
    }

    pub fn is_one_off(&self) -> bool {
        self.timing.cron_expression().is_none()
    }

    pub fn apply_change(self, change: Change, now: Timestamp) -> Option<Self> {
        match change {
            Change::Pause => Some(Self { next: None, ..self }),
            Change::Resume => {
                Some(Self { next: self.next.or_else(|| self.timing.first_occurrence(now)), rejection: None, ..self })
            }
            Change::Delete => None,
        }
    }

    /// One line of Markdown.
    pub fn describe(&self) -> String {
        let next =
            self.next.map_or_else(|| "paused".into(), |next| format!("next {}", self.timing.format_local_time(next)));
        let recurrence = self
            .timing
            .cron_expression()
            .map(|line| format!("{} · ", text::format_inline_code(line)))
            .unwrap_or_default();
        let target = match &self.target {
            ScheduleTarget::Session(session) => format!("session `{session}`"),
            ScheduleTarget::NewThread { .. } => "a new thread".into(),
        };
        let rejection = self.rejection.as_ref().map(|rejection| format!(" · did not run: {}", rejection.error.cause));
        let prompt = text::escape_markdown(&text::truncate(&self.prompt, 80));
        format!("`{}` · {recurrence}{next} · in {target} · {prompt}{}", self.id, rejection.unwrap_or_default())
    }
}

fn is_transient(error: &UserError) -> bool {
    matches!(error.code, Code::LimitReached | Code::SessionBusy | Code::DispatchDisabled | Code::BackendUnavailable)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

    fn reject_schedule(when: &str, code: Code) -> (Schedule, Option<UserError>) {
        let timing = Timing::parse(when, None, NOW - Duration::from_secs(60)).unwrap();
        let (target, author) = (ScheduleTarget::Session("session".into()), Principal::operator());
        let (id, prompt) = ("id".into(), "report".into());
        let schedule =
            Schedule { id, timing, prompt, target, author, destination: None, next: Some(NOW), rejection: None };
        schedule.handle_rejection(UserError::new(code, "The cause.", "The fix."), NOW)
    }

    #[test]
    fn a_rejected_one_off_is_kept_and_reported_for_every_code() {
        for &code in Code::ALL {
            let (schedule, notice) = reject_schedule("1m", code);
            assert!(notice.is_some() && schedule.describe().contains("did not run: The cause."), "{code}");
            assert!(schedule.apply_change(Change::Resume, NOW).unwrap().next.is_some(), "{code}");
        }
    }

    #[test]
    fn a_one_off_is_retried_at_a_full_queue_and_reported_once() {
        let (schedule, _) = reject_schedule("1m", Code::LimitReached);
        assert_eq!(schedule.next, Some(NOW + FIRST_RETRY_DELAY));

        let (schedule, notice) = schedule.handle_rejection(UserError::new(Code::LimitReached, "", ""), NOW);

        assert_eq!((schedule.next, notice), (Some(NOW + FIRST_RETRY_DELAY * 2), None));
    }

    #[test]
    fn a_recurring_schedule_retries_a_transient_rejection_and_then_keeps_its_times() {
        let (retried, notice) = reject_schedule("@daily", Code::LimitReached);
        assert!(retried.next == Some(NOW + FIRST_RETRY_DELAY) && notice.is_some());
        let expected = retried.timing.first_occurrence(NOW);
        assert_eq!(retried.advance(NOW + FIRST_RETRY_DELAY).unwrap().next, expected);
    }

    #[test]
    fn a_recurring_schedule_reports_a_failed_occurrence_or_is_paused() {
        let (failed, notice) = reject_schedule("@daily", Code::InvalidCommand);
        assert!(failed.next == failed.timing.first_occurrence(NOW) && notice.is_some());
        assert_eq!(reject_schedule("@daily", Code::SessionNotFound).0.next, None);
    }
}
