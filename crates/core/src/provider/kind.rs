//! The classes of provider errors, and what each means for later prompts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// A quota that resets after hours or days.
    UsageLimit,
    Billing,
    Authentication,
    /// The login is valid, but may not use the model or the region.
    AccessDenied,
    RateLimit,
    /// The provider is overloaded, or had an internal error.
    Overloaded,
    Network,
    ContextLength,
    UnknownModel,
    /// The provider's content policy blocked the request.
    Refusal,
    /// The provider rejected the request for any other reason.
    InvalidRequest,
}

impl FailureKind {
    /// The next prompt would fail in the same way.
    pub(crate) fn affects_next_prompt(self) -> bool {
        !matches!(self, Self::Refusal | Self::InvalidRequest)
    }

    /// It usually ends within minutes, without any action.
    pub(crate) fn is_transient(self) -> bool {
        matches!(self, Self::RateLimit | Self::Overloaded | Self::Network)
    }

    /// The account cannot pay for further turns, so the agent's `fallback` applies.
    pub(crate) fn is_quota(self) -> bool {
        matches!(self, Self::UsageLimit | Self::Billing)
    }

    /// Completes "… was stopped by".
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::UsageLimit => "a usage limit",
            Self::Billing => "a billing error",
            Self::Authentication => "a missing login",
            Self::AccessDenied => "an access error",
            Self::RateLimit => "a rate limit",
            Self::Overloaded => "a provider outage",
            Self::Network => "a network error",
            Self::ContextLength => "a full context window",
            Self::UnknownModel => "an unknown model",
            Self::Refusal => "a refusal",
            Self::InvalidRequest => "a rejected request",
        }
    }
}
