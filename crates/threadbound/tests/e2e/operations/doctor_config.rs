//! The doctor reports a config that serves no platform, or that differs from the one in effect.

use threadbound_gateway::core::view::Severity::{Error, Warning};
use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::harness::{DiscordHarness, Signal};
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{assert_contains_all, start_harness};
use crate::fixtures::home::TestHome;
use crate::operations::operator::OperatorExt;

fn reload_and_expect(harness: &DiscordHarness, log_text: &str) {
    harness.signal_gateway(Signal::HUP);
    wait_until("the reload is logged", || harness.read_log().contains(log_text));
}

#[test]
fn a_config_without_a_platform_is_a_warning_with_the_next_step() {
    let report = TestHome::new().run_command("doctor").stdout;
    assert_contains_all(&report, &["warning platforms: No chat platform", "Fix: Run `threadbound init`"]);
}

#[test]
fn a_failed_reload_is_an_error_until_a_reload_succeeds() {
    let harness = start_harness();
    harness.configure("acp.enabeld", true);
    reload_and_expect(&harness, "not reloaded");
    harness.configure("acp.enabeld", ());

    harness.run_doctor(&[]).assert_diagnostic(Error, "config", &["not reloaded", "`acp.enabeld`", "SIGHUP"]);

    reload_and_expect(&harness, "is reloaded");
    harness.run_doctor(&[]).assert_no_errors();
}

#[test]
fn an_account_that_needs_a_restart_is_an_error_before_and_after_a_reload() {
    let harness = start_harness();
    harness.configure("channels.discord.accounts.work.token", "another-token");
    harness.run_doctor(&[]).assert_diagnostic(Error, "discord.work", &["not connected", "Restart the gateway"]);

    reload_and_expect(&harness, "is reloaded");

    harness.run_doctor(&[]).assert_diagnostic(Warning, "config", &["need a restart"]);
    harness.send_and_expect(GENERAL, "/acp doctor", "was added after the gateway started");
}
