//! Moves outgoing files into and out of the store one chunk at a time, so that no file delays another session.

use std::time::Duration;

use threadbound_core::chat::conversation::{File, MAX_FILE_BYTES};
use threadbound_core::delivery::{BlobChunk, OutboxEntry, StoredFile};
use threadbound_core::effects::Write;
use threadbound_core::id::SessionKey;
use threadbound_store::tables::outbox::blobs::{self, CHUNK_BYTES};
use threadbound_store::{Store, StoreError, Tx};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use crate::common::clock::Clock;
use crate::common::retry::retry_forever;

/// The total size of the files that are in memory for upload. Files of one chunk or less are not counted.
const UPLOAD_BUDGET_BYTES: usize = 3 * MAX_FILE_BYTES;
/// Each writer holds about two chunks in memory.
const MAX_WRITERS: usize = 8;
/// A blob whose outbox row was never committed, because of a crash for example, is deleted after this long.
const UNATTACHED_TTL: Duration = Duration::from_secs(15 * 60);

pub(crate) struct Blobs {
    store: Store,
    clock: Clock,
    upload_budget: Semaphore,
    writer_slots: Semaphore,
    /// Held for each chunk that is written or deleted, so that a group commit contains at most one.
    write_lock: Mutex<()>,
    /// Held by the one task that deletes garbage.
    delete_lock: Mutex<()>,
}

/// Its bytes count against the upload budget until it is dropped.
pub(crate) struct LoadedFile<'a> {
    /// `None` if the blob is missing or incomplete.
    pub(crate) file: Option<File>,
    _permit: Option<SemaphorePermit<'a>>,
}

pub(crate) struct BlobWriter<'a> {
    blobs: &'a Blobs,
    session: Option<SessionKey>,
    file: StoredFile,
    _slot: SemaphorePermit<'a>,
}

impl Blobs {
    pub(crate) fn new(store: Store, clock: Clock) -> Self {
        let (upload_budget, writer_slots) = (Semaphore::new(UPLOAD_BUDGET_BYTES), Semaphore::new(MAX_WRITERS));
        Self { store, clock, upload_budget, writer_slots, write_lock: Mutex::default(), delete_lock: Mutex::default() }
    }

    /// Waits until fewer than [`MAX_WRITERS`] blobs are being written.
    pub(crate) async fn create(&self, name: String, session: Option<SessionKey>) -> Result<BlobWriter<'_>, StoreError> {
        let mut id = [0; 16];
        getrandom::fill(&mut id).map_err(|error| StoreError::Failed(format!("no random blob id: {error}")))?;
        let slot = self.writer_slots.acquire().await.expect("the semaphore is never closed");
        let file = StoredFile { name, blob_id: hex::encode(id), byte_count: 0 };
        Ok(BlobWriter { blobs: self, session, file, _slot: slot })
    }

    /// Stores each inline file in `writes` that is larger than a chunk, so that committing `writes` stays quick.
    pub(crate) async fn store_large_files(&self, writes: Vec<Write>) -> Result<Vec<Write>, StoreError> {
        let has_large_file =
            |entry: &OutboxEntry| entry.inline_file().is_some_and(|file| file.bytes.len() > CHUNK_BYTES);
        let mut stored = Vec::with_capacity(writes.len());
        for write in writes {
            match write {
                Write::Outbox(entry) if has_large_file(&entry) => {
                    for entry in entry.split_oversized_file() {
                        stored.push(Write::Outbox(Box::pin(self.store_inline_file(entry)).await?));
                    }
                }
                write => stored.push(write),
            }
        }
        Ok(stored)
    }

    pub(crate) async fn store_inline_file(&self, mut entry: OutboxEntry) -> Result<OutboxEntry, StoreError> {
        let Some(File { name, bytes }) = entry.take_inline_file() else { return Ok(entry) };
        let mut writer = self.create(name, entry.source.as_ref().map(|source| source.session.clone())).await?;
        for chunk in bytes.chunks(CHUNK_BYTES) {
            writer.append(chunk.to_vec()).await?;
        }
        Ok(OutboxEntry { file: Some(writer.finish()), ..entry })
    }

    /// Waits until `stored` fits in the upload budget.
    pub(crate) async fn load(&self, stored: StoredFile) -> LoadedFile<'_> {
        let StoredFile { name, blob_id, byte_count } = stored;
        let mut permit = None;
        if byte_count > CHUNK_BYTES {
            let acquired = self.upload_budget.acquire_many(byte_count.min(UPLOAD_BUDGET_BYTES) as u32).await;
            permit = Some(acquired.expect("the semaphore is never closed"));
        }
        let mut bytes = Vec::with_capacity(byte_count);
        while bytes.len() < byte_count {
            let offset = bytes.len();
            let read = |blob_id: String| self.store.read(move |tx| blobs::read_chunk(tx, &blob_id, offset));
            let chunk = retry_forever(|| read(blob_id.clone())).await;
            if chunk.is_empty() {
                break;
            }
            bytes.extend(chunk);
        }
        let file = (bytes.len() == byte_count).then(|| File { name, bytes: bytes.into() });
        LoadedFile { file, _permit: permit }
    }

    /// Returns once every blob that was garbage at the time of the call is deleted.
    pub(crate) async fn delete_unreferenced(&self) -> Result<(), StoreError> {
        let _exclusive = self.delete_lock.lock().await;
        let now = self.clock.now();
        // A read first, since it needs no sync.
        let mut has_garbage = self.store.read(move |tx| blobs::find_unreferenced(tx, now)).await?.is_some();
        while has_garbage {
            has_garbage = self.write_chunk(move |tx| blobs::delete_unreferenced_chunk(tx, now)).await?;
        }
        Ok(())
    }

    async fn write_chunk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut dyn Tx) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let _exclusive = self.write_lock.lock().await;
        self.store.wait_for_checkpoint().await;
        self.store.write(work).await
    }
}

impl BlobWriter<'_> {
    /// `bytes` should be no longer than [`CHUNK_BYTES`].
    pub(crate) async fn append(&mut self, bytes: Vec<u8>) -> Result<(), StoreError> {
        let (blob_id, session, offset) = (self.file.blob_id.clone(), self.session.clone(), self.file.byte_count);
        self.file.byte_count += bytes.len();
        let chunk = BlobChunk { blob_id, session, offset, bytes };
        let expires_at = self.blobs.clock.now() + UNATTACHED_TTL;
        self.blobs.write_chunk(move |tx| blobs::append(tx, &chunk, Some(expires_at))).await
    }

    pub(crate) fn blob_id(&self) -> &str {
        &self.file.blob_id
    }

    pub(crate) fn finish(self) -> StoredFile {
        self.file
    }

    /// Deletes what was appended.
    pub(crate) async fn discard(self) -> Result<(), StoreError> {
        let Self { blobs, file, .. } = self;
        blobs.store.write(move |tx| blobs::release(tx, &file.blob_id)).await?;
        blobs.delete_unreferenced().await
    }
}
