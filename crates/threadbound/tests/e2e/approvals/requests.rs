//! An agent requests approval, and a user answers it once.

use threadbound_testkit::discord::{OWNER, Style};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};

#[test]
fn buttons_allow_a_command_and_reject_an_edit() {
    let (harness, thread) = start_harness_with_session();
    let approval = harness.send_and_expect(thread, "do: ask make clean", "Approval needed");
    assert_contains_all(&approval.content, &["make clean"]);
    assert!(approval.mentions.users.is_empty());
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "Outcome: allow.");
    assert_contains_all(
        &harness.send_and_expect(thread, "do: ask-edit a.txt", "Approval needed").content,
        &["-old line", "+new line"],
    );
    harness.reject(thread);
    harness.wait_for_bot_text(thread, "Outcome: reject.");
    harness.wait_until_idle();
    assert!(
        harness.discord.inspect(|state| state.bot_messages(thread).iter().all(|message| message.buttons.is_empty()))
    );
}

#[test]
fn typed_commands_approve_and_deny() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp approve", "Nothing is waiting");
    for (command, outcome) in [("/acp approve", "Outcome: allow."), ("/acp deny", "Outcome: reject.")] {
        harness.send_and_expect(thread, "do: ask", "Approval needed");
        harness.send_and_expect(thread, command, outcome);
    }
}

#[test]
fn approve_never_selects_allow_always() {
    let (harness, thread) = start_harness_with_session();
    let approval =
        harness.send_and_expect(thread, "do: options x:9=allow_always=Ever, 0=reject_once=No; ask", "Approval needed");
    assert_eq!(
        approval.buttons.iter().map(|button| &button.label).collect::<Vec<_>>(),
        ["Ever", "No", "Stop", "Deny with a reason"]
    );
    assert!(approval.button_with_style(Style::Green).is_none());
    harness.send_and_expect(thread, "/acp approve", "does not offer");
    harness.click(thread, "Ever");
    harness.wait_for_bot_text(thread, "Outcome: x:9.");
}

#[test]
fn reject_option_is_kept_when_options_are_truncated() {
    let (harness, thread) = start_harness_with_session();
    let allow_options: String = (0..25).map(|index| format!("{index}=allow_once=Yes {index}, ")).collect();
    harness.send_and_expect(thread, &format!("do: options {allow_options}no=reject_once=No; ask"), "Approval needed");
    harness.send_and_expect(thread, "/acp deny", "Outcome: no.");
}

#[test]
fn a_long_command_with_backticks_is_shown_literally_and_attached_whole() {
    let (harness, thread) = start_harness_with_session();
    let command = format!("echo `id` ``` **x** {} && the-end", "y".repeat(3000));
    let approval = harness.send_and_expect(thread, &format!("do: ask {command}"), "Approval needed");
    assert_contains_all(&approval.content, &["echo `id`", "Truncated"]);
    assert_eq!(approval.content.matches("```").count(), 2);
    let attachment = harness.wait_for_message(thread, |message| !message.files.is_empty());
    assert_eq!(attachment.files[0].bytes, command.as_bytes());
}

#[test]
fn an_old_button_does_not_answer_a_new_request_with_the_same_rpc_id() {
    let (harness, thread) = start_harness_with_session();
    let old_approval = harness.send_and_expect(thread, "do: rpc-id 7; ask ls", "Approval needed");
    harness.reject(thread);
    harness.send_and_expect(thread, "do: rpc-id 7; ask rm -r src", "rm -r src");
    let click = harness.discord.click(OWNER, old_approval.id, old_approval.button("Allow").unwrap());
    assert_contains_all(&harness.wait_for_interaction_reply(click).content, &["Expired"]);
    harness.send_and_expect(thread, "/acp deny", "Outcome: reject.");
    assert_eq!(harness.count_occurrences(thread, "Outcome: allow."), 0);
}

#[test]
fn a_request_after_the_turn_has_ended_can_be_answered() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: say done; end; gate later; ask", "done");
    harness.wait_until_idle();
    harness.agent.open_gate("later");
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "Outcome: allow.");
    harness.wait_until_idle();
    assert_eq!(harness.get_run_states(), ["completed"]);
}

#[test]
fn a_request_outlives_the_gateway() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: ask", "Approval needed");
    harness.kill_and_restart();
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "Outcome: allow.");
    harness.wait_until_idle();
    harness.wait_for_bot_text(thread, "Worked for");
    assert_eq!((harness.count_occurrences(thread, "✅"), harness.agent.prompts().len()), (1, 1));
}

#[test]
fn a_request_that_expired_is_denied() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: ask", "Approval needed");
    harness.kill_gateway();
    let expire_sql = "UPDATE acp_sessions SET memory_json = json_replace(memory_json, '$.questions[0].expires_at', 1)";
    harness.open_store().execute(expire_sql, []).unwrap();
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "Expired");
    harness.wait_for_bot_text(thread, "Outcome: reject.");
    harness.wait_until_idle();
    assert_eq!(harness.get_run_states(), ["completed"]);
}
