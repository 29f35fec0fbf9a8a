//! Processes an account's inbound events: each conversation in order, and different ones concurrently. Only control
//! messages and revisions overtake. A checkpoint is stored only after all earlier events, so a crash loses none.

mod account_inbox;
mod backfill;
mod backfill_scan;
mod dispatcher;
mod in_flight;
mod job;

mod overtaking;
mod queue;
mod session_notifier;
mod stored_state;
mod suggestions;
mod worker;

pub(crate) use account_inbox::InboxRunner;
pub(crate) use session_notifier::SessionNotifier;
pub(crate) use suggestions::Suggester;
pub(crate) use worker::WorkerHandles;
