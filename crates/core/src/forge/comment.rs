//! Comments and reviews.

use sha2::{Digest, Sha256};

use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comment {
    /// Unique only among comments of the same kind.
    pub id: u64,
    pub kind: CommentKind,
    /// The author's login. It is empty if the account was deleted.
    pub author: String,
    /// Untrusted Markdown, as the author wrote it.
    pub body: String,
    pub url: String,
    pub created_at: Timestamp,
    /// Has a resolution of one second. GitHub reports no edit time for a review, so there it equals `created_at`.
    pub updated_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommentKind {
    /// A comment on the issue or pull request as a whole.
    Conversation,
    /// The summary of a submitted review. Its body may be empty.
    Review(ReviewVerdict),
    /// A review's comment on a file. `line` is `None` for the whole file.
    Inline { path: String, line: Option<u64>, diff_hunk: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewVerdict {
    Approved,
    ChangesRequested,
    Commented,
    Dismissed,
}

impl Comment {
    /// Identifies the comment in its repository.
    pub fn format_key(&self) -> String {
        let prefix = match self.kind {
            CommentKind::Conversation => "comment",
            CommentKind::Review(_) => "review",
            CommentKind::Inline { .. } => "inline",
        };
        format!("{prefix}:{}", self.id)
    }

    /// Changes if and only if the body does. `updated_at` misses some edits, and also changes without one.
    pub fn hash_body(&self) -> String {
        hex::encode(&Sha256::digest(&self.body)[..8])
    }
}
