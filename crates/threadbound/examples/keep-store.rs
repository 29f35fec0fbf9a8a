//! Runs a varied workload on the real binary, kills it as a power failure would, and saves its store for
//! `tests/fixtures/stores`.
//!
//! ```text
//! cargo build --workspace --bins --examples && target/debug/examples/keep-store NAME [BINARY]
//! ```
//!
//! `BINARY` is another version's `threadbound`, with `examples/scripted-agent` beside it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};
use threadbound_testkit::harness::Harness;
use threadbound_testkit::platform::{Platform, TestUser};
use threadbound_testkit::slack::{FaultKind, Slack};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let name = env::args().nth(1).ok_or("usage: keep-store NAME [BINARY]")?;
    let binary = env::args().nth(2).map_or(env::current_exe()?.with_file_name("../threadbound"), Into::into);
    let fixture_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stores").join(name);
    fs::create_dir(&fixture_directory).map_err(|error| format!("{}: {error}", fixture_directory.display()))?;
    let harness = Harness::new(binary.canonicalize()?, Slack::start());
    // The only directory that is certain to exist on every machine that later loads the store.
    harness.configure("acp.defaultCwd", "/").start_gateway();
    let run = |args: &[&str]| {
        let command_output = harness.run_cli(args);
        assert!(command_output.status.success(), "{args:?}: {command_output:?}");
        command_output.stdout.trim().to_owned()
    };

    run(&["spawn", "scripted", "--mode", "oneshot", "--label", "closed", "--cwd", "/", "do: say é 語 👩‍👩‍👧"]);
    run(&["spawn", "scripted", "--label", "failed", "--cwd", "/"]);
    assert!(!harness.run_cli(&["prompt", "failed", "do: say half; fail out of luck"]).status.success());
    run(&["prompt", "failed", "--idempotency-key", "once", "do: remember pear; say noted"]);
    run(&["schedule", "add", "2099-01-01 09:00", "look again", "--session", "failed"]);
    run(&["token", "create", "monitor"]);

    let thread = harness.spawn_thread("--label asking");
    harness.platform.lock_state().faults.push(("chat.postMessage", FaultKind::Reject("is_archived")));
    harness.send_and_expect(&thread, "do: say never shown", "could not be delivered");
    harness.send_and_expect(&thread, "do: ask-edit a.txt", "Approval needed");

    let direct = harness.platform.open_direct_chat(TestUser::Owner);
    harness.send_and_expect(&direct, "!acp spawn --label busy", "scripted");
    harness.send_and_expect(&direct, "do: remember plum; think hard; tool Read; ask make", "Approval needed");
    harness.run_and_expect(&direct, "Outcome: allow", || harness.click_button(TestUser::Owner, &direct, "Allow"));
    harness.send_and_expect(&direct, "!acp model large", "is now");
    harness.send_and_expect(&direct, "do: say cut short; hang", "cut short");
    harness.send_message(&direct, "do: say the queue went on");
    harness.send_and_expect(&direct, "!acp queue", "the queue went on");

    let sessions: Vec<Value> = serde_json::from_str(&run(&["sessions", "--all", "--json"]))?;
    let text = |session: &Value, field: &str| session[field].as_str().unwrap_or_default().to_owned();
    let transcripts: Value = sessions
        .iter()
        .map(|session| (text(session, "label"), run(&["transcript", &text(session, "key"), "--json"])))
        .collect();
    harness.kill_all_processes();

    run(&["backup", &fixture_directory.join("store.sqlite").to_string_lossy()]);
    fs::set_permissions(fixture_directory.join("store.sqlite"), Permissions::from_mode(0o644))?;
    fs::write(
        fixture_directory.join("shown.json"),
        format!("{:#}\n", json!({ "sessions": sessions, "transcripts": transcripts })),
    )?;
    for file in fs::read_dir(harness.agent.directory())?.flatten() {
        if file.file_name().to_string_lossy().starts_with("history-") {
            fs::copy(file.path(), fixture_directory.join(file.file_name()))?;
        }
    }
    Ok(())
}
