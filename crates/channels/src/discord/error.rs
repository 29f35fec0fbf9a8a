//! Classifies Discord's error responses.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use serde_json::Value;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::text::{format_inline_code, truncate};

use crate::common::error::{intermediary_error, server_error, too_large_error};
use crate::common::rate_limit::{parse_retry_after, to_retry_delay};

/// A 429 without a retry delay comes from the edge proxy, which bans an IP address that keeps sending requests.
const COOL_DOWN: Duration = Duration::from_secs(600);
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(10);
const MAX_FIELD_ERRORS: usize = 3;
const MAX_FIELD_ERROR_UNITS: usize = 200;
pub(super) const TOKEN_REJECTED: &str = "Discord rejected the bot token.";

/// The failures that the adapter acts on. Any other just carries its error to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Cause {
    Unauthorized,
    AccountLimited,
    RouteLimited,
    ThreadArchived,
    AlreadyDone,
    #[default]
    Other,
}

pub(super) type Failure = crate::common::error::Failure<Cause>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ErrorBody {
    code: u32,
    message: String,
    retry_after: Option<f64>,
    global: bool,
    /// Mirrors the request's structure, with an `_errors` list at each invalid field.
    errors: Value,
}

/// `base_key` is the config key of the API's URL.
pub(super) fn classify_failure(status: StatusCode, headers: &HeaderMap, body: &[u8], base_key: &str) -> Failure {
    let error_body = serde_json::from_slice::<ErrorBody>(body).ok();
    let wait =
        error_body.as_ref().and_then(|parsed| to_retry_delay(parsed.retry_after?)).or(parse_retry_after(headers));
    let rate_limited =
        |cause, default_wait| Failure { cause, error: SendError::RetryAfter(wait.unwrap_or(default_wait)) };
    match (status.as_u16(), error_body) {
        (408 | 500.., _) => server_error("Discord", status).into(),
        (401, _) => Failure { cause: Cause::Unauthorized, error: SendError::NotSent(TOKEN_REJECTED.into()) },
        (413, _) => too_large_error("Discord").into(),
        (429, None) => rate_limited(Cause::AccountLimited, COOL_DOWN),
        (429, Some(parsed)) if parsed.global || headers.contains_key("x-ratelimit-global") || wait.is_none() => {
            rate_limited(Cause::AccountLimited, COOL_DOWN)
        }
        // Slowmode, and the caps on writes, on edits of old messages and on new DMs.
        (429, _) | (_, Some(ErrorBody { code: 20016 | 20022 | 20028 | 20029 | 30046 | 40003, .. })) => {
            rate_limited(Cause::RouteLimited, DEFAULT_RETRY_AFTER)
        }
        (400.., Some(error_body)) => classify_rejection(&error_body),
        _ => intermediary_error("Discord's API", status, base_key).into(),
    }
}

fn classify_rejection(ErrorBody { code, message, errors, .. }: &ErrorBody) -> Failure {
    let rejected = |text: &str| SendError::Rejected(text.to_owned());
    let error = match code {
        10003 => SendError::ConversationGone,
        10008 => SendError::MessageGone,
        40004 | 40333 => SendError::NotSent(format!("Discord is temporarily blocking requests: {message}")),
        40058 => rejected("A forum channel accepts only posts. Create a post, and send the message there."),
        50001 => rejected("The bot cannot see this channel. Grant it View Channel there, or add it to the thread."),
        50007 | 50278 => rejected(
            "The bot cannot send direct messages to this user. They must share a server with it and allow its \
             direct messages.",
        ),
        50013 => rejected(
            "The bot lacks a permission here. Grant it Send Messages, Send Messages in Threads, Create Public \
             Threads, Manage Threads, Attach Files, Add Reactions and Read Message History.",
        ),
        50024 => rejected("This kind of channel cannot have threads. Use a text channel, or `--thread here`."),
        50083 => rejected("The thread is archived. Send a message in it to unarchive it."),
        160005 => rejected("The thread is locked. Unlock it, or grant the bot Manage Threads."),
        160006 | 160007 => rejected("The server has reached Discord's limit on active threads. Archive some threads."),
        200000 | 200001 => rejected("The server's AutoMod blocked the text. Exempt the bot's role from that rule."),
        240000 => rejected("Discord's filter for harmful links blocked the text. Ask the agent to omit the link."),
        _ => {
            let field_errors = list_field_errors("", errors).into_iter().take(MAX_FIELD_ERRORS);
            let details: String = field_errors
                .map(|error| format!(" {}", format_inline_code(&truncate(&error, MAX_FIELD_ERROR_UNITS))))
                .collect();
            SendError::Rejected(format!("Discord rejected the request: {message} (code {code}).{details}"))
        }
    };
    let cause = match code {
        50083 => Cause::ThreadArchived,
        40060 | 160004 => Cause::AlreadyDone,
        _ => Cause::Other,
    };
    Failure { cause, error }
}

/// Returns each error below `node` as `path: message`. `path` is that of `node`.
fn list_field_errors(path: &str, node: &Value) -> Vec<String> {
    let list_errors = |(name, child): (&String, &Value)| match child.as_array().filter(|_| name == "_errors") {
        Some(errors) => {
            let messages = errors.iter().filter_map(|error| error["message"].as_str());
            messages.map(|message| format!("{}: {message}", path.strip_prefix('.').unwrap_or("request"))).collect()
        }
        None => list_field_errors(&format!("{path}.{name}"), child),
    };
    node.as_object().into_iter().flatten().flat_map(list_errors).collect()
}

#[cfg(test)]
mod tests {

    use super::*;

    fn classify(status: u16, body: &str) -> Failure {
        classify_failure(
            StatusCode::from_u16(status).unwrap(),
            &HeaderMap::new(),
            body.as_bytes(),
            "channels.discord.apiBase",
        )
    }

    fn make_rate_limited(cause: Cause, millis: u64) -> Failure {
        Failure { cause, error: SendError::RetryAfter(Duration::from_millis(millis)) }
    }

    #[test]
    fn retry_after_applies_to_the_route_or_the_account_as_reported() {
        assert_eq!(
            classify(429, r#"{"retry_after":150.5,"global":false}"#),
            make_rate_limited(Cause::RouteLimited, 150_500)
        );
        assert_eq!(
            classify(429, r#"{"retry_after":0.25,"global":true}"#),
            make_rate_limited(Cause::AccountLimited, 250)
        );
        assert_eq!(classify(400, r#"{"code":20016,"retry_after":30}"#), make_rate_limited(Cause::RouteLimited, 30_000));
    }

    #[test]
    fn status_429_without_retry_after_blocks_the_account() {
        for body in ["<html>error 1015</html>", r#"{"code":0,"message":"blocked"}"#, r#"{"retry_after":-1}"#] {
            assert_eq!(classify(429, body).error, SendError::RetryAfter(COOL_DOWN));
        }
        assert_eq!(classify(429, "<html>").cause, Cause::AccountLimited);
    }

    #[test]
    fn server_error_is_maybe_sent() {
        assert!(matches!(classify(502, "Bad Gateway").error, SendError::MaybeSent(_)));
        assert!(matches!(classify(500, r#"{"code":10003}"#).error, SendError::MaybeSent(_)));
    }

    #[test]
    fn proxy_rejection_is_retryable() {
        for status in [302, 403, 407] {
            assert!(matches!(classify(status, "<html>").error, SendError::NotSent(_)));
        }
    }

    #[test]
    fn only_discord_error_codes_map_to_gone_errors() {
        assert_eq!(classify(404, r#"{"code":10003}"#).error, SendError::ConversationGone);
        assert_eq!(classify(404, r#"{"code":10008}"#).error, SendError::MessageGone);
        assert!(matches!(classify(404, r#"{"code":0,"message":"404: Not Found"}"#).error, SendError::Rejected(_)));
    }

    #[test]
    fn an_invalid_field_is_named_with_its_error() {
        let body = r#"{"code":50035,"message":"Invalid Form Body","errors":
            {"components":{"0":{"label":{"_errors":[{"code":"BASE_TYPE_MAX_LENGTH","message":"Too long."}]}}}}}"#;
        let expected = "Discord rejected the request: Invalid Form Body (code 50035). `components.0.label: Too long.`";
        assert_eq!(classify(400, body).error, SendError::Rejected(expected.into()));
    }

    #[test]
    fn rejection_message_includes_the_fix() {
        for (code, fix) in [(200000, "Exempt"), (50001, "View Channel"), (160005, "Unlock"), (50007, "allow its")] {
            let error = classify(403, &format!(r#"{{"code":{code}}}"#)).error;
            assert!(matches!(&error, SendError::Rejected(reason) if reason.contains(fix)), "{error:?}");
        }
    }
}
