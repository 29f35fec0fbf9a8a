use std::fs::{self, File};

use threadbound_core::error::Code;
use threadbound_git::{DIFF_LIMIT, FILE_LIMIT, Git, is_in_repository};

use crate::fixture::Fixture;

#[tokio::test]
async fn a_turn_is_counted_shown_and_undone_in_every_kind_of_repository() {
    for (init_command, setup) in [
        ("init -q", "true"),
        ("init -q", "git gc -q"),
        ("init -q --object-format=sha256", "true"),
        ("init -q", "git update-index --split-index"),
        ("init -q", "git update-index --assume-unchanged b"),
        ("init -q", "echo b >> .git/info/exclude"),
        (
            "init -q",
            "mkdir far; echo x > far/x; git add far; git commit -qm far; git sparse-checkout set --sparse-index src",
        ),
        ("init -q", "rm -rf .git; git init -q"),
        (
            "init -q",
            "git checkout -qb x; echo x > b; git commit -qam x; git checkout -q -; echo y > b; git commit -qam y
            ! git merge x; echo two > b",
        ),
    ] {
        let fixture = Fixture::with_init_command(init_command);
        fixture.run(setup);
        let repository_state = fixture.list_refs_and_objects();
        let changes = fixture.run_turn("echo more >> b; rm src/a; echo new > c; echo secret > .env").await;
        assert_eq!(changes.paths, ["b", "c", "src/a"], "{setup}");
        assert_eq!((changes.files, changes.added, changes.removed), (3, 2, 1));
        assert!(fixture.get_patch(&changes).await.contains("--- a/b\n+++ b/b\n@@ -1 +1,2 @@\n two\n+more\n"));
        assert_eq!(fixture.end_turn(&changes.after).await, None);
        fixture.undo(&changes).await;
        assert_eq!(fixture.run("cat b src/a; test ! -e c"), "two\none\n", "{setup}");
        assert_eq!(fixture.list_refs_and_objects(), repository_state, "{setup}");
    }
}

#[tokio::test]
async fn no_file_in_the_users_git_directory_changes() {
    let fixture = Fixture::new();
    fixture.run("echo stashed > b; git stash -q; echo staged > b; git add b; echo secret > notes.env");
    let checksum_files = "find .git -type f | sort | xargs cksum";
    let checksums = fixture.run(checksum_files);
    fixture.undo(&fixture.run_turn("echo later > b; echo new > c").await).await;
    assert_eq!(fixture.run(checksum_files), checksums);
}

#[tokio::test]
async fn snapshots_outlast_every_object_in_the_users_repository() {
    for setup in ["true", "git gc -q"] {
        let fixture = Fixture::new();
        fixture.run(&format!("echo staged > b; git add b; echo untracked > c; {setup}"));
        let original_files = fixture.read_files();
        let rewrite_history = "git checkout -q --orphan new; git rm -qrf b src; rm c; git commit -qm new
            git branch -qD main; git reflog expire --expire=now --all; git gc -q --prune=now";
        fixture.undo(&fixture.run_turn(rewrite_history).await).await;
        assert_eq!(fixture.read_files(), original_files);
    }
}

#[tokio::test]
async fn closing_keeps_only_the_requested_diffs_and_those_of_turns_and_erasing_keeps_nothing() {
    let fixture = Fixture::new().enter_worktree().await;
    fixture.run("echo private > notes");
    let first = fixture.run_turn("echo first > b").await;
    let last = fixture.run_turn("echo second > b; git commit -qam second").await;
    let ranges = vec![(first.before.clone(), last.after.clone())];
    fixture.run("rm notes");
    for _ in 0..2 {
        fixture.git.archive_snapshots(&fixture.session, &fixture.checkout, ranges.clone()).await.unwrap();
        fixture.git.clean_up_worktree(&fixture.session, fixture.worktree.as_ref().unwrap()).await.unwrap();
    }
    let diff = fixture.git.get_diff(&fixture.session, &fixture.checkout, &first.before, &last.after).await;
    assert!(diff.unwrap().unwrap().patch.contains("-two\n+second\n"));
    assert_eq!(
        fixture.run_in(fixture.get_session_directory(), "ls; ls diffs | grep -c turn$; ls diffs | grep -vc turn$"),
        "cleanup.json\ndiffs\nlock\n2\n3\n"
    );

    assert_eq!(fixture.git.list_sessions().await, [(fixture.session.clone(), false)]);
    fixture.git.erase_session(&fixture.session).await.unwrap();
    assert_eq!(fixture.run_in(&fixture.home, "ls state"), "");
}

#[tokio::test]
async fn a_late_snapshot_attributes_the_agents_edits_to_the_turn_and_not_the_users() {
    for (has_previous, has_listing) in [(true, true), (true, false), (false, true), (false, false)] {
        let fixture = Fixture::new();
        if has_previous {
            fixture.end_turn(&fixture.start_turn().await).await;
        }
        fixture.run("echo user > b; echo user > notes");
        let time = if has_listing { fixture.list_turn_start().await } else { fixture.read_clock() };
        fixture.run("rm -r src; echo agent > c; git add c");
        let changes = fixture.end_turn(&fixture.snapshot_start(time).await).await;
        assert_eq!(changes.unwrap().paths, ["c", "src/a"], "{has_previous} {has_listing}");
    }
}

#[tokio::test]
async fn edits_of_a_queued_turn_are_not_attributed_to_the_turn_before() {
    let fixture = Fixture::new();
    let before = fixture.start_turn().await;
    fixture.run("echo first > first");
    let (ended_at, next_start) = (fixture.read_clock(), fixture.list_turn_start().await);
    fixture.run("echo second > b; echo second > c; rm src/a");
    assert_eq!(fixture.snapshot_end(&before, ended_at).await.unwrap().paths, ["first"]);

    fixture.undo(&fixture.end_turn(&fixture.snapshot_start(next_start).await).await.unwrap()).await;
    assert_eq!(fixture.run("cat first b src/a; test ! -e c"), "first\ntwo\none\n");
}

#[tokio::test]
async fn a_file_that_the_turn_stops_ignoring_is_not_shown() {
    let fixture = Fixture::new();
    fixture.run("echo secret > .env");
    let changes = fixture.run_turn("echo target > .gitignore; echo more >> .env; git add -A").await;
    assert_eq!(changes.paths, [".gitignore"]);
}

#[tokio::test]
async fn a_change_of_permissions_alone_is_counted_and_shown() {
    let fixture = Fixture::new();
    fixture.run("chmod 600 b");
    let changes = fixture.run_turn("chmod 644 b").await;
    assert_eq!(fixture.get_patch(&changes).await, "mode change 0600 => 0644 \"b\"\n");
}

#[tokio::test]
async fn a_huge_file_is_only_named_nested_repositories_are_excluded_and_a_long_diff_is_truncated() {
    let fixture = Fixture::new();
    let before = fixture.start_turn().await;
    File::create(fixture.checkout.join("huge")).unwrap().set_len(FILE_LIMIT + 1).unwrap();
    fixture.run("git init -q inner; echo x > inner/x; mkfifo pipe");
    fs::write(fixture.checkout.join("long"), format!("{}\n", "é".repeat(500)).repeat(DIFF_LIMIT / 1000)).unwrap();
    let changes = fixture.end_turn(&before).await.unwrap();
    assert_eq!(changes.paths, ["huge", "long"]);
    let patch = fixture.get_patch(&changes).await;
    assert!(patch.contains("+[No copy of this file is kept"));
    let (start, path) = patch.split_once("[The diff exceeds 8 MiB. All of it is on the gateway's host, in ").unwrap();
    let whole_patch = fs::read_to_string(path.trim_end_matches("]\n")).unwrap();
    assert!(patch.len() <= DIFF_LIMIT && start.ends_with("é\n") && whole_patch.starts_with(start));
    assert_eq!(whole_patch.lines().filter(|line| line.starts_with("+é")).count(), DIFF_LIMIT / 1000);
}

#[tokio::test]
async fn stale_locks_and_corrupt_files_do_not_block_the_next_turn() {
    let fixture = Fixture::new();
    fixture.run_turn("echo first > b").await;
    let corruption_script =
        "cd store; touch temporary-index.lock; for file in temporary-index manifests/*; do echo torn > $file; done";
    fixture.run_in(fixture.get_session_directory(), corruption_script);
    fixture.undo(&fixture.run_turn("echo second > b").await).await;
    assert_eq!(fixture.run("cat b"), "first\n");
}

#[tokio::test]
async fn a_git_process_that_is_left_running_holds_the_lock() {
    let fixture = Fixture::new();
    fixture.run(r#"real=$(command -v git); mkdir ~/bin; mkfifo ~/gate
        printf '#!/bin/sh\ncase "$*" in *status*) test -p ~/gate && cat ~/gate >/dev/null & esac\nexec %s "$@"\n' "$real" >~/bin/git
        chmod +x ~/bin/git"#);
    let before = fixture.start_turn().await;
    let is_held = File::open(fixture.get_session_directory().join("lock")).unwrap().try_lock().is_err();
    fixture.run("exec 3> ~/gate; rm ~/gate");
    assert!(is_held);
    assert_eq!(fixture.end_turn(&before).await, None);
}

#[tokio::test]
async fn a_session_may_move_to_another_repository() {
    let (mut fixture, other) = (Fixture::new(), Fixture::with_init_command("init -q --object-format=sha256"));
    fixture.run_turn("echo here > c").await;
    fixture.checkout = other.checkout.clone();
    assert_eq!(fixture.run_turn("echo there > b").await.paths, ["b"]);
}

#[tokio::test]
async fn a_missing_repository_and_a_missing_git_have_different_results() {
    let fixture = Fixture::new();
    assert!(is_in_repository(&fixture.checkout.join("src")) && !is_in_repository(&fixture.home));
    let time = fixture.read_clock();
    assert_eq!(fixture.git.snapshot_turn_start(&fixture.session, &fixture.home, time, None, vec![]).await, Ok(None));

    let git = Git::new(fixture.home.join("state"), &[("PATH".into(), "/nowhere".into())].into());
    let error = git.snapshot_turn_start(&fixture.session, &fixture.checkout, time, None, vec![]).await.unwrap_err();
    assert!(error.code == Code::BackendUnavailable && error.fix.contains("Install git"), "{error}");
}
