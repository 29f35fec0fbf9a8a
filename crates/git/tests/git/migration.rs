//! Sessions whose snapshots version 0.1.0 stored in the user's repository.

use threadbound_core::workspace::changes::{Changes, Snapshot, UndoRequest};

use crate::fixture::{Fixture, SESSION_NAME};

/// Writes the files, the objects and the ref that version 0.1.0 wrote for a snapshot.
fn take_legacy_snapshot(fixture: &Fixture) -> Snapshot {
    let tree = fixture.run(&format!(
        r#"state=~/state/{SESSION_NAME}; mkdir -p $state/info $state/refs; rm -f $state/initial-index
        printf '%s\0' "$PWD" > $state/checkouts; ln -sf ~/shop/.git/info/exclude $state/info/exclude
        export GIT_INDEX_FILE=$state/index; git add -A; tree=$(git write-tree)
        git update-ref refs/threadbound/{SESSION_NAME}/$tree $tree; echo $tree"#
    ));
    Snapshot(tree.trim().into())
}

const LIST_LEGACY_REFS: &str = "git -C ~/shop for-each-ref --format='%(refname:rstrip=-3)' refs/threadbound | uniq";

#[tokio::test]
async fn migration_deletes_the_refs_and_diff_undo_and_redo_keep_working() {
    let fixture = Fixture::new().enter_worktree().await;
    fixture.run("echo user > notes; chmod 600 notes; echo secret > .env; mkdir empty");
    let (original_files, before) = (fixture.read_files(), take_legacy_snapshot(&fixture));
    let turn_started_at = Some(fixture.read_clock());
    fixture.run("echo agent >> notes; echo agent > new; mv b renamed");
    let (final_files, after) = (fixture.read_files(), take_legacy_snapshot(&fixture));

    assert_eq!(fixture.git.list_sessions().await, [(fixture.session.clone(), true)]);
    fixture.git.migrate_session(&fixture.session).await.unwrap();
    assert_eq!(fixture.run(&format!("git gc -q --prune=now; {LIST_LEGACY_REFS}")), "");

    let diff = fixture.git.get_diff(&fixture.session, &fixture.checkout, &before, &after).await.unwrap().unwrap();
    assert!(diff.patch.contains(" user\n+agent\n"));
    let request = UndoRequest { turn_started_at, ..fixture.build_undo_request(&diff.changes) };
    let report = fixture.git.undo(&fixture.session, &fixture.checkout, request).await.unwrap();
    assert_eq!((fixture.read_files(), report.kept_paths.total_count), (original_files, 0));
    fixture.undo(&report.changes).await;
    assert_eq!(fixture.read_files(), final_files);
}

#[tokio::test]
async fn a_turn_that_spans_the_upgrade_and_the_next_one_get_their_changes() {
    let fixture = Fixture::new().enter_worktree().await;
    fixture.run("echo user > notes");
    let before = take_legacy_snapshot(&fixture);
    fixture.run("echo agent > b");
    let Changes { paths, .. } = fixture.end_turn(&before).await.unwrap();
    assert_eq!(paths, ["b"]);

    let fixture = Fixture::new().enter_worktree().await;
    fixture.run("echo user > notes");
    fixture.last_snapshot.replace(Some(take_legacy_snapshot(&fixture)));
    fixture.undo(&fixture.run_fast_turn("echo agent > notes").await).await;
    assert_eq!(fixture.run(&format!("cat notes; {LIST_LEGACY_REFS}")), "user\n");
}

#[tokio::test]
async fn orphaned_refs_are_deleted_and_unmigrated_refs_are_kept() {
    let fixture = Fixture::new().enter_worktree().await;
    take_legacy_snapshot(&fixture);
    fixture.run(
        "for session in erased unmigrated; do git update-ref refs/threadbound/$session/tree HEAD:; done
        mkdir ~/state/unmigrated; touch ~/state/unmigrated/checkouts; git pack-refs --all; rm -r $PWD",
    );
    fixture.git.erase_session(&fixture.session).await.unwrap();
    assert_eq!(fixture.run_in(&fixture.home, LIST_LEGACY_REFS), "refs/threadbound/unmigrated\n");
}
