//! Classifies the homeserver's error responses.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::text;

use crate::common::error::{intermediary_error, server_error, too_large_error};
use crate::common::rate_limit::to_retry_delay;

pub(super) const TOKEN_REJECTED: &str = "The homeserver rejected the access token.";
const MAX_ERROR_TEXT_UNITS: usize = 300;
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(10);

/// The failures that the adapter acts on. Any other just carries its error to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Cause {
    Unauthorized,
    BadRequest,
    AlreadyDone,
    NotFound,
    /// The bot has no usable keys, until it is restarted with another token.
    NoEncryption,
    #[default]
    Other,
}

pub(super) type Failure = crate::common::error::Failure<Cause>;

#[derive(Deserialize)]
struct ErrorBody {
    errcode: String,
    #[serde(default)]
    error: String,
    retry_after_ms: Option<f64>,
}

pub(super) fn classify_failure(status: StatusCode, wait: Option<Duration>, body: &[u8]) -> Failure {
    let error_body = serde_json::from_slice::<ErrorBody>(body).ok();
    match (status.as_u16(), error_body) {
        (408 | 500.., _) => server_error("the homeserver", status).into(),
        (413, _) => too_large_error("the homeserver").into(),
        (429, error_body) => {
            let wait = wait.or(error_body.and_then(|parsed| to_retry_delay(parsed.retry_after_ms? / 1000.0)));
            SendError::RetryAfter(wait.unwrap_or(DEFAULT_RETRY_AFTER)).into()
        }
        (status @ 400.., Some(ErrorBody { errcode, error, .. })) => {
            let detail =
                text::format_inline_code(&text::truncate(&format!("{errcode}: {error}"), MAX_ERROR_TEXT_UNITS));
            let rejected = SendError::Rejected(format!("The homeserver rejected the request: {detail}."));
            let retryable = SendError::NotSent(format!("the homeserver has blocked the bot's account: {detail}"));
            let (cause, error) = match (status, errcode.as_str()) {
                (_, "M_UNKNOWN_TOKEN" | "M_MISSING_TOKEN") => (Cause::Unauthorized, retryable),
                (401, _) | (_, "M_RESOURCE_LIMIT_EXCEEDED" | "M_CONSENT_NOT_GIVEN" | "M_USER_SUSPENDED") => {
                    (Cause::Other, retryable)
                }
                (_, "M_DUPLICATE_ANNOTATION") => (Cause::AlreadyDone, rejected),
                (404, "M_NOT_FOUND") => (Cause::NotFound, rejected),
                (400, _) => (Cause::BadRequest, rejected),
                _ => (Cause::Other, rejected),
            };
            Failure { cause, error }
        }
        _ => intermediary_error("a Matrix homeserver", status, "apiBase").into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_homeserver_rejection_is_permanent() {
        let error =
            |status, body: &str| classify_failure(StatusCode::from_u16(status).unwrap(), None, body.as_bytes()).error;
        assert!(matches!(error(403, r#"{"errcode":"M_FORBIDDEN"}"#), SendError::Rejected(_)));
        assert!(matches!(error(403, "<html>"), SendError::NotSent(_)));
        assert!(matches!(error(401, r#"{"errcode":"M_UNKNOWN_TOKEN"}"#), SendError::NotSent(_)));
        assert!(matches!(error(403, r#"{"errcode":"M_USER_SUSPENDED"}"#), SendError::NotSent(_)));
        assert!(matches!(error(502, ""), SendError::MaybeSent(_)));
        let limited = error(429, r#"{"errcode":"M_LIMIT_EXCEEDED","retry_after_ms":1500}"#);
        assert_eq!(limited, SendError::RetryAfter(Duration::from_millis(1500)));
    }
}
