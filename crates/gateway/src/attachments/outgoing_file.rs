//! Reads a file that an agent sends: in chunks, on the blocking pool, and checked for secrets.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use threadbound_core::chat::conversation::MAX_FILE_BYTES;
use threadbound_core::error::{Code, UserError};
use threadbound_core::text::{self, Redactor};
use threadbound_runtime::util::blocking;
use threadbound_store::tables::outbox::blobs::CHUNK_BYTES;

use crate::outbox::blobs::BlobWriter;
use crate::state_dir::create_private_directory;

/// Each chunk is scanned with this much of the previous one, to find a secret that spans both. Linux limits an
/// environment variable to this size.
const SCAN_OVERLAP_BYTES: usize = 128 << 10;

pub(crate) struct OutgoingFile {
    file: File,
    path: PathBuf,
    /// The path as the agent gave it, formatted for an error message.
    display_path: String,
    redactor: Redactor,
    /// The end of the bytes that have been read.
    overlap: Vec<u8>,
    byte_count: usize,
}

impl OutgoingFile {
    /// Opens a regular file under `workspace` and under none of `excluded_paths`, with links followed.
    pub(crate) fn open(
        workspace: &Path,
        requested_path: &str,
        excluded_paths: &[&Path],
        redactor: Redactor,
    ) -> Result<Self, UserError> {
        let display_path = text::format_inline_code(&text::truncate(requested_path, 200));
        // One error for missing and forbidden, so that the rest of the disk cannot be probed.
        let outside_workspace_error = || {
            let cause = format!("{display_path} is not a regular file inside the workspace.");
            UserError::new(
                Code::PolicyRejected,
                cause,
                "Write the file into the working directory, and pass that path.",
            )
        };
        let is_allowed = |path: &PathBuf| {
            path.starts_with(workspace) && !excluded_paths.iter().any(|excluded| path.starts_with(excluded))
        };
        let path = workspace
            .join(requested_path)
            .canonicalize()
            .ok()
            .filter(is_allowed)
            .ok_or_else(outside_workspace_error)?;
        // Opening a named pipe would otherwise block.
        let flags = rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::NOFOLLOW;
        let file = OpenOptions::new().read(true).custom_flags(flags.bits().cast_signed()).open(&path);
        let file = file.map_err(|_| outside_workspace_error())?;
        let opened = file.metadata().map_err(|_| outside_workspace_error())?;
        // A parent directory may have been replaced by a link meanwhile.
        let is_unmoved = path.canonicalize().is_ok_and(|resolved| resolved == path)
            && path
                .symlink_metadata()
                .is_ok_and(|current| (current.dev(), current.ino()) == (opened.dev(), opened.ino()));
        if !opened.is_file() || !is_unmoved {
            return Err(outside_workspace_error());
        }
        let source = Self { file, path, display_path, redactor, overlap: Vec::new(), byte_count: 0 };
        source.check_size(opened.len().try_into().unwrap_or(usize::MAX))?;
        Ok(source)
    }

    /// The canonical path.
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the file to `writer` for delivery, and to `copy_path` for download.
    pub(crate) async fn copy_to(mut self, writer: &mut BlobWriter<'_>, copy_path: PathBuf) -> Result<(), UserError> {
        let directory = copy_path.parent().unwrap_or(&copy_path).to_owned();
        let create_copy = move || create_private_directory(&directory).and_then(|()| NamedTempFile::new_in(&directory));
        let mut copy = blocking::run(create_copy).await.map_err(copy_error)?;
        loop {
            let copy_chunk = move || -> Result<_, UserError> {
                let chunk = self.read_chunk()?;
                copy.write_all(&chunk).map_err(copy_error)?;
                Ok((self, copy, chunk))
            };
            let chunk;
            (self, copy, chunk) = blocking::run(copy_chunk).await?;
            if chunk.is_empty() {
                break;
            }
            writer.append(chunk).await?;
        }
        let persist_copy = move || -> io::Result<()> { copy.persist(copy_path)?.sync_all() };
        blocking::run(persist_copy).await.map_err(copy_error)
    }

    /// Empty at the end of the file.
    fn read_chunk(&mut self) -> Result<Vec<u8>, UserError> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        (&self.file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk).map_err(|error| {
            let cause = format!("{} could not be read: {error}.", self.display_path);
            UserError::new(Code::DeliveryFailed, cause, "Check the file, and send it again.")
        })?;
        // The file may have changed since it was opened.
        self.byte_count += chunk.len();
        self.check_size(self.byte_count)?;
        self.overlap.extend(&chunk);
        let scanned_text = String::from_utf8_lossy(&self.overlap);
        if self.redactor.redact(&scanned_text) != scanned_text {
            return Err(UserError::new(Code::PolicyRejected, "The file contains a secret.", "Send a copy without it."));
        }
        self.overlap.drain(..self.overlap.len().saturating_sub(SCAN_OVERLAP_BYTES));
        Ok(chunk)
    }

    fn check_size(&self, byte_count: usize) -> Result<(), UserError> {
        if (1..=MAX_FILE_BYTES).contains(&byte_count) {
            return Ok(());
        }
        let cause = format!("{} is empty, or larger than {} MiB.", self.display_path, MAX_FILE_BYTES >> 20);
        Err(UserError::new(Code::LimitReached, cause, "Compress or split it, or give the user its path."))
    }
}

fn copy_error(error: io::Error) -> UserError {
    let cause = format!("The file was not sent, because it cannot be copied: {error}.");
    UserError::new(Code::DeliveryFailed, cause, "Ask the operator to check the gateway's disk.")
}
