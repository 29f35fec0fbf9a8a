//! Stores the files that users send to agents, in one directory per message. A sandboxed agent reads them through
//! hard links in a directory of its session.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};
use threadbound_core::chat::attachment::{self, SavedFile};
use threadbound_core::chat::conversation;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::request::RequestContext;
use threadbound_runtime::util::blocking;

use crate::settings::sandbox::{
    SESSION_ATTACHMENTS_PREFIX, get_attachments_directory, get_session_attachments_directory,
};
use crate::state_dir::create_private_directory;

const RETENTION_PERIOD: Duration = Duration::from_secs(30 * 86_400);

#[derive(Clone)]
pub(crate) struct AttachmentStore(PathBuf);

impl AttachmentStore {
    pub(crate) fn new(data_directory: &Path) -> Self {
        Self(get_attachments_directory(data_directory))
    }

    /// Returns once it is durable. A repeat writes the same path.
    pub(crate) fn save(&self, request_key: &str, number: usize, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
        let path = self.get_directory(request_key).join(format!("{number}-{}", attachment::sanitize_file_name(name)));
        self.write_file(&path, bytes).map(|()| path)
    }

    /// Atomic, and returns once it is durable.
    pub(super) fn write_file(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let directory = path.parent().unwrap_or(&self.0);
        create_private_directory(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        [directory, self.0.as_path()].into_iter().try_for_each(|directory| File::open(directory)?.sync_all())
    }

    /// Where this node keeps `file`, whichever node saved it.
    pub(super) fn get_local_path(&self, file: &SavedFile) -> PathBuf {
        self.0.join(get_relative_path(file))
    }

    /// The directory that the sandbox of `session` exposes. It is erased with the session.
    pub(crate) fn get_session_directory(&self, session: &SessionKey) -> PathBuf {
        get_session_attachments_directory(&self.0, session)
    }

    /// Where a copy of the file that the agent sent under `id` is kept for download.
    pub(crate) fn get_sent_file_path(&self, session: &SessionKey, id: &str) -> PathBuf {
        self.get_session_directory(session).join(format!("sent-{}", attachment::sanitize_file_name(id))).join("content")
    }

    pub(crate) async fn read_sent_file(
        &self,
        session: &SessionKey,
        id: String,
    ) -> Result<conversation::File, UserError> {
        let path = self.get_sent_file_path(session, &id);
        let bytes = blocking::run(move || fs::read(path)).await.map_err(|error| {
            let cause = format!("The session has no such file ({}). A file is kept for 30 days.", error.kind());
            UserError::new(Code::SessionNotFound, cause, "Ask the agent to send it again.")
        })?;
        Ok(conversation::File { name: id, bytes: bytes.into() })
    }

    /// Reads the files of `request`, for another node to [`Self::unpack`].
    pub(crate) async fn pack(&self, request: &RequestContext) -> Result<Vec<conversation::File>, UserError> {
        let mut packed = Vec::new();
        for SavedFile { name, path, .. } in request.attachments().files.clone() {
            packed.push(conversation::File { name, bytes: run_file_transfer(|| fs::read(path)).await?.into() });
        }
        // A repeat of the request fetches them again.
        if !packed.is_empty() {
            self.remove(&request.key.to_string());
        }
        Ok(packed)
    }

    pub(crate) async fn unpack(
        &self,
        request: &mut RequestContext,
        packed: Vec<conversation::File>,
    ) -> Result<(), UserError> {
        let request_key = request.key.to_string();
        let saved = request.attachments_mut().files.iter_mut();
        for (number, (saved, file)) in (1..).zip(saved.zip(packed)) {
            let (files, request_key) = (self.clone(), request_key.clone());
            let path = run_file_transfer(move || files.save(&request_key, number, &file.name, &file.bytes)).await?;
            saved.path = path.display().to_string();
        }
        Ok(())
    }

    pub(crate) fn remove(&self, request_key: &str) {
        let _ = fs::remove_dir_all(self.get_directory(request_key));
    }

    /// Links `files` into the directory that the sandbox of `session` exposes, and updates their paths. Blocks.
    pub(crate) fn share_with_session(&self, session: &SessionKey, files: &mut [SavedFile]) {
        for file in files {
            let link = self.get_session_directory(session).join(get_relative_path(file));
            let result = link.parent().map_or(Ok(()), create_private_directory).and_then(|()| {
                fs::hard_link(&file.path, &link).or_else(|error| match error.kind() {
                    io::ErrorKind::AlreadyExists => Ok(()),
                    _ => fs::copy(&file.path, &link).map(drop),
                })
            });
            match result {
                Ok(()) => file.path = link.display().to_string(),
                Err(error) => {
                    tracing::warn!(%session, file = file.path, %error, "cannot link an attachment into the sandbox")
                }
            }
        }
    }

    pub(crate) fn remove_session(&self, session: &SessionKey) {
        let _ = fs::remove_dir_all(self.get_session_directory(session));
    }

    pub(crate) fn remove_expired(&self) {
        remove_expired_entries(&self.0);
    }

    fn get_directory(&self, request_key: &str) -> PathBuf {
        self.0.join(hex::encode(&Sha256::digest(request_key)[..8]))
    }
}

/// The directory of the file's message, and its name. This is the same on every node.
pub(super) fn get_relative_path(file: &SavedFile) -> &Path {
    let path = Path::new(&file.path);
    path.ancestors().nth(2).and_then(|root| path.strip_prefix(root).ok()).unwrap_or(path)
}

fn remove_expired_entries(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let age = entry.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        if age.is_some_and(|age| age > RETENTION_PERIOD) {
            let _ = fs::remove_dir_all(entry.path());
        } else if entry.file_name().to_string_lossy().starts_with(SESSION_ATTACHMENTS_PREFIX) {
            remove_expired_entries(&entry.path());
        }
    }
}

async fn run_file_transfer<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, UserError> {
    tokio::task::spawn_blocking(work).await.expect("moving a file does not panic").map_err(|error| {
        let cause = format!("A file could not be passed to the session's node: {error}.");
        UserError::new(Code::DeliveryFailed, cause, "Ask the operator to check the gateway's disk.")
    })
}
