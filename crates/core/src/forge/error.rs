//! A failed forge request: what the caller can do about it, and the text for the user.

use std::time::Duration;

use crate::error::{Code, UserError};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} {fix}")]
pub struct ForgeError {
    pub kind: ForgeErrorKind,
    /// One or more whole sentences.
    pub cause: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForgeErrorKind {
    /// A network error, a server error or an undecodable response. A write may have taken effect.
    Unavailable,
    /// The request had no effect, and may be repeated after this delay.
    RateLimited(Duration),
    /// The token is invalid or has expired.
    Unauthorized,
    /// The token or its user lacks a permission.
    Forbidden,
    /// The resource does not exist, or the token cannot see it.
    NotFound,
    /// The branch already has an open pull request.
    AlreadyExists,
    /// A merge was refused because the head is not the expected commit.
    HeadChanged,
    /// Any other refusal, such as that of a branch protection rule. Repeating the request does not help.
    Rejected,
}

impl ForgeError {
    pub fn new(kind: ForgeErrorKind, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), fix: fix.into() }
    }

    /// Whether the same request may succeed later, without a user's action.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ForgeErrorKind::Unavailable | ForgeErrorKind::RateLimited(_))
    }
}

impl From<ForgeError> for UserError {
    fn from(error: ForgeError) -> Self {
        Self::new(Code::ForgeFailed, error.cause, error.fix)
    }
}
