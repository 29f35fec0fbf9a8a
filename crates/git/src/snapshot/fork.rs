//! Gives a new worktree the commit and the files that another session had. Both steps use that session's store.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::workspace::changes::NameList;
use threadbound_core::workspace::history::ForkRequest;

use super::manifest::{self, Entry, Kind, Manifest};
use super::store::SnapshotStore;
use crate::paths::{
    create_private_directory, encode_file_name, format_path, list_ancestors, map_io_error, read_metadata, split_once,
    split_records, to_path, write_atomically,
};

const FORK_DIRECTORY: &str = "forks";

impl SnapshotStore<'_> {
    /// Saves the state that the session `fork` gets, and creates its branch.
    pub(crate) fn create_fork_branch(&self, fork: &SessionKey, request: &ForkRequest) -> Result<(), UserError> {
        if self.read_fork_state(fork).is_err() {
            let state = self.build_state(request.run.as_ref())?;
            create_private_directory(&self.directory.join(FORK_DIRECTORY))?;
            write_atomically(&self.get_fork_path(fork), &manifest::encode(&state.header, &state.entries))?;
        }
        let (state, branch) = (self.read_fork_state(fork)?, &request.worktree.branch);
        let reference = format!("refs/heads/{branch}");
        self.repository.remove_ref_lock(&reference);
        if self.repository.resolve_revision(&reference)?.is_some() {
            return Ok(());
        }
        self.repository.git(&["branch", "--no-track", "--", branch, get_commit(&state, request)]).run()
    }

    /// Turns the new worktree's files into the saved state. Returns the paths of which the snapshot has no copy.
    pub(crate) fn copy_fork_files(&self, fork: &SessionKey, request: &ForkRequest) -> Result<NameList, UserError> {
        let (state, root) = (self.read_fork_state(fork)?, Path::new(&request.worktree.path));
        let tree_query = ["ls-tree", "-r", "-z", "--full-tree", get_commit(&state, request)];
        let tree = self.repository.git(&tree_query).read_bytes()?;
        let committed: BTreeMap<_, _> = split_records(&tree).filter_map(parse_tree_record).collect();
        for &path in committed.keys() {
            if !state.is_excluded(path) && !state.get_entry(path).is_some_and(Entry::is_file) {
                remove_file(root, path)?;
            }
        }

        let files = || state.entries.iter().filter(|(_, entry)| entry.is_file());
        let changed_files: Vec<_> = files()
            .filter(|(path, entry)| {
                let is_same = |old: &Entry| (old.get_git_mode(), &old.object) == (entry.get_git_mode(), &entry.object);
                entry.object.is_some() && !committed.get(path.as_slice()).is_some_and(is_same)
            })
            .collect();
        let index = changed_files
            .iter()
            .filter_map(|(path, entry)| Some((entry.get_git_mode(), entry.object.as_deref()?, path.as_slice())));
        let prefix = [b"--prefix=", root.as_os_str().as_bytes(), b"/"].concat();
        self.git_with_index("fork-index", index, &["checkout-index", "--all", "--force"])?
            .arg(to_path(&prefix))
            .run()?;
        for (path, entry) in changed_files {
            // Git records only the executable bit, and a private file must stay private.
            let is_regular_file = read_metadata(root, path).is_some_and(|metadata| metadata.is_file());
            if entry.kind == Kind::File && entry.has_exact_mode() && is_regular_file {
                let path = root.join(to_path(path));
                fs::set_permissions(&path, Permissions::from_mode(entry.mode)).map_err(map_io_error(&path))?;
            }
        }
        // Git has no empty directories. A parent comes before its children.
        for (path, _) in state.entries.iter().filter(|(_, entry)| entry.is_directory()) {
            let is_directory = |path: &[u8]| read_metadata(root, path).is_some_and(|metadata| metadata.is_dir());
            if read_metadata(root, path).is_none() && list_ancestors(path).next().is_none_or(is_directory) {
                let directory = root.join(to_path(path));
                fs::create_dir(&directory).map_err(map_io_error(&directory))?;
            }
        }
        Ok(files().filter(|(_, entry)| entry.is_uncopied_file()).map(|(path, _)| format_path(path)).collect())
    }

    /// The state after `run`, or else the current one.
    fn build_state(&self, run: Option<&RunId>) -> Result<Manifest, UserError> {
        let Some(run) = run else { return self.capture(&self.read_latest().unwrap_or_default(), &[]) };
        let (mut state, deltas) = self.load_history(run)?;
        for delta in deltas[1..].iter().rev() {
            state.entries.extend(delta.list_old_entries().map(|(path, entry)| (path.clone(), entry.clone())));
        }
        state.header.head_commit.clone_from(&deltas[0].after.header.head_commit);
        Ok(state)
    }

    fn read_fork_state(&self, fork: &SessionKey) -> Result<Manifest, UserError> {
        let state = fs::read(self.get_fork_path(fork)).ok().and_then(|bytes| manifest::decode(&bytes));
        state.map(|(header, entries)| Manifest { header, entries }).ok_or_else(|| {
            let cause = "The original session's snapshots were removed before its files were copied.";
            UserError::new(Code::SessionInitFailed, cause, "Reopen that session, and fork it again.")
        })
    }

    fn get_fork_path(&self, fork: &SessionKey) -> PathBuf {
        self.directory.join(FORK_DIRECTORY).join(encode_file_name(fork.as_str()))
    }
}

fn get_commit<'a>(state: &'a Manifest, request: &'a ForkRequest) -> &'a str {
    state.header.head_commit.as_ref().unwrap_or(&request.worktree.base)
}

/// `record` is `MODE TYPE OBJECT<tab>PATH`. Returns `None` for a submodule.
fn parse_tree_record(record: &[u8]) -> Option<(&[u8], Entry)> {
    let (fields, path) = split_once(record, b'\t')?;
    let mut fields = str::from_utf8(fields).ok()?.split(' ');
    Some((path, Entry::from_git_mode(fields.next()?, fields.nth(1)?)?))
}

/// Also removes the directories that this leaves empty.
fn remove_file(root: &Path, path: &[u8]) -> Result<(), UserError> {
    if read_metadata(root, path).is_some_and(|metadata| !metadata.is_dir()) {
        let file = root.join(to_path(path));
        fs::remove_file(&file).map_err(map_io_error(&file))?;
        let _ = list_ancestors(path).try_for_each(|directory| fs::remove_dir(root.join(to_path(directory))));
    }
    Ok(())
}
