//! User-facing errors and notices for turns that do not end normally.

use agent_client_protocol_schema::v1 as schema;
use threadbound_core::agent::{AgentEvent, StopReason};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::AgentId;
use threadbound_core::provider::{self, ErrorReport, FailureKind, ProviderFailure};
use threadbound_core::text;

use super::frame::RpcError;
use super::lines::MAX_LINE_BYTES;
use super::tools::MAX_OPEN_CALLS;

/// Only the start of an error is classified.
const MAX_REPORT_UNITS: usize = 4000;

/// An unknown `reason` counts as a normal end.
pub(super) fn parse_stop_reason(reason: &str) -> StopReason {
    let truncated = |cause: &str| StopReason::Truncated(format!("The answer is incomplete: {cause}."));
    match serde_json::from_value(reason.into()) {
        Ok(schema::StopReason::Cancelled) => StopReason::Cancelled,
        Ok(schema::StopReason::MaxTokens) => truncated("the model reached its token limit"),
        Ok(schema::StopReason::MaxTurnRequests) => truncated("the agent reached its limit of model requests per turn"),
        Ok(schema::StopReason::Refusal) => {
            truncated("the model refused to continue. Rephrase the request, or clear the context with `/new`")
        }
        _ => StopReason::Finished,
    }
}

/// The result of a turn whose prompt got `error` as its response. It is `Err` if the error is the agent's own.
pub(crate) fn classify_prompt_error(
    agent: &AgentId,
    login: Option<&str>,
    error: &RpcError,
) -> Result<StopReason, UserError> {
    let data = &error.data;
    let label = ["errorKind", "errorName", "codexErrorInfo"].into_iter().find_map(|key| data[key].as_str());
    let resets_at = [&data["resetsAt"], &data["rateLimit"]["resetsAt"]].into_iter().find(|value| !value.is_null());
    let resets_at = resets_at.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
    // The names of the fields that were just read would mislead the text patterns, and mean nothing to users.
    let has_only_metadata =
        (label.is_some() || resets_at.is_some()) && data["details"].is_null() && data["message"].is_null();
    let description = if has_only_metadata { error.message.clone() } else { error.to_string() };
    let report = ErrorReport {
        code: Some(error.code),
        label: label.unwrap_or_default(),
        text: &text::truncate(&description, MAX_REPORT_UNITS),
        resets_at: resets_at.as_deref(),
    };
    ProviderFailure::classify(agent, login, &report).map(StopReason::ProviderFailed).ok_or_else(|| {
        let cause = format!("The agent `{agent}` reported an error.");
        UserError::new(Code::TurnFailed, cause, "Send a message to try again.").with_detail(&error.to_string())
    })
}

/// For an error that is known to be the provider's, and of which there is only the text.
pub(super) fn classify_provider_text(agent: &AgentId, text: &str) -> ProviderFailure {
    let report = ErrorReport { text, ..ErrorReport::default() };
    ProviderFailure::classify(agent, None, &report)
        .unwrap_or_else(|| ProviderFailure::new(FailureKind::InvalidRequest, agent, None, &report))
}

pub(crate) fn build_incomplete_request_notice() -> AgentEvent {
    AgentEvent::Notice(format!(
        "A tool call was denied because its input cannot be shown for approval. The input exceeds {} MiB, more \
        than {MAX_OPEN_CALLS} tool calls were open at once, or the input's file in the keeper's directory is missing. \
        Ask the agent to retry with smaller tool calls.",
        MAX_LINE_BYTES >> 20
    ))
}

pub(crate) fn login_required_error(code: Code, agent: &AgentId, login: Option<&str>, error: &RpcError) -> UserError {
    provider::login_required_error(code, agent, login).with_detail(&error.to_string())
}

/// The notice for a skipped line that starts with `head`.
pub(crate) fn build_overlong_line_notice(head: &[u8]) -> AgentEvent {
    let is_tool_call = String::from_utf8_lossy(head).contains("\"toolCallId\"");
    let subject = if is_tool_call { "A tool call's input or result" } else { "A message from the agent" };
    AgentEvent::Notice(format!("{subject} exceeds the limit of {} MiB, and was skipped.", MAX_LINE_BYTES >> 20))
}
