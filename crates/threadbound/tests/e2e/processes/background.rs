//! A process that a turn leaves running prevents the session's suspension, and is never stopped without a notice.

use std::fs;
use std::path::Path;

use serde_json::json;
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{BINARY, HarnessExt, create_harness, start_harness_with_session};

const NOTICE: &str = "stopped with the agent";
const START_TAIL: &str = "shell tail -f /dev/null >/dev/null 2>&1 &";

fn is_awake(harness: &DiscordHarness, thread: Id) -> bool {
    let query = format!(
        "SELECT session_key FROM acp_sessions WHERE awake = 1 AND session_key = '{}'",
        harness.get_session_key(thread)
    );
    !harness.query_column(&query).is_empty()
}

#[test]
fn background_process_defers_idle_sleep_across_a_restart() {
    let harness = create_harness();
    harness.configure("acp.runtime.sleepAfterMinutes", 0.03);
    let thread = harness.start_with_session();
    let script = harness.workspace().join("task.sh");
    fs::write(&script, "until [ -e release ]; do sleep 0.1; done; touch done").unwrap();
    harness.send_and_expect(thread, "do: shell sh task.sh >/dev/null 2>&1 &; say started", "started");

    // A session that became idle later has been suspended, so this session's timeout has elapsed too.
    let later_thread = harness.spawn_ready_session("");
    wait_until("the later session sleeps", || !is_awake(&harness, later_thread));
    harness.kill_and_restart();
    harness.assert_session_responds(later_thread);
    wait_until("the later session sleeps again", || !is_awake(&harness, later_thread));
    assert!(is_awake(&harness, thread));

    fs::write(harness.workspace().join("release"), "").unwrap();
    wait_until("the session sleeps", || !is_awake(&harness, thread));
    harness.wait_until_idle();
    assert!(harness.workspace().join("done").exists());
    assert_eq!(harness.count_occurrences(thread, NOTICE), 0);
}

#[test]
fn failed_turn_reports_the_background_process_that_it_stops() {
    let (harness, thread) = start_harness_with_session();

    let notice = harness.send_and_expect(thread, &format!("do: {START_TAIL}; fail"), NOTICE);

    assert!(notice.content.contains("`tail`"), "{notice:?}");
    harness.assert_session_responds(thread);
    assert_eq!(harness.count_occurrences(thread, NOTICE), 1);
}

#[test]
fn agent_crash_reports_the_background_process_of_an_earlier_turn() {
    let (harness, thread) = start_harness_with_session();
    harness.send_message(thread, &format!("do: {START_TAIL}"));
    let query = "SELECT session_key FROM acp_sessions WHERE runtime_handle LIKE '%\"tail\"%'";
    wait_until("the process is recorded", || !harness.query_column(query).is_empty());

    harness.send_and_expect(thread, "do: crash", NOTICE);
}

#[test]
fn agent_helpers_and_stdio_servers_are_not_background_processes() {
    let harness = create_harness();
    let program = Path::new(BINARY).with_file_name("examples").join("scripted-agent");
    // One helper starts with the agent and forks for ever. A stdio server with a worker starts during the turn.
    let wrapper = r#"
        sh -c 'while :; do sleep 0.2; done' >/dev/null 2>&1 &
        mkfifo "$1/input" "$1/output"
        (until [ -e start-server ]; do sleep 0.05; done
         echo 'tail -f /dev/null >/dev/null & touch server-started; cat' >mcp-server.sh
         sh mcp-server.sh <>"$1/input" 1<>"$1/output"; true) \
            <>"$1/input" 1<>"$1/output" &
        exec "$0" "$1""#;
    let args = json!(["-c", wrapper, program, harness.agent.directory()]);
    harness.configure("acp.agents.helped", json!({ "command": "/bin/sh", "args": args })).start_gateway();
    let thread = harness.spawn_ready_session("helped");
    harness.send_message(thread, "do: write start-server; gate fail; fail");
    wait_until("the server runs", || harness.workspace().join("server-started").exists());

    harness.agent.open_gate("fail");

    harness.wait_for_bot_text(thread, "ACP_TURN_FAILED");
    harness.assert_session_responds(thread);
    assert_eq!(harness.count_occurrences(thread, NOTICE), 0, "{:#?}", harness.bot_message_texts(thread));
}

#[test]
fn command_with_piped_stdio_is_a_background_process() {
    // An agent runs a command in a shell, in a process group of its own, or in neither.
    for command in [
        "sh -c 'touch started; tail -f /dev/null; true'",
        r#"perl -e 'setpgrp; open my $file, ">", "started"; exec "tail", "-f", "/dev/null"'"#,
        r#"perl -e 'open my $file, ">", "started"; exec "tail", "-f", "/dev/null"'"#,
    ] {
        let harness = create_harness();
        let program = Path::new(BINARY).with_file_name("examples").join("scripted-agent");
        let wrapper = format!(
            r#"mkfifo "$1/input" "$1/output"
            (until [ -e start-command ]; do sleep 0.05; done; {command}; true) <>"$1/input" 1<>"$1/output" &
            exec "$0" "$1""#
        );
        let args = json!(["-c", wrapper, program, harness.agent.directory()]);
        harness.configure("acp.agents.piping", json!({ "command": "/bin/sh", "args": args })).start_gateway();
        let thread = harness.spawn_ready_session("piping");
        harness.send_message(thread, "do: write start-command; gate fail; fail");
        wait_until("the command runs", || harness.workspace().join("started").exists());

        harness.agent.open_gate("fail");

        harness.wait_for_bot_text(thread, NOTICE);
        assert_eq!(harness.count_occurrences(thread, NOTICE), 1);
    }
}
