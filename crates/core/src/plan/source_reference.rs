//! The `--pr` and `--issue` flags of a spawn.

use crate::command::Spawn;
use crate::error::{Code, UserError};
use crate::forge::Repository;
use crate::text;

/// The value of `--pr` or `--issue`.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceReference {
    pub is_pull_request: bool,
    pub number: u64,
    /// Set if the value was a URL.
    repository: Option<Repository>,
}

impl SourceReference {
    /// Each flag's value is `N`, `#N` or a URL.
    pub fn from_spawn(spawn: &Spawn) -> Result<Option<Self>, UserError> {
        let (pull_request, issue) = (spawn.pr.as_deref(), spawn.issue.as_deref());
        if pull_request.is_some() && (spawn.base.is_some() || spawn.branch.is_some() || spawn.worktree == Some(false)) {
            let cause = "`--pr` works in a worktree on the pull request's own branch and base.";
            return Err(UserError::new(
                Code::InvalidCommand,
                cause,
                "Remove `--base`, `--branch` and `--worktree=no`.",
            ));
        }
        let (flag, input) = match (pull_request, issue) {
            (None, None) => return Ok(None),
            (Some(input), None) => ("pr", input),
            (None, Some(input)) => ("issue", input),
            (Some(_), Some(_)) => {
                let cause = "`--pr` and `--issue` cannot be combined.";
                return Err(UserError::new(Code::InvalidCommand, cause, "Remove one of them."));
            }
        };
        let value = input.trim().trim_matches(['<', '>']).trim_end_matches([',', '.', ':']);
        let (number, repository) = match url::Url::parse(value) {
            Ok(url) => parse_path(url.path()).unzip(),
            Err(_) => (value.trim_start_matches('#').parse().ok(), None),
        };
        let number = number.filter(|number| *number > 0).ok_or_else(|| {
            let cause = format!("Invalid `--{flag}` {}.", text::format_inline_code(&text::truncate(input, 80)));
            UserError::new(Code::InvalidCommand, cause, format!("Give its number or its URL, as in `--{flag} 12`."))
        })?;
        Ok(Some(Self { is_pull_request: pull_request.is_some(), number, repository }))
    }

    pub fn check_repository(&self, expected: &Repository) -> Result<(), UserError> {
        let Some(named) = self.repository.as_ref().filter(|named| *named != expected) else { return Ok(()) };
        let cause = format!("That URL is in `{named}`, but the project's repository is `{expected}`.");
        Err(UserError::new(Code::InvalidCommand, cause, "Choose its project with `--project`."))
    }
}

fn parse_path(path: &str) -> Option<(u64, Repository)> {
    path.split('/').collect::<Vec<_>>().windows(4).find_map(|segments| match segments {
        [owner, name, "pull" | "pulls" | "issues", number] => {
            number.parse().ok().zip(Repository::parse(&format!("{owner}/{name}")))
        }
        _ => None,
    })
}
