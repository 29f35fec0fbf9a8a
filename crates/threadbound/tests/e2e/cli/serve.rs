//! How `serve` loads its Discord token, tested against the simulator.

use threadbound_testkit::discord::{Discord, TOKEN};

use crate::fixtures::home::{RunningProcess, TestHome};

#[test]
fn a_token_from_the_environment_with_no_allowlist_gets_a_warning_that_names_the_key() {
    let (home, discord) = (TestHome::new(), Discord::start());
    home.write_config(&format!("channels.discord.apiBase = '{}'", discord.api_base()));
    let mut command = home.build_command("serve");
    command.env("DISCORD_BOT_TOKEN", TOKEN).env("THREADBOUND_LOG", "trace");
    let gateway = RunningProcess::spawn(command);
    gateway.stderr.wait_for_text("is ready");
    home.run_command("stop").expect_success();
    let log = gateway.wait().stderr;
    assert!(log.contains("channels.discord.allowFrom") && !log.contains(TOKEN), "{log}");
    assert_eq!(log.contains("as root"), rustix::process::geteuid().is_root(), "{log}");
}

#[test]
fn token_rejected_by_discord_ends_the_gateway_and_is_not_printed() {
    let (home, discord) = (TestHome::new(), Discord::start());
    home.write_file(".config/threadbound/token", "\u{feff}hunter2.hunter2\r\n");
    home.write_config(&format!("[channels.discord]\napiBase = '{}'\ntokenFile = 'token'", discord.api_base()));
    let gateway = home.run_command("serve");
    gateway.assert_failure_contains(&["ACP_INVALID_CONFIG", "token"]);
    assert!(!gateway.stderr.contains("hunter2"));
}

#[test]
fn stop_without_a_gateway_succeeds() {
    assert!(TestHome::new().run_command("stop").expect_success().starts_with("Nothing is running"));
}
