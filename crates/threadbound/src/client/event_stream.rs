//! Streams a session's events, each exactly once and in order, across gateway restarts.

use reqwest::{Method, Request};
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::event::{Event, EventRecord};
use threadbound_gateway::core::id::{Seq, SessionKey};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::api::{Client, MIN_RETRY_DELAY, build_url, decode_json, invalid_response_error};

const BACKLOG_EVENTS: usize = 256;
const MAX_EVENT_BYTES: usize = 256 << 20;

type Sender = mpsc::Sender<Result<EventRecord, UserError>>;

pub(crate) struct EventStream {
    events: mpsc::Receiver<Result<EventRecord, UserError>>,
    /// Dropping it ends the reader.
    _reader: JoinSet<()>,
}

impl EventStream {
    pub(crate) fn open(client: &Client, session: &SessionKey, after: Seq) -> Self {
        let (sender, events) = mpsc::channel(BACKLOG_EVENTS);
        let (client, session) = (client.clone(), session.clone());
        let mut reader = JoinSet::new();
        reader.spawn(async move {
            if let Err(error) = read_events(&client, &session, after, &sender).await {
                let _ = sender.send(Err(error)).await;
            }
        });
        Self { events, _reader: reader }
    }

    /// Cancel safe. Returns an error after the `Closed` event.
    pub(crate) async fn next(&mut self) -> Result<EventRecord, UserError> {
        self.events.recv().await.unwrap_or_else(|| Err(session_closed_error()))
    }
}

pub(crate) fn session_closed_error() -> UserError {
    UserError::new(Code::SessionNotFound, "The session is closed.", "Start another with `threadbound chat`.")
}

async fn read_events(
    client: &Client,
    session: &SessionKey,
    mut last_seq: Seq,
    sender: &Sender,
) -> Result<(), UserError> {
    loop {
        let url = build_url(&["sessions", session.as_str(), "stream"], &[("after", last_seq.0.to_string())]);
        let mut response = client.retry(|| client.send_once(Request::new(Method::GET, url.clone()))).await?;
        let (mut line, mut is_closed) = (Vec::new(), false);
        while let Ok(Some(chunk)) = response.chunk().await {
            for segment in chunk.split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(segment);
                if line.len() > MAX_EVENT_BYTES {
                    return Err(invalid_response_error(&format!(
                        "an event is larger than {} MiB",
                        MAX_EVENT_BYTES >> 20
                    )));
                }
                if !line.ends_with(b"\n") {
                    continue;
                }
                if let Some(data) = line.strip_prefix(b"data:") {
                    let stored_event: EventRecord = decode_json(data)?;
                    last_seq = stored_event.seq;
                    is_closed = matches!(stored_event.event, Event::Closed { .. });
                    if sender.send(Ok(stored_event)).await.is_err() {
                        return Ok(());
                    }
                }
                line.clear();
            }
        }
        // The stream continues past the close of a session that was reopened.
        if is_closed {
            return Ok(());
        }
        tokio::time::sleep(MIN_RETRY_DELAY).await;
    }
}
