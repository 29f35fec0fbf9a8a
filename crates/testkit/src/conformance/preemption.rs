//! Cancel, close and answers to approvals do not wait for a slow message ahead of them.

use super::steps::{assert_session_responds, list_plain_prompts, spawn_thread_in_turn};
use crate::harness::Harness;
use crate::platform::transcriber::{TRANSCRIPT, Transcriber, build_voice_note};
use crate::platform::{Feature, MessageDraft, Platform, PlatformFault, TestUser};

pub fn a_typed_cancel_overtakes_a_transcription_and_keeps_the_queue(harness: &Harness<impl Platform>) {
    let (transcriber, thread) = (start_transcriber(harness), spawn_thread_in_turn(harness, "hang"));
    block_queue(harness, &transcriber, &thread);

    harness.send_and_expect(&thread, "!acp cancel", "Cancelled");

    transcriber.release();
    assert_session_responds(harness, &thread);
    assert_eq!(list_plain_prompts(harness), [TRANSCRIPT, "carry on"]);
}

pub fn the_stop_button_overtakes_a_transcription(harness: &Harness<impl Platform>) {
    let (transcriber, thread) = (start_transcriber(harness), spawn_thread_in_turn(harness, "hang"));
    block_queue(harness, &transcriber, &thread);

    harness.run_and_expect(&thread, "Cancelled", || harness.click_button(TestUser::Owner, &thread, "Stop"));
}

pub fn a_typed_denial_overtakes_a_transcription(harness: &Harness<impl Platform>) {
    let (transcriber, thread) = (start_transcriber(harness), harness.spawn_thread(""));
    harness.send_and_expect(&thread, "do: ask make clean", "Approval needed");
    block_queue(harness, &transcriber, &thread);

    harness.send_and_expect(&thread, "!acp deny", "Outcome: reject.");
}

pub fn a_pressed_approval_overtakes_a_transcription(harness: &Harness<impl Platform>) {
    let (transcriber, thread) = (start_transcriber(harness), harness.spawn_thread(""));
    harness.send_and_expect(&thread, "do: ask make clean", "Approval needed");
    block_queue(harness, &transcriber, &thread);

    harness.run_and_expect(&thread, "Outcome: allow.", || harness.click_button(TestUser::Owner, &thread, "Allow"));
}

pub fn a_cancel_in_an_idle_session_withdraws_the_prompt_that_is_being_transcribed(harness: &Harness<impl Platform>) {
    let (transcriber, thread) = (start_transcriber(harness), harness.spawn_thread(""));
    block_queue(harness, &transcriber, &thread);

    harness.send_and_expect(&thread, "!acp cancel", "before it started");

    assert_session_responds(harness, &thread);
    assert_eq!(list_plain_prompts(harness), ["carry on"]);
}

pub fn a_close_overtakes_a_transcription_and_no_earlier_prompt_starts_a_new_session(harness: &Harness<impl Platform>) {
    let (transcriber, thread) = (start_transcriber(harness), spawn_thread_in_turn(harness, "hang"));
    block_queue(harness, &transcriber, &thread);
    harness.platform.send(
        TestUser::Owner,
        &thread,
        &MessageDraft { mentions_bot: true, ..MessageDraft::text("earlier") },
    );

    harness.send_and_expect(&thread, "!acp close", "is closed");

    harness.wait_until("both prompts are refused", || harness.count_occurrences(&thread, "did not run") == 2);
    harness.send_and_expect(&thread, "!acp spawn", "scripted");
    assert_session_responds(harness, &thread);
    assert_eq!(list_plain_prompts(harness), ["carry on"]);
}

pub fn a_kill_after_an_overtaking_cancel_neither_loses_the_prompt_nor_repeats_the_cancel(
    harness: &Harness<impl Platform>,
) {
    let (transcriber, thread) = (start_transcriber(harness), spawn_thread_in_turn(harness, "hang"));
    block_queue(harness, &transcriber, &thread);
    harness.send_and_expect(&thread, "!acp cancel", "Cancelled");

    harness.kill_gateway();
    transcriber.release();
    harness.platform.inject(if harness.supports(Feature::History) {
        PlatformFault::DiscardMissedEvents
    } else {
        PlatformFault::DropConnection
    });
    harness.start_gateway();

    assert_session_responds(harness, &thread);
    assert_eq!(list_plain_prompts(harness), [TRANSCRIPT, "carry on"]);
}

pub fn an_edit_overtakes_a_transcription(harness: &Harness<impl Platform>) {
    let (transcriber, thread) = (start_transcriber(harness), spawn_thread_in_turn(harness, "gate middle"));
    let queued = harness.send_message(&thread, "original");
    block_queue(harness, &transcriber, &thread);

    harness.platform.edit(&thread, &queued, "edited");

    harness.wait_until("the edit is stored", || {
        harness.query_column("SELECT queued_json FROM acp_runs WHERE state = 'queued'").concat().contains("edited")
    });
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(&thread, "You said: edited");
    assert_eq!(list_plain_prompts(harness), ["edited"]);
}

#[track_caller]
fn start_transcriber(harness: &Harness<impl Platform>) -> Transcriber {
    let transcriber = Transcriber::start();
    harness.configure("acp.transcription.url", transcriber.get_url()).kill_and_restart();
    transcriber
}

#[track_caller]
fn block_queue(harness: &Harness<impl Platform>, transcriber: &Transcriber, thread: &str) {
    harness.platform.send(TestUser::Owner, thread, &build_voice_note(""));
    transcriber.wait_for_request();
}
