//! Logs what a commit changed. Never logs prompt or response text.

use threadbound_core::chat::binding::Binding;
use threadbound_core::effects::Write;
use threadbound_core::event::{Event, Outcome};
use threadbound_core::session::Session;
use threadbound_core::view::SessionState;
use tracing::field::display;

/// `previous_state` is the session's state as of the last commit.
pub(super) fn log_transitions(session: &Session, previous_state: SessionState, writes: &[Write]) {
    let (key, spec, state) = (&session.key, &session.spec, session.state());
    let thread =
        session.binding.as_ref().and_then(Binding::conversation_ref).map(|conversation| conversation.conversation_id);
    let request_key =
        writes.iter().find_map(|write| if let Write::RequestResult { key, .. } = write { Some(key) } else { None });
    let (thread, idempotency_key) = (thread.as_ref().map(display), request_key.map(display));
    for write in writes {
        let Write::Event { event: stored_event, .. } = write else { continue };
        let (log_message, error) = match &stored_event.event {
            Event::Spawned { .. } => ("session spawned", None),
            Event::Bound { .. } => ("thread bound", None),
            Event::Unbound => ("thread unbound", None),
            Event::AgentReady => ("agent ready", None),
            Event::AgentEnded => ("agent ended", None),
            Event::AgentSwitched { .. } => ("agent switched", None),
            Event::SwitchFailed { error, .. } => ("agent switch failed", Some(error)),
            Event::Rewound { .. } => ("session rewound", None),
            Event::RunQueued { .. } => ("run queued", None),
            Event::RunStarted => ("run started", None),
            Event::RunEnded { outcome: Outcome::Completed, .. } => ("run completed", None),
            Event::RunEnded { outcome: Outcome::Cancelled, .. } => ("run cancelled", None),
            Event::RunEnded { outcome: Outcome::Failed { error }, .. } => ("run failed", Some(error)),
            Event::Closed { error } => ("session closed", error.as_ref()),
            _ => continue,
        };
        let (run, error) = (stored_event.run.as_ref().map(display), error.map(display));
        tracing::info!(session = %key, run, backend = %spec.backend, agent = %spec.agent, thread, idempotency_key, error, "{log_message}");
    }
    if state != previous_state {
        let (from, to) = (display(previous_state.as_str()), display(state.as_str()));
        tracing::info!(session = %key, backend = %spec.backend, thread, idempotency_key, from, to, "state changed");
    }
}
