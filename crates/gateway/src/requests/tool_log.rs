//! `/acp log`: reads a session's events backwards, as far as the selected turns reach.

use threadbound_core::chat::conversation::Format;
use threadbound_core::command::{LogQuery, LogScope};
use threadbound_core::error::{Code, UserError};
use threadbound_core::event::{Event, EventRecord};
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::request::Reply;
use threadbound_core::tool_log::{LogBuilder, render_log};
use threadbound_store::Store;
use threadbound_store::tables::tool_log::{self, WINDOW_EVENTS};

/// Bounds the memory of a request, and keeps its file below the platforms' limit.
const MAX_LOG_BYTES: usize = 4 << 20;

pub(super) async fn read_tool_log(
    store: &Store,
    session: SessionKey,
    query: LogQuery,
    format: Option<Format>,
) -> Result<Reply, UserError> {
    let mut selected_run = None;
    if let LogScope::Turn(number) = query.scope {
        let run = selected_run.insert(RunId::new(&session, number)).clone();
        if !store.read(move |tx| tool_log::has_run(tx, &run)).await? {
            let cause = format!("This session has no turn {number}.");
            return Err(UserError::new(Code::InvalidCommand, cause, "`/acp log all` lists the turns with tool calls."));
        }
    }
    // Erasure finds a reply outside the session's own thread by the key in its text.
    let heading = query.session.as_ref().map(|_| format!("Session `{session}`\n")).unwrap_or_default();
    let (records, is_complete) = read_events(store, session, selected_run, query.scope == LogScope::AllTurns).await?;
    let mut builder = LogBuilder::default();
    records.into_iter().rev().for_each(|record| builder.add_event(record));
    let mut content = render_log(&builder.into_turns(), &query, is_complete, format)?;
    content.text.insert_str(0, &heading);
    Ok(if content.file.is_some() { Reply::from_content(content) } else { Reply::from_text(content.text) })
}

/// Returns the events newest first, and `false` if [`MAX_LOG_BYTES`] ended the read. Without `selected_run` or
/// `reads_all_turns`, the turn of the latest tool call is selected.
async fn read_events(
    store: &Store,
    session: SessionKey,
    mut selected_run: Option<RunId>,
    reads_all_turns: bool,
) -> Result<(Vec<EventRecord>, bool), UserError> {
    let key = session.clone();
    let mut last = store.read(move |tx| tool_log::get_last_seq(tx, &key)).await?;
    let (mut records, mut byte_count) = (Vec::<EventRecord>::new(), 0);
    while last.0 > 0 {
        let key = session.clone();
        for raw_event in store.read(move |tx| tool_log::read_window(tx, &key, last)).await? {
            let (event_bytes, record) = (raw_event.get_byte_count(), raw_event.decode());
            if selected_run.is_none() && !reads_all_turns && matches!(record.event, Event::Tool { .. }) {
                selected_run.clone_from(&record.run);
                records.retain(|later| later.run == selected_run);
            }
            let is_selected = selected_run.is_some() && record.run == selected_run;
            match record.event {
                Event::RunStarted if is_selected => return Ok((records, true)),
                // The turn was skipped, since it has no tool call.
                Event::RunStarted if selected_run.is_none() && !reads_all_turns => {
                    records.retain(|later| later.run != record.run);
                }
                _ if is_selected || selected_run.is_none() => {
                    byte_count += event_bytes;
                    records.push(record);
                }
                _ => {}
            }
            if byte_count > MAX_LOG_BYTES {
                return Ok((records, false));
            }
        }
        last.0 -= WINDOW_EVENTS;
    }
    Ok((records, true))
}
