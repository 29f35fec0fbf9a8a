//! Migrates the snapshots of version 0.1.0, which were trees in the user's repository under `refs/threadbound/`.

use std::fs;
use std::path::Path;

use threadbound_core::error::UserError;

use super::manifest::Manifest;
use super::seed::save_initial_index;
use super::store::SnapshotStore;
use crate::paths::{list_directory, remove_recursively, split_records, to_path};
use crate::repository::Repository;
use crate::runner::Runner;

const REF_PREFIX: &str = "refs/threadbound";
/// Lists every checkout that the session has worked in, the current one last. It marks an unmigrated session.
const CHECKOUTS_FILE: &str = "checkouts";
const OBSOLETE_PATHS: [&str; 9] =
    ["index", "draft-index", "undo.json", "rules", "config", "HEAD", "refs", "info", CHECKOUTS_FILE];
const STAGING_DIRECTORY: &str = ".threadbound-undo";

pub(crate) fn needs_migration(session_directory: &Path) -> bool {
    session_directory.join(CHECKOUTS_FILE).exists()
}

/// Copies the session's snapshots into its store, and only then deletes their refs.
pub(crate) fn migrate_session(runner: &Runner) -> Result<(), UserError> {
    let Ok(checkouts) = fs::read(runner.directory.join(CHECKOUTS_FILE)) else { return Ok(()) };
    let roots: Vec<_> = split_records(&checkouts).map(to_path).collect();
    let session_prefix = format!("{REF_PREFIX}/{}", runner.directory.file_name().unwrap_or_default().display());
    if let Some(root) = roots.last().filter(|root| root.join(".git").exists()) {
        let store = SnapshotStore::locate(Repository::find(runner, root)?);
        store.initialize()?;
        let trees = store.repository.git(&["for-each-ref", "--format=%(objectname)", &session_prefix]).read_text()?;
        store.copy_objects(&trees.lines().collect::<Vec<_>>(), "--revs")?;
        let index = runner.directory.join("index");
        if index.exists() {
            save_initial_index(runner, &index)?;
        }
        remove_recursively(&root.join(STAGING_DIRECTORY))?;
    }

    // A worktree may be gone, but the link to its repository's exclude file still says where the refs are.
    let exclude_file = fs::read_link(runner.directory.join("info/exclude")).unwrap_or_default();
    let common_directory = exclude_file.ancestors().nth(2).filter(|path| path.join("HEAD").exists());
    let locations = roots.into_iter().filter(|root| root.join(".git").exists()).chain(common_directory);
    let repositories: Vec<_> = locations.filter_map(|path| Repository::open(runner, path.to_owned()).ok()).collect();
    for repository in &repositories {
        delete_refs(repository, &session_prefix)?;
    }
    OBSOLETE_PATHS.iter().try_for_each(|name| remove_recursively(&runner.directory.join(name)))?;
    repositories.iter().try_for_each(delete_orphaned_refs)
}

/// Deletes the refs of sessions that have no directory here, such as those that were erased or have moved.
pub(super) fn delete_orphaned_refs(repository: &Repository) -> Result<(), UserError> {
    let names = repository.git(&["for-each-ref", "--format=%(refname)", REF_PREFIX]).read_text()?;
    let mut sessions: Vec<_> = names.lines().filter_map(|name| name.split('/').nth(2)).collect();
    sessions.dedup();
    sessions
        .into_iter()
        .filter(|session| !needs_migration(&repository.runner.directory.with_file_name(session)))
        .try_for_each(|session| delete_refs(repository, &format!("{REF_PREFIX}/{session}")))
}

fn delete_refs(repository: &Repository, prefix: &str) -> Result<(), UserError> {
    let refs = repository.git(&["for-each-ref", "--format=%(objecttype) %(refname)", prefix]).read_text()?;
    // A ref to anything but a tree is not a snapshot.
    let names: Vec<_> = refs.lines().filter_map(|line| line.strip_prefix("tree ")).collect();
    if names.is_empty() {
        return Ok(());
    }
    let directory = repository.common_directory.join(prefix);
    list_directory(&directory)
        .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "lock"))
        .try_for_each(|entry| remove_recursively(&entry.path()))?;
    let commands: String = names.iter().map(|name| format!("delete {name}\n")).collect();
    repository.git(&["update-ref", "--no-deref", "--stdin"]).input(commands).run()?;
    let _ = fs::remove_dir(&directory).and_then(|()| fs::remove_dir(repository.common_directory.join(REF_PREFIX)));
    Ok(())
}

impl SnapshotStore<'_> {
    /// `None` if neither the store nor the user's repository has `tree`.
    pub(super) fn import_tree(&self, tree: &str) -> Result<Option<Manifest>, UserError> {
        if self.git(&["cat-file", "-e", tree]).run().is_err() {
            if self.repository.resolve_revision(tree)?.is_none() {
                return Ok(None);
            }
            self.copy_objects(&[tree], "--revs")?;
        }
        let (mut files, placeholder) = (self.list_tree(tree)?, self.write_placeholder()?);
        for entry in files.values_mut() {
            entry.object.take_if(|object| *object == placeholder);
        }
        Ok(Some(Manifest::from_files(files)))
    }
}
