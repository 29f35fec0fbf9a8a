//! Reads a session's events as JSON in small chunks, so that a client's memory cost depends on neither the length of the
//! history nor the size of one event.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use threadbound_core::id::{Seq, SessionKey};
use threadbound_store::tables::events::{self, RawEvent};
use threadbound_store::{Store, StoreError};
use tokio::sync::{Mutex as AsyncMutex, Semaphore};

use crate::common::tasks::lock;

const CHUNK_BYTES: usize = 16 << 10;
const MAX_BATCH_EVENTS: usize = 200;
const CACHE_BYTES: usize = 16 << 20;
/// A commit waits for the reads that are queued before it on the store's thread.
const MAX_CONCURRENT_READS: usize = 16;

type CacheKey = (SessionKey, Seq);

struct Slice {
    bytes: Vec<u8>,
    is_last: bool,
}

/// What all readers share. An event larger than a chunk is held in the cache only, and readers copy slices from it.
pub(crate) struct SharedReads {
    store: Store,
    read_permits: Semaphore,
    /// Least recently used first.
    cache: Mutex<VecDeque<(CacheKey, Vec<u8>)>>,
    load_lock: AsyncMutex<()>,
    copy_lock: AsyncMutex<()>,
}

impl SharedReads {
    pub(crate) fn new(store: Store) -> Self {
        let (cache, load_lock, copy_lock) = Default::default();
        Self { store, read_permits: Semaphore::new(MAX_CONCURRENT_READS), cache, load_lock, copy_lock }
    }

    /// An event leaves the cache with its last slice.
    fn copy_cached_slice(&self, key: &CacheKey, offset: usize) -> Option<Slice> {
        let mut cache = lock(&self.cache);
        let index = cache.iter().position(|(cached_key, _)| cached_key == key)?;
        let (key, json) = cache.remove(index)?;
        let end = json.len().min(offset + CHUNK_BYTES);
        let slice = Slice { bytes: json.get(offset..end)?.to_vec(), is_last: end == json.len() };
        if !slice.is_last {
            cache.push_back((key, json));
        }
        Some(slice)
    }

    fn insert_event(&self, key: CacheKey, json: Vec<u8>) {
        let mut cache = lock(&self.cache);
        while !cache.is_empty() && cache.iter().map(|(_, json)| json.len()).sum::<usize>() + json.len() > CACHE_BYTES {
            cache.pop_front();
        }
        cache.push_back((key, json));
    }
}

#[derive(Clone, Copy)]
pub(super) enum Framing {
    ServerSentEvents,
    /// The elements of a JSON array, without its brackets.
    ArrayElements,
}

pub(super) struct EventReader {
    shared: Arc<SharedReads>,
    session: SessionKey,
    framing: Framing,
    /// The last event that has been read completely.
    after: Seq,
    has_started: bool,
    /// The large event that is being read, and the offset of its next slice.
    partial_event: Option<(Seq, usize)>,
    has_read_closed: bool,
}

impl EventReader {
    pub(super) fn new(shared: Arc<SharedReads>, session: SessionKey, after: Seq, framing: Framing) -> Self {
        Self { shared, session, framing, after, has_started: false, partial_event: None, has_read_closed: false }
    }

    pub(super) fn is_inside_event(&self) -> bool {
        self.partial_event.is_some()
    }

    /// Whether the session's final event has been reached.
    pub(super) fn has_read_closed(&self) -> bool {
        self.has_read_closed
    }

    /// Returns `None` if no unread event up to `last` is stored.
    pub(super) async fn read_chunk(&mut self, last: Seq) -> Result<Option<Bytes>, StoreError> {
        let mut chunk = Vec::new();
        if self.partial_event.is_none() {
            self.read_batch(last, &mut chunk).await?;
        }
        if let Some((seq, offset)) = self.partial_event {
            let slice = self.read_slice(seq, offset).await?;
            chunk.extend_from_slice(&slice.bytes);
            self.partial_event = (!slice.is_last).then_some((seq, offset + slice.bytes.len()));
            if slice.is_last {
                self.end_event(seq, &mut chunk);
            }
        }
        Ok((!chunk.is_empty()).then(|| chunk.into_boxed_slice().into()))
    }

    /// Writes the next events to `chunk`, or begins a partial event if the first one is larger than a chunk.
    async fn read_batch(&mut self, last: Seq, chunk: &mut Vec<u8>) -> Result<(), StoreError> {
        let (session, after) = (self.session.clone(), self.after);
        let permit = self.shared.read_permits.acquire().await;
        let reading = self.shared.store.read(move |tx| {
            let span = events::measure_range(tx, &session, after, MAX_BATCH_EVENTS, CHUNK_BYTES)?;
            let Some(span) = span.filter(|_| after < last) else { return Ok(None) };
            let is_small = span.byte_count <= CHUNK_BYTES;
            let batch = is_small.then(|| events::read_range(tx, &session, after, span.last.min(last)));
            Ok(Some((batch.transpose()?, span)))
        });
        let Some((batch, span)) = reading.await? else { return Ok(()) };
        drop(permit);
        self.has_read_closed = span.ends_session && span.last <= last;
        let Some(batch) = batch else {
            self.begin_event(span.last, chunk);
            self.partial_event = Some((span.last, 0));
            return Ok(());
        };
        for event in batch {
            let seq = event.seq;
            self.begin_event(seq, chunk);
            chunk.append(&mut encode_event(event));
            self.end_event(seq, chunk);
        }
        Ok(())
    }

    async fn read_slice(&self, seq: Seq, offset: usize) -> Result<Slice, StoreError> {
        let (shared, key) = (&self.shared, (self.session.clone(), seq));
        {
            // One slice per scheduler round, however many readers are ready, so other tasks are not delayed.
            let _copying = shared.copy_lock.lock().await;
            tokio::task::yield_now().await;
            if let Some(slice) = shared.copy_cached_slice(&key, offset) {
                return Ok(slice);
            }
        }
        let _loading = shared.load_lock.lock().await;
        if let Some(slice) = shared.copy_cached_slice(&key, offset) {
            return Ok(slice);
        }
        let (store, session) = (&self.shared.store, self.session.clone());
        let event = store.read(move |tx| events::read_range(tx, &session, Seq(seq.0 - 1), seq)).await?.pop();
        if let Ok(Some(json)) = tokio::task::spawn_blocking(|| event.map(encode_event)).await {
            shared.insert_event(key.clone(), json);
        }
        shared.copy_cached_slice(&key, offset).ok_or_else(|| StoreError::Failed(format!("event {} was erased", seq.0)))
    }

    fn begin_event(&mut self, seq: Seq, chunk: &mut Vec<u8>) {
        match self.framing {
            Framing::ServerSentEvents => chunk.extend_from_slice(format!("id: {}\ndata: ", seq.0).as_bytes()),
            Framing::ArrayElements if self.has_started => chunk.push(b','),
            Framing::ArrayElements => {}
        }
        self.has_started = true;
    }

    fn end_event(&mut self, seq: Seq, chunk: &mut Vec<u8>) {
        if let Framing::ServerSentEvents = self.framing {
            chunk.extend_from_slice(b"\n\n");
        }
        self.after = seq;
    }
}

fn encode_event(event: RawEvent) -> Vec<u8> {
    let byte_count = event.get_byte_count();
    let decoded_event = event.decode();
    let mut json = Vec::with_capacity(byte_count);
    serde_json::to_writer(&mut json, &decoded_event).expect("an event has only string keys");
    json
}
