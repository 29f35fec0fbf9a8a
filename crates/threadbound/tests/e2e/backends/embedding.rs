//! Runs `examples/embed.rs` and controls it with the standard CLI.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use threadbound_testkit::harness::DiscordHarness;

const BINARY: &str = env!("CARGO_BIN_EXE_threadbound");

#[test]
fn an_embedded_gateway_runs_a_third_backend_and_restores_it_from_its_handle() {
    let harness = DiscordHarness::new(BINARY);
    for (args, expected) in [
        (["spawn", "--label=polly", "parrot", "hello"].as_slice(), "1. hello"),
        (["prompt", "polly", "again"].as_slice(), "2. again"),
    ] {
        let mut example = Command::new(Path::new(BINARY).with_file_name("examples").join("embed"));
        example.arg(harness.store_file()).env("HOME", harness.home()).current_dir(harness.workspace());
        let mut gateway = example.stdout(Stdio::piped()).spawn().expect("run `cargo build --example embed` first");
        assert_eq!(BufReader::new(gateway.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "Ready.");

        let output = harness.run_cli(args);
        assert!(output.stdout.contains(expected), "{output:?}");
        assert!(harness.run_cli(&["stop"]).status.success() && gateway.wait().unwrap().success());
    }
}
