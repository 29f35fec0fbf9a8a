//! A range of one session's events that belongs to a conversation.

use crate::event::{Event, EventRecord, LogPosition};
use crate::id::Seq;

/// How far after a run's end its late text and its changes are looked for.
const MAX_LATE_EVENTS: i64 = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// The event before its first.
    pub after: Seq,
    pub end: LogPosition,
}

impl Segment {
    /// `jump` is the last `reset`, `rewound` or `forked` event up to `end`. Also returns the end of the previous segment.
    pub fn from_jump(end: LogPosition, jump: Option<EventRecord>) -> (Self, Option<LogPosition>) {
        let segment = Self { after: jump.as_ref().map(|jump| jump.seq).unwrap_or_default(), end };
        match jump.map(|jump| jump.event) {
            Some(Event::Rewound { position, .. } | Event::Forked { position }) => (segment, Some(position)),
            _ => (segment, None),
        }
    }

    /// The last event that [`Self::includes_event`] may accept.
    pub fn get_last_seq(&self) -> Seq {
        Seq(self.end.seq.0 + if self.end.run.is_some() { MAX_LATE_EVENTS } else { 0 })
    }

    pub fn includes_event(&self, record: &EventRecord) -> bool {
        let is_late_output = matches!(record.event, Event::Text { .. } | Event::FilesChanged { .. });
        record.seq <= self.end.seq || (is_late_output && record.run == self.end.run)
    }

    /// Returns the part of `segments`, newest first, that ends at `position`. `None` if no segment has that position.
    pub fn truncate_all(mut segments: Vec<Self>, position: LogPosition) -> Option<Vec<Self>> {
        let index = segments.iter().position(|Self { after, end }| {
            end.session == position.session && (*after..=end.seq).contains(&position.seq)
        })?;
        segments[index].end = position;
        Some(segments.split_off(index))
    }
}
