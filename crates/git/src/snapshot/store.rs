//! The private git directory that holds a session's manifests and file contents.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::SystemTime;

use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::Snapshot;

use super::manifest::{self, Manifest};
use crate::paths::{
    create_private_directory, encode_file_name, list_directory, map_io_error, remove_recursively, write_atomically,
};
use crate::repository::Repository;
use crate::runner::{GitCommand, Runner};

const STORE_DIRECTORY: &str = "store";
/// Holds the root of the checkout that the store describes. It is written last, so it also marks a complete store.
const ROOT_FILE: &str = "root";
const MANIFEST_DIRECTORY: &str = "manifests";
/// A copy of a new worktree's index, which the agent cannot change before the first snapshot has read it.
pub(super) const INITIAL_INDEX: &str = "initial-index";
/// These override the repository's attributes.
const NO_CONVERSION: &[u8] = b"* -text -filter -ident -working-tree-encoding\n";
const STORE_CONFIG: [(&str, &str); 8] = [
    ("core.autocrlf", "false"),
    ("core.compression", "1"),
    ("core.precomposeunicode", "false"),
    ("core.protectntfs", "false"),
    ("core.quotepath", "false"),
    ("core.sharedrepository", "false"),
    ("core.sparsecheckout", "false"),
    ("core.symlinks", "true"),
];
/// What a diff shows for a file with no copy. The trees of version 0.1.0 hold these exact bytes.
const PLACEHOLDER: &[u8] = b"[No copy of this file is kept: it is too large, or cannot be read.]\n";

pub(crate) struct SnapshotStore<'a> {
    pub repository: Repository<'a>,
    pub directory: PathBuf,
}

impl<'a> SnapshotStore<'a> {
    pub(super) fn locate(repository: Repository<'a>) -> Self {
        Self { directory: repository.runner.directory.join(STORE_DIRECTORY), repository }
    }

    pub(super) fn describes_other_checkout(&self) -> bool {
        fs::read(self.directory.join(ROOT_FILE)).is_ok_and(|root| root != self.repository.root.as_os_str().as_bytes())
    }

    /// Returns `false`, and does nothing, if the store exists.
    pub(super) fn initialize(&self) -> Result<bool, UserError> {
        if self.directory.join(ROOT_FILE).exists() {
            return Ok(false);
        }
        self.repository.init_git_directory(&self.directory, "ref: refs/heads/none")?;
        create_private_directory(&self.directory.join(MANIFEST_DIRECTORY))?;
        write_atomically(&self.directory.join("info/attributes"), NO_CONVERSION)?;
        write_atomically(&self.directory.join(ROOT_FILE), self.repository.root.as_os_str().as_bytes())?;
        Ok(true)
    }

    /// Runs with an empty index.
    pub(crate) fn git(&self, arguments: &[&str]) -> GitCommand<'a> {
        self.repository.git_with_directory(&self.directory, arguments).config(&STORE_CONFIG)
    }

    /// Runs in the user's repository, but writes any object to the store: even `ls-files` may write trees.
    pub(crate) fn git_in_repository(&self, arguments: &[&str]) -> GitCommand<'a> {
        let command = self.repository.git(arguments).env("GIT_OBJECT_DIRECTORY", self.directory.join("objects"));
        self.repository.share_objects(command)
    }

    /// Runs with an index that holds only `files`, each a git mode, an object id and a path. Concurrent calls
    /// need different values of `index_name`.
    pub(crate) fn git_with_index<'b>(
        &self,
        index_name: &str,
        files: impl Iterator<Item = (&'b str, &'b str, &'b [u8])>,
        arguments: &[&str],
    ) -> Result<GitCommand<'a>, UserError> {
        let index = self.directory.join(index_name);
        remove_recursively(&index)?;
        remove_recursively(&index.with_extension("lock"))?;
        let input: Vec<u8> = files
            .flat_map(|(mode, object, path)| [format!("{mode} {object}\t").as_bytes(), path, b"\0"].concat())
            .collect();
        self.git(&["update-index", "-z", "--index-info"]).env("GIT_INDEX_FILE", &index).input(input).run()?;
        Ok(self.git(arguments).env("GIT_INDEX_FILE", index))
    }

    pub(crate) fn write_placeholder(&self) -> Result<String, UserError> {
        self.git(&["hash-object", "-w", "--stdin"]).input(PLACEHOLDER).read_text()
    }

    /// Copies objects from the user's repository. `option` says whether `objects` are blobs or roots to traverse.
    pub(super) fn copy_objects(&self, objects: &[&str], option: &str) -> Result<(), UserError> {
        if objects.is_empty() {
            return Ok(());
        }
        let prefix = self.directory.join("objects/pack/pack");
        let command = self.git(&["pack-objects", "--quiet", "--window=0", option]).arg(prefix);
        self.repository.share_objects(command).input(objects.join("\n") + "\n").run()
    }

    pub(crate) fn save(&self, manifest: &Manifest) -> Result<Snapshot, UserError> {
        let snapshot = self.generate_id();
        self.overwrite(&snapshot, manifest).map(|()| snapshot)
    }

    /// An id that no saved snapshot has.
    pub(crate) fn generate_id(&self) -> Snapshot {
        let mut ids = (manifest::convert_system_time(SystemTime::now())..).map(|time| Snapshot(format!("{time:x}")));
        ids.find(|snapshot| !self.get_manifest_path(snapshot).exists()).expect("the range is unbounded")
    }

    pub(crate) fn overwrite(&self, snapshot: &Snapshot, manifest: &Manifest) -> Result<(), UserError> {
        write_atomically(&self.get_manifest_path(snapshot), &manifest::encode(&manifest.header, &manifest.entries))
    }

    /// `None` also for a snapshot of version 0.1.0.
    pub(super) fn read(&self, snapshot: &Snapshot) -> Option<Manifest> {
        let (header, entries) = manifest::decode(&fs::read(self.get_manifest_path(snapshot)).ok()?)?;
        Some(Manifest { header, entries })
    }

    /// Removes every manifest except those of `snapshots`.
    pub(crate) fn retain(&self, snapshots: &[Snapshot]) -> Result<(), UserError> {
        list_directory(&self.directory.join(MANIFEST_DIRECTORY))
            .filter(|entry| !snapshots.iter().any(|snapshot| entry.file_name() == snapshot.0.as_str()))
            .try_for_each(|entry| fs::remove_file(entry.path()))
            .map_err(map_io_error(&self.directory))
    }

    fn get_manifest_path(&self, snapshot: &Snapshot) -> PathBuf {
        self.directory.join(MANIFEST_DIRECTORY).join(encode_file_name(&snapshot.0))
    }
}

/// Removes all of a session's snapshots. Its saved diffs stay.
pub(crate) fn remove_snapshots(runner: &Runner) -> Result<(), UserError> {
    let store = runner.directory.join(STORE_DIRECTORY);
    [store.join(ROOT_FILE), store, runner.directory.join(INITIAL_INDEX)]
        .iter()
        .try_for_each(|path| remove_recursively(path))
}
