//! Reads a conversation from the event log, newest turn first, in queries of a bounded size.

use std::collections::VecDeque;

use threadbound_core::error::{Code, UserError};
use threadbound_core::event::LogPosition;
use threadbound_core::history::{
    HandoffParts, HistoryQuery, PastTurn, Segment, TurnCollector, TurnPage, format_turn_part,
};
use threadbound_core::id::{RunId, Seq};
use threadbound_core::text;
use threadbound_store::tables::conversation_log::{self, WINDOW_EVENTS};
use threadbound_store::tables::events::RawEvent;
use threadbound_store::{Store, StoreError};

/// How many plans and turns' changes a hand-off is built from.
const MAX_SUMMARY_EVENTS: usize = 200;

pub(crate) struct TurnReader<'a> {
    store: &'a Store,
    /// The unread segments, newest first.
    segments: VecDeque<Segment>,
    /// The last unread event of the first segment. `None` if none of it has been read.
    last_seq: Option<Seq>,
    collector: TurnCollector,
    turns: VecDeque<PastTurn>,
}

impl<'a> TurnReader<'a> {
    pub(crate) async fn open(store: &'a Store, position: LogPosition) -> Result<Self, StoreError> {
        Ok(Self::new(store, list_segments(store, position).await?))
    }

    fn new(store: &'a Store, segments: Vec<Segment>) -> Self {
        let (last_seq, collector, turns) = Default::default();
        Self { store, segments: segments.into(), last_seq, collector, turns }
    }

    pub(crate) async fn read_turn(&mut self) -> Result<Option<PastTurn>, StoreError> {
        while self.turns.is_empty() && self.read_window().await? {}
        let Some(mut turn) = self.turns.pop_front() else { return Ok(None) };
        let (run, started_seq) = (turn.run.clone(), turn.started_seq);
        if let Some(request) = self.store.read(move |tx| conversation_log::find_request(tx, &run, started_seq)).await? {
            turn.set_request(request);
        }
        Ok(Some(turn))
    }

    /// Returns `false` at the start of the conversation.
    async fn read_window(&mut self) -> Result<bool, StoreError> {
        let Some(segment) = self.segments.front().cloned() else { return Ok(false) };
        let (last_seq, queried_segment) = (self.last_seq.unwrap_or(segment.get_last_seq()), segment.clone());
        let events = self.store.read(move |tx| conversation_log::read_window(tx, &queried_segment, last_seq)).await?;
        let records = events.into_iter().map(RawEvent::decode).filter(|record| segment.includes_event(record));
        self.turns.extend(records.filter_map(|record| self.collector.add_event(record)));
        self.last_seq = Some(Seq(last_seq.0 - WINDOW_EVENTS)).filter(|seq| *seq > segment.after);
        if self.last_seq.is_none() {
            self.segments.pop_front();
        }
        Ok(true)
    }

    async fn read_page(mut self) -> Result<TurnPage, StoreError> {
        let mut page = TurnPage::default();
        while self.read_turn().await?.is_some_and(|turn| page.add_turn(&turn)) {}
        Ok(page)
    }
}

async fn list_segments(store: &Store, position: LogPosition) -> Result<Vec<Segment>, StoreError> {
    store.read(move |tx| conversation_log::list_segments(tx, position)).await
}

/// Builds the hand-off for the conversation that ends at `position`. It is empty if no turn has ended.
pub async fn read_handoff(store: &Store, position: LogPosition, has_history_tool: bool) -> Result<String, StoreError> {
    let segments = list_segments(store, position).await?;
    let latest_turns = TurnReader::new(store, segments.clone()).read_page().await?;
    let omits_turns = latest_turns.get_cursor().is_some();
    let read_rest = store.read(move |tx| {
        let mut summary_events = Vec::new();
        for segment in &segments {
            let max_count = MAX_SUMMARY_EVENTS - summary_events.len();
            let records =
                conversation_log::read_summary_events(tx, segment, max_count)?.into_iter().map(RawEvent::decode);
            summary_events.extend(records.filter(|record| segment.includes_event(record)).map(|record| record.event));
        }
        Ok((summary_events, if omits_turns { conversation_log::find_first_request(tx, &segments)? } else { None }))
    });
    let (summary_events, first_request) = read_rest.await?;
    Ok(HandoffParts { latest_turns, first_request, summary_events, has_history_tool }.format_handoff())
}

/// The result of the `read_history` tool. Only the turns of the conversation that ends at `position` can be read.
pub(crate) async fn read_history(
    store: &Store,
    position: LogPosition,
    query: HistoryQuery,
) -> Result<String, UserError> {
    let segments = list_segments(store, position).await?;
    if let Some(run) = query.turn {
        let queried_run = run.clone();
        let end = store.read(move |tx| conversation_log::find_turn_end(tx, &queried_run)).await?.ok();
        let segments = end.and_then(|end| Segment::truncate_all(segments, end)).unwrap_or_default();
        let turn = TurnReader::new(store, segments).read_turn().await?.ok_or_else(|| unknown_turn_error(&run))?;
        return Ok(format_turn_part(&turn, query.offset));
    }
    let segments = match query.before {
        Some(run) => {
            let queried_run = run.clone();
            let start = store.read(move |tx| conversation_log::find_turn_start(tx, &queried_run)).await?;
            let end = start.map(|seq| LogPosition::at_seq(&run.session(), seq));
            end.and_then(|end| Segment::truncate_all(segments, end)).ok_or_else(|| unknown_turn_error(&run))?
        }
        None => segments,
    };
    Ok(TurnReader::new(store, segments).read_page().await?.format_tool_result())
}

fn unknown_turn_error(run: &RunId) -> UserError {
    let cause =
        format!("This conversation has no turn {}.", text::format_inline_code(&text::truncate(run.as_str(), 80)));
    UserError::new(Code::InvalidCommand, cause, "Use the id in a turn's heading, or call the tool without arguments.")
}
