//! Rewinding several turns, and forking from one.

use std::path::Path;

use threadbound_core::error::UserError;
use threadbound_core::id::RunId;
use threadbound_core::workspace::changes::UndoReport;
use threadbound_core::workspace::history::{ForkRequest, RewindRequest};
use threadbound_git::CreateOptions;

use crate::fixture::{FileTree, Fixture, read_file_tree};

const TURNS: [&str; 3] = [
    "echo 1 > src/a; echo secret > key; chmod 600 key; git add b; git commit -qm one --allow-empty",
    "mkdir -p new/deep; echo 2 > new/deep/c; rm b; ln -s src link; git add -A; git commit -qm two",
    "mv src/a moved; echo 3 >> new/deep/c; chmod +x key",
];

/// Also returns the files after each turn.
async fn run_turns() -> (Fixture, Vec<FileTree>) {
    let (fixture, mut states) = (Fixture::new().enter_worktree().await, Vec::new());
    for script in TURNS {
        fixture.run_turn(script).await;
        states.push(fixture.read_files());
    }
    (fixture, states)
}

/// Sends the request twice, as after a crash.
async fn rewind(fixture: &Fixture, turn: u64) -> Result<Option<UndoReport>, UserError> {
    let (run, requested_at) = (RunId::new(&fixture.session, turn), fixture.read_clock());
    let request = RewindRequest { run, requested_at, base_commit: "HEAD".into() };
    let first_result = fixture.git.rewind(&fixture.session, &fixture.checkout, request.clone()).await;
    let result = fixture.git.rewind(&fixture.session, &fixture.checkout, request).await;
    assert_eq!(first_result, result);
    fixture.last_snapshot.replace_with(|last| match &result {
        Ok(Some(report)) => Some(report.changes.after.clone()),
        _ => last.take(),
    });
    result
}

#[tokio::test]
async fn rewind_reaches_any_turn_and_can_be_undone() {
    let (fixture, states) = run_turns().await;

    let report = rewind(&fixture, 1).await.unwrap().unwrap();
    assert_eq!((fixture.read_files(), report.kept_commits.total_count), (states[0].clone(), 1));
    fixture.undo(&report.changes).await;
    assert_eq!(fixture.read_files(), states[2]);

    rewind(&fixture, 1).await.unwrap();
    fixture.run_turn("echo 4 > src/a; echo 4 > other").await;
    for turn in [3, 2, 1] {
        rewind(&fixture, turn).await.unwrap();
        assert_eq!(fixture.read_files(), states[turn as usize - 1], "turn {turn}");
    }
    assert_eq!(rewind(&fixture, 1).await, Ok(None));
    assert!(rewind(&fixture, 9).await.unwrap_err().cause.contains("Turn 9 has no snapshot"));
}

#[tokio::test]
async fn rewind_never_reverts_an_edit_that_no_turn_made() {
    let (fixture, _) = run_turns().await;
    fixture.run("echo mine > notes; echo mine >> new/deep/c");
    fixture.run_turn("echo 4 >> new/deep/c").await;
    let files = fixture.read_files();

    let error = rewind(&fixture, 1).await.unwrap_err();
    assert!(error.cause.contains("`new/deep/c` changed between two turns"), "{error}");
    assert_eq!(fixture.read_files(), files);

    rewind(&fixture, 3).await.unwrap();
    assert_eq!(fixture.run("cat notes new/deep/c"), "mine\n2\n3\nmine\n");
}

#[tokio::test]
async fn fork_has_the_commit_and_the_files_of_its_turn() {
    let (fixture, states) = run_turns().await;
    fixture.run("echo mine > notes");
    fixture.run_turn("echo 4 > moved").await;
    fixture.run("echo later > notes; rm -r new");
    let current_files = fixture.read_files();

    for (turn, subject) in [(Some(1), "one"), (Some(3), "two"), (None, "two")] {
        let name = format!("fork{}", turn.unwrap_or(0));
        let (key, worktree) = (name.as_str().into(), fixture.plan_worktree(&name).await);
        let request = ForkRequest {
            source_session: fixture.session.clone(),
            source_directory: fixture.checkout.display().to_string(),
            run: turn.map(|number| RunId::new(&fixture.session, number)),
            worktree: worktree.clone(),
        };
        for _ in 0..2 {
            fixture.git.create_fork_branch(&key, request.clone()).await.unwrap();
            fixture.git.create_worktree(&key, &worktree, CreateOptions::default()).await.unwrap();
            assert_eq!(fixture.git.copy_fork_files(&key, request.clone()).await.unwrap().total_count, 0);
        }

        let expected = turn.map_or(&current_files, |number| &states[number as usize - 1]);
        assert_eq!(read_file_tree(Path::new(&worktree.path)), *expected, "{turn:?}");
        assert_eq!(fixture.run_in(&worktree.path, "git log -1 --format=%s").trim(), subject);
    }
    assert_eq!(fixture.read_files(), current_files);
}
