//! Scheduled prompts.

use threadbound_testkit::discord::{COLLEAGUE, GENERAL, OWNER};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness, start_harness_with_session};

const YEARLY_SCHEDULE_COMMAND: &str = r#"/acp schedule "0 9 1 1 *" --zone Europe/Berlin"#;

/// Restarts the gateway as if it had been down for several occurrences of each schedule.
fn restart_with_missed_occurrences(harness: &DiscordHarness) {
    harness.wait_until_idle();
    harness.kill_gateway();
    let backdate_sql = "UPDATE acp_schedules SET next_at = 1000, state_json = json_set(state_json, '$.next', 1000)";
    harness.open_store().execute(backdate_sql, []).unwrap();
    harness.start_gateway();
    wait_until_none_due(harness);
}

fn wait_until_none_due(harness: &DiscordHarness) {
    wait_until("none is due", || {
        harness.query_column("SELECT schedule_id FROM acp_schedules WHERE next_at = 1000").is_empty()
    });
    harness.wait_until_idle();
}

#[test]
fn one_off_schedule_runs_in_its_thread_and_is_then_deleted() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp schedule 300ms check the build", "Scheduled");
    harness.wait_for_bot_text(thread, "You said: check the build");
    harness.send_and_expect(thread, "/acp schedule", "No schedules");
}

#[test]
fn missed_occurrences_coalesce_into_one_in_a_new_thread() {
    let harness = start_harness();
    harness.send_and_expect(GENERAL, &format!("{YEARLY_SCHEDULE_COMMAND} write the report"), "09:00 Europe/Berlin");
    restart_with_missed_occurrences(&harness);
    let thread = harness.wait_for_bot_text(GENERAL, "started").id;
    harness.wait_for_bot_text(thread, "You said: write the report");
    harness.kill_and_restart();
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts().len(), 2);
}

#[test]
fn occurrence_that_ran_just_before_a_kill_does_not_run_again() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, &format!("{YEARLY_SCHEDULE_COMMAND} once only"), "Scheduled");
    let insert_result_sql = r#"INSERT INTO acp_idempotency (scope, idempotency_key, result_json, created_at)
        SELECT 'schedule', schedule_id || '/1000', '{"Ok":{"after":0,"text":""}}', 1 FROM acp_schedules"#;
    harness.open_store().execute(insert_result_sql, []).unwrap();
    restart_with_missed_occurrences(&harness);
    assert_eq!(harness.get_run_states(), [""; 0]);
}

#[test]
fn schedule_of_a_deauthorized_author_is_paused_with_a_notice() {
    let (harness, thread) = start_harness_with_session();
    harness.discord.send_message(COLLEAGUE, thread, &format!("{YEARLY_SCHEDULE_COMMAND} deploy"));
    harness.wait_for_bot_text(thread, "Scheduled");
    harness.configure("channels.discord.allowFrom", [OWNER]);
    restart_with_missed_occurrences(&harness);
    assert_contains_all(&harness.wait_for_bot_text(thread, "did not run").content, &["is paused", "allowFrom"]);
    assert_eq!(harness.get_run_states(), [""; 0]);
}

#[test]
fn only_its_author_or_an_admin_sees_and_changes_a_schedule() {
    let (harness, thread) = start_harness_with_session();
    harness.configure("channels.discord.admins", [OWNER]).kill_and_restart();
    harness.send_and_expect(thread, &format!("{YEARLY_SCHEDULE_COMMAND} tidy up"), "Scheduled");
    let id = harness.query_column("SELECT schedule_id FROM acp_schedules").remove(0);
    for (command, expected) in
        [("/acp schedule".into(), "No schedules"), (format!("/acp schedule delete {id}"), "belongs to another user")]
    {
        harness.discord.send_message(COLLEAGUE, thread, &command);
        harness.wait_for_bot_text(thread, expected);
    }
    harness.send_and_expect(thread, &format!("/acp schedule Pause {id}"), "paused");
    harness.send_and_expect(thread, &format!("/acp schedule resume {id}"), "next ");
    harness.send_and_expect(thread, &format!("/acp schedule delete {id}"), "is deleted");
}

#[test]
fn invalid_time_or_zone_is_reported_and_nothing_is_stored() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp schedule 0 9 * * * report", "0 9 * * 1-5");
    harness.send_and_expect(thread, "/acp schedule 9:00 --zone Berlin report", "is not a time zone");
    harness.send_and_expect(thread, "/acp schedule 9:00", "prompt is missing");
    assert_eq!(harness.query_column("SELECT schedule_id FROM acp_schedules"), [""; 0]);
}

#[test]
fn the_command_line_schedules_for_a_session_or_a_channel() {
    let (harness, thread) = start_harness_with_session();
    assert!(
        harness
            .run_cli(&["schedule", "add", "200ms", "--session", &harness.get_session_key(thread), "from", "cron"])
            .status
            .success()
    );
    harness.wait_for_bot_text(thread, "You said: from cron");
    let output = harness.run_cli(&["schedule", "add", "@yearly", "--to", &format!("discord:{GENERAL}"), "report"]);
    assert_contains_all(&output.stdout, &["a new thread"]);
    let id = harness.query_column("SELECT schedule_id FROM acp_schedules").remove(0);
    assert_contains_all(&harness.run_cli(&["schedule", "pause", &id]).stdout, &["paused"]);
    assert_contains_all(&harness.run_cli(&["schedule", "list"]).stdout, &[&id, "@yearly", "report"]);
    assert_contains_all(&harness.run_cli(&["schedule", "delete", &id]).stdout, &["is deleted"]);
}
