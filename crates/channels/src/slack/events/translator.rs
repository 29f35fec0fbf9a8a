//! Translates socket events and delivers them to the inbox, in order. It runs concurrently with the socket, so a lookup
//! never delays an acknowledgement, for which Slack has a deadline.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use futures_util::future::{BoxFuture, OptionFuture, join3};
use futures_util::stream::FuturesUnordered;
use threadbound_core::chat::conversation::{Message, SendError};
use threadbound_core::id::ConversationId;
use tokio::sync::mpsc;

use super::backfill::{Coverage, InitialScan, Scan};
use super::event::SocketEvent;
use crate::channel::{Gap, Inbound, Inbox};
use crate::common::error::RequestError;
use crate::common::retry::{Backoff, retry_transient};
use crate::common::watermark::Watermark;
use crate::slack::bot::Bot;
use crate::slack::client::{LIVE_LOOKUP_TIMEOUT, REQUEST_TIMEOUT};
use crate::slack::ids::{Address, Ts};
use crate::slack::inbound::translate;
use crate::slack::wire::MessageEvent;
use crate::slack::{duplicates, history, interactions, wire};

/// `None` if the event needs no action.
type Translation = Result<Option<Inbound>, SendError>;

pub(super) struct Translator<'a> {
    bot: &'a Arc<Bot>,
    inbox: &'a dyn Inbox,
    watermark: Ts,
    /// The account has connected before, so messages may have been missed.
    was_listening: bool,
    newest_message: Ts,
    background_scan: Option<BackgroundScan<'a>>,
    /// Each delivers an event whose lookup failed, once a retry succeeds.
    retries: FuturesUnordered<BoxFuture<'a, ()>>,
}

/// No checkpoint is delivered while it runs, so a restart scans from the same watermark again.
struct BackgroundScan<'a> {
    scan: Scan,
    /// What the initial scan covered.
    coverage: Coverage,
    /// The other conversations whose backfill a live message has triggered.
    backfilled: BTreeSet<ConversationId>,
    future: BoxFuture<'a, ()>,
}

impl<'a> Translator<'a> {
    pub(super) fn new(bot: &'a Arc<Bot>, inbox: &'a dyn Inbox, stored: Option<&str>) -> Self {
        let stored: Option<Ts> = stored.and_then(|text| text.parse().ok());
        let watermark = stored.unwrap_or_else(|| Ts::from_time(SystemTime::now().into()));
        inbox.deliver(vec![Inbound::Checkpoint(watermark.to_string())]);
        let (newest_message, background_scan, retries) = Default::default();
        Self { bot, inbox, watermark, was_listening: stored.is_some(), newest_message, background_scan, retries }
    }

    /// Button presses use a separate queue, so that Stop never waits for a scan or for another message's lookup.
    pub(super) async fn run(self, mut receiver: mpsc::Receiver<SocketEvent>) -> Infallible {
        let (ordered, ordered_receiver) = mpsc::channel(receiver.max_capacity());
        let (presses, press_receiver) = mpsc::channel(receiver.max_capacity());
        let press_translator = Self { background_scan: None, retries: FuturesUnordered::new(), ..self };
        let split = async {
            while let Some(socket_event) = receiver.recv().await {
                let queue = if matches!(socket_event, SocketEvent::BlockActions(_)) { &presses } else { &ordered };
                let _ = queue.send(socket_event).await;
            }
        };
        join3(split, press_translator.forward_events(press_receiver), self.forward_events(ordered_receiver)).await.2
    }

    async fn forward_events(mut self, mut receiver: mpsc::Receiver<SocketEvent>) -> Infallible {
        while let Some(socket_event) = self.receive_event(&mut receiver).await {
            let (bot, before) = (self.bot, self.watermark);
            let mut events = match socket_event {
                SocketEvent::Connected => {
                    duplicates::start_scan(bot);
                    self.start_scan().await
                }
                SocketEvent::Alive(time) => {
                    self.watermark.record_connected(time);
                    Vec::new()
                }
                SocketEvent::Message(event) => {
                    duplicates::inspect_event(bot, &event);
                    self.translate_event(&event).await
                }
                SocketEvent::Undecodable(address, ts) => vec![Inbound::Undecodable(address.id(), ts.id())],
                SocketEvent::Command(command) => {
                    let command = Arc::new(command);
                    self.translate_or_retry(move |max_wait| {
                        let command = command.clone();
                        async move { interactions::translate_command(bot, &command, max_wait).await }
                    })
                    .await
                }
                SocketEvent::BlockActions(press) => {
                    let press = Arc::new(*press);
                    self.translate_or_retry(move |max_wait| {
                        let press = press.clone();
                        async move { interactions::translate_press(bot, &press, max_wait).await }
                    })
                    .await
                }
                SocketEvent::TitleChanged(event) if bot.get_user_id().await.is_ok_and(|id| id == event.user) => {
                    Vec::new()
                }
                SocketEvent::TitleChanged(event) => {
                    vec![Inbound::Renamed(Address::new(&event.channel, Some(event.thread_ts)).id())]
                }
                SocketEvent::Barrier(barrier) => vec![Inbound::Barrier(barrier)],
            };
            events.extend(
                (self.watermark != before && self.background_scan.is_none())
                    .then(|| Inbound::Checkpoint(self.watermark.to_string())),
            );
            self.inbox.deliver(events);
        }
        pending().await
    }

    /// Runs the background scan and the retries until an event arrives.
    async fn receive_event(&mut self, receiver: &mut mpsc::Receiver<SocketEvent>) -> Option<SocketEvent> {
        loop {
            let scan = OptionFuture::from(self.background_scan.as_mut().map(|background| &mut background.future));
            tokio::select! {
                biased;
                Some(()) = scan => {
                    self.background_scan = None;
                    self.inbox.deliver(vec![Inbound::Checkpoint(self.watermark.to_string())]);
                }
                Some(()) = self.retries.next() => {}
                socket_event = receiver.recv() => return socket_event,
            }
        }
    }

    /// The new scan includes what an unfinished one was to cover.
    async fn start_scan(&mut self) -> Vec<Inbound> {
        let was_listening = std::mem::replace(&mut self.was_listening, true);
        let mut scan = Scan { since: self.watermark, includes_old_threads: was_listening };
        if let Some(BackgroundScan { scan: unfinished, .. }) = self.background_scan.take() {
            scan.since = scan.since.min(unfinished.since);
            scan.includes_old_threads |= unfinished.includes_old_threads;
        }
        let InitialScan { latest, coverage, is_complete } = scan.run_initial(self.bot).await;
        if !is_complete {
            let future = Box::pin(scan.run_remaining(self.bot, self.inbox, coverage.clone()));
            self.background_scan = Some(BackgroundScan { scan, coverage, backfilled: BTreeSet::new(), future });
        }
        vec![Inbound::Gap(Gap { since: scan.since.position(), latest })]
    }

    /// A live message advances its conversation's cursor, so the backfill of an unscanned conversation must precede it.
    fn request_backfill(&mut self, address: &Address) -> Option<Inbound> {
        let background = self.background_scan.as_mut().filter(|background| !background.coverage.contains(address))?;
        let since = background.scan.since.position();
        background.backfilled.insert(address.id()).then(|| Inbound::Missed { conversation: address.id(), since })
    }

    /// `translate` takes the timeout for its lookups. If they fail, it is retried without blocking later events.
    async fn translate_or_retry<F: Future<Output = Translation> + Send + 'a>(
        &mut self,
        mut translate: impl FnMut(Duration) -> F + Send + 'a,
    ) -> Vec<Inbound> {
        match translate(LIVE_LOOKUP_TIMEOUT).await {
            Err(error) if error.is_transient() => {
                self.retry_in_background(move || translate(REQUEST_TIMEOUT));
                Vec::new()
            }
            translation => list_events(translation),
        }
    }

    fn retry_in_background<F: Future<Output = Translation> + Send + 'a>(
        &mut self,
        translate: impl FnMut() -> F + Send + 'a,
    ) {
        let inbox = self.inbox;
        self.retries.push(Box::pin(async move {
            let translation = retry_transient(Backoff::FAST, translate).await;
            inbox.deliver(list_events(translation));
        }));
    }

    /// Delivers the version of the message `ts` that is current when it can be translated.
    fn fetch_in_background(&mut self, address: &Address, ts: Ts, to_event: fn(Message) -> Inbound) {
        let (bot, address) = (self.bot, address.clone());
        self.retry_in_background(move || {
            let address = address.clone();
            async move { Ok(history::fetch_message(bot, &address, ts).await?.map(to_event)) }
        });
    }

    async fn translate_new_message(&mut self, address: &Address, message: &wire::Message) -> Vec<Inbound> {
        self.watermark.record_message(message.ts);
        self.newest_message = self.newest_message.max(message.ts);
        let event = match translate(self.bot, address, message, LIVE_LOOKUP_TIMEOUT).await {
            Ok(Some(message)) => Inbound::Message(message),
            Ok(None) => return Vec::new(),
            // The backfill retries in order, blocks no other conversation, and lets a cancel overtake it.
            Err(error) if error.is_transient() => {
                // It starts at the conversation's cursor, which a message that arrives out of order may precede.
                if message.ts < self.newest_message {
                    self.fetch_in_background(address, message.ts, Inbound::Message);
                }
                Inbound::Missed { conversation: address.id(), since: message.ts.previous().position() }
            }
            Err(_) => Inbound::Undecodable(address.id(), message.ts.id()),
        };
        // The thread's root may have been missed too.
        let conversations = [&Address::new(&address.channel, None), address];
        conversations.into_iter().filter_map(|address| self.request_backfill(address)).chain([event]).collect()
    }

    async fn translate_event(&mut self, event: &MessageEvent) -> Vec<Inbound> {
        let MessageEvent { channel, outer, message: changed, previous_message: before, deleted_ts } = event;
        let (bot, address) = (self.bot, changed.as_ref().or(before.as_ref()).unwrap_or(outer).address(channel));
        match (changed, *deleted_ts) {
            (_, Some(ts)) => {
                let thread = address.thread.is_none().then(|| Inbound::Deleted(Address::new(channel, Some(ts)).id()));
                [Inbound::MessageDeleted(address.id(), ts.id())].into_iter().chain(thread).collect()
            }
            // A deleted message that has replies leaves a tombstone, and its thread still exists.
            (Some(current), _) if current.subtype.as_deref() == Some("tombstone") => {
                vec![Inbound::MessageDeleted(address.id(), current.ts.id())]
            }
            // Slack also reports a new reply, or a link's preview, as a change.
            (Some(current), _) if before.as_ref().is_some_and(|before| before.text == current.text) => Vec::new(),
            (Some(current), _) => match translate(bot, &address, current, LIVE_LOOKUP_TIMEOUT).await {
                Err(error) if error.is_transient() => {
                    self.fetch_in_background(&address, current.ts, Inbound::Edited);
                    Vec::new()
                }
                result => list_events(result.map(|edited| edited.map(Inbound::Edited))),
            },
            (None, None) => self.translate_new_message(&address, outer).await,
        }
    }
}

fn list_events(translation: Translation) -> Vec<Inbound> {
    let translation = translation.inspect_err(|error| tracing::warn!(%error, "skipped an event from Slack"));
    translation.into_iter().flatten().collect()
}
