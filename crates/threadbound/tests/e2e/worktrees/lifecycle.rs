//! A worktree and a branch for each thread, and their cleanup on close.

use std::fs;

use threadbound_testkit::discord::GENERAL;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness};
use crate::fixtures::repository::{get_worktree, run_git};
use crate::scenarios::start_harness_in_repository;

#[test]
fn two_threads_edit_the_same_file_in_isolation() {
    let harness = start_harness_in_repository();
    let threads = [harness.spawn_thread("--worktree"), harness.spawn_thread("--worktree")];

    for thread in threads {
        harness.send_and_expect(thread, &format!("do: write app.txt {thread}"), "1 file · +1 −1");
    }

    for thread in threads {
        assert_eq!(
            fs::read_to_string(get_worktree(&harness, thread).0.join("app.txt")).unwrap(),
            format!("{thread}\n")
        );
    }
    assert_eq!(run_git(&harness.workspace(), "status --porcelain --branch"), "## main");
}

#[test]
fn close_keeps_and_reports_uncommitted_files_and_unmerged_commits() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_thread("--worktree");
    let (directory, branch) = get_worktree(&harness, thread);
    harness.send_and_expect(
        thread,
        "do: write app.txt fixed; shell git commit -qam Fix; write notes.txt half done",
        "2 files",
    );

    let close_reply = harness.send_and_expect(thread, "/acp close", "is kept");

    assert_contains_all(
        &close_reply.content,
        &[&branch, "1 unmerged commit", directory.to_str().unwrap(), "1 uncommitted file"],
    );
    assert_eq!(fs::read_to_string(directory.join("notes.txt")).unwrap(), "half done\n");
    assert_eq!(run_git(&harness.workspace(), &format!("show {branch}:app.txt")), "fixed");
}

#[test]
fn close_removes_a_clean_worktree_across_a_kill() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--worktree");
    harness.assert_session_responds(thread);

    harness.send_message(thread, "/acp close");
    harness.wait_for_sessions_closed();
    harness.kill_and_restart();

    harness.wait_for_bot_text(thread, "held no work, and is removed");
    assert!(!get_worktree(&harness, thread).0.exists());
    assert_eq!(run_git(&harness.workspace(), "for-each-ref --format=%(refname)"), "refs/heads/main");
}

#[test]
fn spawn_interrupted_by_a_kill_creates_one_complete_worktree() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_thread("--worktree -- do: shell cat app.txt");

    harness.kill_and_restart();

    harness.wait_for_message(thread, |message| message.content == "first");
    assert_eq!(run_git(&harness.workspace(), "worktree list").lines().count(), 2);
}

#[test]
fn worktree_session_cannot_change_its_cwd() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--worktree");

    harness.send_and_expect(thread, &format!("/acp cwd {}", harness.workspace().display()), "cannot be changed");
}

#[test]
fn non_repository_directory_rejects_worktree_diff_and_undo_and_the_session_continues() {
    let harness = start_harness();

    harness.send_and_expect(GENERAL, "/acp spawn --worktree", "is not in a git repository");
    assert!(harness.query_column("SELECT session_key FROM acp_sessions").is_empty());

    let thread = harness.spawn_thread("");
    harness.send_and_expect(thread, "/acp diff", "is not in a git repository");
    harness.send_and_expect(thread, "/acp undo", "requires a worktree session");
    harness.assert_session_responds(thread);
}
