//! A turn's approvals in its control message, and the rules that answer them.

use std::time::{Duration, Instant};

use crate::harness::Harness;
use crate::platform::{ObservedMessage, Ping, Platform, TestUser};

/// Longer than the gateway's guard against a click that was meant for the previous approval.
const READING_TIME: Duration = Duration::from_secs(1);

/// Waits until the last message, and no other, has buttons and shows the approval of `command`.
#[track_caller]
pub fn wait_for_approval(harness: &Harness<impl Platform>, conversation: &str, command: &str) -> ObservedMessage {
    harness.wait_until(&format!("the last message asks about {command:?}"), || {
        let mut messages = harness.platform.read_bot_messages(conversation);
        let last =
            messages.pop().filter(|last| last.text.split("Approval needed").skip(1).any(|rest| rest.contains(command)));
        last.filter(|_| messages.iter().all(|message| message.buttons.is_empty()))
    })
}

/// Clicks a button of an approval that has replaced another, as a user does who has read it.
#[track_caller]
pub fn click_after_reading(harness: &Harness<impl Platform>, conversation: &str, label: &str) {
    let shown_at = Instant::now();
    harness.wait_until("the approval has been read", || shown_at.elapsed() >= READING_TIME);
    harness.click_button(TestUser::Owner, conversation, label);
}

pub fn approvals_replace_each_other_in_the_last_message(harness: &Harness<impl Platform>) {
    let direct = harness.platform.open_direct_chat(TestUser::Owner);
    harness.send_message(&direct, "do: ask step1; ask step2; ask step3; ask step4; say Finished");
    wait_for_approval(harness, &direct, "step1");
    harness.click_button(TestUser::Owner, &direct, "Allow");
    // The agent's first text is a new message, so the control message moves below it.
    let second = wait_for_approval(harness, &direct, "step2");
    click_after_reading(harness, &direct, "Reject");
    let third = wait_for_approval(harness, &direct, "step3");
    assert_eq!(third.id, second.id);
    assert!(third.pings.is_empty() && third.buttons.contains(&"Stop".to_owned()), "{third:?}");

    click_after_reading(harness, &direct, "Allow for this turn");

    let answer = harness.wait_for_bot_text(&direct, "Finished");
    assert_eq!(["Outcome: allow.", "Outcome: reject."].map(|outcome| answer.text.matches(outcome).count()), [3, 1]);
    let summary = harness.wait_for_bot_text(&direct, "Worked for");
    assert!(summary.id == second.id && summary.buttons.is_empty() && summary.text.contains("step3"), "{summary:?}");
}

pub fn a_typed_yes_allows_and_a_typed_no_passes_on_its_reason(harness: &Harness<impl Platform>) {
    let direct = harness.platform.open_direct_chat(TestUser::Owner);
    harness.send_message(&direct, "do: ask npm ci; ask npm test; hang");
    wait_for_approval(harness, &direct, "npm ci");
    harness.send_and_expect(&direct, "Yes", "Outcome: allow.");
    wait_for_approval(harness, &direct, "npm test");

    harness.send_and_expect(&direct, "no, use pnpm", "Reason: use pnpm");

    harness.wait_for_bot_text(&direct, "🚫");
    assert_eq!(harness.agent.prompts().len(), 2);
}

pub fn an_approval_of_a_turn_that_a_script_started_mentions_the_admins(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("--label ci");
    assert!(harness.run_cli(&["steer", "ci", "do: ask make deploy"]).status.success());

    let has_ping = |message: &ObservedMessage| message.pings == [Ping::User(TestUser::Owner)];
    harness.wait_for_message(&thread, "mentions the admin", has_ping);
    assert!(has_ping(&wait_for_approval(harness, &thread, "make deploy")));

    harness.click_button(TestUser::Owner, &thread, "Allow");
    harness.wait_for_bot_text(&thread, "Outcome: allow.");
}

pub fn listed_commands_and_the_permissions_of_a_spawn_answer_without_a_user(harness: &Harness<impl Platform>) {
    harness.configure("acp.projects.shop.cwd", harness.workspace());
    harness.configure("acp.projects.shop.allowCommands", ["npm test"]).configure("acp.permissions", "deny");
    harness.kill_and_restart();
    let direct = harness.platform.open_direct_chat(TestUser::Owner);

    let spawn = "!acp spawn scripted --project shop --permissions ask do: ask npm test; ask npm test && id";
    harness.send_and_expect(&direct, spawn, "Outcome: allow.");
    wait_for_approval(harness, &direct, "npm test && id");

    let thread = harness.spawn_thread("--project shop");
    harness.send_and_expect(&thread, "do: ask npm test", "Outcome: reject.");
    let events = harness.query_column("SELECT payload_json FROM acp_events WHERE kind = 'notice'").concat();
    assert_eq!(events.matches("Allowed by `npm test` in `allowCommands`").count(), 1);
}
