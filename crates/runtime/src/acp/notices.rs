//! Converts the updates that inform the user, rather than answer the prompt, to notices.

use serde::Deserialize;
use serde_json::value::RawValue;
use threadbound_core::agent::{NoticeSeverity, Output};

use super::surrogates;

#[derive(Default, Deserialize)]
#[serde(default)]
struct NoticeFields {
    severity: Option<String>,
    title: Option<String>,
    description: Option<String>,
    /// These two are those of a compaction.
    status: Option<String>,
    error: Option<String>,
}

fn parse_fields(update: &RawValue) -> Option<NoticeFields> {
    serde_json::from_str(&surrogates::replace_lone_surrogates(update.get())).ok()
}

pub(super) fn read_notice(update: &RawValue) -> Option<Output> {
    let NoticeFields { severity, title, description, .. } = parse_fields(update)?;
    let severity = match severity.as_deref() {
        Some("error") => NoticeSeverity::Error,
        Some("warning") => NoticeSeverity::Warning,
        _ => NoticeSeverity::Info,
    };
    let parts: Vec<String> =
        [title, description].into_iter().flatten().filter(|part| !part.trim().is_empty()).collect();
    (!parts.is_empty()).then(|| Output::Notice { severity, text: parts.join("\n") })
}

/// Only the result of a compaction is reported.
pub(super) fn read_compaction(update: &RawValue) -> Option<Output> {
    let NoticeFields { status, error, .. } = parse_fields(update)?;
    let (severity, text) = match status?.as_str() {
        "completed" => (NoticeSeverity::Info, "The context was compacted.".to_owned()),
        "failed" => (NoticeSeverity::Warning, format!("Context compaction failed. {}", error.unwrap_or_default())),
        _ => return None,
    };
    Some(Output::Notice { severity, text })
}

/// For an update that needs a capability which threadbound does not declare. `subject` completes "It sent …".
pub(super) fn build_omission_notice(subject: &str) -> Output {
    let text = format!("It sent {subject}, which threadbound does not show.");
    Output::Notice { severity: NoticeSeverity::Info, text }
}
