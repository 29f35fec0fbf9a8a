//! Messages sent while the gateway was down are processed once, in order.

use std::fs;
use std::time::Duration;

use threadbound_testkit::discord::{BOT, FaultKind, FaultRule, GENERAL, Id, OWNER, Route, STRANGER};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, create_harness, start_harness_with_session};

/// Restarts the gateway. What `during_outage` does is available only from history.
fn restart_with_gap<T>(harness: &DiscordHarness, during_outage: impl FnOnce() -> T) -> T {
    harness.kill_gateway();
    harness.discord.invalidate_sessions();
    let result = during_outage();
    harness.start_gateway();
    result
}

fn wait_until_resumable(harness: &DiscordHarness) {
    let query = "SELECT name FROM acp_account_notes WHERE value LIKE '%resume_url%'";
    wait_until("the Discord session is stored", || !harness.query_column(query).is_empty());
}

#[test]
fn a_restart_resumes_and_a_repeated_event_runs_once() {
    let (harness, thread) = start_harness_with_session();
    wait_until_resumable(&harness);
    harness.kill_gateway();
    let missed = harness.send_message(thread, "missed");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "You said: missed");
    harness.discord.redeliver_event(missed);
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["missed", "carry on"]);
    assert_eq!(harness.discord.inspect(|state| state.gateway_stats().identifies), 1);
}

#[test]
fn missed_prompts_are_found_across_pages_of_history() {
    let (harness, thread) = start_harness_with_session();
    restart_with_gap(&harness, || {
        for prompt in ["first", "second", "third"] {
            harness.send_message(thread, prompt);
            for _ in 0..110 {
                harness.discord.send_message(STRANGER, thread, "noise");
            }
        }
    });
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["first", "second", "third", "carry on"]);
}

#[test]
fn missed_messages_are_found_in_channels_dms_and_new_forum_posts() {
    let (harness, _) = start_harness_with_session();
    let dm = harness.discord.open_dm(OWNER);
    harness.assert_session_responds(dm);
    let conversations = restart_with_gap(&harness, || {
        harness.send_message(dm, "missed");
        let mention = format!("<@{BOT}> missed");
        [dm, harness.send_message(GENERAL, &mention), harness.discord.start_forum_post(OWNER, "a bug", &mention)]
    });
    for conversation in conversations {
        harness.wait_for_bot_text(conversation, "You said: missed");
    }
}

#[test]
fn a_fetched_cancel_applies_before_the_prompt_that_it_followed() {
    let (harness, thread) = start_harness_with_session();
    restart_with_gap(&harness, || ["a mistake", "/acp cancel"].map(|text| harness.send_message(thread, text)));
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn a_cancel_that_a_resume_replays_applies_before_the_prompt_that_it_followed() {
    let (harness, thread) = start_harness_with_session();
    wait_until_resumable(&harness);
    harness.kill_gateway();
    harness.send_message(thread, "a mistake");
    harness.send_message(thread, "/acp cancel");
    harness.start_gateway();
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn prompt_older_than_a_day_requires_confirmation() {
    let harness = create_harness();
    harness.discord.update_settings(|settings| settings.backdate = Duration::from_secs(26 * 3600));
    let thread = harness.start_with_session();
    restart_with_gap(&harness, || {
        let backdate_sql =
            "UPDATE acp_account_notes SET value = json_replace(value, '$.horizon', ?1) WHERE name = 'checkpoint'";
        harness.open_store().execute(backdate_sql, [thread.to_string()]).unwrap();
        harness.send_message(thread, "deploy");
        harness.discord.update_settings(|settings| settings.backdate = Duration::ZERO);
    });
    harness.wait_for_bot_text(thread, "more than 24 hours ago");
    assert_eq!(harness.get_run_states(), [""; 0]);
    harness.click(thread, "Run it");
    harness.wait_for_bot_text(thread, "You said: deploy");
}

#[test]
fn thread_deleted_during_an_outage_closes_its_session() {
    let (harness, thread) = start_harness_with_session();
    restart_with_gap(&harness, || harness.discord.delete_thread(thread));
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
    assert_eq!(harness.bot_message_texts(GENERAL), [""; 0]);
}

#[test]
fn a_binding_without_a_session_is_reported_and_cleared() {
    let (harness, thread) = start_harness_with_session();
    harness.kill_gateway();
    harness.open_store().execute_batch("PRAGMA foreign_keys = OFF; DELETE FROM acp_sessions").unwrap();
    harness.start_gateway();
    harness.send_and_expect(thread, "hello", "ACP_STALE_BINDING");
    harness.wait_for_agents_to_exit();
    harness.send_message(thread, "/acp spawn");
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn missing_session_directory_is_reported() {
    let harness = create_harness();
    let directory = harness.workspace().join("app");
    fs::create_dir(&directory).unwrap();
    harness.start_gateway();
    let thread = harness.spawn_ready_session("--cwd app");
    harness.kill_all_processes();
    fs::remove_dir(&directory).unwrap();
    harness.start_gateway();
    harness.send_and_expect(thread, "hello", "no longer exists");
    fs::create_dir(directory).unwrap();
    harness.assert_session_responds(thread);
}

#[test]
fn gateway_whose_resumes_are_rejected_logs_degraded_and_backfills() {
    let (harness, thread) = start_harness_with_session();
    harness.discord.update_settings(|settings| settings.reject_resumes = true);
    harness.discord.stop_listening();
    harness.send_message(thread, "missed");
    wait_until("the degraded connection is logged", || harness.read_log().contains("degraded"));
    harness.discord.start_listening();
    harness.wait_for_bot_text(thread, "You said: missed");
    assert_eq!(harness.agent.prompts(), ["missed"]);
}

#[test]
fn a_missed_message_is_found_in_a_thread_that_was_archived_since() {
    let (harness, thread) = start_harness_with_session();
    restart_with_gap(&harness, || {
        harness.send_message(thread, "missed");
        harness.discord.archive_thread(thread);
    });
    harness.wait_for_bot_text(thread, "You said: missed");
    assert_eq!(harness.agent.prompts(), ["missed"]);
}

#[test]
fn kill_during_backfill_loses_nothing() {
    let (harness, thread) = start_harness_with_session();
    let fault_rule = harness.discord.inject(FaultRule::on(Route::History, FaultKind::HoldResponse).in_channel(thread));
    restart_with_gap(&harness, || harness.send_message(thread, "missed"));
    harness.discord.wait_until_triggered(fault_rule);
    harness.send_message(thread, "live");
    harness.kill_and_restart();
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["missed", "live", "carry on"]);
}

#[test]
fn a_fetched_cancel_stops_the_running_turn_and_the_prompt_that_it_followed_waits_for_it() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: say begun; hang", "begun");
    restart_with_gap(&harness, || ["next", "/acp cancel"].map(|text| harness.send_message(thread, text)));
    harness.wait_for_run_states(&["cancelled", "completed"]);
    assert_eq!(harness.agent.prompts(), ["do: say begun; hang", "next"]);
}

#[test]
fn unreadable_history_is_reported() {
    let (harness, thread) = start_harness_with_session();
    restart_with_gap(&harness, || {
        harness.send_message(thread, "missed");
        harness.discord.update_settings(|settings| settings.history_hidden = true);
    });
    harness.assert_session_responds(thread);
    let output = [harness.read_log(), harness.bot_message_texts(thread).concat()].concat();
    assert!(output.contains("cannot fetch missed") || output.contains("History"), "{output}");
}

/// Creates 30 sessions and archives their threads. Returns the threads, longest idle first.
fn create_archived_threads(harness: &DiscordHarness) -> Vec<Id> {
    harness.configure("acp.maxConcurrentSessions", 2).start_gateway();
    let threads: Vec<Id> = (0..30).map(|_| harness.spawn_ready_session("")).collect();
    threads.iter().for_each(|thread| harness.discord.archive_thread(*thread));
    harness.wait_for_agents_to_exit();
    threads
}

#[test]
fn only_archived_threads_with_new_messages_are_backfilled() {
    let harness = create_harness();
    harness.discord.update_settings(|settings| settings.backdate = Duration::from_secs(3600));
    let threads = create_archived_threads(&harness);
    harness.discord.update_settings(|settings| settings.backdate = Duration::ZERO);
    harness.send_and_expect(GENERAL, "/acp sessions", "");
    let watermark_query = "SELECT value ->> 'horizon' FROM acp_account_notes WHERE name = 'checkpoint'";
    wait_until("the stored watermark has advanced", || {
        harness.query_column(watermark_query) > vec![threads[29].to_string()]
    });
    restart_with_gap(&harness, || {
        harness.send_message(threads[0], "missed");
        harness.discord.archive_thread(threads[0]);
    });
    harness.wait_for_bot_text(threads[0], "You said: missed");
    let was_read = |thread: &&Id| {
        harness
            .discord
            .inspect(|state| state.calls_to(Route::History).iter().any(|call| call.channel() == Some(**thread)))
    };
    assert_eq!(threads[..15].iter().filter(was_read).collect::<Vec<_>>(), [&threads[0]]);
}

#[test]
fn archived_thread_backfill_survives_a_crash_and_precedes_new_messages() {
    let harness = create_harness();
    let threads = create_archived_threads(&harness);
    let listing_fault =
        harness.discord.inject(FaultRule::on(Route::ArchivedThreads, FaultKind::HoldRequest).repeat_until_released());
    restart_with_gap(&harness, || {
        for thread in &threads[..2] {
            harness.send_message(*thread, "missed");
            harness.discord.archive_thread(*thread);
        }
    });
    harness.discord.wait_until_triggered(listing_fault);
    harness.assert_session_responds(threads[0]);
    assert_eq!(harness.agent.prompts(), ["missed", "carry on"]);
    harness.kill_gateway();
    harness.discord.release(listing_fault);
    harness.start_gateway();
    harness.wait_for_bot_text(threads[1], "You said: missed");
}

#[test]
fn the_deletion_of_a_long_idle_thread_during_an_outage_closes_its_session() {
    let harness = create_harness();
    harness.discord.update_settings(|settings| settings.backdate = Duration::from_secs(3600));
    let threads = create_archived_threads(&harness);
    harness.discord.update_settings(|settings| settings.backdate = Duration::ZERO);
    restart_with_gap(&harness, || harness.discord.delete_thread(threads[0]));
    let query = "SELECT session_key FROM acp_bindings";
    wait_until("one session is closed", || harness.query_column(query).len() == threads.len() - 1);
    harness.assert_session_responds(threads[1]);
}

/// Restarts the gateway. During the outage, the bot is mentioned in a thread without a session, which is then archived.
fn miss_mention_in_archived_thread(harness: &DiscordHarness) -> Id {
    let thread = harness.discord.start_thread(OWNER, GENERAL, "a discussion");
    restart_with_gap(harness, || {
        harness.send_message(thread, &format!("<@{BOT}> missed"));
        harness.discord.archive_thread(thread);
    });
    thread
}

#[test]
fn a_mention_in_an_archived_thread_without_a_session_is_backfilled_across_a_crash() {
    let (harness, bound_thread) = start_harness_with_session();
    let listing_fault =
        harness.discord.inject(FaultRule::on(Route::ArchivedThreads, FaultKind::Fail(503)).repeat_until_released());
    let thread = miss_mention_in_archived_thread(&harness);
    harness.assert_session_responds(bound_thread);
    let query = "SELECT name FROM acp_account_notes WHERE value LIKE '%unchecked_channels%'";
    wait_until("the pending lookup is stored", || !harness.query_column(query).is_empty());
    harness.kill_gateway();
    harness.discord.release(listing_fault);
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "You said: missed");
}

#[test]
fn a_missed_mention_precedes_the_message_that_unarchives_its_thread() {
    let (harness, _) = start_harness_with_session();
    let listing_fault =
        harness.discord.inject(FaultRule::on(Route::ArchivedThreads, FaultKind::Fail(503)).repeat_until_released());
    let thread = miss_mention_in_archived_thread(&harness);
    harness.discord.wait_until_triggered(listing_fault);
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["missed", "carry on"]);
}

#[test]
fn a_dm_channel_that_discord_refuses_to_open_is_retried() {
    let (harness, _) = start_harness_with_session();
    let dm = harness.discord.open_dm(OWNER);
    let refusal = harness.discord.inject(FaultRule::on(Route::OpenDm, FaultKind::Fail(403)).repeat_until_released());
    restart_with_gap(&harness, || harness.send_message(dm, "missed"));
    wait_until("the refusal is logged", || harness.read_log().contains("cannot check Discord for missed messages"));
    harness.discord.release(refusal);
    harness.wait_for_bot_text(dm, "You said: missed");
}
