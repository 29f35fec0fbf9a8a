//! Converts a failed request to a [`ForgeError`] that names the cause and the fix.

use std::error::Error;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;
use threadbound_core::config::ForgeKind;
use threadbound_core::forge::{Endpoint, ForgeError, ForgeErrorKind};
use threadbound_core::text;
use threadbound_core::time::format_duration;

const MAX_MESSAGE_UNITS: usize = 300;
/// GitHub's advice for a rate limit that names no delay.
const DEFAULT_DELAY_SECONDS: u64 = 60;
const MAX_DELAY_SECONDS: u64 = 3600;

/// `request` is the method and the path.
pub(super) fn response_error(
    endpoint: &Endpoint,
    request: &str,
    status: StatusCode,
    headers: &HeaderMap,
    body: &[u8],
) -> ForgeError {
    let name = &endpoint.name;
    let message = parse_message(body).map(|message| message.replace(endpoint.token.expose(), "[redacted]"));
    if let Some(delay) = parse_rate_limit(status, headers, message.as_deref().unwrap_or_default()) {
        return rate_limit_error(endpoint, delay);
    }
    let (kind, fix) = match status.as_u16() {
        401 => (
            ForgeErrorKind::Unauthorized,
            format!("Replace the token in `acp.forges.{name}.tokenFile`, and reload the config."),
        ),
        403 if message.is_some() => (ForgeErrorKind::Forbidden, format_permission_fix(endpoint)),
        404 | 410 if message.is_some() => (
            ForgeErrorKind::NotFound,
            "Check that it exists, and that the token has access to the repository.".to_owned(),
        ),
        408 | 500.. => (ForgeErrorKind::Unavailable, "Try again when the forge is available.".to_owned()),
        _ if message.is_some() => (ForgeErrorKind::Rejected, "Resolve that on the forge, and try again.".to_owned()),
        // A proxy's page says nothing about the resource, so it must not count as `NotFound`.
        _ => (ForgeErrorKind::Unavailable, format_network_fix(endpoint)),
    };
    let detail = message.map(|message| format!(": {}", format_message(&message))).unwrap_or_default();
    let cause = format!("The forge `{name}` returned HTTP {} for `{request}`{detail}.", status.as_u16());
    ForgeError::new(kind, cause, fix)
}

pub(super) fn rate_limit_error(endpoint: &Endpoint, delay: Duration) -> ForgeError {
    let rounded_delay = format_duration(Duration::from_secs(delay.as_secs().max(1)));
    ForgeError::new(
        ForgeErrorKind::RateLimited(delay),
        format!("The token of the forge `{}` has reached its rate limit.", endpoint.name),
        format!("Try again in {rounded_delay}."),
    )
}

/// The URL is omitted, since that of a download contains a signature.
pub(super) fn network_error(endpoint: &Endpoint, error: reqwest::Error) -> ForgeError {
    let cause = format!(
        "Cannot reach the forge `{}` at {}: {}.",
        endpoint.name,
        endpoint.api_url,
        find_root_cause(&error.without_url())
    );
    ForgeError::new(ForgeErrorKind::Unavailable, cause, format_network_fix(endpoint))
}

pub(super) fn invalid_response_error(endpoint: &Endpoint, path: &str, reason: impl Display) -> ForgeError {
    let reason = format_message(&reason.to_string());
    let cause = format!("The forge `{}` returned an invalid response for `{path}`: {reason}.", endpoint.name);
    ForgeError::new(ForgeErrorKind::Unavailable, cause, format_network_fix(endpoint))
}

pub(super) fn size_limit_error(endpoint: &Endpoint, path: &str, limit: &str) -> ForgeError {
    let cause = format!("The response of the forge `{}` for `{path}` exceeds the limit of {limit}.", endpoint.name);
    ForgeError::new(ForgeErrorKind::Rejected, cause, "Continue on the forge's web pages, or in a new pull request.")
}

pub(super) fn redirect_error(endpoint: &Endpoint, path: &str, origin: &str) -> ForgeError {
    let (name, origin) = (&endpoint.name, format_message(origin));
    ForgeError::new(
        ForgeErrorKind::Rejected,
        format!("The forge `{name}` redirected `{path}` to {origin}. The token is sent only to the configured host."),
        format!("If the forge has moved, set `acp.forges.{name}.apiBase` to its new address."),
    )
}

fn format_permission_fix(endpoint: &Endpoint) -> String {
    let permissions = match endpoint.kind {
        ForgeKind::GitHub => {
            "write access to Contents and Pull requests, and read access to Actions, Commit statuses and Issues"
        }
        ForgeKind::Gitea => "the scopes `write:repository`, `read:issue`, `read:organization` and `read:user`",
    };
    format!("The token's user needs write access to the repository, and the token needs {permissions}.")
}

fn format_network_fix(endpoint: &Endpoint) -> String {
    format!("Check the network, any proxy, and `type` and `apiBase` in `acp.forges.{}`.", endpoint.name)
}

fn format_message(message: &str) -> String {
    let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    text::format_inline_code(&text::truncate(&line, MAX_MESSAGE_UNITS))
}

/// Joins `message` and the messages in `errors`. Returns `None` if `body` is not an error of a forge's API.
fn parse_message(body: &[u8]) -> Option<String> {
    let document: Value = serde_json::from_slice(body).ok()?;
    let details = document["errors"].as_array().into_iter().flatten().filter_map(|error| {
        let format_field = || Some(format!("{} {}", error["field"].as_str()?, error["code"].as_str()?));
        error.as_str().or(error["message"].as_str()).map(str::to_owned).or_else(format_field)
    });
    let messages: Vec<_> = document["message"].as_str().map(str::to_owned).into_iter().chain(details).collect();
    (!messages.is_empty()).then(|| messages.join(": "))
}

fn parse_rate_limit(status: StatusCode, headers: &HeaderMap, message: &str) -> Option<Duration> {
    let parse_header = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let reset_at = parse_header("x-ratelimit-reset").filter(|_| parse_header("x-ratelimit-remaining") == Some(0));
    let seconds = parse_header("retry-after").or(reset_at.map(|reset_at| reset_at.saturating_sub(now)));
    let is_limited = status == StatusCode::TOO_MANY_REQUESTS
        || (status == StatusCode::FORBIDDEN && (seconds.is_some() || message.contains("rate limit")));
    is_limited.then(|| Duration::from_secs(seconds.unwrap_or(DEFAULT_DELAY_SECONDS).clamp(1, MAX_DELAY_SECONDS)))
}

fn find_root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), find_root_cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_is_recognized_by_status_header_or_message() {
        let parse = |status: u16, headers: &[(&'static str, &'static str)], message: &str| {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            parse_rate_limit(StatusCode::from_u16(status).unwrap(), &headers, message).map(|delay| delay.as_secs())
        };
        let reset_header = ("x-ratelimit-reset", "99999999999");
        assert_eq!(parse(429, &[], ""), Some(60));
        assert_eq!(parse(403, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(parse(403, &[], "You have exceeded a secondary rate limit"), Some(60));
        assert_eq!(parse(403, &[("x-ratelimit-remaining", "0"), reset_header], ""), Some(3600));
        assert_eq!(parse(403, &[("x-ratelimit-remaining", "9"), reset_header], "Not accessible"), None);
        assert_eq!(parse(404, &[("x-ratelimit-remaining", "0"), reset_header], ""), None);
    }
}
