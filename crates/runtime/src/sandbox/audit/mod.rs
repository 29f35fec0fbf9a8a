//! Detects the writes that no mechanism can deny, and that take effect outside the sandbox: a new settings file, a new
//! `.git/commondir`, a moved branch, and under Landlock a changed hook or setting. Every function blocks.

mod branches;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use threadbound_core::sandbox::Policy;
use threadbound_core::text;

/// In the keeper's directory, which the agent cannot access.
const BASELINE_FILE: &str = "audit.json";
/// In a repository's own git directory, this file makes git read another directory's config and hooks.
const REDIRECT_FILE: &str = "commondir";
const QUARANTINE_EXTENSION: &str = "quarantined";
/// Bounds the entries of a directory that are compared.
const MAX_ENTRIES: usize = 1000;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The state that users know about.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Baseline {
    /// Each audited path's fingerprint, or `None` if it is missing.
    files: BTreeMap<PathBuf, Option<u64>>,
    repository: Option<PathBuf>,
    branch_tips: branches::Tips,
}

impl Baseline {
    pub(super) fn capture(policy: &Policy) -> Self {
        let paths = policy.audited_paths.iter().filter(|path| path.to_str().is_some());
        let repository = policy.audited_repository.clone().filter(|path| path.to_str().is_some());
        Self {
            files: paths.map(|path| (path.clone(), compute_fingerprint(&get_reported_path(path)))).collect(),
            branch_tips: repository.as_deref().map(branches::read_tips).unwrap_or_default(),
            repository,
        }
    }

    /// Returns `None` if the keeper's agent has no sandbox.
    pub(crate) fn load(keeper_directory: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(keeper_directory.join(BASELINE_FILE)).ok()?).ok()
    }

    pub(crate) fn save(&self, keeper_directory: &Path) -> io::Result<()> {
        let file = tempfile::NamedTempFile::new_in(keeper_directory)?;
        fs::write(file.path(), serde_json::to_vec(self)?)?;
        file.persist(keeper_directory.join(BASELINE_FILE)).map(drop).map_err(|error| error.error)
    }

    /// Updates the baseline, and returns one notice for each change.
    pub(crate) fn audit(&mut self) -> Vec<String> {
        let mut notices = Vec::new();
        for (path, fingerprint) in &mut self.files {
            let is_redirect = path.ends_with(REDIRECT_FILE);
            if is_redirect && let Err(error) = quarantine_redirect(path) {
                let path = format_path(path);
                notices.push(format!("{path} redirects git's config and cannot be renamed: {error}. Delete it."));
            }
            let reported_path = get_reported_path(path);
            let previous = std::mem::replace(fingerprint, compute_fingerprint(&reported_path));
            if fingerprint.is_none() || *fingerprint == previous {
                continue;
            }
            let (path, verb) = (format_path(path), if previous.is_some() { "changed" } else { "created" });
            notices.push(match is_redirect {
                true => format!(
                    "{path} was created while the agent ran. It would make git load another directory's config and \
                     hooks, so it was renamed to {}.",
                    format_path(&reported_path)
                ),
                false => format!(
                    "{path} was {verb} while the agent ran. It can run commands outside the sandbox. If you did not \
                     request that change, review it before you run git or an agent yourself."
                ),
            });
        }
        if let Some(repository) = &self.repository {
            notices.extend(branches::audit_branches(repository, &mut self.branch_tips));
        }
        notices
    }
}

/// A redirect is reported by its quarantined copy, so that a crash after the rename does not lose the notice.
fn get_reported_path(path: &Path) -> PathBuf {
    if path.ends_with(REDIRECT_FILE) { path.with_extension(QUARANTINE_EXTENSION) } else { path.into() }
}

/// Follows no symlink, which could lead to the valid file of a worktree.
fn quarantine_redirect(path: &Path) -> io::Result<()> {
    let is_canonical = |directory: &Path| directory.canonicalize().is_ok_and(|canonical| canonical == directory);
    if path.symlink_metadata().is_err() || !path.parent().is_some_and(is_canonical) {
        return Ok(());
    }
    fs::rename(path, get_reported_path(path))
}

/// A regular file is compared by content, since git often rewrites its config unchanged. Anything else is compared by the
/// change times of itself, its target and its direct entries, which a process cannot set.
fn compute_fingerprint(path: &Path) -> Option<u64> {
    let (own, mut hasher) = (path.symlink_metadata().ok()?, DefaultHasher::new());
    if let Some(file) = branches::open_regular_file(path).filter(|_| own.len() <= MAX_FILE_BYTES) {
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
        (own.mode(), bytes).hash(&mut hasher);
    } else {
        let entries = fs::read_dir(path).into_iter().flatten().flatten().take(MAX_ENTRIES);
        let all = entries.filter_map(|entry| entry.metadata().ok()).chain(path.metadata()).chain([own]);
        all.map(|metadata| (metadata.ctime(), metadata.ctime_nsec())).max().hash(&mut hasher);
    }
    Some(hasher.finish())
}

fn format_path(path: &Path) -> String {
    text::format_inline_code(&text::truncate(&path.to_string_lossy(), 300))
}
