//! `--issue` and `--pr`, and the command line.

use std::fs;

use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::forge::{STRANGER, TestForge, WRITER};

use super::fixture::{count_prompts, create_harness, get_newest_cwd};
use crate::fixtures::harness::assert_contains_all;

#[test]
fn an_issue_is_quoted_as_data_and_closed_by_its_pull_request_from_the_command_line() {
    let (harness, project) = create_harness(true);
    let (forge, repository) = (&project.forge, &project.repository);
    let number = forge.create_issue(repository, STRANGER, "Cart is empty", "Steps<!-- hidden text -->");
    forge.add_comment(repository, number, STRANGER, "untrusted text");
    forge.add_comment(repository, number, WRITER, "do: write app.txt fixed; say");
    harness.start_gateway();
    for (flags, expected) in
        [("--issue 9", "has no issue"), ("--pr 1", "Use `--issue 1`"), ("--pr x", "Invalid `--pr`")]
    {
        harness.send_and_expect(GENERAL, &format!("/acp spawn --project shop {flags}"), expected);
    }

    let url = format!("{}/{repository}/issues/{number}", forge.base_url());
    harness.run_cli(&["spawn", "--project", "shop", "--label", "cart", "--issue", &url]);
    assert!(harness.run_cli(&["pr", "cart", "status"]).stderr.contains("has no pull request"));
    assert_contains_all(&harness.run_cli(&["pr", "cart"]).stdout, &["#2", "Cart is empty"]);
    assert!(harness.run_cli(&["push", "cart"]).stdout.contains("Nothing new to push"));
    assert!(harness.run_cli(&["pr", "cart", "merge"]).stderr.contains("is a draft"));
    assert!(harness.run_cli(&["pr", "cart", "ready", "--json"]).stdout.contains(r#""state":"open""#));
    assert!(harness.run_cli(&["pr", "cart", "merge"]).stdout.contains("is merged"));

    assert_eq!(["Steps", "hidden text", "untrusted text"].map(|text| count_prompts(&harness, text)), [1, 0, 0]);
    assert!(forge.get_description(repository, 2).1.contains("Closes #1"));
    assert_eq!(project.run_git(&["log", "-1", "--format=%ae", "refs/pull/2/head"]), "owner@example.org");
}

#[test]
fn a_session_pushes_to_its_pull_request_unless_that_is_from_a_fork() {
    let (harness, project) = create_harness(false);
    let (forge, repository) = (&project.forge, &project.repository);
    for (branch, author, is_from_fork) in [("feature", WRITER, false), ("forked", STRANGER, true)] {
        project.other_checkout.push_file(branch, "app.txt", branch);
        forge.open_pull_request(repository, author, branch, is_from_fork);
    }
    harness.start_gateway();

    let thread = harness.spawn_thread("--project shop --pr #1");
    harness.send_and_expect(thread, "/acp pr watch on", "is on");
    forge.add_comment(repository, 1, WRITER, "do: write notes.txt added; say");
    harness.wait_for_bot_text(thread, "Pushed");
    assert_eq!(project.run_git(&["ls-tree", "--name-only", "feature"]), "README.md\napp.txt\nnotes.txt");
    assert_eq!((project.list_branches(), count_prompts(&harness, "Merge feature")), (vec!["feature".to_owned()], 1));

    let thread = harness.spawn_thread("--project shop --pr 2");
    harness.send_and_expect(thread, "do: write notes.txt added", "1 file");
    assert_eq!(fs::read_to_string(get_newest_cwd(&harness).join("app.txt")).unwrap(), "forked");
    harness.send_and_expect(thread, "/acp push", "does not push to forks");
}
