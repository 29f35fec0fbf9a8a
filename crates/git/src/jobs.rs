//! The operations of [`Git`](crate::Git) that combine snapshots, diffs and undo. Each runs under the session's lock.

use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::id::RunId;
use threadbound_core::time::Timestamp;
use threadbound_core::workspace::changes::{Changes, Snapshot};

use crate::paths::remove_recursively;
use crate::runner::Runner;
use crate::snapshot::history::Cause;
use crate::snapshot::turn::remove_listings;
use crate::snapshot::{SnapshotStore, legacy, remove_snapshots};
use crate::{diff, undo};

pub(super) fn snapshot_turn_start(
    runner: &Runner,
    cwd: &Path,
    time: Timestamp,
    previous: Option<Snapshot>,
    mut retained: Vec<Snapshot>,
) -> Result<Snapshot, UserError> {
    let store = SnapshotStore::open_or_reset(runner, cwd)?;
    let (previous_manifest, manifest) = store.capture_turn_start(time, previous.as_ref())?;
    let snapshot = store.save(&manifest)?;
    if previous.is_some() {
        store.record_delta(&Cause::Outside(&time.millis().to_string()), &previous_manifest, (&snapshot, &manifest))?;
    }
    retained.extend(previous.into_iter().chain([snapshot.clone()]));
    undo::remove_journal(&store)?;
    store.retain(&retained)?;
    diff::retain_diffs(runner, &retained)?;
    Ok(snapshot)
}

pub(super) fn snapshot_turn_end(
    runner: &Runner,
    cwd: &Path,
    run: &RunId,
    before_id: &Snapshot,
    time: Option<Timestamp>,
) -> Result<(Snapshot, Option<Changes>), UserError> {
    let store = SnapshotStore::open(runner, cwd)?;
    let (before, after) = store.capture_turn_end(before_id, time)?;
    let after_id = store.generate_id();
    let ((), diff) = runner.join(
        || {
            store.overwrite(&after_id, &after)?;
            store.record_delta(&Cause::Turn(run), &before, (&after_id, &after))
        },
        || diff::save_diff(&store, (before_id, &before), (&after_id, &after)),
    )?;
    let changes = diff.map(|diff| diff.changes);
    changes.iter().try_for_each(|changes| diff::mark_turn_diff(runner, changes))?;
    Ok((after_id, changes))
}

pub(super) fn archive_snapshots(
    runner: &Runner,
    cwd: &Path,
    ranges: Vec<(Snapshot, Snapshot)>,
) -> Result<(), UserError> {
    legacy::migrate_session(runner)?;
    for (before, after) in &ranges {
        if let Err(error) = diff::get_diff(runner, cwd, before, after) {
            runner.check_cancelled()?;
            tracing::warn!(%error, "cannot save a closed session's diff");
        }
    }
    diff::retain_diffs(runner, &ranges.into_iter().flat_map(<[Snapshot; 2]>::from).collect::<Vec<_>>())?;
    remove_listings(&runner.directory, Timestamp::from_millis(i64::MAX))?;
    remove_snapshots(runner)
}

pub(super) fn erase_session(runner: &Runner) -> Result<(), UserError> {
    if let Err(error) = legacy::migrate_session(runner) {
        runner.check_cancelled()?;
        tracing::warn!(%error, "cannot delete an erased session's snapshot refs");
    }
    remove_recursively(&runner.directory)
}
