//! A session's last review and last race, as the API shows them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, UserError};
use crate::event::Cost;
use crate::id::{AgentId, SessionKey};
use crate::text;
use crate::workspace::changes::{Changes, Worktree};

/// What a child session does for its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Role {
    pub kind: RoleKind,
    pub parent: SessionKey,
    /// The parent's worktree, if a reviewer reads one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewed_worktree: Option<Worktree>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RoleKind {
    /// Its sandbox lets it write nothing in the repository.
    Reviewer,
    Contender,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Review {
    /// Counts the session's reviews and races.
    pub number: u64,
    pub agent: AgentId,
    /// The reviewer's session, once it exists.
    pub session: Option<SessionKey>,
    pub state: ReviewState,
    pub error: Option<UserError>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReviewState {
    Running,
    Finished,
    /// The findings were sent to the session's agent.
    Applied,
    Stopped,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Race {
    /// Counts the session's reviews and races.
    pub number: u64,
    pub state: RaceState,
    /// The 0-based index of the contender that is kept.
    pub kept: Option<usize>,
    pub contenders: Vec<Contender>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RaceState {
    Running,
    /// Every contender has a result, and none was chosen yet.
    Finished,
    Keeping,
    Kept,
    Discarded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Contender {
    pub agent: AgentId,
    /// Its session, once that exists.
    pub session: Option<SessionKey>,
    /// `null` while it runs.
    pub result: Option<ContenderResult>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ContenderResult {
    pub status: ContenderStatus,
    pub error: Option<UserError>,
    pub files: usize,
    pub added: u64,
    pub removed: u64,
    /// From its prompt to the end of its turn, without setup and the check.
    pub duration_ms: u64,
    /// `null` if the agent reports none.
    pub cost: Option<Cost>,
    pub tokens: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ContenderStatus {
    Passed,
    CheckFailed,
    /// The turn completed, and the project has no `checkCommand`.
    Unchecked,
    #[default]
    Stopped,
    Failed,
}

impl ContenderResult {
    pub fn set_changes(&mut self, changes: &Changes) {
        (self.files, self.added, self.removed) = (changes.files, changes.added, changes.removed);
    }

    pub(crate) fn from_error(error: UserError) -> Self {
        Self { status: ContenderStatus::Failed, error: Some(error), ..Self::default() }
    }
}

impl Contender {
    /// A turn that did not complete may still have left changes.
    pub fn is_keepable(&self) -> bool {
        let has_outcome = |result: &ContenderResult| {
            result.files > 0 || !matches!(result.status, ContenderStatus::Stopped | ContenderStatus::Failed)
        };
        self.session.is_some() && self.result.as_ref().is_some_and(has_outcome)
    }
}

impl Race {
    pub fn is_undecided(&self) -> bool {
        matches!(self.state, RaceState::Running | RaceState::Finished)
    }

    /// Sets the state of an undecided race from its results.
    pub(crate) fn update_state(&mut self) {
        let is_finished = self.contenders.iter().all(|contender| contender.result.is_some());
        self.state = if is_finished { RaceState::Finished } else { RaceState::Running };
    }

    /// The agent's name, with its row if that agent runs more than once.
    pub fn format_contender_name(&self, index: usize) -> String {
        let agent = &self.contenders[index].agent;
        let is_repeated = self.contenders.iter().filter(|contender| contender.agent == *agent).count() > 1;
        if is_repeated { format!("{agent} #{}", index + 1) } else { agent.to_string() }
    }

    /// Returns the index of the one contender that `name` selects: an agent, or a 1-based row.
    pub(crate) fn find_contender(&self, name: &str) -> Result<usize, UserError> {
        let name = name.trim().trim_matches(['`', '*', '.']).trim_start_matches('#');
        let is_named = |index: &usize| {
            name == (index + 1).to_string() || self.format_contender_name(*index).eq_ignore_ascii_case(name)
        };
        (0..self.contenders.len()).find(is_named).ok_or_else(|| {
            let cause = match name {
                "" => "The command names no contender.".into(),
                name => format!("{} names no single contender.", text::format_inline_code(&text::truncate(name, 64))),
            };
            let rows = self.contenders.iter().zip(1..).map(|(contender, row)| {
                format!("`/acp race keep {row}` for {}", text::escape_markdown(contender.agent.as_str()))
            });
            UserError::new(Code::InvalidCommand, cause, format!("Send {}.", rows.collect::<Vec<_>>().join(", or ")))
        })
    }
}
