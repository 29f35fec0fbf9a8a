//! Tests each key of `acp.backends.acpx`. If a key overrides one in `acp.runtime`, the latter is set to a value that
//! would fail the test.

use std::fs;
use std::process::Command;

use threadbound_testkit::discord::{GENERAL, Id};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

const BINARY: &str = env!("CARGO_BIN_EXE_threadbound");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/acpx.sh");
const HOUR_MS: u64 = 3_600_000;

fn create_harness() -> DiscordHarness {
    let mut harness = DiscordHarness::new(BINARY);
    harness.set_env("ACPX_SETTING", "own");
    harness.set_env("OTHER_SETTING", "other");
    harness.configure("acp.backend", "acpx").configure("acp.backends.acpx.command", SCRIPT);
    harness
}

/// Starts the gateway and a session. Returns the thread and the script's reply to the first prompt.
fn run_first_turn(harness: &DiscordHarness) -> (Id, String) {
    harness.start_gateway();
    let thread = harness.spawn_thread("");
    (thread, harness.send_and_expect(thread, "hello", "Ran ").content)
}

fn delay_operation(harness: &DiscordHarness, operation: &str) {
    fs::write(harness.agent.directory().join(format!("slow-{operation}")), "").unwrap();
}

#[test]
fn core_settings_load_and_missing_acpx_has_no_fallback() {
    let harness = DiscordHarness::new(BINARY);
    let file = harness.directory().join("config.json5");
    let settings = r#"// core settings
{ "acp.enabled": true, "acp.backend": "acpx", "acp.controlPlane.store": "sqlite", "acp.maxConcurrentSessions": 100 }
"#;
    fs::write(&file, settings).unwrap();
    let mut chat = Command::new(BINARY);
    chat.env_clear().env("HOME", harness.home()).env("PATH", harness.workspace()).current_dir(harness.workspace());
    let output = chat.args(["chat", "--config"]).arg(file).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("ACP_BACKEND_MISSING") && stderr.contains("npm install -g acpx"), "{stderr}");
    assert_eq!((output.status.code(), harness.processes()), (Some(1), Vec::new()));
}

#[test]
fn missing_command_is_reported_and_creates_no_session() {
    let harness = create_harness();
    harness.configure("acp.backends.acpx.command", "/opt/none/acpx").start_gateway();
    assert!(harness.send_and_expect(GENERAL, "/acp spawn", "ACP_BACKEND_MISSING").content.contains("/opt/none/acpx"));
    assert_eq!(
        (harness.run_cli(&["sessions", "--all", "--json"]).stdout.trim(), harness.agent.received_messages().len()),
        ("[]", 0)
    );
}

#[test]
fn configured_args_precede_gateway_args() {
    let harness = create_harness();
    harness.configure("acp.backends.acpx.command", "sh").configure("acp.backends.acpx.args", [SCRIPT, "--first"]);
    assert!(run_first_turn(&harness).1.starts_with("Ran --first --format json --json-strict --cwd "));
}

#[test]
fn env_allowlist_filters_the_acpx_environment() {
    assert!(run_first_turn(&create_harness()).1.ends_with("with [own] []."));
    assert!(
        run_first_turn(create_harness().configure("acp.backends.acpx.envAllowlist", ["OTHER_*"]))
            .1
            .ends_with("with [] [other].")
    );
}

#[test]
fn permissions_map_to_an_acpx_flag() {
    assert!(run_first_turn(&create_harness()).1.contains(" --approve-reads "));
    for permissions in ["deny-all", "approve-all"] {
        let answer = run_first_turn(create_harness().configure("acp.backends.acpx.permissions", permissions)).1;
        assert!(answer.contains(&format!(" --{permissions} ")) && !answer.contains("--approve-reads"), "{answer}");
    }
}

#[test]
fn startup_timeout_ends_a_start_that_hangs() {
    let harness = create_harness();
    delay_operation(&harness, "start");
    harness.configure("acp.runtime.startupTimeoutMs", HOUR_MS);
    harness.configure("acp.backends.acpx.startupTimeoutMs", 1000).start_gateway();
    harness.wait_for_bot_text(harness.spawn_thread(""), "was not ready after 1s");
    wait_until("only the gateway is left", || harness.processes().len() == 1);
    assert_eq!(harness.run_cli(&["sessions"]).stdout.matches("scripted").count(), 0);
}

#[test]
fn stop_timeout_ends_a_close_that_hangs() {
    let harness = create_harness();
    delay_operation(&harness, "close");
    harness.configure("acp.runtime.stopTimeoutMs", HOUR_MS).configure("acp.backends.acpx.stopTimeoutMs", 1000);
    harness.send_and_expect(run_first_turn(&harness).0, "/acp close", "is closed");
    wait_until("only the gateway is left", || harness.processes().len() == 1);
    assert!(fs::read_to_string(harness.agent.directory().join("calls")).unwrap().contains("sessions close"));
}

#[test]
fn max_inflight_runs_rejects_an_excess_run() {
    let harness = create_harness();
    delay_operation(&harness, "turn");
    harness.configure("acp.runtime.maxInflightRuns", 100).configure("acp.backends.acpx.maxInflightRuns", 1);
    harness.send_and_expect(run_first_turn(&harness).0, "one more", "ACP_LIMIT_REACHED");
}

#[test]
fn session_keeps_its_backend_after_a_config_change() {
    let harness = create_harness();
    let thread = run_first_turn(&harness).0;
    harness.configure("acp.backend", "native").kill_and_restart();
    harness.send_and_expect(thread, "again", "Ran ");
    harness.send_and_expect(harness.spawn_thread(""), "hello", "You said: hello");
}

#[test]
fn closing_a_suspended_session_closes_its_acpx_record() {
    let harness = create_harness();
    let thread = run_first_turn(&harness).0;
    wait_until("the turn is over", || harness.run_cli(&["sessions"]).stdout.contains("idle"));
    harness.discord.archive_thread(thread);
    wait_until("it sleeps", || harness.run_cli(&["sessions"]).stdout.contains("asleep"));

    harness.send_and_expect(thread, "/acp close", "is closed");

    wait_until("`sessions close` is called", || {
        fs::read_to_string(harness.agent.directory().join("calls")).unwrap().contains("sessions close")
    });
    wait_until("only the gateway is left", || harness.processes().len() == 1);
    assert!(harness.keepers().is_empty());
}
