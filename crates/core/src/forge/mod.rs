//! What a forge (GitHub, Gitea or Forgejo) reports, as plain data that is the same for each of them.

mod check;
mod comment;
mod endpoint;
mod error;
mod pull_request;
mod repository;

pub use self::check::{Check, CheckState};
pub use self::comment::{Comment, CommentKind, ReviewVerdict};
pub use self::endpoint::{Endpoint, GitRemote};
pub use self::error::{ForgeError, ForgeErrorKind};
pub use self::pull_request::{Issue, Mergeability, NewPullRequest, PullRequest, PullRequestState, PullRequestUpdate};
pub use self::repository::{MergeMethod, Permission, Repository, RepositoryInfo};
