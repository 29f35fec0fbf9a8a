//! One `/sync` response, and its delivery to the inbox.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use ruma::events::AnyToDeviceEvent;
use ruma::serde::Raw;
use ruma::{OneTimeKeyAlgorithm, UInt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::id::Position;
use threadbound_core::time::Timestamp;
use tokio::time::timeout;

use super::backfill::Timeline;
use super::checkpoint::{Checkpoint, StalledRoom};
use super::progress::{MAX_POSITION, Progress, Update};
use super::room::read_room;
use crate::channel::{Gap, Inbound};
use crate::matrix::bot::Bot;
use crate::matrix::crypto::{KeyCounts, KeyUpdates};
use crate::matrix::wire::{ENCRYPTION, Event, Events, MEMBER};

/// How long one room may delay the others. After that it is read apart from the poll loop.
pub(super) const ROOM_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_CONCURRENT_ROOMS: usize = 8;

#[derive(Deserialize)]
pub(super) struct Batch {
    next_batch: String,
    #[serde(default)]
    account_data: EventList,
    #[serde(default)]
    pub rooms: Rooms,
    #[serde(default)]
    to_device: ToDevice,
    #[serde(default)]
    device_lists: DeviceLists,
    #[serde(default)]
    device_one_time_keys_count: BTreeMap<OneTimeKeyAlgorithm, UInt>,
    device_unused_fallback_key_types: Option<Vec<OneTimeKeyAlgorithm>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToDevice {
    events: Vec<Raw<AnyToDeviceEvent>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceLists {
    changed: Vec<String>,
    /// No more changes are reported for these users.
    left: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Rooms {
    pub join: BTreeMap<String, Room>,
    pub invite: BTreeMap<String, Room>,
    pub leave: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Room {
    #[serde(alias = "invite_state")]
    pub state: EventList,
    timeline: Timeline,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct EventList {
    pub events: Events,
}

impl Batch {
    pub(super) fn get_key_updates(&self) -> KeyUpdates<'_> {
        KeyUpdates {
            next_batch: &self.next_batch,
            to_device: &self.to_device.events,
            changed_users: self
                .device_lists
                .changed
                .iter()
                .chain(&self.device_lists.left)
                .map(String::as_str)
                .collect(),
            key_counts: KeyCounts {
                one_time: self.device_one_time_keys_count.clone(),
                unused_fallback: self.device_unused_fallback_key_types.clone(),
            },
        }
    }

    /// Whether it may make an earlier event decryptable, or verify its sender's device.
    pub(super) fn has_new_keys(&self) -> bool {
        !self.to_device.events.is_empty() || !self.device_lists.changed.is_empty()
    }

    pub(super) fn update_caches(&self, bot: &Bot) {
        if !self.account_data.events.0.is_empty() {
            bot.cache().direct_rooms = None;
        }
        for (id, Room { state, timeline }) in &self.rooms.join {
            state.events.0.iter().chain(&timeline.events.0).for_each(|event| update_display_name(bot, event));
            if timeline.limited || timeline.events.0.iter().any(|event| [MEMBER, ENCRYPTION].contains(&&*event.kind)) {
                bot.rooms.invalidate_recipients(id);
            }
        }
        self.rooms.leave.keys().for_each(|id| bot.rooms.invalidate_recipients(id));
    }

    /// Delivers the rooms' events since the token `since`, and advances the checkpoint. A room that cannot be read is
    /// recorded as stalled instead.
    pub(super) async fn deliver(&self, bot: &Bot, progress: &Progress<'_>, since: Option<&str>) {
        let (newest, stalled_before) =
            progress.update_checkpoint(|checkpoint| (checkpoint.newest, self.extend_stalled_rooms(checkpoint)));
        let mut update = Update::default();
        if since.is_none() {
            (update.gap_since, update.newest) = (newest, Some(Position(Timestamp::from(SystemTime::now()).millis())));
        }
        let mut reads = Vec::new();
        for (id, room) in self.rooms.join.iter().filter(|(id, _)| !stalled_before.contains(*id)) {
            reads.push(
                async move { (id, timeout(ROOM_TIMEOUT, read_room(bot, id, &room.timeline, since, newest)).await) },
            );
        }
        let (mut results, mut stalled_rooms) = (stream::iter(reads).buffered(MAX_CONCURRENT_ROOMS), Vec::new());
        while let Some((room, result)) = results.next().await {
            match result.unwrap_or_else(|_| Err(SendError::NotSent("it takes too long".into()).into())) {
                Ok(room_update) => update.merge(room_update),
                Err(failure) => {
                    tracing::warn!(room, error = %failure.error, "cannot read a room yet, retrying");
                    let (since, until) = (since.map(str::to_owned), self.next_batch.clone());
                    stalled_rooms.push((room.clone(), StalledRoom { since, until, newest }));
                }
            }
        }
        if bot.cache().messages.take_has_evicted() || !self.rooms.leave.is_empty() {
            // No message was missed, but after a gap the gateway fetches each queued prompt again before it runs, and
            // queries each bound thread, which detects those that are gone.
            update.inbound.push(Inbound::Gap(Gap { since: MAX_POSITION, latest: Vec::new() }));
        }
        let advance = |checkpoint: &mut Checkpoint| {
            checkpoint.since = Some(self.next_batch.clone());
            checkpoint.stalled_rooms.extend(stalled_rooms);
            checkpoint.stalled_rooms.retain(|room, _| !self.rooms.leave.contains_key(room));
            if !checkpoint.stalled_rooms.is_empty() {
                progress.stalled_rooms_changed.notify_one();
            }
        };
        progress.deliver(update, advance).await;
    }

    /// Leaves this batch's events in stalled rooms to the retry loop, and returns those rooms.
    fn extend_stalled_rooms(&self, checkpoint: &mut Checkpoint) -> BTreeSet<String> {
        for (room, stalled) in &mut checkpoint.stalled_rooms {
            if self.rooms.join.contains_key(room) {
                stalled.until.clone_from(&self.next_batch);
            }
        }
        checkpoint.stalled_rooms.keys().cloned().collect()
    }
}

fn update_display_name(bot: &Bot, event: &Event) {
    if let Some(name) = event.content["displayname"].as_str().filter(|name| !name.trim().is_empty())
        && event.is_member_event_for(&event.sender)
        && bot.is_allowlisted(&event.sender)
    {
        bot.cache().display_names.insert(event.sender.clone(), name.to_owned());
    }
}
