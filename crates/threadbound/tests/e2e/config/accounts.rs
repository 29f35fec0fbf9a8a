//! Two bots on one platform: an account's keys override the platform's, and an error names the key that caused it.

use std::fs;

use threadbound_testkit::discord::{COLLEAGUE, Discord, GENERAL, Id, OWNER, RANDOM, TOKEN};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{assert_contains_all, create_harness};

const WORK_ACCOUNT_KEY: &str = "channels.discord.accounts.work";

/// The platform's config table is one account. `work` is a second one, on a separate Discord simulator.
struct TwoBots {
    harness: DiscordHarness,
    work_discord: Discord,
}

impl TwoBots {
    fn new() -> Self {
        let bots = Self { harness: create_harness(), work_discord: Discord::start() };
        fs::write(bots.harness.home().join("token"), format!("{TOKEN}\r\n")).unwrap();
        bots.configure_work_account("tokenFile", "~/token")
            .configure_work_account("apiBase", bots.work_discord.api_base());
        bots
    }

    fn configure_platform(&self, key: &str, value: impl serde::Serialize) -> &Self {
        self.harness.configure(&format!("channels.discord.{key}"), value);
        self
    }

    fn configure_work_account(&self, key: &str, value: impl serde::Serialize) -> &Self {
        self.harness.configure(&format!("{WORK_ACCOUNT_KEY}.{key}"), value);
        self
    }

    fn start_gateway(&self) {
        self.harness.start_gateway();
        self.work_discord.wait_until(|state| state.is_bot_online());
    }

    #[track_caller]
    fn wait_for_work_bot_text(&self, channel: Id, text: &str) {
        self.work_discord.wait_until(|state| state.bot_text(channel).contains(text));
    }
}

#[track_caller]
fn get_sessions_reply(discord: &Discord, user: Id, channel: Id) -> String {
    discord.wait_until(|state| !state.commands().is_empty());
    let interaction = discord.run_slash_command(user, channel, "acp sessions", &[]);
    discord
        .wait_until(|state| Some(state.replies(interaction).first()?.content.clone()).filter(|text| !text.is_empty()))
}

#[test]
fn each_account_inherits_the_allowlist_and_answers_in_its_own_threads() {
    let bots = TwoBots::new();
    bots.start_gateway();
    let work_thread = bots.work_discord.send_message(OWNER, GENERAL, "/acp spawn scripted at work");
    bots.wait_for_work_bot_text(work_thread, "You said: at work");
    let default_thread = bots.harness.spawn_thread("scripted at home");
    bots.harness.wait_for_bot_text(default_thread, "You said: at home");
    assert_eq!(
        bots.harness.query_column("SELECT account_id FROM acp_bindings ORDER BY bound_at"),
        ["discord.work", "discord"]
    );
}

#[test]
fn an_accounts_own_lists_replace_the_platforms() {
    let bots = TwoBots::new();
    bots.configure_platform("allowFrom", [OWNER]).configure_platform("allowChannels", [GENERAL]);
    bots.configure_work_account("allowFrom", [COLLEAGUE])
        .configure_work_account("allowChannels", [RANDOM])
        .start_gateway();
    assert_contains_all(&get_sessions_reply(&bots.work_discord, COLLEAGUE, RANDOM), &["No open sessions"]);
    assert_contains_all(&get_sessions_reply(&bots.work_discord, COLLEAGUE, GENERAL), &["not allowed"]);
    assert_contains_all(
        &get_sessions_reply(&bots.work_discord, OWNER, RANDOM),
        &["not allowed", &format!("`{WORK_ACCOUNT_KEY}.allowFrom`")],
    );
    assert_contains_all(&get_sessions_reply(&bots.harness.discord, OWNER, GENERAL), &["No open sessions"]);
    assert_contains_all(
        &get_sessions_reply(&bots.harness.discord, COLLEAGUE, GENERAL),
        &["`channels.discord.allowFrom`"],
    );
}

#[test]
fn spawn_acp_sessions_is_decided_by_the_account_then_the_platform_then_the_master_switch() {
    let key = "threadBindings.spawnAcpSessions";
    let bots = TwoBots::new();
    bots.configure_platform(key, false).configure_work_account(key, true).start_gateway();
    bots.harness.send_and_expect(GENERAL, "/acp spawn", &format!("`channels.discord.{key}`"));
    bots.wait_for_work_bot_text(
        bots.work_discord.send_message(OWNER, GENERAL, "/acp spawn scripted hello"),
        "You said: hello",
    );

    bots.harness.kill_gateway();
    bots.harness.configure("acp.enabled", false);
    bots.configure_platform(key, true).configure_work_account(key, false).start_gateway();
    bots.work_discord.send_message(OWNER, GENERAL, "/acp spawn");
    bots.wait_for_work_bot_text(GENERAL, &format!("`{WORK_ACCOUNT_KEY}.{key}`"));
    bots.harness.send_and_expect(GENERAL, "/acp spawn", "`acp.enabled`");
    assert_eq!(bots.harness.query_column("SELECT account_id FROM acp_sessions"), ["discord.work"]);
}

#[test]
fn max_concurrent_sessions_limits_each_account_separately() {
    let bots = TwoBots::new();
    bots.configure_platform("maxConcurrentSessions", 1)
        .configure_work_account("maxConcurrentSessions", 2)
        .start_gateway();
    let busy_arguments = "scripted do: say busy; hang";
    bots.harness.wait_for_bot_text(bots.harness.spawn_thread(busy_arguments), "busy");
    bots.harness.send_and_expect(GENERAL, "/acp spawn", "`channels.discord.maxConcurrentSessions`");
    for _ in 0..2 {
        bots.wait_for_work_bot_text(
            bots.work_discord.send_message(OWNER, GENERAL, &format!("/acp spawn {busy_arguments}")),
            "busy",
        );
    }
    bots.work_discord.send_message(OWNER, GENERAL, "/acp spawn");
    bots.wait_for_work_bot_text(GENERAL, &format!("`{WORK_ACCOUNT_KEY}.maxConcurrentSessions`"));
    assert_eq!(bots.harness.agents().len(), 3);
}

#[test]
fn a_token_is_never_inherited_or_shared() {
    let harness = create_harness();
    harness.configure(&format!("{WORK_ACCOUNT_KEY}.allowFrom"), [OWNER]);
    assert_contains_all(
        &harness.run_cli(&["serve"]).stderr,
        &["`discord.work`", &format!("`{WORK_ACCOUNT_KEY}.token`")],
    );
    harness.configure(&format!("{WORK_ACCOUNT_KEY}.token"), format!("Bot {TOKEN}"));
    assert_contains_all(&harness.run_cli(&["serve"]).stderr, &["`channels.discord.token`", "the same token"]);
}
