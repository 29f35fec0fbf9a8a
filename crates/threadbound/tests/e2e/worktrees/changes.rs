//! A turn's file changes: the summary line, the diff and the undo.

mod user_work;

use std::fs;

use threadbound_testkit::discord::OWNER;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::fixtures::repository::{create_repository, get_worktree, run_git, wait_for_file};
use crate::scenarios::start_harness_in_repository;

#[test]
fn summary_is_posted_only_for_changed_files_and_excludes_user_edits() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("");
    fs::write(harness.workspace().join("mine.txt"), "by hand\n").unwrap();
    harness.assert_session_responds(thread);
    harness.send_and_expect(thread, "/acp diff", "No completed turn");

    let summary = harness.send_and_expect(thread, "do: write app.txt second; write new.txt hello; say Fixed.", "📝");

    assert_eq!(summary.content, "📝 2 files · +2 −1 · `app.txt`, `new.txt`");
    assert_eq!(harness.count_occurrences(thread, "📝"), 1);
}

#[test]
fn diff_covers_the_last_turn_or_the_session_after_a_restart() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("");
    harness.send_and_expect(thread, "do: write app.txt second", "📝");
    harness.send_and_expect(thread, "do: write app.txt third", "📝");

    harness.kill_and_restart();

    harness.send_and_expect(thread, "/acp diff", "-second\n+third");
    harness.send_and_expect(thread, "/acp diff session", "-first\n+third");
}

#[test]
fn diff_button_sends_a_long_diff_as_a_file() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("");
    harness.send_and_expect(thread, "do: write app.txt none; shell seq 3000 > app.txt", "+3000");

    harness.click(thread, "Diff");

    assert!(wait_for_file(&harness, thread, "changes.diff").ends_with(b"+2999\n+3000\n"));
}

#[test]
fn changes_before_and_after_a_kill_belong_to_one_turn() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--worktree");
    harness.send_message(thread, "do: write before.txt one; gate middle; write after.txt two; gate end");
    harness.agent.wait_for_gate("middle");

    harness.kill_gateway();
    harness.agent.open_gate("middle");
    harness.agent.wait_for_gate("end");
    harness.agent.open_gate("end");
    harness.start_gateway();

    harness.wait_for_bot_text(thread, "2 files · +2 −0 · `after.txt`, `before.txt`");
    harness.wait_until_idle();
    assert_eq!(harness.count_occurrences(thread, "📝"), 1);
}

#[test]
fn undo_can_be_undone_after_a_restart_and_the_agent_is_notified() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--worktree");
    let (directory, _) = get_worktree(&harness, thread);
    let read_files = || ["app.txt", "new.txt"].map(|name| fs::read_to_string(directory.join(name)).unwrap_or_default());
    harness.send_and_expect(thread, "do: write app.txt second; write new.txt hello", "📝");

    harness.click(thread, "Undo");
    harness.wait_for_bot_text(thread, "undid the last turn's changes");
    assert_eq!(read_files(), ["first\n", ""]);
    harness.send_and_expect(thread, "look again", "The user undid the changes");

    harness.wait_until_idle();
    harness.kill_and_restart();
    harness.send_and_expect(thread, "/acp undo", "reapplied");
    assert_eq!(read_files(), ["second\n", "hello\n"]);
}

#[test]
fn undo_rejects_a_shared_directory_a_running_turn_and_a_stale_button() {
    let harness = start_harness_in_repository();
    let (shared_thread, worktree_thread) = (harness.spawn_ready_session(""), harness.spawn_ready_session("--worktree"));
    harness.send_and_expect(shared_thread, "do: write app.txt second", "📝");
    harness.send_and_expect(shared_thread, "/acp undo", "requires a worktree session");

    let earlier_summary = harness.send_and_expect(worktree_thread, "do: write app.txt second", "📝");
    harness.send_and_expect(worktree_thread, "do: say busy; gate middle; write app.txt third", "busy");
    harness.send_and_expect(worktree_thread, "/acp undo", "ACP_SESSION_BUSY");
    harness.agent.open_gate("middle");
    harness
        .wait_for_message(worktree_thread, |message| message.id > earlier_summary.id && message.content.contains("📝"));

    let click = harness.discord.click(OWNER, earlier_summary.id, earlier_summary.button("Undo").unwrap());
    assert_contains_all(
        &harness.wait_for_interaction_reply(click).content,
        &["no longer the last turn that changed files"],
    );
    assert_eq!(fs::read_to_string(get_worktree(&harness, worktree_thread).0.join("app.txt")).unwrap(), "third\n");
}

#[test]
fn snapshots_do_not_modify_the_index_the_stash_or_branches() {
    let harness = start_harness_in_repository();
    let directory = harness.workspace();
    for (content, git_arguments) in [("stashed", "stash -q"), ("staged", "add app.txt")] {
        fs::write(directory.join("app.txt"), content).unwrap();
        run_git(&directory, git_arguments);
    }
    let read_git_state = || {
        (
            fs::read(directory.join(".git/index")).unwrap(),
            run_git(&directory, "stash list"),
            run_git(&directory, "branch -v"),
        )
    };
    let (original_state, thread) = (read_git_state(), harness.spawn_ready_session(""));

    harness.send_and_expect(thread, "do: write app.txt the agent's; write new.txt hello", "📝");
    harness.send_and_expect(thread, "/acp diff", "-staged");

    assert!(read_git_state() == original_state);
}

#[test]
fn dotfiles_repository_is_not_treated_as_the_project_repository() {
    let harness = create_harness();
    create_repository(&harness.home());
    fs::create_dir(harness.home().join("notes")).unwrap();
    // A sandbox would deny the write.
    harness.configure("acp.sandbox.enabled", false);
    let thread = harness.configure("acp.defaultCwd", harness.home().join("notes")).start_with_session();

    harness.send_and_expect(thread, "do: write ../private.txt not for the thread; say Done.", "Done.");

    harness.send_and_expect(thread, "/acp diff", "its changes are not tracked");
    assert_eq!(harness.count_occurrences(thread, "private.txt"), 0);
}
