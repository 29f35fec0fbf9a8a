//! The read-only view of the disk from which a policy is computed, and path resolution on it.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    Directory,
    File,
    Link(PathBuf),
}

/// No method follows a symlink in the last component of `path`.
pub trait FileSystem {
    fn inspect(&self, path: &Path) -> Option<Entry>;

    fn list_directory(&self, path: &Path) -> Vec<(String, Entry)>;

    /// Returns up to `max_bytes` from the start of a regular file.
    fn read_text(&self, path: &Path, max_bytes: usize) -> Option<String>;
}

pub(super) struct ResolvedPath {
    /// It contains no symlink.
    pub path: PathBuf,
    /// `None` if `path` does not exist.
    pub entry: Option<Entry>,
    /// The location and the target of each symlink that was followed.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// Returns `None` for a relative path or a symlink loop.
pub(super) fn resolve_path(file_system: &dyn FileSystem, path: &Path) -> Option<ResolvedPath> {
    let to_stack = |path: &Path| {
        let components = path.components().rev().filter(|component| *component != Component::CurDir);
        components.map(|component| component.as_os_str().to_owned()).collect::<Vec<OsString>>()
    };
    let mut pending = path.is_absolute().then(|| to_stack(path))?;
    let mut resolved = ResolvedPath { path: "/".into(), entry: None, links: Vec::new() };
    while let Some(name) = pending.pop() {
        if name == ".." {
            resolved.path.pop();
        } else {
            resolved.path.push(name);
        }
        resolved.entry = file_system.inspect(&resolved.path);
        if let Some(Entry::Link(target)) = &resolved.entry {
            if resolved.links.len() == MAX_LINKS {
                return None;
            }
            pending.extend(to_stack(target));
            resolved.links.push((resolved.path.clone(), target.clone()));
            resolved.path.pop();
        }
    }
    Some(resolved)
}
