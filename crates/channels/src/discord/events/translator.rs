//! Translates gateway events and delivers them to the inbox, in order. It runs concurrently with the connection, so a
//! lookup never delays a heartbeat.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::mpsc::Receiver;
use tokio::time::{Instant, timeout, timeout_at};

use super::batch::Batch;
use super::checkpoint::Checkpoint;
use super::event::{GatewayEvent, SequencedEvent};
use super::lookups::{LookupScheduler, check_direct_channels};
use crate::channel::{Inbound, Inbox};
use crate::discord::bot::Bot;
use crate::discord::{inbound, roles};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn run(
    bot: &Bot,
    inbox: &dyn Inbox,
    mut receiver: Receiver<SequencedEvent>,
    mut checkpoint: Checkpoint,
    mut start: StartKind,
) {
    let mut scheduler = LookupScheduler::default();
    let mut lookup = pin!(scheduler.start_next(bot, &checkpoint));
    loop {
        let first = tokio::select! {
            biased;
            gateway_event = receiver.recv() => gateway_event,
            finished = &mut lookup => {
                inbox.deliver(scheduler.finish(finished, &mut checkpoint));
                lookup.set(scheduler.start_next(bot, &checkpoint));
                continue;
            }
        };
        let Some(mut batch) = collect_batch(first, &mut receiver).await else { return };
        let mut direct_channels = Vec::new();
        if batch.has_ready_event() {
            match std::mem::replace(&mut start, StartKind::Restart) {
                StartKind::Initial => batch.skip_archived_threads(),
                StartKind::Restart => direct_channels = check_direct_channels(bot, &mut checkpoint).await,
            }
        }
        prefetch_metadata(bot, &mut batch).await;
        let mut events = batch.into_events(&mut checkpoint, &bot.cache(), direct_channels);
        if events.iter().any(|event| matches!(event, Inbound::Gap(_))) {
            lookup.set(scheduler.start_next(bot, &checkpoint));
        }
        prefetch_quoted_roles(bot, &mut events).await;
        inbox.deliver(events);
    }
}

/// No events can have been missed before the initial session.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StartKind {
    Initial,
    Restart,
}

async fn collect_batch(first: Option<SequencedEvent>, receiver: &mut Receiver<SequencedEvent>) -> Option<Batch> {
    let mut batch = Batch::default();
    batch.push(first?, Instant::now());
    for _ in 0..receiver.len() {
        batch.push(receiver.recv().await?, Instant::now());
    }
    while let Some(deadline) = batch.deadline() {
        let Ok(gateway_event) = timeout_at(deadline, receiver.recv()).await else { break };
        batch.push(gateway_event?, Instant::now());
    }
    Some(batch)
}

/// Concurrently fetches the uncached metadata that translating `batch` requires. Usually there is none.
async fn prefetch_metadata(bot: &Bot, batch: &mut Batch) {
    let (mut cache_misses, mut interactions) = (BTreeSet::new(), Vec::new());
    for (_, gateway_event) in &mut batch.gateway_events {
        match gateway_event {
            GatewayEvent::Message(message) | GatewayEvent::Edited(message) => {
                cache_misses.extend(inbound::translate(&bot.cache(), message).err())
            }
            GatewayEvent::Typing(typing) => cache_misses.extend(inbound::translate_typing(&bot.cache(), typing).err()),
            GatewayEvent::Interaction(pending) => interactions.push(pending.wait_for_ack()),
            _ => {}
        }
    }
    let lookups = cache_misses.into_iter().map(|cache_miss| async move {
        if let Err(error) = bot.fetch_missing(cache_miss).await {
            tracing::warn!(?cache_miss, %error, "cannot fetch metadata from Discord; the backfill will retry");
        }
    });
    // A lookup that times out is treated as failed.
    let _ = timeout(LOOKUP_TIMEOUT, join(join_all(lookups), join_all(interactions))).await;
}

/// If a request fails, the gateway omits that quote and tells the conversation.
async fn prefetch_quoted_roles(bot: &Bot, events: &mut [Inbound]) {
    let mut requests = Vec::new();
    for event in events {
        if let Inbound::Message(message) = event {
            requests.push(roles::add_quoted_roles(bot, message));
        }
    }
    let _ = timeout(LOOKUP_TIMEOUT, join_all(requests)).await;
}
