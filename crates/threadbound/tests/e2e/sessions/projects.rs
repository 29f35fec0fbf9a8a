//! Projects (named workspaces): one test for each config key.

use std::fs;
use std::path::PathBuf;

use threadbound_testkit::discord::{GENERAL, RANDOM};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{assert_contains_all, create_harness};
use crate::fixtures::repository::{create_repository, get_worktree};

/// Configures the project `shop`, whose directory is outside the only other workspace root.
fn create_harness_with_project() -> (DiscordHarness, PathBuf) {
    let harness = create_harness();
    let directory = harness.directory().join("shop");
    create_repository(&directory);
    harness.configure("acp.defaultCwd", harness.workspace()).configure("acp.projects.shop.cwd", &directory);
    (harness, directory)
}

#[test]
fn cwd_is_resolved_relative_to_the_project() {
    let (harness, directory) = create_harness_with_project();
    fs::create_dir(directory.join("web")).unwrap();
    harness.start_gateway();

    let thread = harness.spawn_thread("--project Shop --cwd web");

    harness.send_and_expect(thread, "do: cwd", &format!("Cwd: {}", directory.join("web").display()));
    harness.send_and_expect(thread, "/acp status", "**Project** shop");
}

#[test]
fn project_is_the_default_only_in_its_channels() {
    let (harness, directory) = create_harness_with_project();
    harness.configure("acp.projects.shop.channels", [RANDOM]).start_gateway();

    let (project_thread, other_thread) =
        (harness.send_message(RANDOM, "/acp spawn -- do: cwd"), harness.send_message(GENERAL, "/acp spawn -- do: cwd"));

    harness.wait_for_bot_text(project_thread, &format!("Cwd: {}", directory.display()));
    harness.wait_for_bot_text(other_thread, &format!("Cwd: {}", harness.workspace().display()));
    assert_eq!(harness.count_occurrences(other_thread, "shop"), 0);
}

#[test]
fn a_project_has_its_own_agent_unless_another_is_named() {
    let (harness, _) = create_harness_with_project();
    harness.configure("acp.projects.shop.agent", "demo").start_gateway();

    harness.wait_for_bot_text(harness.spawn_thread("--project shop"), "**demo**");
    harness.wait_for_bot_text(harness.spawn_thread("scripted --project shop"), "**scripted**");
    assert_eq!(harness.query_column("SELECT agent FROM acp_sessions ORDER BY agent"), ["demo", "scripted"]);
}

#[test]
fn project_creates_worktrees_in_the_configured_directory_unless_disabled() {
    let (harness, directory) = create_harness_with_project();
    let worktree_directory = harness.directory().join("my trees");
    harness
        .configure("acp.projects.shop.worktree", true)
        .configure("acp.worktreeDir", &worktree_directory)
        .start_gateway();

    let (worktree_thread, shared_thread) =
        (harness.spawn_thread("--project shop"), harness.spawn_thread("--project shop --worktree=no"));

    harness.send_and_expect(worktree_thread, "do: shell cat app.txt", "first");
    assert_eq!(get_worktree(&harness, worktree_thread).0.parent(), Some(&*worktree_directory));
    harness.send_and_expect(shared_thread, "do: cwd", &format!("Cwd: {}", directory.display()));
}

#[test]
fn unknown_project_is_rejected_with_the_known_projects() {
    let (harness, _) = create_harness_with_project();
    harness.start_gateway();

    let rejection = harness.send_and_expect(GENERAL, "/acp spawn --project shpo", "no project named");

    assert_contains_all(&rejection.content, &["`shpo`", "`shop`"]);
    assert!(harness.discord.inspect(|state| state.threads_in(GENERAL).is_empty()));
}
