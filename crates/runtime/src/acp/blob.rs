//! Text that a handle holds inline while it is small, and by file name once it is large.
//!
//! The files are in the keeper's directory, and are deleted with it. Like the spool, they are not synced: they are
//! needed only while the agent runs, and the page cache outlives the gateway.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::{fs, io, mem};

use serde::{Deserialize, Serialize};

/// The maximum total size of one handle's inline blobs, not counting those below `MIN_FILE_BYTES`.
const MAX_INLINE_BYTES: usize = 8 << 10;
/// A file reference is about this long itself.
const MIN_FILE_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Blob {
    Inline(String),
    File {
        #[serde(rename = "file")]
        name: String,
        #[serde(rename = "bytes")]
        byte_count: usize,
    },
}

impl Blob {
    pub(crate) fn get_file_name(&self) -> Option<&str> {
        if let Self::File { name, .. } = self { Some(name) } else { None }
    }

    pub(crate) fn get_inline_size(&self) -> usize {
        if let Self::Inline(text) = self { text.len() } else { 0 }
    }
}

/// Without a directory, as under a simulated keeper, every blob stays inline.
#[derive(Clone, Debug, Default)]
pub(crate) struct BlobStore {
    pub(crate) directory: Option<PathBuf>,
}

impl BlobStore {
    /// Blocks if `blob` is a file.
    pub(crate) fn load<'a>(&self, blob: &'a Blob) -> io::Result<Cow<'a, str>> {
        match blob {
            Blob::Inline(text) => Ok(text.into()),
            Blob::File { name, byte_count } => {
                let text = fs::read_to_string(self.directory.as_ref().ok_or(io::ErrorKind::NotFound)?.join(name))?;
                if text.len() == *byte_count { Ok(text.into()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
            }
        }
    }

    /// Moves the largest of `blobs` to files, on the blocking pool, until the rest fit in `MAX_INLINE_BYTES`. One that
    /// cannot be written stays inline. `file_count` numbers the files of this directory.
    pub(crate) async fn spill(&self, mut blobs: Vec<&mut Blob>, file_count: &mut u64) {
        let Some(directory) = self.directory.clone() else { return };
        blobs.retain(|blob| blob.get_inline_size() >= MIN_FILE_BYTES);
        blobs.sort_by_key(|blob| Reverse(blob.get_inline_size()));
        let mut inline_bytes: usize = blobs.iter().map(|blob| blob.get_inline_size()).sum();
        let mut texts = Vec::new();
        for blob in &mut blobs {
            if inline_bytes > MAX_INLINE_BYTES
                && let Blob::Inline(text) = blob
            {
                inline_bytes -= text.len();
                *file_count += 1;
                texts.push((*file_count, mem::take(text)));
            }
        }
        if texts.is_empty() {
            return;
        }
        let write_file = move |(number, text): (u64, String)| {
            // After a failed commit the number is used again, perhaps for other text.
            let mut hasher = DefaultHasher::new();
            text.hash(&mut hasher);
            let name = format!("blob-{number}-{:08x}", hasher.finish() as u32);
            match fs::write(directory.join(&name), &text) {
                Ok(()) => Blob::File { name, byte_count: text.len() },
                Err(error) => {
                    tracing::warn!(directory = %directory.display(), %error, "cannot write a blob; it stays in the handle");
                    Blob::Inline(text)
                }
            }
        };
        let written: Vec<Blob> = crate::util::blocking::run(move || texts.into_iter().map(write_file).collect()).await;
        for (blob, replacement) in blobs.into_iter().zip(written) {
            *blob = replacement;
        }
    }

    /// Blocks. A file that cannot be deleted now is deleted with the directory.
    pub(crate) fn remove(&self, name: &str) {
        if let Some(directory) = &self.directory {
            let _ = fs::remove_file(directory.join(name));
        }
    }
}
