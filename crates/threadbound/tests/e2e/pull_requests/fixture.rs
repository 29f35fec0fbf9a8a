//! A gateway with a project on the GitHub simulator.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use threadbound_testkit::discord::Id;
use threadbound_testkit::forge::ForgeProject;
use threadbound_testkit::harness::DiscordHarness;

pub(super) fn create_harness(is_public: bool) -> (DiscordHarness, ForgeProject) {
    let harness = DiscordHarness::new(env!("CARGO_BIN_EXE_threadbound"));
    let project = ForgeProject::configure(&harness, is_public);
    (harness, project)
}

/// Returns a thread whose turn has written `app.txt`.
#[track_caller]
pub(super) fn spawn_with_change(harness: &DiscordHarness) -> Id {
    let thread = harness.spawn_thread("--project shop --branch fix -- do: write app.txt first");
    harness.wait_for_bot_text(thread, "1 file");
    thread
}

pub(super) fn get_newest_cwd(harness: &DiscordHarness) -> PathBuf {
    harness.query_column("SELECT cwd FROM acp_sessions ORDER BY created_at DESC").remove(0).into()
}

pub(super) fn install_hook(git_directory: &Path, name: &str, script: &str) {
    let path = git_directory.join("hooks").join(name);
    fs::create_dir_all(git_directory.join("hooks")).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

pub(super) fn count_prompts(harness: &DiscordHarness, text: &str) -> usize {
    harness.agent.prompts().iter().filter(|prompt| prompt.contains(text)).count()
}
