//! Users whom an admin allowed, and a session's co-owners.

use threadbound_testkit::discord::{COLLEAGUE, GENERAL, Id, OWNER, STRANGER};
use threadbound_testkit::harness::{DiscordHarness, Signal};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};

fn start_with_one_admin() -> (DiscordHarness, Id) {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.admins", [OWNER]).start_with_session();
    (harness, thread)
}

#[test]
fn only_an_admin_allows_a_user_and_the_operator_can_list_and_remove_them() {
    let (harness, thread) = start_with_one_admin();
    let (command, user) = (format!("/acp users allow <@{STRANGER}>"), format!("discord:{STRANGER}"));
    harness.discord.send_message(COLLEAGUE, thread, &command);
    harness.wait_for_bot_text(thread, "Only an admin may");
    harness.send_and_expect(thread, "/acp users allow stranger", "`stranger` is not a user id");
    harness.send_and_expect(thread, &format!("/acp users remove <@{COLLEAGUE}>"), "`channels.discord.allowFrom`");

    harness.send_and_expect(thread, &command, &format!("stranger (`{user}`) may now use this bot"));
    harness.signal_gateway(Signal::HUP);
    harness.wait_until("the config is reloaded", || harness.read_log().contains("reloaded"));
    harness.discord.send_message(STRANGER, thread, "hello");
    harness.wait_for_bot_text(thread, "You said: hello");

    assert_contains_all(&harness.run_cli(&["users"]).stdout, &[&user, "allowed by owner"]);
    assert_contains_all(&harness.run_cli(&["users", "remove", &user]).stdout, &["Removed stranger"]);
    harness.discord.send_message(STRANGER, thread, "too late");
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["hello", "carry on"]);
}

#[test]
fn a_co_owner_finds_the_session_from_elsewhere_until_removed() {
    let (harness, thread) = start_with_one_admin();
    let key = harness.query_column("SELECT session_key FROM acp_sessions").remove(0);
    let list_sessions = || {
        let interaction = harness.discord.run_slash_command(COLLEAGUE, GENERAL, "acp sessions", &[]);
        harness.wait_for_interaction_reply(interaction).content
    };

    harness.send_and_expect(thread, &format!("/acp owners add <@{COLLEAGUE}>"), "is now a co-owner");
    assert_contains_all(&list_sessions(), &[&key]);
    harness.discord.send_message(COLLEAGUE, GENERAL, &format!("/acp status {key}"));
    harness.wait_for_bot_text(GENERAL, "**Co-owners** colleague");

    harness.send_and_expect(thread, &format!("/acp owners remove {COLLEAGUE}"), "is no longer a co-owner");
    assert!(!list_sessions().contains(&key));
}
