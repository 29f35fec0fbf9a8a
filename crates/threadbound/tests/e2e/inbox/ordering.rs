//! Backfills that are slow or fail, full queues, and queued prompts that cannot be fetched again.

use threadbound_testkit::discord::{BOT, COLLEAGUE, FaultKind, FaultRule, GENERAL, Id, OWNER, Route};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::platform::transcriber::{TRANSCRIPT, Transcriber};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

/// Restarts the gateway. What `during_outage` does is available only from history.
fn restart_with_gap<T>(harness: &DiscordHarness, during_outage: impl FnOnce() -> T) -> T {
    harness.kill_gateway();
    harness.discord.invalidate_sessions();
    let result = during_outage();
    harness.start_gateway();
    result
}

fn start_with_transcriber() -> (DiscordHarness, Transcriber, Id) {
    let (harness, transcriber) = (create_harness(), Transcriber::start());
    let thread = harness.configure("acp.transcription.url", transcriber.get_url()).start_with_session();
    (harness, transcriber, thread)
}

fn block_queue(harness: &DiscordHarness, transcriber: &Transcriber, channel: Id) -> Id {
    let voice_note = harness.discord.send_voice_note(OWNER, channel, b"OggS\0sound");
    transcriber.wait_for_request();
    voice_note
}

/// Starts a turn, and queues a prompt behind it.
fn queue_prompt(harness: &DiscordHarness, thread: Id) -> Id {
    harness.send_and_expect(thread, "do: say begun; gate middle", "begun");
    let message = harness.send_message(thread, "queued");
    harness.wait_for_run_states(&["running", "queued"]);
    message
}

#[test]
fn a_cancel_overtakes_a_backfill_and_the_missed_prompt_still_runs() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: say begun; hang", "begun");
    let history_fault = harness
        .discord
        .inject(FaultRule::on(Route::History, FaultKind::Fail(503)).in_channel(thread).repeat_until_released());
    restart_with_gap(&harness, || harness.send_message(thread, "missed"));
    harness.discord.wait_until_triggered(history_fault);

    harness.send_message(thread, "/acp cancel");
    harness.wait_for_run_states(&["cancelled"]);

    restart_with_gap(&harness, || harness.discord.release(history_fault));
    harness.wait_for_run_states(&["cancelled", "completed"]);
    assert_eq!(harness.agent.prompts(), ["do: say begun; hang", "missed"]);
}

#[test]
fn a_slash_close_that_overtook_a_backfill_supersedes_the_missed_mention_after_a_crash() {
    let (harness, thread) = start_harness_with_session();
    let history_fault = harness
        .discord
        .inject(FaultRule::on(Route::History, FaultKind::Fail(503)).in_channel(thread).repeat_until_released());
    restart_with_gap(&harness, || harness.send_message(thread, &format!("<@{BOT}> missed")));
    harness.discord.wait_until_triggered(history_fault);

    harness.discord.run_slash_command(OWNER, thread, "acp close", &[]);
    harness.wait_for_sessions_closed();

    restart_with_gap(&harness, || harness.discord.release(history_fault));
    harness.wait_for_bot_text(thread, "did not run");
    harness.send_and_expect(thread, &format!("<@{BOT}> later"), "You said: later");
    assert_eq!(harness.get_run_states().len(), 1);
}

#[test]
fn a_cancel_overtakes_a_slow_command_and_withdraws_the_prompt_behind_it() {
    let (harness, thread) = start_harness_with_session();
    let doctor_fault = harness.discord.inject(FaultRule::on(Route::CurrentGuilds, FaultKind::HoldRequest));
    harness.send_message(thread, "/acp doctor");
    harness.discord.wait_until_triggered(doctor_fault);
    harness.send_message(thread, "a mistake");

    harness.send_and_expect(thread, "/acp cancel", "before it started");

    assert_eq!(harness.get_run_states(), [""; 0]);
    harness.discord.release(doctor_fault);
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn rejected_close_supersedes_no_prompt() {
    let (harness, transcriber) = (create_harness(), Transcriber::start());
    harness.configure("channels.discord.admins", [OWNER]);
    let thread = harness.configure("acp.transcription.url", transcriber.get_url()).start_with_session();
    block_queue(&harness, &transcriber, thread);

    harness.discord.send_message(COLLEAGUE, thread, "/acp close");
    harness.wait_for_bot_text(thread, "ACP_POLICY_REFUSED");

    transcriber.release();
    harness.wait_for_bot_text(thread, &format!("You said: {TRANSCRIPT}"));
    harness.wait_until_idle();
    assert_eq!(harness.get_run_states(), ["completed"]);
}

#[test]
fn a_full_queue_accepts_the_stop_button_and_refuses_other_interactions() {
    let (harness, transcriber, thread) = start_with_transcriber();
    harness.send_and_expect(thread, "do: say begun; hang", "begun");
    block_queue(&harness, &transcriber, thread);
    for _ in 0..1010 {
        harness.send_message(thread, "filler");
    }

    let status = harness.discord.run_slash_command(OWNER, thread, "acp status", &[]);
    harness.click(thread, "Stop");

    harness.wait_for_run_states(&["cancelled"]);
    harness
        .discord
        .wait_until(|state| state.replies(status).iter().any(|reply| reply.content.contains("ACP_LIMIT_REACHED")));
}

#[test]
fn a_message_that_is_deleted_during_its_transcription_does_not_run() {
    let (harness, transcriber, thread) = start_with_transcriber();

    harness.discord.delete_message(block_queue(&harness, &transcriber, thread));

    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn a_transcript_survives_an_edit_of_its_caption() {
    let (harness, transcriber, thread) = start_with_transcriber();
    harness.send_and_expect(thread, "do: say begun; gate middle", "begun");
    let voice_note = block_queue(&harness, &transcriber, thread);
    transcriber.release();
    harness.wait_for_run_states(&["running", "queued"]);

    harness.discord.edit_message(voice_note, "caption");
    harness.send_and_expect(thread, "/acp queue", "caption");

    harness.agent.open_gate("middle");
    harness.wait_until_idle();
    assert_eq!(harness.agent.prompts()[1], format!("caption\n{TRANSCRIPT}"));
}

#[test]
fn a_queued_prompt_is_not_fetched_again_without_an_outage() {
    let (harness, thread) = start_harness_with_session();
    queue_prompt(&harness, thread);

    harness.agent.open_gate("middle");

    harness.wait_for_bot_text(thread, "You said: queued");
    assert_eq!(harness.discord.inspect(|state| state.calls_to(Route::GetMessage).len()), 0);
}

#[test]
fn a_queued_prompt_waits_for_a_network_outage_to_end_and_runs_as_edited() {
    let (harness, thread) = start_harness_with_session();
    let message = queue_prompt(&harness, thread);
    harness.discord.stop_listening();
    wait_until("the outage is logged", || harness.read_log().contains("degraded"));
    // The store responds in order, so after this query the session has been notified of the outage.
    harness.run_cli(&["sessions"]);
    harness.discord.invalidate_sessions();
    harness.discord.edit_message(message, "edited");
    harness.agent.open_gate("middle");
    wait_until("the first turn ends", || harness.get_run_states()[0] == "completed");

    harness.discord.start_listening();

    harness.wait_for_bot_text(thread, "You said: edited");
    assert_eq!(harness.agent.prompts()[1..], ["edited"]);
}

#[test]
fn a_queued_prompt_that_cannot_be_fetched_again_is_held_until_its_author_confirms_it() {
    for fault in [FaultKind::Fail(403), FaultKind::HoldRequest] {
        let (harness, thread) = start_harness_with_session();
        queue_prompt(&harness, thread);
        harness.discord.inject(FaultRule::on(Route::GetMessage, fault).repeat_until_released());

        restart_with_gap(&harness, || harness.agent.open_gate("middle"));

        harness.wait_for_button(thread, "Run it");
        assert_eq!(harness.get_run_states(), ["completed", "queued"]);
        harness.click(thread, "Run it");
        harness.wait_for_bot_text(thread, "You said: queued");
        assert_eq!(harness.count_occurrences(thread, "could not be checked for edits"), 1);
    }
}

#[test]
fn a_direct_message_of_a_user_past_the_25th_is_backfilled() {
    let harness = create_harness();
    let users: Vec<_> = (1..=30).map(Id).chain([OWNER]).collect();
    harness.configure("channels.discord.allowFrom", users).start_with_session();
    let dm = harness.discord.open_dm(OWNER);

    restart_with_gap(&harness, || harness.send_message(dm, "missed"));

    harness.wait_for_bot_text(dm, "You said: missed");
    assert_eq!(harness.agent.prompts(), ["missed"]);
}

#[test]
fn a_failed_direct_channel_lookup_is_retried_after_a_crash() {
    let (harness, _) = start_harness_with_session();
    let dm = harness.discord.open_dm(OWNER);
    let lookup_fault =
        harness.discord.inject(FaultRule::on(Route::OpenDm, FaultKind::Fail(503)).repeat_until_released());
    restart_with_gap(&harness, || harness.send_message(dm, "missed"));
    harness.discord.wait_until(|state| state.trigger_count(lookup_fault) > 4);
    harness.send_and_expect(GENERAL, "/acp sessions", "");

    harness.kill_gateway();
    harness.discord.release(lookup_fault);
    harness.start_gateway();

    harness.wait_for_bot_text(dm, "You said: missed");
    assert_eq!(harness.agent.prompts(), ["missed"]);
}

#[test]
fn a_missed_direct_message_precedes_a_live_one_while_the_lookup_fails() {
    let (harness, _) = start_harness_with_session();
    let dm = harness.discord.open_dm(OWNER);
    let lookup_fault =
        harness.discord.inject(FaultRule::on(Route::OpenDm, FaultKind::Fail(503)).repeat_until_released());
    restart_with_gap(&harness, || harness.send_message(dm, "missed"));
    harness.discord.wait_until_triggered(lookup_fault);

    harness.assert_session_responds(dm);

    assert_eq!(harness.agent.prompts(), ["missed", "carry on"]);
}

#[test]
fn channel_without_a_session_is_notified_that_its_history_is_unreadable() {
    let (harness, _) = start_harness_with_session();
    harness
        .discord
        .inject(FaultRule::on(Route::History, FaultKind::Fail(403)).in_channel(GENERAL).repeat_until_released());

    restart_with_gap(&harness, || harness.send_message(GENERAL, &format!("<@{BOT}> missed")));

    harness.wait_for_bot_text(GENERAL, "did not run");
    assert_eq!(harness.agent.prompts().len(), 0);
}

#[test]
fn conversation_is_notified_once_that_messages_from_before_a_restore_do_not_run() {
    let (harness, thread) = start_harness_with_session();
    let backup = harness.directory().join("backup.sqlite").display().to_string();
    harness.run_cli(&["backup", &backup]);
    harness.kill_gateway();
    harness.send_message(thread, "first");
    harness.send_message(thread, "second");
    harness.run_cli(&["restore", &backup]);

    harness.start_gateway();
    harness.assert_session_responds(thread);
    harness.kill_and_restart();
    harness.assert_session_responds(thread);

    assert_contains_all(&harness.bot_message_texts(thread).concat(), &["restored from a backup", "Resend"]);
    assert_eq!(harness.count_occurrences(thread, "restored from a backup"), 1);
    assert_eq!(harness.agent.prompts(), ["carry on"; 2]);
}
