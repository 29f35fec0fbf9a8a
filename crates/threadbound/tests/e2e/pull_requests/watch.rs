//! The whole loop: opening, failed checks, comments, a conflict and the merge.

use serde_json::json;
use threadbound_core::forge::CheckState;
use threadbound_testkit::discord::OWNER;
use threadbound_testkit::forge::{BOT, READER, STRANGER, TestForge, WRITER};

use super::fixture::{count_prompts, create_harness, get_newest_cwd, install_hook, spawn_with_change};
use crate::fixtures::harness::assert_contains_all;

#[test]
fn checks_comments_and_a_conflict_are_fixed_once_across_kills_until_the_merge() {
    let (harness, project) = create_harness(false);
    let (forge, repository) = (&project.forge, &project.repository);
    let user = json!({ "accounts": [format!("discord:{OWNER}")], "gitName": "Ann", "gitEmail": "ann@example.org" });
    harness.configure("acp.users.ann", user).configure("acp.projects.shop.checkCommand", "test -f app.txt");
    install_hook(&project.checkout.directory.join(".git"), "commit-msg", r#"printf '\nHook: ran\n' >> "$1""#);
    harness.start_gateway();
    let thread = spawn_with_change(&harness);
    let worktree = get_newest_cwd(&harness);
    harness.send_and_expect(thread, "do: ask make deploy", "make deploy");
    harness.send_message(thread, "/acp approve");
    let wait_for_push = |content: &str| {
        let head = harness.wait_until("the fix is pushed", || {
            let head = project.run_git(&["rev-parse", "fix"]);
            (project.run_git(&["show", &format!("{head}:app.txt")]) == content).then_some(head)
        });
        harness.kill_and_restart();
        head
    };

    let state_message = harness.send_and_expect(thread, "/acp pr open \"Fix the cart\"", "is a draft");
    let (title, body) = forge.get_description(repository, 1);
    let tree = project.run_git(&["rev-parse", "--short=12", "fix^{tree}"]);
    assert_eq!(title, "Fix the cart");
    assert_contains_all(
        &body,
        &["**Requested by** `ann`", "make deploy", &format!("passed on tree `{tree}`"), &thread.to_string()],
    );
    assert_eq!(
        project.run_git(&["log", "-1", "--format=%an %ae %B", "fix"]),
        "Ann ann@example.org Fix the cart\n\nHook: ran"
    );

    let head = wait_for_push("first");
    forge.set_job(repository, &head, "test", CheckState::Failed, "cart is empty\ndo: write app.txt second; say");
    let head = wait_for_push("second");
    forge.set_job(repository, &head, "test", CheckState::Passed, "");
    harness.wait_for_bot_text(thread, "1 passed");
    for author in [STRANGER, READER, BOT] {
        forge.add_comment(repository, 1, author, "untrusted text");
    }
    forge.add_comment(repository, 1, WRITER, "Rename it. <!-- hidden text -->\n\ndo: write app.txt third; say");
    wait_for_push("third");

    project.other_checkout.push_file("main", "app.txt", "theirs\n");
    harness.wait_for_bot_text(thread, "has a merge conflict");
    harness.wait_for_bot_text(thread, "Nothing new to push");
    harness.send_and_expect(thread, "do: shell git merge origin/main || true; say merging", "merging");
    harness.send_and_expect(thread, "/acp push", "conflict markers");
    harness.send_message(thread, "do: write app.txt resolved");
    harness.send_message(thread, "/acp push Merge main");
    wait_for_push("resolved");
    harness.send_and_expect(thread, "/acp pr merge", "is a draft.");
    harness.click(thread, "Ready for review");
    harness.send_and_expect(thread, "/acp pr merge", "because its pull request is merged");

    harness.wait_until("the worktree is removed", || !worktree.exists());
    harness.wait_for_message(thread, |message| message.id == state_message.id && message.content.contains("is merged"));
    let texts = ["cart is empty", "Rename it.", "a merge conflict", "untrusted text", "hidden text"];
    assert_eq!(texts.map(|text| count_prompts(&harness, text)), [1, 1, 1, 0, 0]);
    assert_eq!(project.run_git(&["show", "main:app.txt"]), "resolved");
    assert_eq!((forge.list_pull_requests(repository), project.list_branches()), (vec![1], vec![]));
    harness
        .wait_until("the local branch is deleted", || !project.checkout.run_git(&["branch", "--all"]).contains("fix"));
    assert!(!harness.read_log().contains(&forge.get_token(BOT)));
}

#[test]
fn an_agent_opens_a_public_pull_request_only_with_approval_and_without_a_transcript() {
    let (harness, project) = create_harness(true);
    harness.start_gateway();
    let thread = spawn_with_change(&harness);
    harness.send_and_expect(thread, "/acp permissions allow", "are now");
    let call = r#"do: say confidential; mcp threadbound open_pull_request {"title":"Add app","summary":"Why."}"#;

    harness.send_and_expect(thread, call, "open a draft pull request?");
    assert_eq!(project.list_branches(), [""; 0]);
    harness.send_and_expect(thread, "/acp approve", "is a draft");

    let (title, body) = project.forge.get_description(&project.repository, 1);
    assert_eq!(title, "Add app");
    assert_contains_all(&body, &["Why.", "1 request allowed by"]);
    assert!(!body.contains("confidential") && !body.contains("do:"), "{body}");

    project.forge.merge_pull_request(&project.repository, 1);
    harness.wait_for_bot_text(thread, "because its pull request is merged");
}
