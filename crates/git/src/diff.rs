//! What differs between two snapshots, as counts and as a patch. Each diff is saved, so it outlasts its snapshots.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::{Changes, NAME_LIMIT, Snapshot};
use threadbound_core::workspace::patch::TRUNCATION_PREFIX;

use crate::paths::{
    append_suffix, create_private_directory, encode_file_name, format_path, list_directory, map_io_error, read_json,
    remove_recursively, split_records, write_json,
};
use crate::runner::{GitCommand, Runner};
use crate::snapshot::SnapshotStore;
use crate::snapshot::manifest::{Entry, Kind, Manifest};

pub const DIFF_LIMIT: usize = 8 << 20;
/// Ends the name of the file that holds the whole of a longer patch.
const PATCH_SUFFIX: &str = ".patch";
/// Ends the name of the empty file that marks a saved diff as that of a turn.
const TURN_SUFFIX: &str = ".turn";
const DIFF_DIRECTORY: &str = "diffs";
/// A session keeps the diffs of its latest turns, up to this many and up to [`MAX_TURN_DIFF_BYTES`].
const MAX_TURN_DIFFS: usize = 1000;
const MAX_TURN_DIFF_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    pub changes: Changes,
    /// A unified diff of at most [`DIFF_LIMIT`] bytes, whose last line names the file with all of a longer one.
    pub patch: String,
}

/// `None` if no file differs.
pub(super) fn get_diff(
    runner: &Runner,
    cwd: &Path,
    before: &Snapshot,
    after: &Snapshot,
) -> Result<Option<Diff>, UserError> {
    if let Some(diff) = read_json(&get_diff_path(runner, before, after)) {
        return Ok(diff);
    }
    let store = SnapshotStore::open(runner, cwd)?;
    save_diff(&store, (before, &store.load(before)?), (after, &store.load(after)?))
}

pub(super) fn save_diff(
    store: &SnapshotStore,
    before: (&Snapshot, &Manifest),
    after: (&Snapshot, &Manifest),
) -> Result<Option<Diff>, UserError> {
    let (runner, diff) = (store.repository.runner, compute_diff(store, before, after)?);
    create_private_directory(&runner.directory.join(DIFF_DIRECTORY))?;
    write_json(&get_diff_path(runner, before.0, after.0), &diff).map(|()| diff)
}

pub(super) fn read_saved_diff(runner: &Runner, before: &Snapshot, after: &Snapshot) -> Option<Diff> {
    read_json(&get_diff_path(runner, before, after))
}

/// Keeps a saved diff for review after its snapshots are removed.
pub(super) fn mark_turn_diff(runner: &Runner, Changes { before, after, .. }: &Changes) -> Result<(), UserError> {
    let path = append_suffix(&get_diff_path(runner, before, after), TURN_SUFFIX);
    std::fs::write(&path, "").map_err(map_io_error(&path))
}

/// Returns the file names of the turns' diffs that are within the limits.
fn list_retained_turn_diffs(directory: &Path) -> BTreeSet<String> {
    let read_marker = |entry: std::fs::DirEntry| {
        let name = entry.file_name().to_str()?.strip_suffix(TURN_SUFFIX)?.to_owned();
        Some((Reverse(entry.metadata().ok()?.modified().ok()?), name))
    };
    let markers: BTreeSet<_> = list_directory(directory).filter_map(read_marker).collect();
    let get_size = |name: &str| directory.join(name).metadata().map_or(0, |metadata| metadata.len());
    let mut byte_count = 0;
    let is_within_limit = |name: &String| {
        byte_count += get_size(name) + get_size(&format!("{name}{PATCH_SUFFIX}"));
        byte_count <= MAX_TURN_DIFF_BYTES
    };
    markers.into_iter().map(|(_, name)| name).take(MAX_TURN_DIFFS).take_while(is_within_limit).collect()
}

/// Removes every saved diff except those of the latest turns, and those between two of `snapshots`.
pub(super) fn retain_diffs(runner: &Runner, snapshots: &[Snapshot]) -> Result<(), UserError> {
    let is_retained = |id: &str| snapshots.iter().any(|snapshot| snapshot.0 == id);
    let directory = runner.directory.join(DIFF_DIRECTORY);
    let turn_diffs = list_retained_turn_diffs(&directory);
    let is_obsolete = |file_name: &str| {
        let name = file_name.trim_end_matches(PATCH_SUFFIX).trim_end_matches(TURN_SUFFIX);
        !turn_diffs.contains(name) && !name.split('.').all(is_retained)
    };
    list_directory(&directory)
        .filter(|entry| is_obsolete(&entry.file_name().to_string_lossy()))
        .try_for_each(|entry| remove_recursively(&entry.path()))
}

fn get_diff_path(runner: &Runner, before: &Snapshot, after: &Snapshot) -> PathBuf {
    let name = format!("{}.{}", encode_file_name(&before.0), encode_file_name(&after.0));
    runner.directory.join(DIFF_DIRECTORY).join(name)
}

fn compute_diff(
    store: &SnapshotStore,
    (before_id, before): (&Snapshot, &Manifest),
    (after_id, after): (&Snapshot, &Manifest),
) -> Result<Option<Diff>, UserError> {
    let mut paths = before.list_differences(after);
    paths.retain(|path| get_file(before, path).or(get_file(after, path)).is_some());
    if paths.is_empty() {
        return Ok(None);
    }
    let has_uncopied_file =
        |manifest| paths.iter().any(|path| get_file(manifest, path).is_some_and(Entry::is_uncopied_file));
    let needs_placeholder = has_uncopied_file(before) || has_uncopied_file(after);
    let placeholder = if needs_placeholder { store.write_placeholder()? } else { String::new() };
    let write_tree = |index_name: &str, manifest: &Manifest| {
        let files = paths.iter().filter_map(|&path| {
            let entry = get_file(manifest, path)?;
            Some((entry.get_git_mode(), entry.object.as_deref().unwrap_or(&placeholder), path))
        });
        store.git_with_index(index_name, files, &["write-tree"])?.read_text()
    };
    let runner = store.repository.runner;
    let (old_tree, new_tree) = runner.join(|| write_tree("old-index", before), || write_tree("new-index", after))?;
    let options = ["diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv"];
    let diff_trees = |format: &[&str]| store.git(&[&options[..], format, &[&old_tree, &new_tree]].concat());
    let (line_counts, patch_bytes) = runner.join(
        || diff_trees(&["--numstat", "-z"]).read_bytes(),
        || diff_trees(&["--patch"]).read_prefix(DIFF_LIMIT + 1),
    )?;

    let mut changes = Changes {
        before: before_id.clone(),
        after: after_id.clone(),
        files: paths.len(),
        added: 0,
        removed: 0,
        paths: paths.iter().take(NAME_LIMIT).map(|path| format_path(path)).collect(),
    };
    add_line_counts(&mut changes, &line_counts);

    let mut patch: String = paths.iter().filter_map(|path| format_mode_change(path, before, after)).collect();
    patch.push_str(&String::from_utf8_lossy(&patch_bytes));
    limit_diff(runner, Diff { changes, patch }, diff_trees(&["--patch"])).map(Some)
}

/// `line_counts` is the output of `--numstat -z`.
pub(super) fn add_line_counts(changes: &mut Changes, line_counts: &[u8]) {
    for record in split_records(line_counts) {
        // A binary file has dashes for counts.
        let mut counts = record.split(|&byte| byte == b'\t').map(|digits| format_path(digits).parse().unwrap_or(0u64));
        changes.added += counts.next().unwrap_or(0);
        changes.removed += counts.next().unwrap_or(0);
    }
}

/// Truncates a patch that exceeds [`DIFF_LIMIT`], and has `patch_command` write all of it to a file.
pub(super) fn limit_diff(runner: &Runner, mut diff: Diff, patch_command: GitCommand) -> Result<Diff, UserError> {
    let Diff { changes, patch } = &mut diff;
    if patch.len() > DIFF_LIMIT {
        let path = format!("{}{PATCH_SUFFIX}", get_diff_path(runner, &changes.before, &changes.after).display());
        create_private_directory(&runner.directory.join(DIFF_DIRECTORY))?;
        patch_command.arg(format!("--output={path}")).run()?;
        let notice =
            format!("{TRUNCATION_PREFIX}{} MiB. All of it is on the gateway's host, in {path}]\n", DIFF_LIMIT >> 20);
        let last_break = patch.as_bytes()[..DIFF_LIMIT - notice.len()].iter().rposition(|&byte| byte == b'\n');
        patch.truncate(last_break.map_or(0, |index| index + 1));
        patch.push_str(&notice);
    }
    Ok(diff)
}

fn get_file<'a>(manifest: &'a Manifest, path: &[u8]) -> Option<&'a Entry> {
    manifest.get_entry(path).filter(|entry| entry.is_file())
}

/// Git's patch format shows only a change of the executable bit.
fn format_mode_change(path: &[u8], before: &Manifest, after: &Manifest) -> Option<String> {
    let get_mode = |manifest: &Manifest| {
        manifest
            .get_entry(path)
            .filter(|entry| entry.kind == Kind::File && entry.has_exact_mode())
            .map(|entry| entry.mode)
    };
    let (old_mode, new_mode) = (get_mode(before)?, get_mode(after)?);
    let changed_bits = old_mode ^ new_mode;
    let is_shown_by_git = changed_bits & 0o100 != 0 && changed_bits & !0o111 == 0;
    (changed_bits != 0 && !is_shown_by_git)
        .then(|| format!("mode change {old_mode:04o} => {new_mode:04o} {:?}\n", format_path(path)))
}
