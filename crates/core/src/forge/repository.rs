//! Repositories, and what a user may do in one.

use std::fmt;

use serde::{Deserialize, Serialize};

/// `OWNER/NAME`. Forges compare both parts without regard to case.
#[derive(Clone, Debug, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub owner: String,
    pub name: String,
}

impl Repository {
    /// Parses `OWNER/NAME`.
    pub fn parse(full_name: &str) -> Option<Self> {
        let is_valid = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
        };
        let (owner, name) = full_name.split_once('/')?;
        (is_valid(owner) && is_valid(name)).then(|| Self { owner: owner.to_owned(), name: name.to_owned() })
    }
}

impl PartialEq for Repository {
    fn eq(&self, other: &Self) -> bool {
        self.owner.eq_ignore_ascii_case(&other.owner) && self.name.eq_ignore_ascii_case(&other.name)
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.owner, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepositoryInfo {
    /// The current name, which differs from the requested one after a rename or a transfer.
    pub repository: Repository,
    /// Whether users who were not given access can read it. That includes an internal repository.
    pub is_public: bool,
    pub default_branch: String,
    /// That of the token's user. The token's scopes may allow less.
    pub permission: Permission,
    /// The first that the repository allows, its default if it has one.
    pub merge_method: MergeMethod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Permission {
    None,
    Read,
    /// Write access or more.
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMethod {
    Merge,
    Squash,
    Rebase,
    /// Only Gitea has it.
    FastForward,
}
