//! The append-only history of each session.

use threadbound_core::event::{Event, EventRecord};
use threadbound_core::id::{RunId, Seq, SessionKey};
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Row, Tx, params};

/// An allowance for the JSON of `seq`, `run` and `at`, which the payload does not include.
const ENVELOPE_BYTES: usize = 128;
/// Starts the result of [`read_answer_tail`] if that is not the whole answer.
pub const OMISSION_MARKER: &str = "[the start of this answer is omitted]\n";

/// `payload` is the JSON of `event.event`.
pub(crate) fn append(tx: &mut dyn Tx, session: &SessionKey, event: &EventRecord, payload: String) -> Result<()> {
    // Serde writes the tag first: {"kind":"text",…
    let kind = payload.split('"').nth(3).unwrap_or_default().to_owned();
    let approval_id = match &event.event {
        Event::ApprovalRequested { approval } => Some(approval.id.clone()),
        _ => None,
    };
    tx.execute_one(
        "INSERT INTO acp_events (session_key, run_id, seq, kind, payload_json, created_at, approval_id)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
        params![*session, event.run, event.seq, kind, payload, event.at, approval_id],
    )
}

/// Returns the end of the agent's text in `run`, limited to about `max_bytes`.
pub fn read_answer_tail(tx: &mut dyn Tx, run: &RunId, max_bytes: usize) -> Result<String> {
    let sql = "SELECT payload_json, position FROM (
             SELECT seq, payload_json, row_number() OVER (ORDER BY seq) AS position,
                 sum(length(payload_json)) OVER (ORDER BY seq DESC) - length(payload_json) AS later
             FROM acp_events WHERE session_key = ?1 AND run_id = ?2 AND kind = 'text'
         ) AS texts WHERE later < ?3 ORDER BY seq";
    let events: Vec<(Result<Event>, usize)> =
        tx.query_all(sql, params![run.session(), *run, max_bytes], |row| Ok((row.decode_json(), row.take()?)))?;
    let is_truncated = events.first().is_some_and(|(_, position)| *position > 1);
    let texts = events
        .into_iter()
        .map(|(event, _)| if let Ok(Event::Text { text }) = event { text } else { "[undecodable text]".into() });
    Ok(is_truncated.then(|| OMISSION_MARKER.to_owned()).into_iter().chain(texts).collect())
}

/// A sequence of consecutive events, measured without reading their payloads.
#[derive(Debug, PartialEq, Eq)]
pub struct EventRange {
    pub last: Seq,
    pub byte_count: usize,
    /// Its last event is `closed`, and the session was not reopened after that.
    pub ends_session: bool,
    /// A limit ended it, and later events are stored.
    pub is_truncated: bool,
}

/// Measures the events after `after` that fit both limits. The first is included whatever its size.
pub fn measure_range(
    tx: &mut dyn Tx,
    session: &SessionKey,
    after: Seq,
    max_count: usize,
    max_bytes: usize,
) -> Result<Option<EventRange>> {
    let sql = "SELECT seq, kind, octet_length(payload_json) FROM acp_events
         WHERE session_key = ?1 AND seq > ?2 ORDER BY seq LIMIT ?3";
    let rows: Vec<(Seq, String, usize)> =
        tx.query_all(sql, params![*session, after, max_count + 1], |row| Ok((row.take()?, row.take()?, row.take()?)))?;
    let (mut range, mut byte_count) = (None, 0);
    for (index, (seq, kind, payload_bytes)) in rows.iter().enumerate().take(max_count) {
        byte_count += payload_bytes + ENVELOPE_BYTES;
        if index > 0 && byte_count > max_bytes {
            break;
        }
        range = Some(EventRange {
            last: *seq,
            byte_count,
            ends_session: kind == "closed" && index + 1 == rows.len(),
            is_truncated: index + 1 < rows.len(),
        });
    }
    Ok(range)
}

/// An event that is not decoded yet, so that a large one can be decoded off the store's thread.
pub struct RawEvent {
    pub seq: Seq,
    run: Option<RunId>,
    created_at: Timestamp,
    payload_json: String,
}

impl RawEvent {
    /// `row` has the columns `seq, run_id, created_at, payload_json`.
    pub(super) fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self { seq: row.take()?, run: row.take()?, created_at: row.take()?, payload_json: row.take()? })
    }

    /// Approximately the length of the decoded event's JSON.
    pub fn get_byte_count(&self) -> usize {
        self.payload_json.len() + ENVELOPE_BYTES
    }

    /// A payload that does not decode becomes a notice, so that the rest of the history stays readable.
    pub fn decode(self) -> EventRecord {
        let Self { seq, run, created_at, payload_json } = self;
        let event = serde_json::from_str(&payload_json)
            .unwrap_or_else(|_| Event::from_notice(format!("Event {} in the store cannot be decoded.", seq.0)));
        EventRecord { seq, run, at: created_at, event }
    }
}

/// The events after `after`, up to and including `last`. [`measure_range`] finds a `last` that bounds their size.
pub fn read_range(tx: &mut dyn Tx, session: &SessionKey, after: Seq, last: Seq) -> Result<Vec<RawEvent>> {
    tx.query_all(
        "SELECT seq, run_id, created_at, payload_json FROM acp_events
         WHERE session_key = ?1 AND seq > ?2 AND seq <= ?3 ORDER BY seq",
        params![*session, after, last],
        RawEvent::from_row,
    )
}

/// At most `max_count` events, of any size.
pub fn list_after(tx: &mut dyn Tx, session: &SessionKey, after: Seq, max_count: usize) -> Result<Vec<EventRecord>> {
    let last = measure_range(tx, session, after, max_count, usize::MAX)?.map_or(after, |range| range.last);
    Ok(read_range(tx, session, after, last)?.into_iter().map(RawEvent::decode).collect())
}
