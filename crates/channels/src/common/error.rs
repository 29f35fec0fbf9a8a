//! A failed platform request: the error for the caller, and the cause that the adapter itself handles.

use std::fmt::Display;
use std::time::Duration;

use reqwest::StatusCode;
use threadbound_core::chat::conversation::SendError;

use crate::channel::StoreUnavailable;

/// The reply to an interaction whose result never arrived.
pub(crate) const UNKNOWN_OUTCOME_REPLY: &str =
    "The result of the command is unknown. Send it again if it had no effect.";

/// The default `Cause` stands for every failure that the adapter does not act on.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Failure<Cause> {
    pub cause: Cause,
    pub error: SendError,
}

impl<Cause: Default> From<SendError> for Failure<Cause> {
    fn from(error: SendError) -> Self {
        Self { cause: Cause::default(), error }
    }
}

impl<Cause> From<Failure<Cause>> for SendError {
    fn from(failure: Failure<Cause>) -> Self {
        failure.error
    }
}

impl From<StoreUnavailable> for SendError {
    fn from(error: StoreUnavailable) -> Self {
        Self::NotSent(error.to_string())
    }
}

/// An error that is, or contains, a [`SendError`].
pub(crate) trait RequestError {
    fn as_send_error(&self) -> &SendError;

    /// Whether the same request may succeed later.
    fn is_transient(&self) -> bool {
        matches!(self.as_send_error(), SendError::RetryAfter(_) | SendError::NotSent(_) | SendError::MaybeSent(_))
    }

    /// The delay that the platform asked for.
    fn get_retry_after(&self) -> Option<Duration> {
        if let SendError::RetryAfter(delay) = self.as_send_error() { Some(*delay) } else { None }
    }
}

impl RequestError for SendError {
    fn as_send_error(&self) -> &SendError {
        self
    }
}

impl<Cause> RequestError for Failure<Cause> {
    fn as_send_error(&self) -> &SendError {
        &self.error
    }
}

/// For status 408 or 5xx, which does not prove that the request had no effect.
pub(crate) fn server_error(server: &str, status: StatusCode) -> SendError {
    SendError::MaybeSent(format!("{server} returned HTTP {status}"))
}

/// For a response that the platform's API would not send. `base_key` is the config key of the API's URL.
pub(crate) fn intermediary_error(api: &str, status: StatusCode, base_key: &str) -> SendError {
    SendError::NotSent(format!("the HTTP {status} response is not from {api}; check `{base_key}` and any proxy"))
}

pub(crate) fn decode_error(server: &str, reason: impl Display) -> SendError {
    SendError::MaybeSent(format!("cannot decode the response from {server}: {reason}"))
}

/// For status 413.
pub(crate) fn too_large_error(server: &str) -> SendError {
    SendError::Rejected(format!("The message or file exceeds the size limit of {server}."))
}

/// For a search for an unconfirmed post that reached its limit of `max_messages`.
pub(crate) fn search_limit_error(max_messages: usize) -> SendError {
    SendError::Rejected(format!("Cannot confirm delivery: over {max_messages} newer messages follow the post."))
}
