//! A held queue, as users see it and control it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::kind::FailureKind;
use crate::error::{Code, UserError};
use crate::id::{AgentId, RunId};
use crate::text;
use crate::time::{Timestamp, format_duration, parse_duration};

/// Allows for a provider whose clock is behind.
const RESET_MARGIN: Duration = Duration::from_secs(5);

/// No queued prompt runs, because a provider error would fail it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub reason: FailureKind,
    pub agent: AgentId,
    /// The run that failed.
    pub run: RunId,
    /// When the limit resets, if the provider said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<Timestamp>,
    /// When the session continues by itself. Absent until a wait has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resumes_at: Option<Timestamp>,
    /// The other agents that the session can continue with.
    #[serde(default)]
    pub alternatives: Vec<AgentId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldCommand {
    /// Continues after this duration, or else once the limit resets.
    Wait(Option<Duration>),
    /// Continues now.
    Retry,
}

impl HoldCommand {
    pub fn parse_wait(duration: Option<&str>) -> Result<Self, UserError> {
        let Some(duration) = duration.map(str::trim).filter(|duration| !duration.is_empty()) else {
            return Ok(Self::Wait(None));
        };
        parse_duration(duration).map(|duration| Self::Wait(Some(duration))).ok_or_else(|| {
            let cause = format!("Invalid duration {}.", text::format_inline_code(&text::truncate(duration, 40)));
            UserError::new(
                Code::InvalidCommand,
                cause,
                "Use one such as `30m` or `2h`, or omit it to wait for the reset.",
            )
        })
    }
}

impl Hold {
    /// The wait if neither the provider nor the user names a time.
    pub(crate) const DEFAULT_WAIT: Duration = Duration::from_secs(3600);
    /// A longer wait is refused, and a later reset time is taken to be wrong.
    pub(crate) const MAX_WAIT: Duration = Duration::from_secs(45 * 86_400);

    pub(crate) fn compute_resume_time(&self, now: Timestamp) -> Timestamp {
        self.resets_at.map_or(now + Self::DEFAULT_WAIT, |resets_at| (resets_at + RESET_MARGIN).max(now))
    }

    /// One sentence on when the session continues, or when the limit resets. Empty if neither is known.
    pub(crate) fn format_timing(&self, now: Timestamp) -> String {
        match (self.resumes_at, self.resets_at) {
            (Some(time), _) => format!("The session continues at {}.", format_time(time, now)),
            (None, Some(time)) => format!("The limit resets at {}.", format_time(time, now)),
            (None, None) => String::new(),
        }
    }

    /// One line, for a session's status.
    pub(crate) fn format_summary(&self, now: Timestamp) -> String {
        format!("by {}. {}", self.reason.describe(), self.format_timing(now)).trim_end().into()
    }
}

/// Such as `17:00 UTC (in 2h 10m)`, with the date if that is a day or more away.
fn format_time(time: Timestamp, now: Timestamp) -> String {
    let delay = time.since(now);
    let pattern = if delay.as_secs() < 86_400 { "%H:%M UTC" } else { "%Y-%m-%d %H:%M UTC" };
    let instant = jiff::Timestamp::from_millisecond(time.millis()).unwrap_or_default();
    format!("{} (in {})", instant.strftime(pattern), format_duration(delay))
}
