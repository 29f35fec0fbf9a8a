//! A session's options and its thread's name.

use std::fs;

use super::steps::{assert_session_responds, wait_until_idle};
use crate::harness::Harness;
use crate::platform::{ConversationId, Feature, Platform, TestUser};

pub fn a_model_is_picked_from_a_menu_until_the_options_are_reset(harness: &Harness<impl Platform>) {
    let thread = spawn_idle_thread(harness);
    harness.send_message(&thread, "!acp model");

    harness.run_and_expect(&thread, "is now", || harness.click_button(TestUser::Owner, &thread, "large"));
    harness.send_and_expect(&thread, "do: model", "Model: large.");

    harness.send_and_expect(&thread, "!acp reset-options", "reset to their initial values");
    harness.send_and_expect(&thread, "do: model", "Model: small.");
}

pub fn the_mode_and_any_other_option_are_set_by_typing(harness: &Harness<impl Platform>) {
    let thread = spawn_idle_thread(harness);

    harness.send_and_expect(&thread, "!acp set-mode read-only", "is now");
    harness.send_and_expect(&thread, "!acp set model large", "is now");

    harness.send_and_expect(&thread, "do: mode; model", "Mode: read-only.Model: large.");
}

pub fn permissions_cwd_and_timeout_apply_to_later_turns(harness: &Harness<impl Platform>) {
    fs::create_dir(harness.workspace().join("app")).expect("the workspace is writable");
    let thread = spawn_idle_thread(harness);

    harness.send_and_expect(&thread, "!acp cwd app", "working directory is now");
    harness.send_and_expect(&thread, "!acp permissions deny", "Permissions are now");
    harness.send_and_expect(&thread, "!acp timeout 2h", "is now");

    harness.send_and_expect(&thread, "do: ask; cwd", "Cwd:");
    assert!(
        ["Outcome: reject.", "work/app"].iter().all(|expected| harness.bot_text(&thread).contains(expected)),
        "{}",
        harness.bot_text(&thread)
    );
}

pub fn each_timeout_is_set_and_the_shortest_closes_the_session(harness: &Harness<impl Platform>) {
    let thread = spawn_idle_thread(harness);

    harness.send_and_expect(&thread, "!acp session max-age 7d", "maximum age is now");
    harness.send_and_expect(&thread, "!acp session ttl off", "session's idle limit is now");
    harness.send_and_expect(&thread, "!acp session idle 1s", "is closed, after");
}

pub fn unsupported_agent_features_are_reported(harness: &Harness<impl Platform>) {
    let thread = spawn_idle_thread(harness);
    harness.send_and_expect(&thread, "!acp commands", "commands");
    harness.send_and_expect(&thread, "!acp resume", "sessions");
    harness.send_and_expect(&thread, "!acp answer yes", "Nothing is waiting");
}

pub fn the_agent_sets_the_thread_title_until_a_user_renames_it(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "do: title Pruning trees; say named", "named");
    if !harness.supports(Feature::Titles) {
        assert_session_responds(harness, &thread);
        return assert_eq!(
            (harness.count_occurrences(&thread, "Pruning"), harness.count_occurrences(&thread, "ACP_")),
            (0, 0)
        );
    }
    harness.wait_until("the thread has the agent's title", || harness.platform.get_title(&thread) == "Pruning trees");

    harness.platform.rename(&thread, "My orchard");
    harness.send_and_expect(&thread, "do: title Picking fruit; say renamed", "renamed");
    assert_session_responds(harness, &thread);

    assert_eq!(harness.platform.get_title(&thread), "My orchard");
}

#[track_caller]
fn spawn_idle_thread(harness: &Harness<impl Platform>) -> ConversationId {
    let thread = harness.spawn_thread("");
    wait_until_idle(harness);
    thread
}
