//! Classifies error responses. Telegram has no error codes beyond HTTP's, so this matches the Bot API server's
//! description strings.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::text::{format_inline_code, truncate};

use crate::common::error::{intermediary_error, server_error, too_large_error};
use crate::common::rate_limit::to_retry_delay;

/// A 429 without a retry delay comes from a proxy in front of the API.
const COOL_DOWN: Duration = Duration::from_secs(300);
const MIN_RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_DESCRIPTION: usize = 200;

/// Substrings of an error description, each with its user-facing message.
const REJECTION_MESSAGES: &[(&str, &str)] = &[
    ("topic_closed", "The topic is closed. Reopen it, or make the bot an admin with Manage Topics."),
    (
        "rights to create a topic",
        "The bot lacks permission to create topics here. Make it an admin with Manage Topics.",
    ),
    ("is not a forum", "This group has no topics. Turn them on in its settings."),
    (
        "not enough rights",
        "The bot lacks permission to send this content here. Remove its restrictions, or make it an admin.",
    ),
    (
        "chat_write_forbidden",
        "The bot lacks permission to send messages here. Remove its restrictions, or make it an admin.",
    ),
    ("blocked by the user", "This user has blocked the bot. They can restart it from its profile."),
    ("can't initiate conversation", "A bot cannot start a private chat. Open its chat and press Start."),
    ("bot was kicked", "The bot was removed from this group. Add it again."),
    ("bot is not a member", "The bot is not in this group. Add it."),
    ("chat not found", "Telegram cannot find this chat. Add the bot to the group."),
    ("file is too big", "The file is larger than 20 MB, which is Telegram's download limit for bots."),
];

/// The failures that the adapter acts on. Any other just carries its error to the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Cause {
    Unauthorized,
    AccountLimited,
    /// The group is now this supergroup.
    Migrated(i64),
    NotModified,
    /// The message is a file, so its text is a caption.
    HasNoText,
    #[default]
    Other,
}

pub(super) type Failure = crate::common::error::Failure<Cause>;

#[derive(Deserialize)]
struct ErrorBody {
    description: String,
    #[serde(default)]
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<f64>,
    migrate_to_chat_id: Option<i64>,
}

pub(super) const TOKEN_REJECTED: &str = "Telegram rejected the bot token.";
pub(super) const WEBHOOK_SET: &str =
    "A webhook is set for this bot, so Telegram sends its updates there instead of to the gateway.";
pub(super) const WEBHOOK_FIX: &str =
    "Create a separate bot for threadbound, or remove the webhook with the Bot API's `deleteWebhook`.";

/// `body` must be free of the token. `base_key` is the name of the account's `apiBase`.
pub(super) fn classify_failure(status: StatusCode, body: &str, base_key: &str) -> Failure {
    let error_body = serde_json::from_str::<ErrorBody>(body).ok();
    let wait = error_body.as_ref().and_then(|parsed| to_retry_delay(parsed.parameters.retry_after?));
    let not_sent = |reason: String| SendError::NotSent(reason).into();
    match (status.as_u16(), error_body) {
        (408 | 500.., _) => server_error("Telegram", status).into(),
        (429, _) => match wait {
            Some(wait) => SendError::RetryAfter(wait.max(MIN_RETRY_AFTER)).into(),
            None => Failure { cause: Cause::AccountLimited, error: SendError::RetryAfter(COOL_DOWN) },
        },
        (413, _) => too_large_error("Telegram").into(),
        (401, Some(_)) => Failure { cause: Cause::Unauthorized, error: SendError::NotSent(TOKEN_REJECTED.into()) },
        (409, Some(parsed)) if parsed.description.to_lowercase().contains("webhook") => {
            not_sent(format!("{WEBHOOK_SET} {WEBHOOK_FIX}"))
        }
        (409, Some(_)) => not_sent(
            "Another program is reading this bot's messages. Stop it, or create a separate bot for threadbound.".into(),
        ),
        (400 | 403, Some(error_body)) => classify_rejection(&error_body),
        _ => intermediary_error("Telegram's API", status, base_key).into(),
    }
}

fn classify_rejection(ErrorBody { description, parameters }: &ErrorBody) -> Failure {
    let lowercase = description.to_lowercase();
    let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| lowercase.contains(phrase));
    let cause = match parameters.migrate_to_chat_id {
        Some(chat) => Cause::Migrated(chat),
        None if contains_any(&["is not modified", "topic_not_modified"]) => Cause::NotModified,
        None if contains_any(&["no text in the message"]) => Cause::HasNoText,
        None => Cause::Other,
    };
    let error = if contains_any(&["thread not found", "topic_deleted", "chat was deleted", "user is deactivated"]) {
        SendError::ConversationGone
    } else if contains_any(&["message to edit not found", "message to react not found", "message_id_invalid"]) {
        SendError::MessageGone
    } else if let Some((_, text)) = REJECTION_MESSAGES.iter().find(|(phrase, _)| contains_any(&[phrase])) {
        SendError::Rejected((*text).to_owned())
    } else {
        SendError::Rejected(format!(
            "Telegram rejected the request: {}.",
            format_inline_code(&truncate(description, MAX_DESCRIPTION))
        ))
    };
    Failure { cause, error }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn classify(status: u16, body: impl ToString) -> Failure {
        classify_failure(StatusCode::from_u16(status).unwrap(), &body.to_string(), "channels.telegram.apiBase")
    }

    fn classify_description(status: u16, description: &str) -> Failure {
        classify(status, json!({ "ok": false, "description": description }))
    }

    #[test]
    fn retry_after_is_used_and_429_without_it_blocks_the_account() {
        let with_retry_after =
            classify(429, json!({ "description": "Too Many Requests", "parameters": { "retry_after": 150 } }));
        assert_eq!(with_retry_after, SendError::RetryAfter(Duration::from_secs(150)).into());
        let without_retry_after = Failure { cause: Cause::AccountLimited, error: SendError::RetryAfter(COOL_DOWN) };
        assert_eq!(classify(429, "<html>"), without_retry_after);
    }

    #[test]
    fn server_error_is_maybe_sent() {
        assert!(matches!(classify_description(500, "message thread not found").error, SendError::MaybeSent(_)));
    }

    #[test]
    fn proxy_rejection_is_retryable_and_keeps_the_token_valid() {
        for status in [302, 401, 403, 404, 407] {
            assert!(matches!(
                classify(status, "<html>"),
                Failure { cause: Cause::Other, error: SendError::NotSent(_) }
            ));
        }
    }

    #[test]
    fn only_permanent_deletions_map_to_gone_errors() {
        assert_eq!(
            classify_description(400, "Bad Request: message thread not found").error,
            SendError::ConversationGone
        );
        assert_eq!(classify_description(400, "Bad Request: message to edit not found").error, SendError::MessageGone);
        let kicked = classify_description(403, "Forbidden: bot was kicked from the supergroup chat").error;
        assert!(matches!(kicked, SendError::Rejected(reason) if reason.contains("Add it again")));
    }
}
