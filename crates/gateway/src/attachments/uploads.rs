//! Files that an API client uploads before the prompt that refers to them. They wait in the store, so that the two
//! requests may reach different nodes.

use std::sync::Arc;

use derive_new::new;
use serde::{Deserialize, Serialize};
use threadbound_core::chat::attachment::{
    ContentKind, MAX_ATTACHMENTS, PromptAttachments, SavedFile, detect_content_kind, sanitize_file_name,
};
use threadbound_core::chat::conversation::Attachment;
use threadbound_core::delivery::StoredFile;
use threadbound_core::error::{Code, UserError};
use threadbound_core::request::IdempotencyKey;
use threadbound_core::text;
use threadbound_runtime::util::blocking;
use threadbound_store::Store;
use threadbound_store::tables::outbox::blobs::{self, CHUNK_BYTES};
use utoipa::ToSchema;

use super::storage::AttachmentStore;
use crate::common::clock::Clock;
use crate::outbox::blobs::Blobs;

const MAX_QUOTED_NAME_UNITS: usize = 80;

/// The response of `POST /v1/files`, and an element of a prompt's `files`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UploadedFile {
    pub id: String,
    /// The file name that the agent sees.
    pub name: String,
}

#[derive(new)]
pub(crate) struct Uploads {
    store: Store,
    clock: Clock,
    blobs: Arc<Blobs>,
    attachments: AttachmentStore,
}

impl Uploads {
    pub(crate) async fn store_file(&self, name: String, bytes: &[u8]) -> Result<UploadedFile, UserError> {
        let mut writer = self.blobs.create(name, None).await?;
        for chunk in bytes.chunks(CHUNK_BYTES) {
            writer.append(chunk.to_vec()).await?;
        }
        let StoredFile { name, blob_id, .. } = writer.finish();
        Ok(UploadedFile { id: blob_id, name })
    }

    /// Converts `files` as those of a chat message are: short text is quoted, and anything else is saved on this node.
    pub(crate) async fn build_attachments(
        &self,
        request_key: &IdempotencyKey,
        files: &[UploadedFile],
    ) -> Result<PromptAttachments, UserError> {
        if files.len() > MAX_ATTACHMENTS {
            let cause = format!("The prompt has {} files, and the limit is {MAX_ATTACHMENTS}.", files.len());
            return Err(UserError::new(Code::LimitReached, cause, "Send the remaining files in another prompt."));
        }
        let mut prompt_attachments = PromptAttachments::default();
        for (number, file) in (1..).zip(files) {
            let (bytes, name) = (self.read_file(file).await?, file.name.clone());
            let attachment =
                Attachment { name, media_type: None, size: None, is_voice_note: false, source: String::new() };
            let image = match detect_content_kind(&attachment, &bytes)? {
                ContentKind::Text(text) => {
                    prompt_attachments.append_text_file(&file.name, text);
                    continue;
                }
                ContentKind::Image(media_type) => Some(media_type.to_owned()),
                ContentKind::Other => None,
            };
            let (attachments, key) = (self.attachments.clone(), request_key.to_string());
            let saved_path = blocking::run(move || attachments.save(&key, number, &attachment.name, &bytes)).await;
            let path = saved_path.map_err(|error| {
                let cause = format!("{} cannot be saved: {error}. The prompt was not run.", quote_name(file));
                UserError::new(Code::DeliveryFailed, cause, "Ask the operator to check the gateway's disk.")
            })?;
            let (name, path) = (sanitize_file_name(&file.name), path.display().to_string());
            prompt_attachments.files.push(SavedFile { name, path, image });
        }
        Ok(prompt_attachments)
    }

    /// Call this once a prompt with `files` is committed. If it fails, they are deleted when they expire.
    pub(crate) async fn release_files(&self, files: Vec<UploadedFile>) {
        let _ = self.store.write(move |tx| files.iter().try_for_each(|file| blobs::release(tx, &file.id))).await;
    }

    async fn read_file(&self, file: &UploadedFile) -> Result<Vec<u8>, UserError> {
        let not_found_error = || {
            let cause = format!("The upload of {} has expired, was already used, or does not exist.", quote_name(file));
            UserError::new(Code::InvalidCommand, cause, "Upload the file again, and resend the prompt.")
        };
        let (blob_id, now) = (file.id.clone(), self.clock.now());
        let byte_count = self.store.read(move |tx| blobs::find_upload_size(tx, &blob_id, now)).await?;
        let byte_count = byte_count.ok_or_else(not_found_error)?;
        let stored_file = StoredFile { name: file.name.clone(), blob_id: file.id.clone(), byte_count };
        let loaded_file = self.blobs.load(stored_file).await;
        loaded_file.file.map(|file| file.bytes.into()).ok_or_else(not_found_error)
    }
}

fn quote_name(file: &UploadedFile) -> String {
    text::format_inline_code(&text::truncate(&file.name, MAX_QUOTED_NAME_UNITS))
}
