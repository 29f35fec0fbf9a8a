//! Runs a scenario in Node. It sends each harness request as one line of JSON, and receives one line of JSON in response.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};
use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::harness::DiscordHarness;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_threadbound");
const SCRIPT_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/browser");

/// Declares a test for each named scenario of a script.
macro_rules! scenarios {
    ($script:literal: $($name:ident,)*) => {$(
        #[test]
        fn $name() {
            crate::runner::run_scenario($script, stringify!($name));
        }
    )*};
}
pub(crate) use scenarios;

pub(crate) fn run_scenario(script: &str, scenario: &str) {
    run_with_harness(&DiscordHarness::start(BINARY), script, scenario, |_| None);
}

/// `handle_own_request` returns `None` for a request that it does not know.
pub(crate) fn run_with_harness(
    harness: &DiscordHarness,
    script: &str,
    scenario: &str,
    handle_own_request: impl Fn(&[&str]) -> Option<Value>,
) {
    let mut command = Command::new("node");
    command.arg(Path::new(SCRIPT_DIRECTORY).join(script)).arg(scenario);
    let mut node = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("node is on PATH");
    let mut node_stdin = node.stdin.take().unwrap();
    for request in BufReader::new(node.stdout.take().unwrap()).lines() {
        let request: Vec<String> = serde_json::from_str(&request.unwrap()).unwrap();
        let request: Vec<&str> = request.iter().map(String::as_str).collect();
        let response = handle_own_request(&request).unwrap_or_else(|| handle_request(harness, &request));
        writeln!(node_stdin, "{response}").unwrap();
    }
    assert!(node.wait().unwrap().success());
}

fn handle_request(harness: &DiscordHarness, request: &[&str]) -> Value {
    match *request {
        ["threadbound", ref args @ ..] => return json!(harness.run_cli(args).stdout.trim()),
        ["workspace"] => return json!(harness.workspace()),
        ["directory"] => return json!(harness.directory()),
        ["store"] => return json!(harness.store_file()),
        ["log"] => return json!(harness.read_log()),
        ["channel"] => return json!(format!("discord:{GENERAL}")),
        ["prompts"] => return json!(harness.agent.prompts()),
        ["agent config"] => {
            let command = Path::new(BINARY).with_file_name("examples").join("scripted-agent");
            return json!({ "command": command, "args": [harness.agent.directory()] });
        }
        ["configure", key, value] => {
            harness.configure(key, serde_json::from_str::<Value>(value).unwrap());
        }
        ["kill"] => harness.kill_gateway(),
        ["serve"] => harness.start_gateway(),
        ["freeze"] => harness.signal_gateway(Signal::STOP),
        ["resume"] => harness.signal_gateway(Signal::CONT),
        ["open", gate] => harness.agent.open_gate(gate),
        ["block", ref words @ ..] => harness
            .discord
            .update_settings(|settings| settings.blocked_words = words.iter().map(|&word| word.into()).collect()),
        ["wait for thread message", text] => {
            let thread = harness.wait_for_bot_text(GENERAL, "started").id;
            harness.wait_for_message(thread, |message| message.content == text);
        }
        _ => return crate::pages::handle_request(harness, request),
    }
    Value::Null
}
