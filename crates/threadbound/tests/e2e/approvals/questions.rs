//! The agent's own questions and plans.

use threadbound_testkit::conformance::approvals::click_after_reading;
use threadbound_testkit::discord::{COLLEAGUE, OWNER};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};
use crate::scenarios::send_as_colleague_and_expect;

const FRUIT_FORM_SCRIPT: &str = r#"do: form {"properties":{"fruit":{"title":"Which fruit?","description":"Fruit","enum":["pear","plum"]}},"required":["fruit"]}"#;

#[test]
fn a_form_is_asked_in_order_and_answered_by_button_and_reply_across_a_kill() {
    let (harness, thread) = start_harness_with_session();
    let form = r#"{"properties":{"size":{"title":"How many?","type":"integer","maximum":20},"fresh":{"title":"Fresh?","type":"boolean"},
        "kinds":{"title":"Which kinds?","type":"array","items":{"enum":["pear","plum","fig"]}},"note":{"title":"Anything else?"}}}"#;

    harness.send_and_expect(thread, &format!("do: form {}", form.replace('\n', "")), "How many?");
    harness.send_and_expect(thread, "/acp answer a few", "Reply with an integer");
    harness.send_and_expect(thread, "99", "not a valid answer");
    harness.send_and_expect(thread, "12", "Fresh?");
    harness.kill_and_restart();
    click_after_reading(&harness, &thread.to_string(), "Yes");
    harness.wait_for_bot_text(thread, "Which kinds?");
    harness.send_and_expect(thread, "1, Fig", "Anything else?");
    click_after_reading(&harness, &thread.to_string(), "Skip");

    harness.wait_for_bot_text(thread, r#"Filled: {"fresh":true,"kinds":["pear","fig"],"size":12}"#);
    assert_eq!(harness.agent.prompts().len(), 1);
}

#[test]
fn many_choices_become_a_menu() {
    let (harness, thread) = start_harness_with_session();
    let form = r#"do: form {"properties":{"day":{"enum":["Mon","Tue","Wed","Thu","Fri","Sat","Sun"]}}}"#;

    let question = harness.send_and_expect(thread, form, "The agent asks");
    harness.click(thread, "Sat");

    assert!(question.buttons.iter().all(|button| button.menu_entry.is_some()));
    harness.wait_for_bot_text(thread, r#"Filled: {"day":"Sat"}"#);
}

#[test]
fn free_text_answer_fills_the_free_text_field() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(
        thread,
        r#"do: form {"properties":{"q":{"enum":["pear"]},"q_other":{"type":"string"}}}"#,
        "free text",
    );

    harness.send_and_expect(thread, "a quince", r#"Filled: {"q_other":"a quince"}"#);
}

#[test]
fn a_question_can_be_declined_and_a_cancel_withdraws_it() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, FRUIT_FORM_SCRIPT, "Which fruit?");
    harness.send_and_expect(thread, "/acp deny", "Declined.");

    harness.send_and_expect(thread, FRUIT_FORM_SCRIPT, "Which fruit?");
    harness.send_and_expect(thread, "/acp cancel", "Cancelled");

    harness.wait_for_bot_text(thread, "Request withdrawn");
    harness.assert_session_responds(thread);
}

#[test]
fn other_user_cannot_answer_and_their_message_is_queued() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.admins", [OWNER]).start_with_session();
    let question = harness.send_and_expect(thread, FRUIT_FORM_SCRIPT, "Which fruit?");

    let click = harness.discord.click(COLLEAGUE, question.id, question.button("pear").unwrap());
    assert_contains_all(&harness.wait_for_interaction_reply(click).content, &["ACP_POLICY_REFUSED"]);
    harness.discord.send_message(COLLEAGUE, thread, "pear");
    send_as_colleague_and_expect(&harness, thread, "/acp queue", "1. pear");

    harness.send_and_expect(thread, "2", r#"Filled: {"fruit":"plum"}"#);
    harness.wait_for_bot_text(thread, "You said: pear");
}

#[test]
fn invalid_form_is_rejected_and_the_turn_continues() {
    let (harness, thread) = start_harness_with_session();

    harness.send_and_expect(thread, r#"do: form {"properties":7}"#, "Declined. Invalid params");
    let fields: Vec<_> = (0..41).map(|index| format!(r#""f{index}":{{}}"#)).collect();
    harness.send_and_expect(
        thread,
        &format!(r#"do: form {{"properties":{{{}}}}}"#, fields.join(",")),
        "at most 40 fields",
    );
}

#[test]
fn plan_is_shown_in_full_and_the_previous_mode_is_not_restored_after_approval() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp set-mode read-only", "is now");

    harness.send_and_expect(thread, r"do: ask-plan 1. Read it\n2. Fix it", "1. Read it\n2. Fix it");
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "Outcome: allow.");
    harness.wait_until_idle();
    harness.kill_all_processes();
    harness.start_gateway();

    harness.send_and_expect(thread, "do: mode", "Mode: default.");
}
