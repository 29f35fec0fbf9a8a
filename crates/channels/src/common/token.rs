//! Validates a token's syntax, and stops its use once the platform has rejected it.

use reqwest::header::HeaderValue;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::config::{Account, Secret};
use threadbound_core::view::Diagnostic;
use tokio::sync::watch;

/// Returns the token without a byte order mark, surrounding whitespace or its authorization `scheme`. Returns `None`
/// unless it is one word of ASCII letters, digits and characters in `punctuation`.
pub(crate) fn parse_token(raw_token: Option<&Secret>, scheme: &str, punctuation: &str) -> Option<Secret> {
    let words: Vec<_> = raw_token?.expose().trim_start_matches('\u{feff}').split_whitespace().collect();
    let token = match words[..] {
        [token] => token,
        [prefix, token] if prefix.eq_ignore_ascii_case(scheme) => token,
        _ => return None,
    };
    token.chars().all(|ch| ch.is_ascii_alphanumeric() || punctuation.contains(ch)).then(|| Secret::new(token))
}

/// Builds an `Authorization` header that is omitted from debug output.
pub(crate) fn build_authorization(scheme: &str, token: &Secret) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("{scheme} {}", token.expose())).ok()?;
    header.set_sensitive(true);
    Some(header)
}

/// Names where the account's token is set. The environment `variable` applies only to a platform's default account.
pub(crate) fn format_token_source(account: &Account, variable: &str) -> String {
    let key = account.format_key("token");
    if account.id.name().is_none() { format!("{variable} or `{key}`") } else { format!("`{key}`") }
}

/// Whether the platform has rejected a token. Platforms ban an IP address that keeps sending an invalid one.
pub(crate) struct TokenStatus {
    /// How the operator replaces the token.
    fix: String,
    rejection: watch::Sender<Option<String>>,
}

impl TokenStatus {
    pub(crate) fn new(fix: String) -> Self {
        Self { fix, rejection: watch::Sender::new(None) }
    }

    pub(crate) fn mark_rejected(&self, cause: &str) {
        self.rejection.send_replace(Some(cause.to_owned()));
    }

    /// Returns the cause and the fix, if the token was rejected.
    pub(crate) fn format_rejection(&self) -> Option<String> {
        self.rejection.borrow().as_ref().map(|cause| format!("{cause} {}", self.fix))
    }

    /// Fails with `NotSent`, which keeps messages in the outbox until the token is replaced.
    pub(crate) fn check_not_rejected(&self) -> Result<(), SendError> {
        self.format_rejection().map_or(Ok(()), |reason| Err(SendError::NotSent(reason)))
    }

    /// Returns the cause and the fix.
    pub(crate) async fn wait_for_rejection(&self) -> String {
        // `self` owns the sender, so the wait cannot fail.
        let _ = self.rejection.subscribe().wait_for(Option::is_some).await;
        self.format_rejection().unwrap_or_default()
    }

    /// Returns the doctor's error, if the token was rejected.
    pub(crate) fn to_diagnostic(&self, subject: &str) -> Option<Diagnostic> {
        self.rejection.borrow().as_ref().map(|cause| Diagnostic::error(subject, cause, &self.fix))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn parse(raw_token: &str) -> Option<String> {
        parse_token(Some(&Secret::new(raw_token)), "Bot", ".").map(|token| token.expose().to_owned())
    }

    #[test]
    fn a_token_is_one_word_with_an_optional_scheme() {
        for raw_token in ["a.b", " Bot a.b\r\n", "\u{feff}bot  a.b"] {
            assert_eq!(parse(raw_token).as_deref(), Some("a.b"));
        }
        for raw_token in ["", "a b", "Bearer a", "\"a\"", "a/b", "a…"] {
            assert_eq!(parse(raw_token), None, "{raw_token}");
        }
    }

    #[test]
    fn a_rejected_token_blocks_requests_and_reports_its_fix() {
        let status = TokenStatus::new("Replace it.".into());
        assert_eq!((status.check_not_rejected(), status.wait_for_rejection().now_or_never()), (Ok(()), None));
        status.mark_rejected("Rejected.");
        assert_eq!(status.check_not_rejected(), Err(SendError::NotSent("Rejected. Replace it.".into())));
        assert_eq!(status.wait_for_rejection().now_or_never().as_deref(), Some("Rejected. Replace it."));
    }
}
