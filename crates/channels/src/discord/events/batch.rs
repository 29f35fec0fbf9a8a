//! Batches gateway events and converts them to inbox events. A batch's gap comes first and its checkpoint last, so a
//! stored checkpoint never hides a gap.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use threadbound_core::id::{ConversationId, Position};
use tokio::time::Instant;

use super::checkpoint::Checkpoint;
use super::event::{GatewayEvent, SequencedEvent};
use super::lookups::{request_backfill, request_thread_backfill};
use crate::channel::{Gap, Inbound};
use crate::common::watermark::Watermark;
use crate::discord::cache::Cache;
use crate::discord::ids::Snowflake;
use crate::discord::inbound;

const GUILD_TIMEOUT: Duration = Duration::from_secs(3);
const REPLAY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_EVENTS: usize = 10_000;

#[derive(Default)]
pub(super) struct Batch {
    pub gateway_events: Vec<SequencedEvent>,
    awaited: Option<(Awaited, Instant)>,
}

enum Awaited {
    EndOfReplay,
    Guilds(BTreeSet<Snowflake>),
}

impl Batch {
    pub(super) fn push(&mut self, (seq, gateway_event): SequencedEvent, now: Instant) {
        match (&gateway_event, &mut self.awaited) {
            (GatewayEvent::Ready { guilds, .. }, awaited) => {
                *awaited = Some((Awaited::Guilds(guilds.iter().copied().collect()), now + GUILD_TIMEOUT));
            }
            (GatewayEvent::Resuming, awaited @ None) => *awaited = Some((Awaited::EndOfReplay, now + REPLAY_TIMEOUT)),
            (GatewayEvent::Resumed, awaited @ Some((Awaited::EndOfReplay, _))) => *awaited = None,
            (
                GatewayEvent::GuildAvailable { id, .. } | GatewayEvent::GuildUnavailable(id),
                Some((Awaited::Guilds(guilds), _)),
            ) => {
                guilds.remove(id);
            }
            _ => {}
        }
        self.gateway_events.push((seq, gateway_event));
    }

    /// Returns the deadline for more events, or `None` if the batch is complete.
    pub(super) fn deadline(&self) -> Option<Instant> {
        match &self.awaited {
            Some((Awaited::Guilds(guilds), _)) if guilds.is_empty() => None,
            awaited => {
                awaited.as_ref().filter(|_| self.gateway_events.len() < MAX_EVENTS).map(|(_, deadline)| *deadline)
            }
        }
    }

    pub(super) fn has_ready_event(&self) -> bool {
        self.gateway_events.iter().any(|(_, gateway_event)| matches!(gateway_event, GatewayEvent::Ready { .. }))
    }

    /// For the initial session, before which no message can have been missed.
    pub(super) fn skip_archived_threads(&mut self) {
        for (_, gateway_event) in &mut self.gateway_events {
            if let GatewayEvent::GuildAvailable { thread_parents, .. } = gateway_event {
                thread_parents.clear();
            }
        }
    }

    /// `direct_channels` lists the direct conversations, which no gateway event includes.
    pub(super) fn into_events(
        self,
        checkpoint: &mut Checkpoint,
        cache: &Cache,
        direct_channels: Vec<(ConversationId, Position)>,
    ) -> Vec<Inbound> {
        let mut gap_builder = GapBuilder { since: None, latest: direct_channels.into_iter().collect() };
        let (mut events, mut backfills) = (Vec::new(), Vec::new());
        for (seq, gateway_event) in self.gateway_events {
            let watermark = checkpoint.watermark;
            match gateway_event {
                GatewayEvent::Ready { session, guilds } => {
                    gap_builder.add(watermark, []);
                    let since = |guild| checkpoint.unavailable_guilds.get(&guild).copied().unwrap_or(watermark);
                    checkpoint.unavailable_guilds = guilds.into_iter().map(|guild| (guild, since(guild))).collect();
                    checkpoint.session = Some(session);
                    checkpoint.reported.clear();
                }
                GatewayEvent::GuildAvailable { id, latest, thread_parents } => {
                    if let Some(since) = checkpoint.unavailable_guilds.remove(&id) {
                        checkpoint.reported.extend(latest.iter().map(|(conversation, _)| conversation.clone()));
                        gap_builder.add(checkpoint.add_unchecked_channels(&thread_parents, since), latest);
                    }
                }
                GatewayEvent::GuildUnavailable(id) => _ = checkpoint.unavailable_guilds.entry(id).or_insert(watermark),
                GatewayEvent::Message(message) => {
                    checkpoint.watermark.record_message(message.id);
                    match inbound::translate(cache, &message) {
                        Ok(message) => events.push(Inbound::Message(message)),
                        // The backfill fetches it again, and retries without blocking other conversations.
                        Err(_) => {
                            gap_builder.add(checkpoint.watermark, [(message.channel_id.id(), message.id.position())])
                        }
                    }
                }
                GatewayEvent::Edited(message) => match inbound::translate(cache, &message) {
                    Ok(message) => events.push(Inbound::Edited(message)),
                    // After a gap, queued prompts are fetched again.
                    Err(_) => gap_builder.add(checkpoint.watermark, []),
                },
                GatewayEvent::Undecodable(channel, id) => events.push(Inbound::Undecodable(channel.id(), id.id())),
                GatewayEvent::MessagesDeleted(channel, ids) => {
                    events.extend(ids.into_iter().map(|id| Inbound::MessageDeleted(channel.id(), id.id())));
                }
                GatewayEvent::Renamed(id) => events.push(Inbound::Renamed(id)),
                GatewayEvent::Typing(typing) => events.extend(
                    inbound::translate_typing(cache, &typing)
                        .map(|(conversation, sender)| Inbound::Typing(conversation, sender)),
                ),
                GatewayEvent::Interaction(pending) => events.extend(pending.into_event()),
                GatewayEvent::Archived(id) => events.push(Inbound::Archived(id)),
                GatewayEvent::ThreadActive(thread) => backfills.extend(request_thread_backfill(&thread, checkpoint)),
                GatewayEvent::Deleted(ids) => events.extend(ids.into_iter().map(Inbound::Deleted)),
                GatewayEvent::HeartbeatAcked(time) => checkpoint.watermark.record_connected(time),
                GatewayEvent::Resuming | GatewayEvent::Resumed => {}
            }
            if let Some(session) = &mut checkpoint.session {
                session.seq = seq;
            }
        }
        backfills.extend(events.iter().filter_map(|event| request_backfill(event, checkpoint)));
        backfills.into_iter().chain(gap_builder.into_gap()).chain(events).chain([checkpoint.to_event()]).collect()
    }
}

struct GapBuilder {
    since: Option<Snowflake>,
    latest: BTreeMap<ConversationId, Position>,
}

impl GapBuilder {
    fn add(&mut self, since: Snowflake, latest: impl IntoIterator<Item = (ConversationId, Position)>) {
        self.since = Some(self.since.map_or(since, |earlier| earlier.min(since)));
        self.latest.extend(latest);
    }

    fn into_gap(self) -> Option<Inbound> {
        Some(Inbound::Gap(Gap { since: self.since?.position(), latest: self.latest.into_iter().collect() }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};
    use threadbound_core::chat::conversation::{Conversation, ConversationKind};
    use threadbound_core::time::Timestamp;

    use super::super::checkpoint::Session;
    use super::*;

    const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);
    const HOUR: Duration = Duration::from_secs(3600);

    fn make_ready(guilds: &[i64]) -> GatewayEvent {
        let session =
            json!({ "id": "s", "resume_url": "", "seq": 1, "bot": "1", "application": "1", "fingerprint": "f" });
        let session: Session = from_value(session).unwrap();
        GatewayEvent::Ready { session, guilds: guilds.iter().copied().map(Snowflake).collect() }
    }

    fn make_guild(id: i64) -> GatewayEvent {
        GatewayEvent::GuildAvailable {
            id: Snowflake(id),
            latest: vec![(Snowflake(id).id(), Position(7))],
            thread_parents: vec![Snowflake(11)],
        }
    }

    fn make_message(channel: &str, time: Timestamp) -> GatewayEvent {
        let author = json!({ "id": "2", "username": "alice" });
        let message = json!({ "id": Snowflake::from_time(time), "type": 0, "channel_id": channel, "author": author });
        GatewayEvent::Message(from_value(message).unwrap())
    }

    fn make_batch(gateway_events: impl IntoIterator<Item = GatewayEvent>) -> Batch {
        let mut batch = Batch::default();
        (1..).zip(gateway_events).for_each(|gateway_event| batch.push(gateway_event, Instant::now()));
        batch
    }

    fn deliver(checkpoint: &mut Checkpoint, gateway_events: impl IntoIterator<Item = GatewayEvent>) -> Vec<Inbound> {
        let mut cache = Cache::default();
        cache.cache_channel(&from_value(json!({ "id": "11", "type": 0 })).unwrap());
        make_batch(gateway_events).into_events(checkpoint, &cache, Vec::new())
    }

    #[test]
    fn events_are_buffered_until_all_guilds_arrive_or_the_replay_ends() {
        let is_buffered = |gateway_events: Vec<GatewayEvent>| make_batch(gateway_events).deadline().is_some();
        assert!(!is_buffered(vec![make_message("11", START)]));
        assert!(is_buffered(vec![make_ready(&[1, 2]), make_guild(1), make_message("11", START)]));
        assert!(!is_buffered(vec![make_ready(&[1, 2]), make_guild(1), make_guild(2)]));
        assert!(is_buffered(vec![GatewayEvent::Resuming, make_message("11", START)]));
        assert!(!is_buffered(vec![GatewayEvent::Resuming, make_message("11", START), GatewayEvent::Resumed]));
        assert!(!is_buffered(vec![GatewayEvent::Resuming, make_ready(&[])]));
    }

    #[test]
    fn a_new_sessions_gap_precedes_its_messages_and_its_checkpoint() {
        let mut checkpoint = Checkpoint::new(START);
        let events = deliver(&mut checkpoint, [make_ready(&[1]), make_message("11", START + HOUR), make_guild(1)]);
        let [Inbound::Gap(gap), Inbound::Message(_), Inbound::Checkpoint(stored)] = &events[..] else {
            panic!("{events:?}")
        };
        assert_eq!(
            (gap.since, &gap.latest[..]),
            (Snowflake::from_time(START).position(), &[("1".into(), Position(7))][..])
        );
        assert_eq!(Checkpoint::parse(stored, "f").unwrap().session.unwrap().seq, 3);
        assert_eq!(Checkpoint::parse(stored, "another token").unwrap().session, None);
    }

    #[test]
    fn late_guild_is_backfilled_from_the_old_watermark_after_a_restart() {
        let events =
            deliver(&mut Checkpoint::new(START), [make_ready(&[1]), GatewayEvent::HeartbeatAcked(START + HOUR)]);
        let Some(Inbound::Checkpoint(stored)) = events.last() else { panic!("{events:?}") };
        let mut checkpoint = Checkpoint::parse(stored, "f").unwrap();
        assert!(checkpoint.watermark > Snowflake::from_time(START));
        let events = deliver(&mut checkpoint, [make_guild(1)]);
        assert!(matches!(&events[0], Inbound::Gap(gap) if gap.since == Snowflake::from_time(START).position()));
    }

    #[test]
    fn a_thread_that_is_unarchived_before_its_channel_is_checked_is_backfilled_once() {
        let make_active = |id: &str| {
            GatewayEvent::ThreadActive(Conversation {
                id: id.into(),
                kind: ConversationKind::Thread { parent: "11".into() },
            })
        };
        let mut checkpoint = Checkpoint::new(START);
        deliver(&mut checkpoint, [make_ready(&[1]), make_guild(1), GatewayEvent::HeartbeatAcked(START + HOUR)]);
        let events = deliver(&mut checkpoint, ["1", "20", "20"].map(make_active));
        let [Inbound::Missed { conversation, since }, Inbound::Checkpoint(_)] = &events[..] else {
            panic!("{events:?}")
        };
        assert_eq!((conversation.as_str(), *since), ("20", Snowflake::from_time(START).position()));
    }

    #[test]
    fn a_second_outage_keeps_the_watermark_of_an_unchecked_channel() {
        let mut checkpoint = Checkpoint::new(START);
        deliver(&mut checkpoint, [make_ready(&[1]), make_guild(1), GatewayEvent::HeartbeatAcked(START + HOUR)]);
        let events = deliver(&mut checkpoint, [make_ready(&[1]), make_guild(1)]);
        assert!(matches!(&events[0], Inbound::Gap(gap) if gap.since == Snowflake::from_time(START).position()));
    }

    #[test]
    fn message_with_failed_channel_lookup_is_left_to_backfill() {
        let position = Snowflake::from_time(START).position();
        let events = deliver(&mut Checkpoint::new(START + HOUR), [make_message("12", START)]);
        let Inbound::Gap(gap) = &events[0] else { panic!("{events:?}") };
        assert!(gap.since < position);
        assert_eq!(gap.latest, [("12".into(), position)]);
    }
}
