//! Each failure gives one message with its cause and fix, and loses no work.

use std::fs;

use threadbound_core::forge::Permission;
use threadbound_testkit::forge::{BOT, Fault, TestForge, WRITER};

use super::fixture::{count_prompts, create_harness, install_hook, spawn_with_change};

#[test]
fn failures_of_opening_are_reported_once_and_a_repeat_opens_one_pull_request() {
    let (harness, project) = create_harness(false);
    let (forge, repository) = (&project.forge, &project.repository);
    let (local_directory, remote_directory) =
        (project.checkout.directory.join(".git"), forge.get_git_directory(repository));
    install_hook(&local_directory, "pre-commit", "if grep -q first app.txt; then echo lint failed; exit 1; fi");
    harness.start_gateway();
    let thread = spawn_with_change(&harness);

    forge.set_permission(repository, BOT, Permission::Read);
    harness.send_and_expect(thread, "/acp pr", "cannot push to `owner/shop`");
    forge.set_permission(repository, BOT, Permission::Write);
    harness.send_and_expect(thread, "/acp pr", "lint failed");
    harness.send_message(thread, "do: write app.txt second");
    install_hook(&remote_directory, "pre-receive", "echo frozen for the release; exit 1");
    harness.send_and_expect(thread, "/acp pr", "frozen for the release");
    fs::remove_file(remote_directory.join("hooks/pre-receive")).unwrap();
    forge.inject_fault("POST /api/v3/repos/owner/shop/pulls", Fault::RateLimit(1), 1);
    forge.inject_fault("POST /api/v3/repos/owner/shop/pulls", Fault::LostResponse, 1);
    harness.send_and_expect(thread, "/acp pr", "is a draft");
    assert_eq!((forge.list_pull_requests(repository), harness.count_occurrences(thread, "⚠️")), (vec![1], 4));

    forge.delete_pull_request(repository, 1);
    harness.wait_for_bot_text(thread, "was deleted on the forge");
    harness.send_and_expect(thread, "/acp pr merge", "#1 is deleted.");
    harness.send_and_expect(thread, "/acp pr", "#2** is a draft");
    assert_eq!(project.run_git(&["show", "fix:app.txt"]), "second");
    assert_eq!(harness.count_occurrences(thread, "was deleted on the forge"), 1);
}

#[test]
fn a_push_rewrites_only_the_sessions_own_commits() {
    let (harness, project) = create_harness(false);
    harness.start_gateway();
    let thread = spawn_with_change(&harness);
    harness.send_and_expect(thread, "/acp pr", "is a draft");
    harness.send_message(thread, "do: shell git commit --quiet --amend --message Amended");
    harness.send_and_expect(thread, "/acp push", "Pushed");
    assert_eq!(project.run_git(&["log", "--format=%s", "main..fix"]), "Amended");

    let their_commit = project.other_checkout.push_file("fix", "theirs.txt", "theirs\n");
    harness.wait_for_bot_text(thread, "⏸️");
    project.forge.add_comment(&project.repository, 1, WRITER, "held comment");
    harness.send_message(thread, "do: write app.txt second");
    harness.send_and_expect(thread, "/acp push", "someone else pushed commits");
    assert_eq!(
        (project.run_git(&["rev-parse", "fix"]), count_prompts(&harness, "held comment")),
        (their_commit.clone(), 0)
    );

    harness.send_message(thread, "do: shell git merge --no-edit origin/fix");
    harness.send_and_expect(thread, "/acp push", "has 1 new comment");
    harness.wait_for_bot_text(thread, "Nothing new to push");
    assert_eq!(count_prompts(&harness, "held comment"), 1);
    harness.send_message(thread, "do: shell git reset --hard origin/main; write app.txt third");
    harness.send_and_expect(thread, "/acp push", "someone else pushed commits");
    project.run_git(&["merge-base", "--is-ancestor", &their_commit, "fix"]);
}

#[test]
fn a_copied_file_is_not_pushed_and_a_close_ends_a_hanging_hook() {
    let (harness, project) = create_harness(true);
    project.other_checkout.push_file("main", ".gitignore", ".env\n");
    project.checkout.write_file(".env", "KEY=1\n");
    harness.configure("acp.projects.shop.copyFiles", [".env"]).start_gateway();
    let thread = spawn_with_change(&harness);

    harness.send_message(thread, "do: write .gitignore build");
    harness.send_and_expect(thread, "/acp pr", "may hold secrets: `.env`");
    assert_eq!(project.list_branches(), [""; 0]);

    let lock_file = harness.agent.directory().join("hook.lock");
    let hook = format!("touch {0}; flock {0} sleep 600", lock_file.display());
    install_hook(&project.checkout.directory.join(".git"), "pre-commit", &hook);
    let is_hook_running = || fs::File::open(&lock_file).is_ok_and(|file| file.try_lock().is_err());
    harness.send_message(thread, "do: write app.txt second");
    harness.send_message(thread, "/acp push");
    harness.wait_until("the hook runs", is_hook_running);
    harness.send_and_expect(thread, "/acp close", "was cancelled before it finished");
    harness.wait_until("the hook has ended", || !is_hook_running());
}
