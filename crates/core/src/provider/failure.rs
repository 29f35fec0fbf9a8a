//! A classified provider error, with the cause and the remedy that users read.

use super::classify::ErrorReport;
use super::kind::FailureKind;
use super::reset_time::parse_instant;
use crate::error::{Code, UserError};
use crate::id::AgentId;
use crate::time::Timestamp;

const LOGGED_OUT_SUFFIX: &str = "is not logged in.";

#[derive(Clone, Debug, PartialEq)]
pub struct ProviderFailure {
    pub kind: FailureKind,
    /// Set if the agent reported the time in a field. It may also be in the error's detail.
    pub resets_at: Option<Timestamp>,
    pub error: UserError,
}

impl ProviderFailure {
    /// Returns `None` unless `report` is of a known class. `login` is as in [`login_required_error`].
    pub fn classify(agent: &AgentId, login: Option<&str>, report: &ErrorReport) -> Option<Self> {
        report.classify().map(|kind| Self::new(kind, agent, login, report))
    }

    pub fn new(kind: FailureKind, agent: &AgentId, login: Option<&str>, report: &ErrorReport) -> Self {
        let error = build_error(kind, agent, login).with_detail(report.text);
        Self { kind, resets_at: report.resets_at.and_then(parse_instant), error }
    }
}

/// `login` completes "As the user that runs threadbound, …".
pub fn login_required_error(code: Code, agent: &AgentId, login: Option<&str>) -> UserError {
    let fix = format!(
        "As the user that runs threadbound, {}; then try again. An admin can also send `/acp login {agent}` to the bot \
         in a direct message.",
        login.unwrap_or("log in to it")
    );
    UserError::new(code, format!("The agent `{agent}` {LOGGED_OUT_SUFFIX}"), fix)
}

/// Whether `error` is from [`login_required_error`].
pub(crate) fn is_login_error(error: &UserError) -> bool {
    error.cause.ends_with(LOGGED_OUT_SUFFIX)
}

fn build_error(kind: FailureKind, agent: &AgentId, login: Option<&str>) -> UserError {
    match kind {
        FailureKind::Authentication => login_required_error(Code::TurnFailed, agent, login),
        FailureKind::UsageLimit => UserError::new(
            Code::TurnFailed,
            format!("The agent `{agent}` has reached its usage limit."),
            "Wait for the reset, or continue with another agent.",
        ),
        FailureKind::Billing => UserError::new(
            Code::TurnFailed,
            format!("The provider account of the agent `{agent}` is out of credit, or has reached its spending limit."),
            "Add credit or raise the limit in the provider's billing settings, or continue with another agent.",
        ),
        FailureKind::AccessDenied => UserError::new(
            Code::TurnFailed,
            format!("The model provider denied access to the agent `{agent}`."),
            "Check that its account or cloud credentials may use this model, and that no proxy blocks the provider.",
        ),
        FailureKind::RateLimit => UserError::new(
            Code::TurnFailed,
            format!("The model provider is rate limiting the agent `{agent}`."),
            "Wait a minute, then send a message to continue. If it recurs, run fewer sessions at once.",
        ),
        FailureKind::Overloaded => UserError::new(
            Code::TurnFailed,
            format!("The model provider of the agent `{agent}` is overloaded or unavailable."),
            "Send a message in a few minutes to continue, or select another model with `/acp model`.",
        ),
        FailureKind::Network => UserError::new(
            Code::TurnFailed,
            format!("The agent `{agent}` could not reach its model provider."),
            "Check the gateway's network, proxy settings and `acp.sandbox.allowedHosts`, then send a message to continue.",
        ),
        FailureKind::ContextLength => UserError::new(
            Code::TurnFailed,
            format!("The conversation exceeds the context window of the agent `{agent}`."),
            "Send `/compact` if `/acp commands` lists it, clear the context with `/new`, or select a larger model with \
             `/acp model`.",
        ),
        FailureKind::UnknownModel => UserError::new(
            Code::TurnFailed,
            format!("The model provider does not offer the model that the agent `{agent}` requested."),
            format!("Select another with `/acp model`, or correct `acp.agents.{agent}.model`."),
        ),
        FailureKind::Refusal => UserError::new(
            Code::TurnFailed,
            format!("The model provider of the agent `{agent}` refused the request under its content policy."),
            "Rephrase the request. If an earlier message causes the refusal, clear the context with `/new`.",
        ),
        FailureKind::InvalidRequest => UserError::new(
            Code::TurnFailed,
            format!("The model provider rejected the request of the agent `{agent}`."),
            "Change the prompt or its attachments. If every prompt fails, clear the context with `/new`.",
        ),
    }
}
