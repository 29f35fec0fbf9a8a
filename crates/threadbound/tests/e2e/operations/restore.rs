//! A restore repeats none of the work done after the backup was created, and every session remains usable.

use std::fs;

use rusqlite::Connection;
use threadbound_gateway::core::view::Severity;
use threadbound_testkit::discord::{FaultKind, FaultRule, GENERAL, OWNER, Route, Style};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};
use crate::operations::operator::{OperatorExt, corrupt_database, list_directory};

const RESTORE_NOTICE: &str = "restored from a backup";

/// Kills the gateway, restores `backup`, and restarts the gateway. Returns the stdout of `restore`.
#[track_caller]
fn restore_and_restart(harness: &DiscordHarness, backup: &str) -> String {
    harness.kill_gateway();
    let stdout = harness.assert_cli_succeeds(&["restore", backup]);
    assert_eq!(harness.processes(), []);
    harness.run_doctor(&[]).assert_diagnostic(Severity::Ok, "store", &["is intact, with"]);
    harness.start_gateway();
    stdout
}

#[test]
fn runs_that_finished_after_the_backup_do_not_run_again_and_their_answers_stay() {
    for can_resume_events in [true, false] {
        let (harness, thread) = start_harness_with_session();
        harness.send_and_expect(thread, r"do: remember plum; say one\s; gate middle; say two", "one");
        harness.send_message(thread, "queued");
        harness.wait_for_run_states(&["running", "queued"]);
        let backup = harness.create_backup();
        harness.agent.open_gate("middle");
        harness.send_and_expect(thread, "later", "You said: later");
        harness.spawn_thread("scripted do: say elsewhere");
        harness.wait_until_idle();
        let (messages_before, prompts) = (harness.bot_message_texts(thread), harness.agent.prompts());

        harness.discord.update_settings(|settings| settings.reject_resumes = !can_resume_events);
        assert_contains_all(&restore_and_restart(&harness, &backup), &["2 unfinished runs"]);
        harness.wait_for_bot_text(thread, RESTORE_NOTICE);
        harness.send_and_expect(thread, "do: recall", "I remember: plum.");
        harness.wait_until_idle();
        assert_eq!(harness.get_run_states(), ["failed", "failed", "completed"]);
        assert_eq!(harness.agent.prompts()[prompts.len()..], ["do: recall"]);
        assert_eq!(
            (&harness.bot_message_texts(thread)[..messages_before.len()], harness.bot_message_texts(thread).len()),
            (&messages_before[..], messages_before.len() + 2)
        );
        assert_eq!(harness.query_column("SELECT session_key FROM acp_sessions").len(), 1);
    }
}

#[test]
fn a_message_that_was_unsent_at_the_backup_is_not_sent_again() {
    let (harness, thread) = start_harness_with_session();
    let hold_rule = harness
        .discord
        .inject(FaultRule::on(Route::CreateMessage, FaultKind::HoldRequest).containing("You said: once"));
    harness.send_message(thread, "once");
    harness.discord.wait_until_triggered(hold_rule);
    harness.wait_for_run_states(&["completed"]);
    let backup = harness.create_backup();
    harness.discord.release(hold_rule);
    harness.wait_until_idle();
    harness.discord.expire_nonces();
    assert_contains_all(&restore_and_restart(&harness, &backup), &["0 unfinished runs", "1 unsent message"]);
    harness.assert_session_responds(thread);
    assert_eq!(
        (harness.count_occurrences(thread, "You said: once"), harness.count_occurrences(thread, RESTORE_NOTICE)),
        (1, 0)
    );
}

#[test]
fn new_messages_are_not_deduplicated_against_those_sent_before_a_restore() {
    let (harness, thread) = start_harness_with_session();
    let backup = harness.create_backup();
    for round in 1..=3 {
        harness.send_and_expect(thread, "/new", "Context cleared");
        harness.assert_session_responds(thread);
        assert_eq!(
            (harness.count_occurrences(thread, "Context cleared"), harness.count_occurrences(thread, "You said")),
            (round, round)
        );
        restore_and_restart(&harness, &backup);
    }
}

#[test]
fn an_old_button_answers_no_new_approval() {
    let (harness, thread) = start_harness_with_session();
    let first = harness.send_and_expect(thread, "do: ask first", "Approval needed");
    let backup = harness.create_backup();
    harness.approve(thread);
    let second = harness.send_and_expect(thread, "do: ask second", "second");
    restore_and_restart(&harness, &backup);
    harness.send_and_expect(thread, "do: ask rm -rf everything", "everything");
    for old_approval in [first, second] {
        let click =
            harness.discord.click(OWNER, old_approval.id, old_approval.button_with_style(Style::Green).unwrap());
        assert_contains_all(&harness.wait_for_interaction_reply(click).content, &["Expired"]);
    }
    harness.reject(thread);
    harness.wait_for_bot_text(thread, "Outcome: reject.");
    assert_eq!(harness.count_occurrences(thread, "Outcome: allow."), 1);
}

#[test]
fn thread_creation_pending_at_the_backup_is_not_repeated() {
    let (harness, thread) = start_harness_with_session();
    let hold_rule = harness.discord.inject(FaultRule::on(Route::ThreadFromMessage, FaultKind::HoldRequest));
    let spawn_message = harness.send_message(GENERAL, "/acp spawn scripted hello");
    harness.discord.wait_until_triggered(hold_rule);
    let backup = harness.create_backup();
    harness.discord.release(hold_rule);
    harness.wait_for_bot_text(spawn_message, "You said: hello");
    harness.wait_until_idle();
    let messages_before = harness.bot_message_texts(spawn_message);
    restore_and_restart(&harness, &backup);
    harness.assert_session_responds(thread);
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions ORDER BY created_at"), ["idle", "closed"]);
    assert_eq!((harness.bot_message_texts(spawn_message), harness.agent.prompts().len()), (messages_before, 2));
}

#[test]
fn message_sent_between_restore_and_startup_runs() {
    let (harness, thread) = start_harness_with_session();
    harness.assert_session_responds(thread);
    let backup = harness.create_backup();
    harness.kill_gateway();
    harness.send_message(thread, "before");
    harness.assert_cli_succeeds(&["restore", &backup]);
    harness.send_message(thread, "after");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "You said: after");
    assert_eq!(harness.agent.prompts(), ["carry on", "after"]);
}

#[test]
fn the_old_store_is_kept_with_its_last_commit_and_can_be_restored_in_turn() {
    let (harness, thread) = start_harness_with_session();
    let backup = harness.create_backup();
    let backup_bytes = fs::read(&backup).unwrap();
    harness.assert_session_responds(thread);
    let stdout = restore_and_restart(&harness, &backup);
    assert!(harness.get_run_states().is_empty() && fs::read(&backup).unwrap() == backup_bytes);
    restore_and_restart(&harness, stdout.split('`').find(|word| word.contains("before-restore")).unwrap());
    assert_eq!(harness.get_run_states(), ["completed"]);
}

#[test]
fn a_backup_is_restored_on_a_machine_with_no_store() {
    let (harness, thread) = start_harness_with_session();
    let backup = harness.create_backup();
    harness.kill_all_processes();
    fs::remove_dir_all(harness.store_file().parent().unwrap()).unwrap();
    assert!(!harness.assert_cli_succeeds(&["restore", &backup]).contains("old store"));
    harness.start_gateway();
    harness.assert_session_responds(thread);
}

#[test]
fn restore_rejects_a_running_gateway_or_an_invalid_file_and_changes_nothing() {
    let (harness, thread) = start_harness_with_session();
    let backup = harness.create_backup();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    harness.assert_cli_fails(&["restore", &backup], &["a gateway is running", "threadbound stop"]);
    harness.terminate_gateway();

    let (valid_backup, file) = (fs::read(&backup).unwrap(), harness.workspace().join("bad"));
    let (store_bytes, files_before) =
        (harness.checkpoint_and_read_store(), list_directory(harness.store_file().parent().unwrap()));
    let execute_sql = |sql| Connection::open(&file).unwrap().execute_batch(sql).unwrap();
    let cases = [
        (&valid_backup[..], &(|| corrupt_database(&file)) as &dyn Fn(), "corrupt"),
        (&valid_backup[..valid_backup.len() / 2], &|| {}, "corrupt"),
        (b"These are my notes, and they are no database.", &|| {}, "not a database"),
        (b"", &|| {}, "not a threadbound store"),
        (b"", &|| execute_sql("CREATE TABLE recipes (name)"), "not a threadbound store"),
        (&valid_backup, &|| execute_sql("PRAGMA user_version = 1000"), "a newer threadbound"),
    ];
    for (bytes, invalidate, cause) in cases {
        fs::write(&file, bytes).unwrap();
        invalidate();
        let before = fs::read(&file).unwrap();
        harness.assert_cli_fails(&["restore", "bad"], &["Nothing was changed", cause]);
        assert!(fs::read(&file).unwrap() == before && fs::read(harness.store_file()).unwrap() == store_bytes);
    }
    harness.assert_cli_fails(&["restore", "absent"], &["`absent` cannot be read"]);
    assert_eq!(list_directory(harness.store_file().parent().unwrap()), files_before);
    harness.start_gateway();
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "one two");
}
