//! Feeds the agent's lines to the protocol, in order, without blocking the async thread.
//!
//! An expensive line is read on the blocking pool, by a copy of the client. The session keeps the original meanwhile, so
//! it can still commit and take commands. If a command changes the original, the line is read again.

use std::collections::VecDeque;
use std::sync::Arc;

use threadbound_core::agent::AgentEvent;
use tokio::task::{JoinHandle, spawn_blocking};

use super::protocol::Protocol;
use super::state::ProcessState;
use crate::acp::blob::BlobStore;
use crate::acp::{Checkpoint, LineBuffer, MAX_LINE_BYTES, Segment};
use crate::util::blocking;

/// Parsing this much takes well under a millisecond.
const MAX_CHEAP_BYTES: usize = 64 << 10;

pub(super) struct Reader<P> {
    buffer: LineBuffer,
    unread: VecDeque<Arc<Segment>>,
    /// Reads the first of `unread`.
    job: Option<JoinHandle<(P, Vec<AgentEvent>)>>,
    is_job_stale: bool,
}

impl<P: Protocol> Reader<P> {
    pub(super) fn new(start: Checkpoint) -> Self {
        Self { buffer: LineBuffer::new(start), unread: VecDeque::new(), job: None, is_job_stale: false }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.unread.extend(self.buffer.push(bytes, MAX_LINE_BYTES).into_iter().map(Arc::new));
    }

    /// Must be called whenever a command changes the client.
    pub(super) fn invalidate_job(&mut self) {
        self.is_job_stale = true;
    }

    /// Reads one expensive line, or all cheap lines up to the next. Returns `None` if there is no line. Cancel-safe.
    pub(super) async fn read(&mut self, process: &mut ProcessState<P>, blobs: &BlobStore) -> Option<Vec<AgentEvent>> {
        let is_offloaded =
            |segment: &Segment, client: &mut P| blobs.directory.is_some() && is_expensive(segment, client);
        let first = self.unread.front()?.clone();
        if self.job.is_some() || is_offloaded(&first, &mut process.client) {
            return Some(self.read_in_background(first, process, blobs).await);
        }
        let mut events = Vec::new();
        while let Some(segment) = self.unread.pop_front_if(|segment| !is_offloaded(segment, &mut process.client)) {
            if let Some(line) = segment.as_line() {
                process.client.read_line(line, blobs, &mut events);
            }
            process.checkpoint = segment.end;
        }
        Some(events)
    }

    async fn read_in_background(
        &mut self,
        segment: Arc<Segment>,
        process: &mut ProcessState<P>,
        blobs: &BlobStore,
    ) -> Vec<AgentEvent> {
        loop {
            let job = self.job.get_or_insert_with(|| {
                self.is_job_stale = false;
                let (mut client, segment, blobs) = (process.client.clone(), segment.clone(), blobs.clone());
                spawn_blocking(move || {
                    let mut events = Vec::new();
                    if let Some(line) = segment.as_line() {
                        client.read_line(line, &blobs, &mut events);
                    }
                    (client, events)
                })
            });
            let (client, events) = blocking::join(job).await;
            self.job = None;
            if !self.is_job_stale {
                (process.client, process.checkpoint) = (client, segment.end);
                self.unread.pop_front();
                return events;
            }
        }
    }
}

/// Whether reading `segment` may parse much text, compute a diff or read a blob's file.
fn is_expensive(segment: &Segment, client: &mut impl Protocol) -> bool {
    if segment.bytes.len() > MAX_CHEAP_BYTES {
        return true;
    }
    let line = String::from_utf8_lossy(&segment.bytes);
    let mut has_large_blob = || {
        let blobs = client.list_blobs();
        blobs.iter().any(|blob| blob.get_file_name().is_some() || blob.get_inline_size() > MAX_CHEAP_BYTES)
    };
    line.contains("request_permission") || (line.contains("toolCallId") && has_large_blob())
}
