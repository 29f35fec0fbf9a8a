//! A session imported from another bridge. It starts without an agent, so it needs no actor until a message arrives.

use super::context::Context;
use super::state::{Lifecycle, Session, SessionData, SessionSpec};
use crate::chat::binding::Binding;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::id::SessionKey;
use crate::time::Timestamp;
use crate::view::SessionState;

const IMPORTED_ERROR_CAUSE: &str = "A turn failed before this session was imported.";

impl Session {
    /// `cx.now` is the time of its last activity. Nothing is posted, so the import is invisible in the thread.
    pub fn from_import(
        key: SessionKey,
        spec: SessionSpec,
        binding: Option<Binding>,
        state: SessionState,
        last_error: Option<&str>,
        cx: &mut Context,
    ) -> Self {
        let lifecycle = if state == SessionState::Error { Lifecycle::LastRunFailed } else { Lifecycle::Active };
        let build_error = |text: &str| {
            UserError::new(Code::TurnFailed, IMPORTED_ERROR_CAUSE, "Send a message to continue.").with_detail(text)
        };
        let last_error = last_error.map(|text| build_error(&cx.redact(text)));
        let data = SessionData { lifecycle, ..SessionData::default() };
        let mut session = Self { binding, last_error, data, ..Self::new(key, spec) };
        session.record_event(
            None,
            Event::Spawned { agent: session.spec.agent.clone(), cwd: session.spec.cwd.clone() },
            cx,
        );
        if let Some(thread) = session.thread_destination() {
            session.record_event(None, Event::Bound { conversation: thread.conversation }, cx);
            cx.write(Write::Binding { session: session.key.clone(), binding: session.binding.clone() });
        }
        session
    }

    pub fn set_import_time(&mut self, time: Timestamp) {
        self.data.imported_at = Some(time);
    }
}

impl UserError {
    /// An imported error is exported with its original text.
    pub fn format_for_export(&self) -> String {
        self.detail.clone().filter(|_| self.cause == IMPORTED_ERROR_CAUSE).unwrap_or_else(|| self.to_string())
    }
}
