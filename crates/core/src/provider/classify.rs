//! Assigns an agent's error to a class. Agents differ in what they pass on: a code, a label, an HTTP status or only text.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::kind::FailureKind;

const ACP_AUTH_REQUIRED: i64 = -32000;
const ACP_QUOTA_EXCEEDED: i64 = -32003;

/// An error as the agent reported it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ErrorReport<'a> {
    /// A JSON-RPC error code, or the HTTP status that Gemini CLI puts in its place.
    pub code: Option<i64>,
    /// The agent's own name for the class, such as Claude Code's `errorKind`.
    pub label: &'a str,
    pub text: &'a str,
    /// When the limit resets, in RFC 3339 or in seconds since the Unix epoch.
    pub resets_at: Option<&'a str>,
}

/// The first match wins. A usage limit often mentions credits, and a billing error a quota.
const TEXT_PATTERNS: &[(FailureKind, &str)] = &[
    (FailureKind::RateLimit, r"(hit|reached) your rate.?limit|per.?min(ute)?\b"),
    (
        FailureKind::ContextLength,
        r"(prompt|input|conversation) is too (long|large)|context.?(length|window|limit)|maximum number of tokens",
    ),
    (
        FailureKind::UsageLimit,
        concat!(
            r"usage.?limit|you.ve (hit|reached) your|out of extra usage|usage (exceeded|exhausted)|will reset after",
            r"|(hour|session|daily|weekly|monthly|opus|sonnet) (limit|quota)|premium requests?|limit reached.{1,5}resets",
        ),
    ),
    (
        FailureKind::Billing,
        concat!(
            r"billing|credit balance|out of (usage|credit)|usage credits|insufficient.(quota|credit|balance|funds)",
            r"|payment (required|method)|spend(ing)? (limit|cap)|seat type|usage allocation",
        ),
    ),
    (FailureKind::UsageLimit, r"quota.(has been |is )?(exceeded|exhausted)|(exceeded|exhausted) your.{0,20} quota"),
    (
        FailureKind::Authentication,
        concat!(
            r"authentication.(required|failed|error)|not logged in|(log|sign) in again|run /login",
            r"|(invalid|incorrect|missing) (x-)?api.key|api key (is )?(not valid|missing|expired|invalid)",
            r"|(oauth|access|refresh) token (has |was |is )?(been )?(expired|revoked|already used)",
        ),
    ),
    (
        FailureKind::UnknownModel,
        r"model.not.found|(unknown|unsupported|invalid) model|issue with the selected model|\bmodels?\b.{0,80}(does not exist|is not found)",
    ),
    (
        FailureKind::Refusal,
        r"(usage|content) polic|content.(filter|management)|flagged (as|for)|safety (system|filter)",
    ),
    (FailureKind::RateLimit, r"rate.?limit|too many requests|resource.(has been )?exhausted"),
    (FailureKind::Overloaded, r"overloaded|at capacity|high demand|service unavailable|internal server error"),
    (
        FailureKind::Network,
        concat!(
            r"\b(econn(refused|reset)|enotfound|etimedout|eai_again|e(net|host)unreach)\b|(unable to|cannot) connect",
            r"|connection (error|refused|reset)|fetch failed|network error|request timed out|stream disconnected",
            r"|error sending request|socket hang up",
        ),
    ),
];

static TEXT_RULES: LazyLock<Vec<(FailureKind, Regex)>> = LazyLock::new(|| {
    let compile = |pattern| Regex::new(&format!("(?i){pattern}")).expect("the pattern is valid");
    TEXT_PATTERNS.iter().map(|&(kind, pattern)| (kind, compile(pattern))).collect()
});

static HTTP_STATUS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:api error|http|status(?: code)?|"code")["\s:(]+([45]\d\d)\b"#).expect("the pattern is valid")
});

impl ErrorReport<'_> {
    /// Returns `None` for an error of the agent itself.
    pub(super) fn classify(&self) -> Option<FailureKind> {
        let text_kind = TEXT_RULES.iter().find(|(_, pattern)| pattern.is_match(self.text)).map(|(kind, _)| *kind);
        let quota_kind = text_kind.filter(|kind| kind.is_quota());
        let status = self.find_http_status();
        match (self.code, classify_label(self.label)) {
            (Some(ACP_QUOTA_EXCEEDED), _) => quota_kind.or(Some(FailureKind::UsageLimit)),
            (Some(ACP_AUTH_REQUIRED), _) => quota_kind.or(Some(FailureKind::Authentication)),
            // Claude Code labels a 403 like a 401. A new login fixes it only if the token was revoked.
            (_, Some(FailureKind::Authentication)) if status == Some(403) && !self.text.contains("revoked") => {
                Some(FailureKind::AccessDenied)
            }
            (_, label_kind @ Some(FailureKind::RateLimit | FailureKind::UsageLimit)) => quota_kind.or(label_kind),
            (_, label_kind @ (None | Some(FailureKind::InvalidRequest | FailureKind::Overloaded))) => {
                text_kind.or(status.map(classify_status)).or(label_kind)
            }
            (_, label_kind) => label_kind,
        }
    }

    fn find_http_status(&self) -> Option<i64> {
        let find_in_text = || HTTP_STATUS.captures(self.text)?[1].parse().ok();
        // Gemini CLI also uses 500 for errors of its own.
        self.code.filter(|code| (400..600).contains(code) && *code != 500).or_else(find_in_text)
    }
}

/// The labels are those of Claude Code, Codex and OpenCode. Those of OpenCode 2 start with `provider.`.
fn classify_label(label: &str) -> Option<FailureKind> {
    Some(match label {
        "usageLimitExceeded" | "provider.quota" | "provider.free-limit" => FailureKind::UsageLimit,
        "billing_error" | "account_on_hold" => FailureKind::Billing,
        "authentication_failed" | "oauth_org_not_allowed" | "unauthorized" | "ProviderAuthError" => {
            FailureKind::Authentication
        }
        "verification_required" | "cloud_credential_error" => FailureKind::AccessDenied,
        "rate_limit" | "rateLimitExceeded" | "provider.rate-limit" => FailureKind::RateLimit,
        "overloaded" | "server_error" | "serverOverloaded" | "internalServerError" | "provider.internal" => {
            FailureKind::Overloaded
        }
        "contextWindowExceeded" | "ContextOverflowError" => FailureKind::ContextLength,
        "model_not_found" | "ProviderModelNotFoundError" | "provider.no-route" => FailureKind::UnknownModel,
        "cyberPolicy" | "misalignmentPolicyViolation" | "ContentFilterError" => FailureKind::Refusal,
        "invalid_request" | "max_output_tokens" | "badRequest" | "APIError" => FailureKind::InvalidRequest,
        "provider.transport" | "provider.timeout" => FailureKind::Network,
        _ if label.starts_with("provider.") => FailureKind::InvalidRequest,
        _ => return None,
    })
}

fn classify_status(status: i64) -> FailureKind {
    match status {
        401 => FailureKind::Authentication,
        402 => FailureKind::Billing,
        403 => FailureKind::AccessDenied,
        404 => FailureKind::UnknownModel,
        408 => FailureKind::Network,
        413 => FailureKind::ContextLength,
        429 => FailureKind::RateLimit,
        500.. => FailureKind::Overloaded,
        _ => FailureKind::InvalidRequest,
    }
}
