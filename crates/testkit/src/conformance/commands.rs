//! Tests each command, with the `!acp` prefix, which no client intercepts.

use threadbound_gateway::core::command::CATALOG;

use super::steps::{assert_session_responds, list_plain_prompts, spawn_thread_in_turn, wait_until_idle};
use crate::harness::Harness;
use crate::platform::{Feature, Platform, TestUser};

pub fn help_lists_every_command(harness: &Harness<impl Platform>) {
    let channel = harness.platform.get_test_channel();
    harness.send_message(&channel, "!acp help");
    harness.wait_until("the help names every command", || {
        let help = harness.bot_text(&channel);
        CATALOG.iter().all(|spec| help.contains(&spec.path.join(" ")))
    });
    harness.send_and_expect(&channel, "!acp spwan", "ACP_INVALID_COMMAND");
}

pub fn a_command_is_answered_in_the_form_that_the_bot_suggests(harness: &Harness<impl Platform>) {
    let channel = harness.platform.get_test_channel();
    let answer =
        harness.run_and_expect(&channel, "No open sessions", || match harness.supports(Feature::NativeCommands) {
            true => harness.platform.run_command(&channel, "acp sessions"),
            false => drop(harness.send_message(&channel, "!acp sessions")),
        });
    let [spawn, new] =
        if harness.supports(Feature::SlashPrefix) { ["/acp spawn", "/new"] } else { ["!acp spawn", "!acp new"] };
    assert!(answer.text.contains(spawn), "{answer:?}");

    let thread = harness.spawn_thread("");
    let help = harness.send_and_expect(&thread, "!acp help new", "fresh");
    assert!(help.text.contains(new), "{help:?}");
    harness.send_and_expect(&thread, "do: say the agent's `/new` stays", "/new");
}

pub fn status_commands_do_not_wait_for_a_turn(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "hang");
    harness.send_message(&thread, "waiting");

    harness.send_and_expect(&thread, "!acp status", "1 prompt waiting");
    harness.send_and_expect(&harness.platform.get_test_channel(), "!acp sessions", "running");

    assert_eq!(harness.agent.prompts().len(), 1);
}

pub fn a_cancel_keeps_the_queue(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "hang");
    harness.send_message(&thread, "waiting");
    harness.send_and_expect(&thread, "!acp status", "1 prompt waiting");

    harness.send_and_expect(&thread, "!acp cancel", "You said: waiting");

    harness.wait_until("the turn reads as cancelled, once", || harness.count_occurrences(&thread, "Cancelled") == 1);
    assert_eq!(list_plain_prompts(harness), ["waiting"]);
}

pub fn the_stop_button_ends_the_turn(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "do: tool Reading; hang", "Reading");

    harness.click_button(TestUser::Owner, &thread, "Stop");

    harness.wait_for_bot_text(&thread, "Cancelled");
    harness.wait_until("no button is left", || {
        harness.platform.read_bot_messages(&thread).iter().all(|message| message.buttons.is_empty())
    });
    assert_eq!(harness.agent.calls("session/cancel").len(), 1);
}

pub fn a_steer_interrupts_the_turn(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "hang");
    harness.send_and_expect(&thread, "!acp steer go left", "You said: go left");
}

pub fn closing_a_session_unbinds_its_thread(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "hang");

    harness.send_and_expect(&thread, "!acp close", "is closed");
    harness.wait_until("the agent has ended", || harness.keepers().is_empty());
    harness.send_and_expect(&thread, "anyone there", "ACP_SESSION_NOT_FOUND");
    harness.send_message(&thread, "!acp spawn");
    assert_session_responds(harness, &thread);

    assert_eq!(list_plain_prompts(harness), ["carry on"]);
}

pub fn new_and_reset_clear_the_agent_context(harness: &Harness<impl Platform>) {
    let direct = harness.platform.open_direct_chat(TestUser::Owner);
    for command in ["!acp new", "!acp reset"] {
        harness.send_and_expect(&direct, "do: remember plum; recall", "I remember: plum.");
        wait_until_idle(harness);
        harness.send_and_expect(&direct, command, "Context cleared");
        harness.send_and_expect(&direct, "do: recall", "I remember: nothing.");
    }
}

pub fn a_session_keeps_its_context_across_unfocus_and_focus(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("--label orchard");
    harness.send_and_expect(&thread, "do: remember plum; say noted", "noted");
    wait_until_idle(harness);

    harness.send_and_expect(&thread, "!acp unfocus", "has left this thread");
    harness.send_and_expect(&thread, "hello", "ACP_SESSION_NOT_FOUND");
    harness.send_message(&thread, "!acp focus orchard");

    harness.send_and_expect(&thread, "do: recall", "I remember: plum.");
}
