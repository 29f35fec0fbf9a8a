//! A project's setup, checks and warm worktrees, reopening, and `threadbound worktrees`.

use std::fs;

use serde_json::{Value, json};
use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::fixtures::repository::{create_repository, get_worktree, run_git};

/// Logs its start in `~/setups`, and waits while `~/hold` exists.
const SETUP_COMMAND: &str = "echo run >> ~/setups; while test -e ~/hold; do sleep 0.05; done; cp .env installed";

/// The workspace is the default project, with the keys in `project`. The commands use the home directory.
fn create_project_harness(project: Value) -> DiscordHarness {
    let harness = create_harness();
    let root = harness.workspace();
    fs::write(root.join(".gitignore"), ".env\ninstalled\n").unwrap();
    fs::write(root.join(".env"), "PORT=1\n").unwrap();
    create_repository(&root);
    harness.configure("acp.projects.shop", json!({ "cwd": root, "worktree": true, "copyFiles": [".env"] }));
    harness.configure("acp.projects.shop.sandbox.writePaths", [harness.home()]).configure("acp.defaultProject", "shop");
    for (key, value) in project.as_object().unwrap() {
        harness.configure(&format!("acp.projects.shop.{key}"), value);
    }
    harness
}

fn count_setups(harness: &DiscordHarness) -> usize {
    fs::read_to_string(harness.home().join("setups")).unwrap_or_default().lines().count()
}

#[test]
fn setup_runs_once_across_a_kill_and_its_session_is_checked_closed_and_reopened() {
    let harness = create_project_harness(
        json!({ "setupCommand": SETUP_COMMAND, "checkCommand": "grep fixed app.txt || ! echo broken" }),
    );
    fs::write(harness.home().join("hold"), "").unwrap();
    harness.start_gateway();
    let thread = harness.spawn_thread("-- do: remember plum; shell cat installed");
    let progress = harness.wait_for_bot_text(thread, "⏳ Running `echo run");
    wait_until("setup starts", || count_setups(&harness) == 1);

    harness.kill_and_restart();
    fs::remove_file(harness.home().join("hold")).unwrap();

    harness.wait_for_bot_text(thread, "PORT=1");
    assert_eq!((harness.wait_for_bot_text(thread, "✅ Set up with").id, count_setups(&harness)), (progress.id, 1));
    let (directory, branch) = get_worktree(&harness, thread);
    assert!(branch.starts_with("threadbound/do-remember-plum-shell-cat-"), "{branch}");

    harness.wait_until_idle();
    assert_contains_all(&harness.send_and_expect(thread, "/acp check", "❌").content, &["code 1", "\nbroken"]);
    // The agent echoes its whole prompt.
    harness.send_and_expect(thread, "do: say noted", "which is the project's check, exited with code 1");
    harness.send_and_expect(
        thread,
        "do: write app.txt fixed; write notes.txt more; shell git add -A && git commit -qm Fix",
        "2 files",
    );
    let key = harness.get_session_key(thread);
    assert!(harness.run_cli(&["check", &key]).status.success());
    let tree = run_git(&directory, "rev-parse HEAD^{tree}");
    harness.wait_for_bot_text(thread, &format!("passed on tree `{}`", &tree[..12]));
    assert_contains_all(&harness.send_and_expect(thread, "/acp diff base", "+fixed").content, &["2 files", "+more"]);
    assert!(!harness.send_and_expect(thread, "/acp diff notes.txt", "+more").content.contains("fixed"));

    harness.send_and_expect(thread, "/acp close", "is kept, with 1 unmerged commit");
    assert!(!directory.exists());
    harness.send_and_expect(thread, "/acp diff session", "+fixed");
    harness.send_and_expect(thread, "/acp reopen", "✅ Set up with");
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    assert_eq!(
        (run_git(&directory, "log -1 --format=%s%d"), count_setups(&harness)),
        (format!("Fix (HEAD -> {branch})"), 2)
    );
    assert!(harness.run_cli(&["doctor"]).status.success());
}

#[test]
fn hanging_setup_is_stopped_with_its_processes_and_the_prompt_still_runs() {
    let harness = create_project_harness(
        json!({ "setupCommand": "echo downloading && sleep 600", "commandTimeoutMinutes": 0.02 }),
    );
    harness.configure("acp.runtime.stopTimeoutMs", 500).start_gateway();

    let thread = harness.spawn_thread("-- do: say ready");

    let error = harness.wait_for_bot_text(thread, "was stopped at its timeout");
    assert_contains_all(&error.content, &["acp.projects.shop.commandTimeoutMinutes", "downloading"]);
    harness.wait_for_message(thread, |message| {
        message.content.starts_with("ready") && message.content.contains("downloading")
    });
    assert_eq!((harness.count_occurrences(thread, "ACP_"), harness.keepers().len()), (1, 1));
}

#[test]
fn url_project_is_cloned_and_an_unreachable_one_fails_with_one_error() {
    let harness = create_project_harness(json!({}));
    harness.configure("acp.projects.cloned.url", harness.workspace());
    harness.configure("acp.projects.gone.url", harness.directory().join("gone")).start_gateway();

    let thread = harness.spawn_thread("--project cloned --branch fix/cart -- do: shell cat app.txt");
    harness.wait_for_message(thread, |message| message.content == "first");
    assert_eq!(get_worktree(&harness, thread).1, "fix/cart");
    harness.send_and_expect(GENERAL, "/acp spawn --project cloned --worktree=no", "has only worktrees");

    let thread = harness.spawn_thread("--project gone");
    harness.wait_for_bot_text(thread, "Cannot fetch from the remote `origin`");
    harness.wait_until_idle();
    assert_eq!(harness.count_occurrences(thread, "ACP_"), 1);
}

#[test]
fn warm_worktree_outlasts_a_restart_and_is_adopted_with_its_agent() {
    let harness = create_project_harness(json!({ "setupCommand": SETUP_COMMAND, "warm": 1 }));
    let wait_for_warm_agent =
        |count| wait_until("an agent is warm", || harness.read_log().matches("warm agent ready").count() == count);
    harness.start_gateway();
    wait_for_warm_agent(1);
    harness.kill_and_restart();
    wait_for_warm_agent(2);
    assert_eq!(count_setups(&harness), 1);
    assert!(harness.run_cli(&["worktrees"]).stdout.contains(" warm "));
    let warm_pids: Vec<_> = harness.agents().iter().map(|agent| agent.pid).collect();

    // A session that had to run setup would now wait.
    fs::write(harness.home().join("hold"), "").unwrap();
    let thread = harness.spawn_thread("-- do: shell cat installed");

    harness.wait_for_bot_text(thread, "PORT=1");
    assert_eq!(harness.agents().iter().map(|agent| agent.pid).collect::<Vec<_>>(), warm_pids);
    let (directory, branch) = get_worktree(&harness, thread);
    assert_eq!(run_git(&directory, "branch --show-current"), branch);
}

#[test]
fn prune_removes_only_closed_worktrees_without_work() {
    let harness = create_project_harness(json!({}));
    harness.start_gateway();
    let threads = [(); 3].map(|()| harness.spawn_ready_session(""));
    let [open, dirty, cleaned] = threads.map(|thread| get_worktree(&harness, thread).0);
    for (thread, directory) in [(threads[1], &dirty), (threads[2], &cleaned)] {
        fs::write(directory.join("notes.txt"), "work").unwrap();
        harness.send_and_expect(thread, "/acp close", "1 uncommitted file");
    }
    fs::remove_file(cleaned.join("notes.txt")).unwrap();
    run_git(&open, "commit --allow-empty -qm Work");

    assert_contains_all(&harness.run_cli(&["worktrees"]).stdout, &["KiB", "1 uncommitted file", "1 unpushed commit"]);
    assert_contains_all(
        &harness.run_cli(&["worktrees", "prune"]).stdout,
        &["Removed 1 worktree", "1 uncommitted file"],
    );

    assert_eq!([&open, &dirty, &cleaned].map(|directory| directory.exists()), [true, true, false]);
}
