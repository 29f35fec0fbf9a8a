//! Discord's modals for reasons and answers, and approvals in a channel that forbids uploads.

use threadbound_testkit::discord::{ATTACH_FILES, FaultKind, FaultRule, OWNER, Route};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};

#[test]
fn a_modal_denies_with_a_reason_across_a_kill_and_answers_only_its_own_question() {
    let (harness, thread) = start_harness_with_session();
    harness.discord.wait_until(|state| state.channel(thread).is_some_and(|thread| thread.members.contains(&OWNER)));
    harness.send_and_expect(thread, "do: ask npm install", "Approval needed");

    let click = harness.click(thread, "Deny with a reason");
    let modal = harness.discord.inspect(|state| state.interaction(click).modal.clone()).unwrap();
    assert_contains_all(&modal.to_string(), &["Deny with a reason", "npm install"]);
    harness.kill_and_restart();
    harness.send_and_expect(thread, "/acp queue", "The queue is empty.");
    harness.discord.submit_modal(click, "--force is\nnot allowed");

    harness.wait_for_bot_text(thread, "🚫 **Reject**");
    harness.wait_for_bot_text(thread, "Reason: --force is\nnot allowed");
    harness.wait_until_idle();

    let form = r#"do: form {"properties":{"size":{"title":"How many?","type":"integer"},"note":{"title":"Why?"}}}"#;
    harness.send_and_expect(thread, form, "How many?");
    let [invalid, valid, stale] = [(); 3].map(|()| harness.click(thread, "Type an answer"));
    let reply = harness.wait_for_interaction_reply(harness.discord.submit_modal(invalid, "a few"));
    assert_contains_all(&reply.content, &["Reply with an integer"]);
    harness.discord.inject(FaultRule::on(Route::Callback, FaultKind::Fail(400)));
    let reply = harness.wait_for_interaction_reply(harness.click(thread, "Type an answer"));
    let command = reply.content.split('`').nth(1).unwrap().replace("TEXT", "some");
    harness.send_and_expect(thread, &command, "not a valid answer");
    harness.discord.submit_modal(valid, "12");
    harness.wait_for_bot_text(thread, "Why?");
    let reply = harness.wait_for_interaction_reply(harness.discord.submit_modal(stale, "13"));
    assert_contains_all(&reply.content, &["no longer pending"]);

    harness.send_and_expect(thread, "because", r#"Filled: {"note":"because","size":12}"#);
    assert_eq!(harness.discord.inspect(|state| state.violations()), [""; 0]);
}

#[test]
fn a_long_approval_arrives_as_text_if_uploads_are_forbidden() {
    let (harness, thread) = start_harness_with_session();
    harness.discord.update_settings(|settings| settings.permissions &= !ATTACH_FILES);

    harness.send_and_expect(thread, &format!("do: ask echo {} the-end", "y".repeat(1900)), "the-end");
    harness.approve(thread);

    harness.wait_for_bot_text(thread, "Outcome: allow.");
    assert_contains_all(&harness.wait_for_bot_text(thread, "could not be uploaded").content, &["Attach Files"]);
    assert_eq!(harness.count_occurrences(thread, "could not be delivered"), 0);
}
