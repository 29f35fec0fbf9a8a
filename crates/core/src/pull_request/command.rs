//! What a user or an agent can request for a session's pull request.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, UserError};
use crate::text;

const MAX_TITLE_CHARS: usize = 200;
const MAX_SUMMARY_CHARS: usize = 20_000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PullRequestCommand {
    pub action: PullRequestAction,
    /// The title for `open`, the commit's subject for `push`, and `on` or `off` for `watch`.
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PullRequestAction {
    /// Commit, push, and open a draft unless the branch has an open pull request.
    #[default]
    Open,
    /// Commit and push.
    Push,
    Status,
    /// Mark the draft as ready for review.
    Ready,
    Merge,
    Watch,
}

impl PullRequestAction {
    /// The actions of `/acp pr`.
    pub const NAMES: [&str; 5] = ["open", "status", "ready", "merge", "watch"];

    /// `name` is one of [`Self::NAMES`].
    pub fn from_name(name: Option<&str>) -> Self {
        match name {
            Some("status") => Self::Status,
            Some("ready") => Self::Ready,
            Some("merge") => Self::Merge,
            Some("watch") => Self::Watch,
            _ => Self::Open,
        }
    }
}

impl PullRequestCommand {
    /// Returns the text without surrounding spaces and quotes, if it is valid for the action.
    pub(crate) fn validate_text(&self) -> Result<Option<String>, UserError> {
        let Some(input) = self.text.as_deref().map(strip_quotes).filter(|input| !input.is_empty()) else {
            return Ok(None);
        };
        let fix = match self.action {
            PullRequestAction::Open | PullRequestAction::Push => return validate_title(input).map(Some),
            PullRequestAction::Watch if matches!(&*input.to_lowercase(), "on" | "off") => {
                return Ok(Some(input.to_lowercase()));
            }
            PullRequestAction::Watch => "Use `/acp pr watch on` or `/acp pr watch off`.",
            _ => "Remove it. The command applies to this session's pull request.",
        };
        let cause = format!("Unexpected argument {}.", text::format_inline_code(&text::truncate(input, 40)));
        Err(UserError::new(Code::InvalidCommand, cause, fix))
    }
}

/// An agent's request to open a pull request, or to push to the open one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proposal {
    pub title: String,
    /// Markdown for the description.
    pub summary: String,
}

impl Proposal {
    pub(crate) fn validate(self) -> Result<Self, UserError> {
        if self.summary.chars().count() > MAX_SUMMARY_CHARS {
            let cause = format!("The summary is longer than {MAX_SUMMARY_CHARS} characters.");
            return Err(UserError::new(Code::LimitReached, cause, "Shorten it."));
        }
        Ok(Self { title: validate_title(self.title.trim())?, ..self })
    }
}

fn strip_quotes(input: &str) -> &str {
    let input = input.trim();
    let strip_pair = |(opening, closing): (char, char)| {
        input.strip_prefix(opening)?.strip_suffix(closing).filter(|inner| !inner.contains([opening, closing]))
    };
    [('"', '"'), ('\'', '\''), ('“', '”')].into_iter().find_map(strip_pair).unwrap_or(input).trim()
}

fn validate_title(title: &str) -> Result<String, UserError> {
    if (1..=MAX_TITLE_CHARS).contains(&title.chars().count()) && !title.contains(char::is_control) {
        return Ok(title.to_owned());
    }
    let cause = format!("Invalid title: expected one line of 1 to {MAX_TITLE_CHARS} characters.");
    Err(UserError::new(Code::InvalidCommand, cause, "Send the request again with such a title."))
}
