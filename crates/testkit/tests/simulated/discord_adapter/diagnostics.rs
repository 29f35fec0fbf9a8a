//! The adapter's `doctor` checks.

use threadbound_core::config::{Account, Secret};
use threadbound_core::id::AccountId;
use threadbound_core::view::Severity;
use threadbound_testkit::discord::{
    ADD_REACTIONS, APPLICATION, BOT_ROLE, Discord, GENERAL, GUILD, OWNER, PERMISSIONS, RANDOM,
};

use super::harness::{Adapter, build_account, convert_id};

const SEND_IN_THREADS: u64 = 1 << 38;

/// Returns each warning and error, with its fix.
fn list_problems(account: &Account) -> Vec<(Severity, String)> {
    let adapter = Adapter::from_account(account);
    let diagnostics = adapter.block_on(adapter.channel.run_diagnostics());
    assert!(!diagnostics.is_empty());
    diagnostics
        .into_iter()
        .filter_map(|diagnostic| Some((diagnostic.severity, format!("{} {}", diagnostic.text, diagnostic.fix?))))
        .collect()
}

#[track_caller]
fn assert_problems(account: &Account, expected: &[(Severity, &str)]) {
    let actual = list_problems(account);
    let is_match =
        |((severity, text), (expected_severity, expected_text)): (&(Severity, String), &(Severity, &str))| {
            severity == expected_severity && text.contains(expected_text)
        };
    assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(is_match), "{actual:#?}");
}

#[test]
fn a_bot_configured_as_documented_passes_without_a_gateway_connection() {
    let discord = Discord::start();
    let channels = vec![
        convert_id(GENERAL),
        convert_id(discord.start_thread(OWNER, GENERAL, "one")),
        convert_id(discord.open_dm(OWNER)),
    ];
    assert_problems(&build_account(&discord), &[]);
    assert_problems(&Account { allow_channels: channels, ..build_account(&discord) }, &[]);
    assert_eq!(discord.inspect(|state| state.gateway_stats().connections.len()), 0);
    assert!(include_str!("../../../../../docs/discord.md").contains(&format!("permissions={PERMISSIONS}")));
}

#[test]
fn an_invalid_token_error_names_the_accounts_config_key() {
    let discord = Discord::start();
    let work =
        Account { id: AccountId::new("discord", "work"), token: Some(Secret::new("wrong")), ..build_account(&discord) };
    assert_problems(&work, &[(Severity::Error, "the new token in `channels.discord.accounts.work.token`")]);
}

#[test]
fn a_network_failure_is_not_reported_as_an_invalid_token() {
    let discord = Discord::start();
    discord.stop_listening();
    assert_problems(&build_account(&discord), &[(Severity::Error, "Check the network")]);
}

#[test]
fn intent_identify_limit_and_permission_problems_each_have_a_fix() {
    let discord = Discord::start();
    discord.update_settings(|settings| {
        (settings.message_content_intent, settings.identifies_remaining, settings.permissions) =
            (false, 7, PERMISSIONS & !ADD_REACTIONS)
    });
    let invite = format!(
        "lacks Add Reactions. Invite it again: https://discord.com/oauth2/authorize?client_id={APPLICATION}\
         &scope=bot+applications.commands&permissions={PERMISSIONS}"
    );
    let expected = [
        (Severity::Error, "Privileged Gateway Intents"),
        (Severity::Warning, "7 new connections"),
        (Severity::Warning, &invite),
    ];
    assert_problems(&build_account(&discord), &expected);
}

#[test]
fn an_allowed_channel_is_checked_with_its_permission_overwrites() {
    let discord = Discord::start();
    let hidden = discord.start_thread(OWNER, GENERAL, "hidden");
    discord.update_settings(|settings| settings.inaccessible.extend([hidden]));
    discord.add_permission_overwrite(GENERAL, GUILD, 0, SEND_IN_THREADS | ADD_REACTIONS);
    discord.add_permission_overwrite(GENERAL, BOT_ROLE, SEND_IN_THREADS, 0);
    discord.add_permission_overwrite(RANDOM, GUILD, 0, SEND_IN_THREADS);

    let allow_channels =
        vec![convert_id(GENERAL), convert_id(RANDOM), convert_id(hidden), "404".into(), "general".into()];
    let expected = [
        (Severity::Warning, "general, the bot lacks Add Reactions."),
        (Severity::Error, "random, the bot lacks Send Messages in Threads."),
        (Severity::Error, "View Channel"),
        (Severity::Error, "`channels.discord.allowChannels`"),
        (Severity::Error, "is not a Discord id"),
    ];
    assert_problems(&Account { allow_channels, ..build_account(&discord) }, &expected);
}
