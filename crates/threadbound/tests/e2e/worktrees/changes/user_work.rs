//! Snapshots, undo and close lose nothing that a user made, and put nothing into the user's repository.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::fixtures::repository::{create_repository, get_worktree, run_git};
use crate::scenarios::start_harness_in_repository;

fn spawn_worktree_session(harness: &DiscordHarness) -> (Id, PathBuf) {
    let thread = harness.spawn_ready_session("--worktree");
    (thread, get_worktree(harness, thread).0)
}

/// Returns the reply, whether the undo succeeded or was rejected.
fn request_undo(harness: &DiscordHarness, thread: Id) -> String {
    let request = harness.send_message(thread, "/acp undo");
    let is_result = |text: &str| text.contains("undid") || text.contains("Nothing was undone");
    harness.wait_for_message(thread, |message| message.id > request && is_result(&message.content)).content
}

fn close_session(harness: &DiscordHarness, thread: Id) -> String {
    let request = harness.send_message(thread, "/acp close");
    let is_summary = |text: &str| text.contains(" kept") || text.contains("held no work");
    harness.wait_for_message(thread, |message| message.id > request && is_summary(&message.content)).content
}

fn write_file(path: PathBuf, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn read_file(root: &Path, name: &str) -> String {
    fs::read_to_string(root.join(name)).unwrap_or_default()
}

#[test]
fn undo_refuses_a_file_that_the_user_edited_after_the_turn() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    harness.send_and_expect(thread, "do: write app.txt agent", "📝");
    write_file(root.join("app.txt"), "agent\nuser\n");

    assert_contains_all(&request_undo(&harness, thread), &["Nothing was undone", "`app.txt`"]);

    assert_contains_all(&close_session(&harness, thread), &["1 uncommitted file"]);
    assert_eq!(read_file(&root, "app.txt"), "agent\nuser\n");
}

#[test]
fn user_edit_during_the_turn_survives_undo_and_close() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    harness.send_message(thread, "do: write app.txt agent; gate middle");
    harness.agent.wait_for_gate("middle");
    write_file(root.join("app.txt"), "agent\nuser\n");
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "📝");

    let (undo_reply, close_reply) = (request_undo(&harness, thread), close_session(&harness, thread));

    let backup_root = format!("{}.undo", root.display());
    assert_contains_all(&undo_reply, &[&backup_root]);
    assert_contains_all(&close_reply, &[&backup_root]);
    assert_eq!(read_file(backup_root.as_ref(), "1/app.txt"), "agent\nuser\n");
}

#[test]
fn undo_keeps_an_edit_that_the_user_made_just_before_the_prompt() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    write_file(root.join("app.txt"), "first\nuser\n");
    harness.send_and_expect(thread, "do: write app.txt agent", "📝");

    let reply = request_undo(&harness, thread);

    // The result depends on whether the snapshot or the agent reached the file first.
    let is_rejected = reply.contains("Nothing was undone: `app.txt`");
    assert_eq!(read_file(&root, "app.txt"), if is_rejected { "agent\n" } else { "first\nuser\n" }, "{reply}");
}

/// Runs `command` in a turn after its first snapshot is complete, and asserts that `path` survives the undo.
fn assert_undo_keeps(command: &str, path: &str) {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    write_file(harness.workspace().join(".git/info/exclude"), "data\nnotes\n");
    for name in ["data/rows", "notes", "inner/rows"] {
        write_file(root.join(name), "user\n");
    }
    run_git(&root, "init -q inner");
    harness.send_and_expect(thread, "do: write app.txt second", "📝");
    harness
        .send_message(thread, &format!("do: gate middle; write app.txt third; shell {command}; write last.txt agent"));
    harness.agent.wait_for_gate("middle");
    harness.send_and_expect(thread, "/acp diff", "+second");
    harness.agent.open_gate("middle");
    harness.wait_for_message(thread, |message| message.content.contains("📝") && message.content.contains("last.txt"));

    assert_contains_all(&request_undo(&harness, thread), &["undid"]);

    assert_eq!([path, "app.txt"].map(|name| read_file(&root, name)), ["user\n", "second\n"]);
}

#[test]
fn undo_keeps_an_ignored_directory_that_the_turn_moved() {
    assert_undo_keeps("mv data fixtures", "fixtures/rows");
}

#[test]
fn undo_keeps_the_files_of_a_nested_repository_whose_git_directory_the_turn_removed() {
    assert_undo_keeps("rm -rf inner/.git", "inner/rows");
}

#[test]
fn undo_keeps_a_file_whose_exclude_rule_the_turn_removed() {
    assert_undo_keeps("cp /dev/null $(git rev-parse --git-path info/exclude)", "notes");
}

#[test]
fn undo_keeps_a_submodule_that_the_turn_initialized() {
    let harness = start_harness_in_repository();
    let library = harness.home().join("library");
    create_repository(&library);
    run_git(&harness.workspace(), &format!("-c protocol.file.allow=always submodule -q add {} sub", library.display()));
    // The worktree's setup then leaves it empty.
    run_git(&harness.workspace(), "config --file .gitmodules submodule.sub.update none");
    run_git(&harness.workspace(), "commit -qam Submodule");
    let (thread, root) = spawn_worktree_session(&harness);
    let command = "git -c protocol.file.allow=always submodule -q update --init --checkout";
    harness.send_and_expect(thread, &format!("do: shell {command}; write app.txt agent"), "📝");

    assert_contains_all(&request_undo(&harness, thread), &["undid", "`sub`"]);

    assert_eq!(["sub/app.txt", "app.txt"].map(|name| read_file(&root, name)), ["first\n"; 2]);
}

#[test]
fn undo_restores_the_permissions_of_a_deleted_file() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    write_file(root.join("key"), "private\n");
    fs::set_permissions(root.join("key"), fs::Permissions::from_mode(0o600)).unwrap();
    harness.send_and_expect(thread, "do: write app.txt second", "📝");
    harness.send_and_expect(thread, "do: shell rm key", "`key`");

    request_undo(&harness, thread);

    assert_eq!(root.join("key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn undo_reports_the_commit_that_it_keeps() {
    let harness = start_harness_in_repository();
    let (thread, _) = spawn_worktree_session(&harness);
    harness.send_and_expect(thread, "do: write app.txt second", "📝");
    harness.send_and_expect(thread, "do: shell git commit -qam Tidy; say Committed.", "Committed.");
    harness.wait_until_idle();

    assert_contains_all(&request_undo(&harness, thread), &["undid", "Commits were not reverted", "Tidy"]);
}

#[test]
fn close_names_a_branch_that_the_agent_made() {
    let harness = start_harness_in_repository();
    let (thread, _) = spawn_worktree_session(&harness);
    harness.send_and_expect(
        thread,
        "do: shell git checkout -qb fix; write app.txt fixed; shell git commit -qam Fix",
        "📝",
    );

    assert_contains_all(&close_session(&harness, thread), &["Branch `fix` is kept, with 1 unmerged commit"]);
}

#[test]
fn close_creates_a_branch_for_a_commit_reachable_only_from_the_reflog() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    write_file(root.join("app.txt"), "user\n");
    run_git(&root, "commit -qam Work");
    run_git(&root, "reset -q --hard HEAD~");

    let reply = close_session(&harness, thread);

    let branch = reply.split('`').nth(1).unwrap_or_else(|| panic!("{reply}"));
    assert_eq!(run_git(&harness.workspace(), &format!("show {branch}:app.txt")), "user");
}

#[test]
fn cli_close_reports_what_it_kept() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    run_git(&root, "checkout -qb fix");
    run_git(&root, "commit -q --allow-empty -m Work");

    assert_contains_all(
        &harness.run_cli(&["close", &harness.get_session_key(thread)]).stdout,
        &["fix", "1 unmerged commit"],
    );
}

#[test]
fn a_turn_adds_no_ref_and_no_object_to_the_repository() {
    let harness = start_harness_in_repository();
    let root = harness.workspace();
    write_file(root.join("notes.env"), "secret\n");
    let list_contents =
        || (run_git(&root, "for-each-ref"), run_git(&root, "cat-file --batch-all-objects --batch-check"));
    let (original_contents, thread) = (list_contents(), harness.spawn_ready_session(""));

    harness.send_and_expect(thread, "do: write app.txt second", "📝");

    assert_eq!(list_contents(), original_contents);
}

#[test]
fn deleting_a_session_erases_its_snapshots_and_diffs() {
    let harness = start_harness_in_repository();
    let (thread, _) = spawn_worktree_session(&harness);
    let key = harness.get_session_key(thread);
    harness.send_and_expect(thread, "do: write app.txt second; shell git commit -qam Fix", "📝");

    harness.run_cli(&["delete", &key]);

    let state_directory = PathBuf::from(format!("{}.run/git", harness.store_file().display()));
    assert_eq!(fs::read_dir(state_directory).unwrap().count(), 0);
}

#[test]
fn turn_without_a_snapshot_does_not_show_the_previous_diff() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    harness.send_and_expect(thread, "do: write app.txt second", "📝");
    for index in 0..40 {
        fs::File::create(root.join(format!("sparse-{index}"))).unwrap().set_len(30 << 20).unwrap();
    }
    harness.send_and_expect(thread, "do: write app.txt third; say Edited.", "Edited.");
    harness.wait_until_idle();

    assert_contains_all(&harness.send_and_expect(thread, "/acp diff", "snapshot failed").content, &["1 GiB"]);
}

#[test]
fn a_filter_from_a_conditional_include_does_not_run() {
    let harness = create_harness();
    let (root, marker) = (harness.workspace(), harness.home().join("filter-ran"));
    write_file(root.join(".gitattributes"), "* filter=x\n");
    create_repository(&root);
    write_file(root.join(".git/filter.config"), &format!("[filter \"x\"]\nsmudge = tee {}\n", marker.display()));
    run_git(&root, "config includeIf.onbranch:threadbound/**.path filter.config");
    harness.start_gateway();

    let (_, worktree) = spawn_worktree_session(&harness);

    assert!(!marker.exists() && read_file(&worktree, "app.txt") == "first\n");
}

#[test]
fn undo_rejects_edits_made_after_a_turn_that_ended_while_the_gateway_was_down() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    harness.send_and_expect(thread, "do: write app.txt second", "📝");
    harness.send_message(thread, "do: write agent.txt agent; gate middle; say done");
    harness.agent.wait_for_gate("middle");
    harness.send_and_expect(thread, "/acp diff", "+second");
    harness.terminate_gateway();
    harness.agent.open_gate("middle");
    wait_until("the end of the second turn is spooled", || count_spooled_answers(&harness) > 0);
    write_file(root.join("app.txt"), "user\n");
    write_file(root.join("mine.txt"), "user\n");
    harness.start_gateway();
    harness.wait_for_message(thread, |message| message.content.contains("📝") && message.content.contains("agent.txt"));

    assert_contains_all(&request_undo(&harness, thread), &["Nothing was undone", "`app.txt`", "`mine.txt`"]);

    assert_eq!(["app.txt", "mine.txt"].map(|name| read_file(&root, name)), ["user\n"; 2]);
}

/// Counts the runtime files in which the text `done` is followed by the end of a turn.
fn count_spooled_answers(harness: &DiscordHarness) -> usize {
    let has_answer = |content: &str| content.split_once("done").is_some_and(|(_, rest)| rest.contains("stopReason"));
    let paths = list_descendants(format!("{}.run", harness.store_file().display()).as_ref());
    paths.iter().filter(|path| path.is_file() && fs::read_to_string(path).is_ok_and(|text| has_answer(&text))).count()
}

fn list_descendants(directory: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    children.flat_map(|path| list_descendants(&path).into_iter().chain([path])).collect()
}

#[test]
fn undo_reverts_a_turn_that_continued_after_a_restart() {
    let harness = start_harness_in_repository();
    let (thread, root) = spawn_worktree_session(&harness);
    harness.send_message(thread, "do: gate first; say resumed; gate second; write new.txt agent");
    harness.agent.wait_for_gate("first");
    harness.terminate_gateway();
    harness.start_gateway();
    harness.agent.open_gate("first");
    harness.wait_for_bot_text(thread, "resumed");
    harness.agent.open_gate("second");
    harness.wait_for_bot_text(thread, "📝");

    assert_contains_all(&request_undo(&harness, thread), &["undid"]);

    assert!(!root.join("new.txt").exists());
}

#[test]
fn sweep_erases_the_snapshots_of_an_unknown_session_only_after_30_days() {
    let harness = start_harness_in_repository();
    harness.terminate_gateway();
    let state_directory = PathBuf::from(format!("{}.run/git", harness.store_file().display()));
    let create_snapshot = |session: &str, age_days: u64| {
        let path = state_directory.join(session).join("store/root");
        write_file(path.clone(), "/checkout");
        let modified_at = SystemTime::now() - Duration::from_secs(age_days * 24 * 3600);
        for ancestor in path.ancestors().take(3) {
            fs::File::open(ancestor).unwrap().set_modified(modified_at).unwrap();
        }
        path
    };
    let recent_path = create_snapshot("recent", 29);

    // The second sweep ensures that the result does not depend on the order of the directories.
    for session in ["first", "second"] {
        let expired_path = create_snapshot(session, 31);
        harness.start_gateway();
        wait_until("the expired snapshot is erased", || !expired_path.exists());
        harness.terminate_gateway();
    }

    assert!(recent_path.exists());
}

#[test]
fn cli_close_and_delete_print_only_the_cleanup_summary() {
    let harness = start_harness_in_repository();
    for command in ["close", "delete"] {
        let (thread, _) = spawn_worktree_session(&harness);

        let output = harness.run_cli(&[command, &harness.get_session_key(thread)]).stdout;

        assert!(output.contains("is closed. Its worktree held no work") && !output.contains("stays in"), "{output}");
    }
}
