//! Receives events from Discord. The supervisor maintains a session, and the translator converts its events to inbox
//! events.

mod batch;
mod checkpoint;
mod disconnect;
mod event;
mod identify_limiter;
mod lookups;
mod socket;
mod supervisor;
mod translator;

use std::future::pending;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::future::join3;
use tokio::sync::{mpsc, watch};

use self::checkpoint::Checkpoint;
use self::supervisor::ConnectionSupervisor;
use self::translator::StartKind;
use super::bot::Bot;
use super::commands;
use crate::channel::Inbox;
use crate::common::reconnect::run_reconnect_loop;

const MAX_QUEUED_EVENTS: usize = 10_000;

pub(super) async fn listen(bot: &Arc<Bot>, stored: Option<&str>, inbox: &dyn Inbox) -> String {
    let (checkpoint, start) = match stored.and_then(|stored| Checkpoint::parse(stored, &bot.fingerprint)) {
        Some(checkpoint) => (checkpoint, StartKind::Restart),
        None => {
            let checkpoint = Checkpoint::new(SystemTime::now().into());
            inbox.deliver(vec![checkpoint.to_event()]);
            (checkpoint, StartKind::Initial)
        }
    };
    let session = checkpoint.session.clone();
    if let Some(session) = &session {
        bot.cache().bot_id = Some(session.bot);
    }
    let (event_sender, event_receiver) = mpsc::channel(MAX_QUEUED_EVENTS);
    let (application, application_receiver) = watch::channel(None);
    let supervisor = ConnectionSupervisor { bot, inbox, event_sender, application: &application, session };
    let background_tasks = join3(
        translator::run(bot, inbox, event_receiver, checkpoint, start),
        commands::ensure_registered(bot, inbox, application_receiver),
        pending(),
    );
    tokio::select! {
        // In this order, an event is delivered in the same poll that read it.
        biased;
        reason = bot.api.token_status.wait_for_rejection() => reason,
        reason = run_reconnect_loop(inbox, supervisor) => reason,
        ((), (), reason) = background_tasks => reason,
    }
}
