//! The scope that each request requires. Used by both the auth middleware and the OpenAPI document.

use axum::http::Method;

use super::wire::Scope;

/// Returns `None` if any token is accepted. A mutation that is not listed here requires `admin`. That includes
/// schedules, which would keep sending prompts after their token was revoked.
pub(super) fn get_required_scope(method: &Method, path: &str) -> Option<Scope> {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    Some(match (method.is_safe(), &segments[..]) {
        (_, ["openapi.json"]) => return None,
        (_, ["metrics" | "healthz"]) => Scope::Monitor,
        (true, _) | (false, ["console", "markdown"]) => Scope::Read,
        (
            false,
            ["v1", "sessions" | "files"]
            | ["v1", "sessions", _, "prompt" | "steer" | "check" | "reopen" | "rename" | "cancel" | "close" | "sleep"]
            | ["v1", "sessions", _, "wait" | "retry" | "fork" | "rewind"],
        ) => Scope::Write,
        (false, ["v1", "sessions", _, "review" | "race", ..]) => Scope::Write,
        (false, ["v1", "approvals", _]) => Scope::Approve,
        (false, _) => Scope::Admin,
    })
}

/// Whether a request is served even past a listener's connection limit: it ends work, or checks that the gateway is up.
pub(super) fn is_urgent(method: &Method, path: &str) -> bool {
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    matches!(
        (method.is_safe(), &segments[..]),
        (true, ["healthz"] | ["v1", "gateway"])
            | (false, ["v1", "gateway", "stop"] | ["v1", "sessions", _, "cancel" | "close" | "sleep"])
    )
}

impl Scope {
    /// Every scope that allows a mutation also implies `Read`.
    pub(super) fn covers(self, required: Self) -> bool {
        match required {
            Self::Monitor => true,
            Self::Read => self != Self::Monitor,
            Self::Write | Self::Approve | Self::Admin => self == required || self == Self::Admin,
        }
    }
}
