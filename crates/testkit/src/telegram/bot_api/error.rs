//! Bot API errors, with the server's exact descriptions.

use std::time::Duration;

use serde_json::{Value, json};

pub(in crate::telegram) type ApiResult<T> = Result<T, ApiError>;

pub(in crate::telegram) enum ApiError {
    /// No correct bot sends this.
    Malformed(String),
    /// The call was sent before an injected retry delay elapsed.
    EarlyRetry(Duration),
    /// An error that a correct bot cannot foresee.
    Denied(&'static str),
    Upgraded(i64),
    RateLimited(Duration),
    Other(u16, String),
}

impl ApiError {
    pub(in crate::telegram) fn is_violation(&self) -> bool {
        matches!(self, Self::Malformed(_) | Self::EarlyRetry(_))
    }

    pub(in crate::telegram) fn to_json(&self) -> Value {
        let (code, description, parameters) = match self {
            Self::Malformed(reason) => (400, format!("Bad Request: {reason}"), None),
            Self::Denied(reason) => (400, format!("Bad Request: {reason}"), None),
            Self::Upgraded(new) => {
                let description = "Bad Request: group chat was upgraded to a supergroup chat";
                (400, description.into(), Some(json!({ "migrate_to_chat_id": new })))
            }
            Self::EarlyRetry(retry_after) | Self::RateLimited(retry_after) => {
                let seconds = retry_after.as_millis().div_ceil(1000) as u64;
                (429, format!("Too Many Requests: retry after {seconds}"), Some(json!({ "retry_after": seconds })))
            }
            Self::Other(code, description) => (*code, description.clone(), None),
        };
        let mut json = json!({ "ok": false, "error_code": code, "description": description });
        if let Some(parameters) = parameters {
            json["parameters"] = parameters;
        }
        json
    }
}
