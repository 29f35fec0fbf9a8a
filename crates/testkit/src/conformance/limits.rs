//! Usage limits, and logins from a direct chat.

use super::steps::list_plain_prompts;
use crate::agent::AgentBehavior;
use crate::agent::login::{DEVICE_CODE, LOGIN_URL};
use crate::harness::Harness;
use crate::platform::{Platform, TestUser};

/// Returns a thread whose turn has failed with `error`, while the prompts `one` and `two` were queued.
fn fail_turn_with_queue(harness: &Harness<impl Platform>, error: &str) -> String {
    let thread = harness.spawn_thread("");
    harness.send_message(&thread, &format!("do: say busy; gate end; fail {error}"));
    harness.agent.wait_for_gate("end");
    harness.send_message(&thread, "one");
    harness.send_message(&thread, "two");
    harness.send_and_expect(&thread, "!acp status", "2 prompts waiting");
    harness.agent.open_gate("end");
    harness.wait_for_bot_text(&thread, "The queue is held");
    thread
}

pub fn a_usage_limit_holds_the_queue_until_the_wait_ends(harness: &Harness<impl Platform>) {
    let thread = fail_turn_with_queue(harness, "You've hit your usage limit. Try again in 1 second.");

    harness.click_button(TestUser::Owner, &thread, "Wait for the reset");

    harness.wait_for_bot_text(&thread, "You said: two");
    let prompts = list_plain_prompts(harness);
    assert!(prompts[0].starts_with("Continue the previous turn"), "{prompts:?}");
    assert_eq!(prompts[1..], ["one", "two"]);
    assert_eq!(harness.agent.calls("initialize").len(), 1);
}

pub fn a_login_in_a_direct_chat_resumes_the_held_queue(harness: &Harness<impl Platform>) {
    let thread = fail_turn_with_queue(harness, "OAuth token has expired");
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
    harness.send_and_expect(&thread, "!acp login", "only in a private conversation");
    let chat = harness.platform.open_direct_chat(TestUser::Owner);

    let prompt = harness.send_and_expect(&chat, "!acp login", DEVICE_CODE);
    harness.agent.open_gate("login");

    assert!(prompt.text.contains(LOGIN_URL), "{}", prompt.text);
    harness.wait_for_bot_text(&chat, "Resumed the held queue of 1 session");
    harness.wait_for_bot_text(&thread, "You said: two");
    assert!(!harness.bot_text(&thread).contains(DEVICE_CODE));
}
