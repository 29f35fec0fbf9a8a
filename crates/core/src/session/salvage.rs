//! A session whose stored state cannot be decoded. It runs nothing, and its state is left as it is until a user closes
//! it, because another version of threadbound may be able to decode it.

use std::collections::VecDeque;

use super::context::Context;
use super::lifecycle::CloseNotice;
use super::state::{Lifecycle, Session, SessionData, SessionSpec};
use crate::access::policy::not_owner_error;
use crate::agent::profile::{AgentOptions, Checkout, Profile};
use crate::chat::binding::Binding;
use crate::chat::conversation::Content;
use crate::delivery::{OutboxEntry, Source};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::Outcome;
use crate::id::{RunId, Seq, SessionKey};
use crate::request::{Action, RequestContext};
use crate::run::Run;
use crate::time::Timestamp;
use crate::view::render;

/// The parts of such a session that can still be read.
#[derive(Clone, Debug)]
pub struct Salvage {
    pub key: SessionKey,
    pub spec: SessionSpec,
    pub seq: Seq,
    pub is_closed: bool,
    pub is_deleted: bool,
    pub is_inactive: bool,
    pub active_at: Timestamp,
    pub profile: Option<Profile>,
    pub binding: Option<Binding>,
    pub queue: VecDeque<Run>,
    /// The running run, and the queued ones that cannot be decoded.
    pub lost_runs: Vec<RunId>,
}

impl Salvage {
    pub fn build_error(key: &SessionKey, column: &str) -> UserError {
        UserError::new(
            Code::BackendUnavailable,
            format!("Session `{key}` cannot run: its stored state (`{column}`) cannot be decoded."),
            format!(
                "If a newer threadbound wrote it, upgrade. Otherwise end it with `/acp close` or `threadbound close {key}`, and start another."
            ),
        )
    }

    /// The notice for the thread, if work was interrupted. Its outbox key deduplicates repeats.
    pub fn build_notice(&self, error: &UserError) -> Option<OutboxEntry> {
        let thread = self.binding.as_ref()?.destination().filter(|_| !self.is_inactive)?;
        let content = Content::text(thread.format.rewrite_command_prefix(&render::format_error(error)));
        let source = Source { session: self.key.clone(), run: None, seq: self.seq };
        let key = format!("{}/{}/undecodable", self.key, self.seq.0);
        Some(OutboxEntry { source: Some(source), ..OutboxEntry::new(key, &thread.conversation, content) })
    }

    /// Only a request that closes the session may replace its stored state.
    pub fn authorize(&self, request: &RequestContext, action: &Action, error: &UserError) -> Result<(), UserError> {
        match action {
            Action::Close | Action::Delete if request.requester.is_owner_or_admin(&self.spec.owner) => Ok(()),
            Action::Close | Action::Delete => Err(not_owner_error("session")),
            _ => Err(error.clone()),
        }
    }

    /// Rebuilds a session without an agent. Unless it is closed already, it must be closed in the same transition.
    pub fn into_session(self, error: UserError, cx: &mut Context) -> Session {
        let Self { key, spec, seq, is_closed, is_deleted, is_inactive, active_at, profile, binding, queue, lost_runs } =
            self;
        let lifecycle = if is_closed { Lifecycle::Closed } else { Lifecycle::LastRunFailed };
        let data = SessionData { lifecycle, is_deleted, active_at, ..SessionData::default() };
        // With a checkout, closing removes the session's snapshots.
        let profile = profile.unwrap_or_else(|| Profile { checkout: Some(Checkout::default()), ..Profile::default() });
        let last_error = Some(error.clone());
        let mut session = Session { seq, binding, queue, profile, data, last_error, ..Session::new(key, spec) };
        cx.write(Write::AgentOptions { session: session.key.clone(), agent_options: AgentOptions::default() });
        if is_closed {
            session.unbind(cx);
        }
        for run in &lost_runs {
            session.end_run(run, Outcome::Failed { error: error.clone() }, cx);
        }
        if is_closed && !is_inactive {
            session.queue_checkout_release(None);
        }
        session
    }

    /// Closes it without a message.
    pub fn into_closed_session(self, error: UserError, cx: &mut Context) -> Session {
        let mut session = self.into_session(error, cx);
        session.close(CloseNotice::Silent, cx);
        session
    }
}
