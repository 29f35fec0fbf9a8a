//! The whole loop with Claude Code, against the mock model.

use serde_json::Value;
use threadbound_core::forge::{CheckState, ReviewVerdict};
use threadbound_testkit::forge::{BOT, OWNER, READER, Review, TestForge, WRITER};
use threadbound_testkit::wait::wait_until;

use crate::agent::Agent;
use crate::fixtures::harness::{HarnessExt, assert_contains_all};
use crate::model::MockModel;
use crate::project::{Project, STEPS_FILE};

#[test]
fn a_mention_becomes_a_merged_pull_request() {
    let project = Project::create();
    let Project { harness, gitea, repository, .. } = &project;
    let model = MockModel::start(harness.directory());
    harness.configure("acp.agents.claude.env", Agent::Claude.configure(&harness.home(), &model.url));
    harness.configure("acp.defaultAgent", "claude").start_gateway();
    let format_step = |step: &str| format!("mock:shell npm test && echo {step} | tee -a {STEPS_FILE}");
    let wait_for_push = |old_head: &str| {
        wait_until("the fix is pushed", || Some(project.get_head_commit()).filter(|head| head != old_head))
    };

    let thread = project.mention_bot(&format!("Add a cart\n{} > cart.bin", format_step("cart")));
    harness.wait_for_bot_text(thread, STEPS_FILE);
    harness.wait_for_run_states(&["completed"]);
    harness.send_and_expect(thread, "/acp check", "passed");
    harness.send_message(thread, "/acp pr");
    harness.wait_for_bot_text(thread, "**Pull request #1** is a draft");
    let pull_request = project.get_pull_request();
    assert_eq!((&pull_request["draft"], &pull_request["user"]["login"]), (&Value::from(true), &Value::from(BOT)));
    assert_contains_all(pull_request["body"].as_str().unwrap(), &["Requested by", "passed", &thread.to_string()]);

    let first_head = project.get_head_commit();
    gitea.add_comment(repository, 1, READER, &format_step("from-reader"));
    gitea.set_status(repository, &first_head, "ci", CheckState::Failed, &format_step("check"));
    let second_head = wait_for_push(&first_head);

    let inline_comments = [(STEPS_FILE, 1, &*format_step("review"))];
    let verdict = Some(ReviewVerdict::Commented);
    gitea.add_review(repository, 1, Review { author: WRITER, verdict, body: "", inline_comments: &inline_comments });
    let third_head = wait_for_push(&second_head);
    gitea.set_status(repository, &third_head, "ci", CheckState::Passed, "");
    wait_until("the thread shows the passed check", || project.shows_passed_check(thread, &third_head));

    harness.send_message(thread, "/acp pr ready");
    harness.wait_for_bot_text(thread, "**Pull request #1** is open");
    harness.send_message(thread, "/acp pr merge");
    project.assert_merged_and_cleaned_up(thread, &["cart", "check", "review"].map(String::from));
    assert_eq!(project.get_pull_request()["merged"], true);

    // The agent's file was committed as a pointer, and its content was uploaded.
    let colleague_checkout = &project.colleague_checkout;
    assert!(colleague_checkout.run_git(&["show", "FETCH_HEAD:cart.bin"]).contains("oid sha256:"));
    assert_eq!(colleague_checkout.run_git(&["cat-file", "--filters", "FETCH_HEAD:cart.bin"]), "cart");
    let model_requests = model.read_request_log();
    for text in ["from-reader", &gitea.get_token(BOT), &gitea.get_token(OWNER)] {
        assert!(!model_requests.contains(text), "the model received {text}");
    }
}
