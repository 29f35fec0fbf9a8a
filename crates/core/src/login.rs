//! Renewing an agent's login from another machine: who may do it, and what they read. A URL or a code may grant access to
//! the account, so text that can contain one is never stored or logged.

use std::time::Duration;

use url::Url;

use crate::error::{Code, UserError};
use crate::id::AgentId;
use crate::request::RequestContext;
use crate::text;
use crate::time::format_duration;

/// Device codes expire after this long.
pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const MAX_URL_BYTES: usize = 1400;
const MAX_MESSAGE_UNITS: usize = 300;
const MAX_CODE_BYTES: usize = 2048;

/// What the user must do to complete a login.
#[derive(Clone, PartialEq, Eq)]
pub struct LoginPrompt {
    pub url: String,
    /// The agent's own instructions, which may contain a device code.
    pub message: String,
    /// The page may show a code that the agent needs.
    pub accepts_code: bool,
}

impl LoginPrompt {
    /// Returns `None` unless `url` is a web address.
    pub fn new(url: &str, message: &str, accepts_code: bool) -> Option<Self> {
        let url = String::from(Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?);
        let message = text::printable(&text::truncate(message.trim(), MAX_MESSAGE_UNITS)).into_owned();
        (url.len() <= MAX_URL_BYTES).then_some(Self { url, message, accepts_code })
    }

    /// Finds the first complete URL in a login command's output. The lines after it may hold a device code.
    pub fn find_in_output(output: &str) -> Option<Self> {
        let (url, rest) = output[output.find("https://")?..].split_once(char::is_whitespace)?;
        Self::new(url, rest.rsplit_once('\n').map_or("", |(lines, _)| lines), true)
    }

    pub fn render(&self, agent: &AgentId) -> String {
        let timeout = format_duration(LOGIN_TIMEOUT);
        let mut lines = vec![format!("🔑 To log in `{agent}`, open this link within {timeout}:\n<{}>", self.url)];
        lines.extend((!self.message.is_empty()).then(|| text::format_code_block("", &self.message)));
        lines.extend(
            self.accepts_code.then(|| format!("If the page shows a code, send `/acp login {agent} CODE` here.")),
        );
        lines.join("\n")
    }

    /// Removes the URL and the codes from `text`, which an agent wrote.
    pub fn redact(&self, text: &str) -> String {
        let is_code = |word: &&str| word.len() >= 6 && !word.chars().any(char::is_lowercase);
        let codes = self.message.split_whitespace().filter(is_code);
        codes.chain([self.url.as_str()]).fold(text.to_owned(), |text, secret| text.replace(secret, "[redacted]"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginOutcome {
    LoggedIn,
    /// Its login still worked, or it took a key from its environment.
    NeededNoUser,
}

impl LoginOutcome {
    /// `session_count` sessions were waiting for this login.
    pub fn render(self, agent: &AgentId, session_count: usize) -> String {
        let outcome = match self {
            Self::LoggedIn => format!("✅ The agent `{agent}` is logged in."),
            Self::NeededNoUser => format!("✅ The agent `{agent}` is logged in, and needed no action from you."),
        };
        match session_count {
            0 => outcome,
            count => format!("{outcome} Resumed the held queue of {}.", text::format_count(count, "session")),
        }
    }
}

pub fn check_login_allowed(request: &RequestContext) -> Result<(), UserError> {
    if !request.requester.admin {
        return Err(UserError::new(
            Code::PolicyRejected,
            "Only an admin may log an agent in.",
            "Ask an admin to do it.",
        ));
    }
    if request.origin.as_ref().is_some_and(|origin| origin.conversation.kind.is_direct()) {
        return Ok(());
    }
    Err(UserError::new(
        Code::PolicyRejected,
        "A login's link and code grant access to the account, so they are shown only in a private conversation.",
        "Send `/acp login` to the bot in a direct message, or run `threadbound login`.",
    ))
}

/// Removes the quotes or backticks that were pasted with a code. The error does not repeat it.
pub fn normalize_code(input: &str) -> Result<String, UserError> {
    let code = input.trim().trim_matches(['`', '"', '\'']).trim();
    if code.is_empty() || code.len() > MAX_CODE_BYTES || code.contains(|c: char| c.is_whitespace() || c.is_control()) {
        let cause = format!("The login code must be one word of at most {MAX_CODE_BYTES} bytes.");
        return Err(UserError::new(
            Code::InvalidCommand,
            cause,
            "Copy only the code from the page, and send it again.",
        ));
    }
    Ok(code.into())
}

/// `reason` completes "The login failed: …". `hint` completes "As the user that runs threadbound, …".
pub fn login_failed_error(agent: &AgentId, hint: Option<&str>, reason: &str) -> UserError {
    UserError::new(
        Code::SessionInitFailed,
        format!("The login of the agent `{agent}` failed: {reason}."),
        format!("Start the login again or, as the user that runs threadbound, {}.", hint.unwrap_or("log in to it")),
    )
}

pub fn unknown_method_error(agent: &AgentId, method_ids: &[&str]) -> UserError {
    let ids: Vec<String> = method_ids.iter().map(|id| text::format_inline_code(&text::truncate(id, 64))).collect();
    let cause = format!("The agent `{agent}` has no such login method.");
    UserError::new(Code::InvalidCommand, cause, format!("Omit `--method`, or choose from {}.", ids.join(", ")))
}

pub fn no_login_error() -> UserError {
    let cause = "No login of yours is waiting for a code: it has expired, or the gateway was restarted.";
    UserError::new(Code::InvalidCommand, cause, "Start the login again, without a code.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prompt_needs_a_complete_web_address() {
        assert!(LoginPrompt::find_in_output("visit:\nhttps://example.com/auth?state=1").is_none());
        assert!(LoginPrompt::new("javascript:alert(1)", "", false).is_none());
        let prompt =
            LoginPrompt::find_in_output("visit https://example.com/a>b\nCode: ABCD-1234\nPaste here > ").unwrap();
        assert_eq!((prompt.url.as_str(), prompt.message.as_str()), ("https://example.com/a%3Eb", "Code: ABCD-1234"));
        assert_eq!(prompt.redact("ABCD-1234 expired"), "[redacted] expired");
    }

    #[test]
    fn code_is_one_word() {
        assert_eq!(normalize_code(" `a#b`\n").unwrap(), "a#b");
        assert!(["", "a\nb", "a b"].iter().all(|input| normalize_code(input).is_err()));
    }
}
