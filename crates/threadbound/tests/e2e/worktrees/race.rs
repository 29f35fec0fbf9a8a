//! `/acp race`, from a channel, a thread and the command line.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use threadbound_testkit::discord::{GENERAL, Id};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{BINARY, HarnessExt, assert_contains_all, create_harness};
use crate::fixtures::repository::{create_repository, get_worktree, run_git};

/// Commits one file, stages another and leaves a third untracked.
const WORK_SCRIPT: &str =
    "shell echo $NAME > app.txt && git commit -qam Work && touch staged && git add staged && touch new";

/// The agents `good` and `bad` have their names in `$NAME`, and only the first passes the check.
fn start_race_harness() -> DiscordHarness {
    let harness = create_harness();
    create_repository(&harness.workspace());
    let project = json!({ "cwd": harness.workspace(), "worktree": true, "checkCommand": "grep good app.txt" });
    harness.configure("acp.projects.shop", project).configure("acp.defaultProject", "shop");
    let command = PathBuf::from(BINARY).with_file_name("examples").join("scripted-agent");
    for name in ["good", "bad"] {
        let agent = json!({ "command": command, "args": [harness.agent.directory()], "env": { "NAME": name } });
        harness.configure(&format!("acp.agents.{name}"), agent);
    }
    harness.start_gateway();
    harness
}

fn find_contender(harness: &DiscordHarness, column: &str, agent: &str) -> String {
    let condition = format!("agent = '{agent}' AND profile_json LIKE '%\"kind\":\"contender\"%'");
    harness.query_column(&format!("SELECT {column} FROM acp_sessions WHERE {condition}")).remove(0)
}

fn list_branches(harness: &DiscordHarness) -> Vec<String> {
    run_git(&harness.workspace(), "branch --format=%(refname:short)").lines().map(str::to_owned).collect()
}

fn answer_approval(harness: &DiscordHarness, thread: Id, answered_count: usize) {
    harness.wait_for_button(thread, "Allow");
    harness.click(thread, "Allow");
    wait_until("the approval is answered", || harness.count_occurrences(thread, "✅ **Allow**") == answered_count);
}

#[test]
fn race_outlasts_kills_and_the_kept_contender_takes_over_the_thread() {
    let harness = start_race_harness();
    harness.send_and_expect(GENERAL, "/acp race good fix it", "needs 2 to 4 agents");
    harness.send_and_expect(GENERAL, "/acp race good,nobody fix it", "no agent called `nobody`");
    harness.send_and_expect(GENERAL, "/acp race good,bad", "has no prompt");
    assert_eq!(harness.query_column("SELECT session_key FROM acp_sessions"), [""; 0]);

    let script = format!("do: remember plum; ask-silent make; {WORK_SCRIPT}; usage 0.25; think");
    let thread = harness.send_message(GENERAL, &format!("/acp race Bad, good {script}"));
    harness.wait_for_bot_text(thread, "🏁 Race");
    harness.kill_and_restart();
    harness.wait_for_bot_text(thread, "good: ");
    harness.wait_for_bot_text(thread, "bad: ");
    harness.send_and_expect(thread, "/acp race keep good", "is still running");
    harness.kill_and_restart();
    answer_approval(&harness, thread, 1);
    harness.send_message(thread, "yes");

    let table = harness.wait_for_button(thread, "Keep good").content;
    let rows: Vec<_> = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected_cells = ["1 | bad | check failed | 3 files +1 -1 |", "2 | good | check passed | 3 files", "0.25 USD"];
    assert_contains_all(&rows.join("\n"), &expected_cells);
    let [good_directory, bad_directory] = ["good", "bad"].map(|agent| find_contender(&harness, "cwd", agent));
    let good_key = find_contender(&harness, "session_key", "good");

    harness.click(thread, "Keep good");
    harness.wait_for_bot_text(thread, "Kept the result of **good**");
    harness.kill_and_restart();

    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    assert_eq!(harness.get_session_key(thread), good_key);
    wait_until("only main and the kept branch are left", || list_branches(&harness).len() == 2);
    assert!(!PathBuf::from(bad_directory).exists());
    assert_eq!(fs::read_to_string(PathBuf::from(good_directory).join("app.txt")).unwrap(), "good\n");
    assert_eq!(harness.query_column("SELECT session_key FROM acp_sessions WHERE state <> 'closed'"), [good_key]);
    assert_eq!(harness.count_occurrences(thread, "check passed"), 1);
}

#[test]
fn stopped_race_is_discarded_except_for_a_worktree_that_a_user_changed() {
    let harness = start_race_harness();
    let thread = harness.spawn_ready_session("");
    let (own_directory, _) = get_worktree(&harness, thread);
    harness.send_and_expect(thread, "do: write draft.txt mine", "1 file");
    harness.send_message(thread, "/acp race good,bad do: shell cp draft.txt copy.txt; ask-silent make; think");
    harness.wait_for_bot_text(thread, "good: ");
    harness.wait_for_bot_text(thread, "bad: ");
    harness.send_and_expect(thread, "/acp race good,bad again", "not decided yet");

    harness.click(thread, "Stop");
    assert_eq!(harness.wait_for_button(thread, "Keep bad").content.matches("stopped").count(), 2);
    let [good_directory, bad_directory] =
        ["good", "bad"].map(|agent| PathBuf::from(find_contender(&harness, "cwd", agent)));
    fs::write(good_directory.join("notes.txt"), "by hand").unwrap();
    harness.send_message(thread, "/acp race discard");

    harness.wait_for_bot_text(thread, "The worktree of **good** may hold work");
    wait_until("the unchanged worktree is removed", || !bad_directory.exists());
    assert!(good_directory.join("notes.txt").exists());
    assert_eq!(fs::read_to_string(good_directory.join("copy.txt")).unwrap(), "mine\n");
    assert!(own_directory.join("draft.txt").exists() && !own_directory.join("copy.txt").exists());
    harness.assert_session_responds(thread);
}

#[test]
fn command_line_runs_a_race_and_keeps_a_result() {
    let harness = start_race_harness();
    let key = harness.run_cli(&["spawn", "--project", "shop"]).stdout.trim().to_owned();
    let script = "do: ask-silent make; shell echo $NAME > app.txt; tokens 1500; think";

    let output = harness.run_cli(&["race", &key, "--approve", "--json", "good,bad,good", script]);

    let race: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{}", output.stderr));
    let statuses = [0, 1, 2].map(|index| race["contenders"][index]["result"]["status"].clone());
    assert_eq!(statuses, ["passed", "check_failed", "passed"]);
    assert_contains_all(&harness.run_cli(&["race", &key]).stdout, &["check failed", "1,500 tokens"]);
    assert_contains_all(&harness.run_cli(&["race", &key, "keep", "good"]).stderr, &["names no single contender"]);
    assert_eq!(race["contenders"][2]["session"], harness.run_cli(&["race", &key, "keep", "3"]).stdout.trim());
    wait_until("the other branches are removed", || list_branches(&harness).len() == 3);
}
