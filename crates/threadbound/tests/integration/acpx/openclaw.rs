//! Simulates OpenClaw: runs acpx with an agent name, and records the session and its thread in OpenClaw's state files.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use threadbound_testkit::discord::{GENERAL, Id, OWNER};
use threadbound_testkit::wait::wait_until;

use crate::fixture::AcpxFixture;

const SESSION_KEY: &str = "agent:scripted:acp:5f0c9a52-7d1e-4b8a-9c3f-2e6d8b1a4c70";

/// Runs one turn with acpx and no gateway, imports the session, and returns its thread.
pub(crate) fn create_and_import_session(fixture: &AcpxFixture, prompt: &str) -> Id {
    // The `env` prefix makes acpx record the session under a different command than the one that the gateway uses.
    let program = Path::new(env!("CARGO_BIN_EXE_threadbound")).with_file_name("examples/scripted-agent");
    let command = format!("env {} {}", program.display(), fixture.agent.directory().display());
    write_json(fixture, ".acpx/config.json", &json!({ "agents": { "scripted": { "command": command } } }));
    run_acpx(fixture, &["sessions", "ensure", "--name", SESSION_KEY]);
    run_acpx(fixture, &["prompt", "--session", SESSION_KEY, prompt]);
    wait_until("the queue owner has exited", || fixture.processes().is_empty());

    let (thread, cwd) = (fixture.discord.start_thread(OWNER, GENERAL, "earlier"), fixture.workspace());
    let handle = json!({ "name": SESSION_KEY, "agent": "scripted", "cwd": cwd, "mode": "persistent" });
    let acp = json!({
        "backend": "acpx",
        "agent": "scripted",
        "runtimeSessionName": format!("acpx:v1:{}", URL_SAFE_NO_PAD.encode(handle.to_string())),
        "identity": { "acpxSessionId": fixture.agent.calls("session/prompt")[0]["sessionId"] },
        "mode": "persistent",
        "cwd": cwd,
        "state": "idle",
        "lastActivityAt": 1_772_100_000_000_u64,
    });
    let binding =
        json!({ "channelId": GENERAL, "threadId": thread, "targetKind": "acp", "targetSessionKey": SESSION_KEY });
    write_json(fixture, ".openclaw/agents/scripted/sessions/sessions.json", &json!({ SESSION_KEY: { "acp": acp } }));
    let bindings = json!({ "version": 1, "bindings": { format!("default:{thread}"): binding } });
    write_json(fixture, ".openclaw/discord/thread-bindings.json", &bindings);
    let output = fixture.run_cli(&["import", "openclaw", "--from", "../home/.openclaw"]);
    assert!(output.stdout.contains("Threads: 1 imported"), "{output:?}");
    thread
}

fn run_acpx(fixture: &AcpxFixture, args: &[&str]) {
    let mut command = Command::new("acpx");
    command
        .env_clear()
        .env("HOME", fixture.home())
        .env("PATH", &fixture.search_path)
        .env("TMPDIR", fixture.directory().join("tmp"));
    command.args(["--format", "json", "--json-strict", "--ttl", "1", "--cwd"]).arg(fixture.workspace()).arg("scripted");
    let output = command.args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn write_json(fixture: &AcpxFixture, name: &str, content: &Value) {
    let file = fixture.home().join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content.to_string()).unwrap();
}
