//! The doctor's Telegram checks.

use threadbound_testkit::telegram::{FORUM, GROUP, TOKEN};

use super::{TelegramHarness, create_harness, get_calls};

#[track_caller]
fn assert_doctor_reports(harness: &TelegramHarness, expected_substrings: &[&str]) -> String {
    let report = harness.run_cli(&["doctor"]).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(expected_substrings.iter().all(|expected| report.contains(expected)), "{report}");
    report
}

#[test]
fn valid_setup_passes_without_reading_updates() {
    let harness = create_harness();
    harness.configure("channels.telegram.allowChannels", [FORUM, GROUP]);

    let report =
        assert_doctor_reports(&harness, &["@threadbound_bot", "gets a topic for each session", "has no topics"]);

    assert!(
        !report.to_lowercase().contains("privacy mode") && get_calls(&harness, "getUpdates").is_empty(),
        "{report}"
    );
}

#[test]
fn a_wrong_token_is_named_by_its_key() {
    let harness = create_harness();
    harness.configure("channels.telegram.token", "7000000001:not-the-token");

    assert!(
        !assert_doctor_reports(&harness, &["rejected the bot token", "channels.telegram.token"])
            .contains("not-the-token")
    );
}

#[test]
fn a_webhook_is_named_by_its_host_alone() {
    let harness = create_harness();
    harness.platform.update(|state| state.webhook = Some(format!("https://hooks.example/private-path/{TOKEN}")));

    assert!(
        !assert_doctor_reports(&harness, &["A webhook is set", "hooks.example", "deleteWebhook"])
            .contains("private-path")
    );
}

#[test]
fn privacy_mode_missing_rights_and_an_unknown_group_each_come_with_their_fix() {
    let harness = create_harness();
    assert_doctor_reports(&harness, &["Privacy mode is on", "/setprivacy"]);

    harness.configure("channels.telegram.allowChannels", [FORUM, -5]);
    harness.platform.update(|state| state.chat_mut(FORUM).bot_is_admin = false);
    assert_doctor_reports(&harness, &["hides ordinary messages", "cannot find this chat"]);

    harness.platform.update(|state| state.privacy_mode = false);
    assert_doctor_reports(&harness, &["Manage Topics"]);
}
