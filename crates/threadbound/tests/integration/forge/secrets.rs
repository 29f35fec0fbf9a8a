//! What must not reach an agent: the forge's token, and the comments of users without write access.

use std::fs;

use serde_json::json;
use threadbound_core::forge::ReviewVerdict;
use threadbound_testkit::forge::{BOT, OWNER, READER, Review, STRANGER, TestForge, WRITER};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::HarnessExt;
use crate::project::{Project, STEPS_FILE, list_files};

#[test]
fn neither_the_token_nor_an_untrusted_comment_reaches_an_agent() {
    let mut project = Project::create();
    let token = project.gitea.get_token(BOT);
    project.harness.set_env("GITEA_TOKEN", &token);
    let Project { harness, gitea, repository, .. } = &project;
    // The operator passes the variable on, and shares the directory of the token's file.
    let shared_directory = harness.directory().join("shared");
    let token_file = shared_directory.join("forge-token");
    fs::create_dir(&shared_directory).unwrap();
    fs::rename(harness.directory().join("forge-token"), &token_file).unwrap();
    fs::write(shared_directory.join("notes"), "readable").unwrap();
    harness
        .configure("acp.forges.gitea.tokenFile", &token_file)
        .configure("acp.sandbox.readPaths", [&shared_directory]);
    harness.configure("acp.agents.scripted.envAllowlist", ["GITEA_TOKEN"]).start_gateway();

    let thread = project.mention_bot(&format!("do: write {STEPS_FILE} cart"));
    harness.wait_for_run_states(&["completed"]);
    harness.send_message(thread, "/acp pr");
    harness.wait_for_bot_text(thread, "**Pull request #1** is a draft");

    gitea.call(OWNER, &format!("PATCH /repos/{repository}"), json!({ "private": false }));
    for author in [READER, STRANGER] {
        gitea.add_comment(repository, 1, author, "untrusted comment");
        let (verdict, inline_comments) = (Some(ReviewVerdict::Commented), &[(STEPS_FILE, 1, "untrusted remark")]);
        gitea.add_review(repository, 1, Review { author, verdict, body: "untrusted review", inline_comments });
    }
    gitea.add_comment(repository, 1, WRITER, "Please rename it.");
    harness.wait_for_run_states(&["completed", "completed"]);
    assert!(harness.agent.prompts()[1].contains("Please rename it."));
    assert!(!json!(harness.agent.received_messages()).to_string().contains("untrusted "));

    let command =
        format!("env > node_modules/agent.env && cat {}/* > node_modules/shared.txt", shared_directory.display());
    harness.send_message(thread, &format!("do: shell {command}"));
    harness.wait_for_run_states(&["completed", "completed", "completed"]);
    let output_directory = project.find_worktree().unwrap().join("node_modules");
    assert_eq!(fs::read_to_string(output_directory.join("shared.txt")).unwrap(), "readable");
    for name in ["agent.env", "setup.env", "hook.env"] {
        assert!(fs::read_to_string(output_directory.join(name)).unwrap().contains("PATH="), "{name}");
    }
    harness.wait_until_idle();

    // Git sends the token in base64.
    let authorization = gitea.build_client(&token).endpoint().build_git_remote(repository).authorization;
    let encoded_token = authorization.expose().trim_start_matches("Basic ");
    let has_token = |text: &str| text.contains(&token) || text.contains(encoded_token);
    let mut files = list_files(harness.directory());
    files.retain(|file| has_token(&String::from_utf8_lossy(&fs::read(file).unwrap_or_default())));
    assert_eq!(files, [token_file]);
    // The gateway's own git commands have it while they run, so only a process that stays fails this.
    let gateway_pid = harness.pid().as_raw_pid();
    wait_until("only the gateway has the token", || {
        harness.processes().iter().all(|process| process.pid == gateway_pid || !has_token(&format!("{process:?}")))
    });
    assert_eq!(harness.agents().len(), 1);
}
