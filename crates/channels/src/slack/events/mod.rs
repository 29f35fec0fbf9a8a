//! Receives events from Slack. The supervisor keeps a socket open, and the translator converts its events to inbox
//! events.

mod backfill;
mod event;
mod socket;
mod supervisor;
mod translator;

use std::sync::Arc;

use tokio::sync::mpsc;

use self::supervisor::ConnectionSupervisor;
use self::translator::Translator;
use super::bot::Bot;
use crate::channel::Inbox;
use crate::common::reconnect::run_reconnect_loop;

const MAX_QUEUED_EVENTS: usize = 10_000;

pub(super) async fn listen(bot: &Arc<Bot>, stored: Option<&str>, inbox: &dyn Inbox) -> String {
    let (event_sender, event_receiver) = mpsc::channel(MAX_QUEUED_EVENTS);
    let translator = Translator::new(bot, inbox, stored);
    tokio::select! {
        biased;
        reason = bot.api.token_status.wait_for_rejection() => reason,
        reason = bot.app.token_status.wait_for_rejection() => reason,
        reason = run_reconnect_loop(inbox, ConnectionSupervisor { bot, has_connected: false, event_sender }) => reason,
        never = translator.run(event_receiver) => match never {},
    }
}
