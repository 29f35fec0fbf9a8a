use super::FailureKind::{self, *};
use super::reset_time::parse_instant;
use super::{ErrorReport, ProviderFailure, find_reset_time};

const INTERNAL: i64 = -32603;

fn classify(code: i64, label: &str, text: &str) -> Option<ProviderFailure> {
    ProviderFailure::classify(&"agent".into(), None, &ErrorReport { code: Some(code), label, text, resets_at: None })
}

#[test]
fn errors_are_classified_by_code_label_status_or_text() {
    let cases: &[(i64, &str, &str, FailureKind)] = &[
        (-32003, "rate_limit", "Quota exceeded", UsageLimit),
        (-32003, "", "You’ve hit your usage limit. Purchase more credits or try again later.", UsageLimit),
        (INTERNAL, "", "Internal error: You've hit your usage limit · resets 5pm (UTC)", UsageLimit),
        (INTERNAL, "rate_limit", "Internal error: You've hit your weekly limit", UsageLimit),
        (INTERNAL, "", "5-hour limit reached ∙ resets 3pm", UsageLimit),
        (INTERNAL, "invalid_request", "API Error: 400 You have reached your specified API usage limits.", UsageLimit),
        (500, "", "You have exhausted your daily quota on this model.", UsageLimit),
        (-32000, "", "Free quota has been exhausted", UsageLimit),
        (-32003, "", "Quota exceeded. Check your plan and billing details.", Billing),
        (INTERNAL, "billing_error", "Internal error: Credit balance is too low", Billing),
        (INTERNAL, "APIError", "Internal error: Insufficient balance", Billing),
        (INTERNAL, "provider.quota", "Internal error: Check your plan and billing details", Billing),
        (INTERNAL, "provider.quota", "Internal error: mock failure", UsageLimit),
        (INTERNAL, "provider.transport", "Internal error: mock failure", Network),
        (INTERNAL, "provider.invalid-request", "Internal error: mock failure 400", InvalidRequest),
        (402, "", "", Billing),
        (-32000, "", "Gemini API key is missing or not configured.", Authentication),
        (401, "", "mock failure", Authentication),
        (400, "", "API key not valid. Please pass a valid API key.", Authentication),
        (INTERNAL, "authentication_failed", "API Error: 403 OAuth token revoked", Authentication),
        (INTERNAL, "APIError", "Internal error: invalid x-api-key", Authentication),
        (INTERNAL, "authentication_failed", "API Error: 403 Attention Required!", AccessDenied),
        (INTERNAL, "cloud_credential_error", "Could not load credentials", AccessDenied),
        (429, "", "Rate limit exceeded. Try again later.", RateLimit),
        (INTERNAL, "rate_limit", "API Error: Request rejected (429)", RateLimit),
        (INTERNAL, "", "Quota exceeded for metric: requests per minute", RateLimit),
        (INTERNAL, "", "exceeded retry limit, last status: 429", RateLimit),
        (INTERNAL, "server_error", "API Error: 529", Overloaded),
        (INTERNAL, "", "Selected model is at capacity. Please try a different model.", Overloaded),
        (503, "", "", Overloaded),
        (INTERNAL, "server_error", "API Error: Unable to connect to API (ECONNREFUSED)", Network),
        (INTERNAL, "", "stream disconnected before completion: error sending request", Network),
        (500, "", "exception TypeError: fetch failed sending request", Network),
        (INTERNAL, "invalid_request", "Internal error: Prompt is too long", ContextLength),
        (INTERNAL, "", "Codex ran out of room in the model's context window.", ContextLength),
        (INTERNAL, "ContextOverflowError", "Internal error", ContextLength),
        (INTERNAL, "model_not_found", "Internal error", UnknownModel),
        (INTERNAL, "", "The model `gpt-9` does not exist or you do not have access to it.", UnknownModel),
        (404, "", "Requested entity was not found.", UnknownModel),
        (INTERNAL, "invalid_request", "This request appears to violate our Usage Policy", Refusal),
        (INTERNAL, "unknown", "Internal error: API Error: 400 mock failure 400", InvalidRequest),
        (INTERNAL, "APIError", "Internal error: mock failure 400", InvalidRequest),
        (400, "", r#"{"type":"error","error":{"code":400}}"#, InvalidRequest),
    ];
    let mut fixes = Vec::new();
    for &(code, label, text, expected) in cases {
        let failure = classify(code, label, text).unwrap_or_else(|| panic!("unclassified: {text}"));
        assert_eq!(failure.kind, expected, "{code} {label} {text}");
        fixes.push((failure.error.fix, expected));
    }
    for (fix, kind) in &fixes {
        assert!(fixes.iter().all(|(other_fix, other_kind)| (fix == other_fix) == (kind == other_kind)), "{fix}");
    }
}

#[test]
fn errors_of_the_agent_itself_are_not_classified() {
    for (code, label, text) in [
        (INTERNAL, "transport_lost", "Internal error"),
        (INTERNAL, "", "Internal error: OpenCode service failure"),
        (500, "", "TypeError: Cannot read properties of undefined"),
        (-32002, "", "Resource not found"),
    ] {
        assert_eq!(classify(code, label, text), None, "{text}");
    }
}

#[test]
fn reset_time_is_found_in_text() {
    let now = parse_instant("2027-12-30T16:00:00Z").unwrap();
    for (text, expected) in [
        ("You've hit your limit · resets 5pm (UTC)", Some("2027-12-30T17:01:00Z")),
        ("resets 4pm (UTC)", Some("2027-12-30T16:01:00Z")),
        ("resets 12:30am (Europe/Berlin)", Some("2027-12-30T23:31:00Z")),
        ("resets 3pm (UTC)", Some("2027-12-31T15:01:00Z")),
        ("resets Jan 2, 9am (America/New_York)", Some("2028-01-02T14:01:00Z")),
        ("You will regain access on 2028-01-01 at 00:00 UTC.", Some("2028-01-01T00:01:00Z")),
        ("Try again in 1 day 2 hours 5 minutes.", Some("2027-12-31T18:05:00Z")),
        ("Your quota will reset after 2h3m10s.", Some("2027-12-30T18:03:10Z")),
        ("Claude AI usage limit reached|1830297600", Some("2028-01-01T00:00:00Z")),
        ("Try again at 3:45 PM.", None),
        ("resets 99pm (Mars/Olympus)", None),
        ("resets Feb 31, 9am (UTC)", None),
    ] {
        assert_eq!(find_reset_time(text, now), expected.and_then(parse_instant), "{text}");
    }
    assert_eq!(parse_instant("1830297600"), parse_instant("1830297600000"));
}
