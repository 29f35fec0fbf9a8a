//! Keeps a prompt's files in the store while its session's node is offline, and writes them on that node when the prompt
//! runs.

use threadbound_core::chat::attachment::SavedFile;
use threadbound_core::delivery::BlobChunk;
use threadbound_core::error::UserError;
use threadbound_core::id::SessionKey;
use threadbound_core::request::RequestContext;
use threadbound_core::time::Timestamp;
use threadbound_runtime::util::blocking;
use threadbound_store::Store;
use threadbound_store::tables::outbox::blobs::{self, CHUNK_BYTES};

use super::storage::{AttachmentStore, get_relative_path};
use crate::common::retry::retry_forever;

/// Such a blob is kept until it is released, or its session is erased.
const NO_EXPIRY: Option<Timestamp> = Some(Timestamp::from_millis(i64::MAX));

/// Moves the files of `request` from this node to the store.
pub(crate) async fn store_files(
    store: &Store,
    attachments: &AttachmentStore,
    session: &SessionKey,
    request: &RequestContext,
) -> Result<(), UserError> {
    for (saved, file) in request.attachments().files.iter().zip(attachments.pack(request).await?) {
        for offset in (0..file.bytes.len()).step_by(CHUNK_BYTES) {
            let bytes = file.bytes[offset..file.bytes.len().min(offset + CHUNK_BYTES)].to_vec();
            let chunk = BlobChunk { blob_id: format_blob_id(saved), session: Some(session.clone()), offset, bytes };
            store.write(move |tx| blobs::append(tx, &chunk, NO_EXPIRY)).await?;
        }
    }
    Ok(())
}

/// Points each of `files` at this node's copy, which is first written from the store if it is missing. Safe to repeat.
pub(crate) async fn restore_files(store: &Store, attachments: &AttachmentStore, files: &mut [SavedFile]) {
    for file in files {
        let path = attachments.get_local_path(file);
        let checked_path = path.clone();
        if !blocking::run(move || checked_path.exists()).await {
            let (blob_id, attachments, path) = (format_blob_id(file), attachments.clone(), path.clone());
            let bytes = read_blob(store, &blob_id).await;
            if bytes.is_empty() {
                continue;
            }
            if let Err(error) = blocking::run(move || attachments.write_file(&path, &bytes)).await {
                tracing::warn!(file = file.path, %error, "cannot write an attachment from the store");
                continue;
            }
            // Otherwise it is deleted with the session.
            let _ = store.write(move |tx| blobs::release(tx, &blob_id)).await;
        }
        file.path = path.display().to_string();
    }
}

async fn read_blob(store: &Store, blob_id: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    loop {
        let offset = bytes.len();
        let read = |blob_id: String| store.read(move |tx| blobs::read_chunk(tx, &blob_id, offset));
        let chunk = retry_forever(|| read(blob_id.to_owned())).await;
        if chunk.is_empty() {
            return bytes;
        }
        bytes.extend(chunk);
    }
}

fn format_blob_id(file: &SavedFile) -> String {
    format!("attachment/{}", get_relative_path(file).display())
}
