//! The commands and flags for scripts: `status`, `reload`, `diff`, `transcript`, and a spawn's model and timeout.

use std::fs;

use serde_json::{Value, json};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{assert_contains_all, start_harness};
use crate::scenarios::start_harness_in_repository;

/// Returns stdout followed by stderr.
#[track_caller]
fn run_expecting(harness: &DiscordHarness, expected_code: i32, args: &[&str]) -> String {
    let output = harness.run_cli(args);
    let text = output.stdout + &output.stderr;
    assert_eq!(output.status.code(), Some(expected_code), "{text}");
    text
}

#[test]
fn spawn_applies_or_rejects_its_model_and_timeout() {
    let harness = start_harness();
    for (flags, prompt, expected_code, expected_text) in [
        (["--model", "Large"], "do: model", 0, "Model: large."),
        (["--model", "huge"], "do: say never", 1, "no model called"),
        (["--timeout", "1s"], "do: hang", 1, "timeout of 1s"),
        (["--timeout", "soon"], "do: say never", 1, "Invalid timeout"),
    ] {
        let text = run_expecting(&harness, expected_code, &["spawn", flags[0], flags[1], "--wait", prompt]);
        assert_contains_all(&text, &[expected_text]);
    }
    assert!(!harness.agent.prompts().iter().any(|prompt| prompt.contains("never")));
}

#[test]
fn status_and_reload_report_through_their_exit_codes() {
    let harness = start_harness();
    run_expecting(&harness, 0, &["spawn", "--label", "job", "--wait", "say hello"]);
    assert_contains_all(&run_expecting(&harness, 0, &["status"]), &["running", "Account discord:", "1 open"]);
    let status: Value = serde_json::from_str(&run_expecting(&harness, 0, &["status", "--json"])).unwrap();
    assert_eq!((&status["ok"], &status["sessions"]["open"]), (&json!(true), &json!(1)));
    assert_contains_all(&run_expecting(&harness, 0, &["status", "job"]), &["scripted", "idle"]);

    harness.configure("acp.dispatch.enabled", false).configure("acp.maxConcurrentSessions", "many");
    assert_contains_all(&run_expecting(&harness, 1, &["reload"]), &["not reloaded", "acp.maxConcurrentSessions"]);
    run_expecting(&harness, 0, &["prompt", "job", "still enabled"]);
    harness
        .configure("acp.maxConcurrentSessions", 5)
        .configure("channels.discord.token", "a.rotated-token.long-enough");
    assert_contains_all(&run_expecting(&harness, 0, &["reload"]), &["is reloaded", "need a restart"]);
    assert_contains_all(&run_expecting(&harness, 1, &["prompt", "job", "now disabled"]), &["acp.dispatch.enabled"]);

    harness.terminate_gateway();
    assert_contains_all(&run_expecting(&harness, 1, &["status"]), &["No gateway is running"]);
}

#[test]
fn diff_is_an_exact_patch_and_the_transcript_has_tool_output() {
    let harness = start_harness_in_repository();
    let (input, result) = (json!({ "command": "make" }), json!({ "stderr": "no rule", "exit_code": 2 }));
    let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "a", "title": "Build", "status": "failed", "rawInput": input, "rawOutput": result });
    let updates_path = harness.directory().join("updates");
    fs::write(&updates_path, call.to_string()).unwrap();
    let prompt =
        format!(r"do: updates {}; write app.txt second; shell printf 'crlf\r' > new.txt", updates_path.display());
    run_expecting(&harness, 0, &["spawn", "--label", "job", "--wait", &prompt]);

    let patch = harness.run_cli(&["diff", "job"]).stdout;
    assert!(patch.starts_with("diff --git"), "{patch}");
    assert_contains_all(&patch, &["-first\n+second\n", "+crlf\r"]);
    let transcript = run_expecting(&harness, 0, &["transcript", "job"]);
    assert_contains_all(&transcript, &["✗ Build (exit code 2)\n  $ make\n  │ no rule\n"]);
    let events = run_expecting(&harness, 0, &["transcript", "job", "--json"]);
    assert_contains_all(&events, &[r#""command":"make","output":"no rule","exit_code":2"#]);
}
