//! A session as OpenClaw keeps it in a `SessionEntry`'s `acp` field.

use threadbound_core::error::UserError;
use threadbound_core::view::{AcpView, SessionState, SessionSummary};

use super::handle::to_portable_handle;

/// Without a `handle`, the session's key takes its place.
pub fn build_acp_view(session: &SessionSummary, handle: Option<&str>) -> AcpView {
    AcpView {
        backend: session.backend.clone(),
        agent: session.agent.clone(),
        runtime_session_name: handle.map_or_else(|| session.key.to_string(), to_portable_handle),
        mode: session.mode,
        cwd: session.cwd.clone(),
        state: match session.state {
            SessionState::Creating | SessionState::Running | SessionState::Cancelling => SessionState::Running,
            SessionState::Idle | SessionState::Closed => SessionState::Idle,
            SessionState::Error => SessionState::Error,
        },
        last_activity_at: session.active_at,
        last_error: session.last_error.as_ref().map(UserError::format_for_export),
    }
}
