//! `doctor --live`.

use serde_json::Value;

use crate::harness::Harness;
use crate::platform::{Feature, Platform};

const CALLS: [&str; 10] =
    ["post", "edit", "reaction", "thread", "upload", "download", "find", "history", "private reply", "delete"];

/// Runs the check in the test channel. Returns its diagnostics, and asserts that its exit status agrees with them.
pub fn run_live_check(harness: &Harness<impl Platform>) -> Vec<Value> {
    let conversation = format!("{}:{}", harness.platform.name(), harness.platform.get_test_channel());
    let output = harness.run_cli(&["doctor", "--json", "--live", &conversation]);
    let diagnostics: Vec<Value> = serde_json::from_str(&output.stdout).expect(&output.stderr);
    let has_error = diagnostics.iter().any(|diagnostic| diagnostic["level"] == "fault");
    assert_eq!(output.status.success(), !has_error, "{}", output.stdout);
    diagnostics
}

/// Asserts that exactly `expected_calls` fail, the first with `expected_text`, and that no message remains.
#[track_caller]
pub fn assert_calls_fail(harness: &Harness<impl Platform>, expected_calls: &[&str], expected_text: &str) {
    let diagnostics = run_live_check(harness);
    let errors: Vec<_> = diagnostics.iter().filter(|diagnostic| diagnostic["level"] == "fault").collect();
    assert_eq!(
        Vec::from_iter(errors.iter().filter_map(|error| error["subject"].as_str())),
        expected_calls,
        "{diagnostics:#?}"
    );
    assert!(errors[0]["text"].to_string().contains(expected_text), "{diagnostics:#?}");
    assert_eq!(harness.platform.read_bot_messages(&harness.platform.get_test_channel()), []);
}

pub fn the_live_check_passes_with_and_without_a_gateway_and_leaves_no_message(harness: &Harness<impl Platform>) {
    let assert_check_passes = || {
        let diagnostics = run_live_check(harness);
        let passed = diagnostics.iter().filter(|diagnostic| diagnostic["level"] == "ok");
        assert_eq!(
            Vec::from_iter(passed.filter_map(|diagnostic| diagnostic["subject"].as_str())),
            CALLS,
            "{diagnostics:#?}"
        );
        assert_eq!(diagnostics.len(), CALLS.len(), "{diagnostics:#?}");
        let skipped = diagnostics.iter().filter(|diagnostic| diagnostic["text"].to_string().contains("Skipped"));
        for subject in skipped.filter_map(|diagnostic| diagnostic["subject"].as_str()) {
            let lacks_history = matches!(subject, "find" | "history") && !harness.supports(Feature::History);
            assert!(lacks_history || subject == "private reply", "{diagnostics:#?}");
        }
        assert_eq!(harness.platform.read_bot_messages(&harness.platform.get_test_channel()), []);
    };

    assert_check_passes();
    harness.kill_gateway();
    if harness.supports(Feature::Plaintext) {
        assert_check_passes();
    } else {
        assert_calls_fail(harness, &["post"], "Only the gateway has them");
    }
}
