//! Reverts everything that turns and undos have changed since a turn, as one undo. Other changes are kept, and one that
//! touches the same file refuses the rewind.

use std::collections::BTreeSet;

use threadbound_core::error::UserError;
use threadbound_core::workspace::changes::{Changes, Snapshot, UndoReport, UndoRequest};
use threadbound_core::workspace::history::RewindRequest;

use crate::snapshot::SnapshotStore;
use crate::snapshot::history::Delta;
use crate::snapshot::manifest::{Entry, Manifest, is_same_state};
use crate::undo::rejection::{Rejection, build_no_changes_error};
use crate::undo::undo_changes;

/// Returns `None` if no file needs to change.
pub(super) fn rewind_files(store: &SnapshotStore, request: RewindRequest) -> Result<Option<UndoReport>, UserError> {
    let RewindRequest { run, requested_at, base_commit } = request;
    let [before, after] = ["before", "after"].map(|side| Snapshot(format!("rewind-{}-{side}", requested_at.millis())));
    // A repeat must not plan again, since the history may have this rewind's own delta by now.
    if store.load(&before).is_err() {
        let (latest, mut deltas) = store.load_history(&run)?;
        deltas.remove(0);
        deltas.retain(|delta| !delta.is_outside);
        let Some((before_state, after_state)) = merge_deltas(latest, &deltas)? else { return Ok(None) };
        store.overwrite(&after, &after_state)?;
        store.overwrite(&before, &before_state)?;
    }
    let changes = Changes { before, after, files: 0, added: 0, removed: 0, paths: Vec::new() };
    match undo_changes(store, &UndoRequest { changes, base_commit, turn_started_at: None, is_redo: false }) {
        Err(error) if error == build_no_changes_error(false) => Ok(None),
        result => result.map(Some),
    }
}

/// Returns the states before and after one turn that has the effect of all `deltas`. `None` if there are none.
fn merge_deltas(latest: Manifest, deltas: &[Delta]) -> Result<Option<(Manifest, Manifest)>, UserError> {
    let Some(first) = deltas.first() else { return Ok(None) };
    let mut before = Manifest { header: first.before.header.clone(), entries: latest.entries.clone() };
    before.entries.retain(|_, entry| !entry.is_excluded());
    before.entries.extend(first.before.entries.clone());
    let (mut after, mut changed_paths, mut conflicts) = (latest, BTreeSet::new(), Vec::new());
    after.header.uncertain_paths.clear();
    for delta in deltas {
        for (path, old_entry) in delta.list_old_entries() {
            let (expected, found) = (after.get_entry(path), delta.before.get_entry(path));
            if changed_paths.insert(path) {
                before.entries.insert(path.clone(), old_entry.clone());
            } else if !is_same_state(expected, found) && [expected, found].into_iter().flatten().any(Entry::is_file) {
                conflicts.push(path.as_slice());
            }
            after.entries.insert(path.clone(), delta.after.get_entry(path).cloned().unwrap_or(Entry::ABSENT));
            if [&delta.before, &delta.after].iter().any(|state| state.header.uncertain_paths.contains(path)) {
                after.header.uncertain_paths.insert(path.clone());
            }
        }
    }
    Rejection::ChangedBetweenTurns.check_paths(conflicts, false)?;
    Ok(Some((before, after)))
}
