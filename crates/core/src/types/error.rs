//! User-facing errors: a stable code, the cause and the fix.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{code}: {cause} {fix}")]
#[schema(as = Fault)]
pub struct UserError {
    pub code: Code,
    /// One or more whole sentences.
    pub cause: String,
    pub fix: String,
    /// Output of another program, such as the tail of the agent's stderr. Shown verbatim.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl UserError {
    pub fn new(code: Code, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code, cause: cause.into(), fix: fix.into(), detail: None }
    }

    /// Applies `transform` to every text field.
    pub fn map_text(self, transform: impl Fn(&str) -> String) -> Self {
        Self {
            code: self.code,
            cause: transform(&self.cause),
            fix: transform(&self.fix),
            detail: self.detail.as_deref().map(transform),
        }
    }

    pub fn with_detail(self, detail: &str) -> Self {
        let detail = detail.trim();
        Self { detail: (!detail.is_empty()).then(|| detail.to_owned()), ..self }
    }
}

// As a `literal`, a name would be hidden from `ToSchema`.
macro_rules! codes {
    ($($variant:ident = $name:tt,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
        pub enum Code {
            $(#[serde(rename = $name)] $variant,)*
        }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

codes! {
    BackendMissing = "ACP_BACKEND_MISSING",
    BackendUnavailable = "ACP_BACKEND_UNAVAILABLE",
    SessionInitFailed = "ACP_SESSION_INIT_FAILED",
    TurnFailed = "ACP_TURN_FAILED",
    DispatchDisabled = "ACP_DISPATCH_DISABLED",
    UnsupportedControl = "ACP_BACKEND_UNSUPPORTED_CONTROL",
    InvalidRuntimeOption = "ACP_INVALID_RUNTIME_OPTION",
    StaleBinding = "ACP_STALE_BINDING",
    PolicyRejected = "ACP_POLICY_REFUSED",
    LimitReached = "ACP_LIMIT_REACHED",
    InvalidCommand = "ACP_INVALID_COMMAND",
    InvalidConfig = "ACP_INVALID_CONFIG",
    SessionNotFound = "ACP_SESSION_NOT_FOUND",
    SessionBusy = "ACP_SESSION_BUSY",
    ApprovalExpired = "ACP_APPROVAL_EXPIRED",
    DeliveryFailed = "ACP_DELIVERY_FAILED",
    ForgeFailed = "ACP_FORGE_FAILED",
    StoreUnavailable = "ACP_STORE_UNAVAILABLE",
    GatewayUnavailable = "ACP_GATEWAY_UNAVAILABLE",
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
