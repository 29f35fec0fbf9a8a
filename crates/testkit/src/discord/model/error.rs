//! Discord's error responses, with their documented codes.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Value, json};

pub(crate) type ApiResult<T> = Result<T, ApiError>;

#[derive(Debug)]
pub(crate) enum ApiError {
    /// The HTTP status, Discord's code and its message.
    Coded(u16, u32, &'static str),
    /// The field name and the validation error.
    Invalid(&'static str, String),
    /// A rate limit that no header reports, with its retry delay.
    RateLimited(Duration),
}

use ApiError::{Coded, Invalid, RateLimited};

pub(crate) const UNAUTHORIZED: ApiError = Coded(401, 0, "401: Unauthorized");
pub(crate) const NOT_FOUND: ApiError = Coded(404, 0, "404: Not Found");
pub(crate) const UNKNOWN_CHANNEL: ApiError = Coded(404, 10003, "Unknown Channel");
pub(crate) const UNKNOWN_GUILD: ApiError = Coded(404, 10004, "Unknown Guild");
pub(crate) const UNKNOWN_MEMBER: ApiError = Coded(404, 10007, "Unknown Member");
pub(crate) const UNKNOWN_MESSAGE: ApiError = Coded(404, 10008, "Unknown Message");
pub(crate) const UNKNOWN_WEBHOOK: ApiError = Coded(404, 10015, "Unknown Webhook");
pub(crate) const UNKNOWN_INTERACTION: ApiError = Coded(404, 10062, "Unknown interaction");
pub(crate) const TOO_LARGE: ApiError = Coded(413, 40005, "Request entity too large");
pub(crate) const ACKNOWLEDGED: ApiError = Coded(400, 40060, "Interaction has already been acknowledged.");
pub(crate) const BAD_USER_AGENT: ApiError = Coded(403, 40333, "internal network error");
pub(crate) const MISSING_ACCESS: ApiError = Coded(403, 50001, "Missing Access");
pub(crate) const NOT_THE_AUTHOR: ApiError = Coded(403, 50005, "Cannot edit a message authored by another user");
pub(crate) const EMPTY_MESSAGE: ApiError = Coded(400, 50006, "Cannot send an empty message");
pub(crate) const NOT_A_TEXT_CHANNEL: ApiError = Coded(400, 50008, "Cannot send messages in a non-text channel");
pub(crate) const MISSING_PERMISSIONS: ApiError = Coded(403, 50013, "Missing Permissions");
pub(crate) const WRONG_CHANNEL_TYPE: ApiError = Coded(400, 50024, "Cannot execute action on this channel type");
pub(crate) const BAD_WEBHOOK_TOKEN: ApiError = Coded(401, 50027, "Invalid Webhook Token");
pub(crate) const ARCHIVED: ApiError = Coded(400, 50083, "Thread is archived");
pub(crate) const INVALID_JSON: ApiError = Coded(400, 50109, "The request body contains invalid JSON.");
pub(crate) const REPLY_NEEDS_HISTORY: ApiError =
    Coded(400, 160002, "Cannot reply without permission to read message history");
pub(crate) const THREAD_EXISTS: ApiError = Coded(400, 160004, "A thread has already been created for this message");
pub(crate) const AUTOMOD: ApiError = Coded(400, 200000, "Message was blocked by automatic moderation");

impl ApiError {
    pub(crate) fn to_response(&self) -> (u16, Value) {
        match self {
            Coded(status, code, message) => (*status, json!({ "code": code, "message": message })),
            RateLimited(retry_after) => (
                429,
                json!({ "message": "You are being rate limited.", "retry_after": ceil_seconds(*retry_after), "global": false }),
            ),
            Invalid(field, reason) => {
                let errors = json!({ *field: { "_errors": [{ "code": "BASE_TYPE_INVALID", "message": reason }] } });
                (400, json!({ "code": 50035, "message": "Invalid Form Body", "errors": errors }))
            }
        }
    }
}

pub(crate) fn require(condition: bool, field: &'static str, reason: &str) -> ApiResult<()> {
    if condition { Ok(()) } else { Err(Invalid(field, reason.to_owned())) }
}

/// A string field whose length, in code points, is in `range`.
pub(crate) fn string_field<'a>(
    object: &'a Value,
    field: &'static str,
    range: RangeInclusive<usize>,
) -> ApiResult<&'a str> {
    let valid_text = object[field].as_str().filter(|text| range.contains(&text.chars().count()));
    valid_text
        .ok_or_else(|| Invalid(field, format!("Must be between {} and {} in length.", range.start(), range.end())))
}

/// An optional array field of at most `max_length` items.
pub(crate) fn array_field<'a>(object: &'a Value, field: &'static str, max_length: usize) -> ApiResult<&'a [Value]> {
    match &object[field] {
        Value::Null => Ok(&[]),
        Value::Array(items) if items.len() <= max_length => Ok(items),
        _ => Err(Invalid(field, format!("Must be a list of {max_length} or fewer."))),
    }
}

/// Rounded up to a millisecond, so that a client that waits this long has waited enough.
pub(crate) fn ceil_seconds(retry_after: Duration) -> f64 {
    retry_after.as_nanos().div_ceil(1_000_000) as f64 / 1000.0
}
