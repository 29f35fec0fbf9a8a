//! Detects an outage longer than Telegram's update retention, so that users are notified.

use std::time::Duration;

use threadbound_core::time::Timestamp;

use crate::channel::{Gap, Inbound};
use crate::telegram::inbound::build_position;

const UPDATE_RETENTION: Duration = Duration::from_secs(24 * 3600);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct OutageDetector {
    last_checkpoint: Option<Timestamp>,
}

impl OutageDetector {
    pub(super) fn from_checkpoint(checkpoint: Option<&str>) -> Self {
        Self { last_checkpoint: checkpoint.and_then(|text| text.parse().ok()).map(Timestamp::from_millis) }
    }

    /// Records a successful poll, and returns the gap and checkpoint events that are due.
    pub(super) fn record_poll(&mut self, now: Timestamp) -> Vec<Inbound> {
        if self.last_checkpoint.is_some_and(|last| last <= now && now < last + CHECKPOINT_INTERVAL) {
            return Vec::new();
        }
        let outage_start = self.last_checkpoint.replace(now).filter(|&last| now.since(last) > UPDATE_RETENTION);
        let gap =
            |last: Timestamp| Inbound::Gap(Gap { since: build_position(last.millis() / 1000, 0), latest: Vec::new() });
        outage_start.map(gap).into_iter().chain([Inbound::Checkpoint(now.millis().to_string())]).collect()
    }
}
