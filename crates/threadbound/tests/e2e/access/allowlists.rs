//! Authorization: who may prompt an agent, and whose sessions they may modify.

use threadbound_testkit::discord::{BOT, COLLEAGUE, DEVELOPERS, GENERAL, Id, OTHER_BOT, OWNER, RANDOM, STRANGER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

#[track_caller]
fn assert_policy_rejected(harness: &DiscordHarness, interaction: Id) {
    assert_contains_all(&harness.wait_for_interaction_reply(interaction).content, &["ACP_POLICY_REFUSED"]);
}

#[test]
fn empty_allowlist_rejects_everyone() {
    let harness = create_harness();
    harness.configure("channels.discord.allowFrom", ()).start_gateway();
    harness.send_message(GENERAL, "/acp spawn");
    harness.send_message(harness.discord.open_dm(OWNER), "hello");
    assert_policy_rejected(&harness, harness.discord.run_slash_command(OWNER, GENERAL, "acp spawn", &[]));
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), [""; 0]);
    assert_contains_all(&harness.read_log(), &["allowFrom"]);
}

#[test]
fn unauthorized_users_bots_and_webhooks_are_ignored_live_and_in_backfill() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.allowFrom", [OWNER, OTHER_BOT]).start_with_session();
    let send_unauthorized_messages = || {
        for text in ["let me in", "/acp close", &format!("<@{BOT}> hello")] {
            harness.discord.send_message(STRANGER, thread, text);
            harness.discord.send_message(OTHER_BOT, thread, text);
            harness.discord.send_webhook_message(OWNER, thread, text);
        }
    };
    send_unauthorized_messages();
    harness.assert_session_responds(thread);
    harness.kill_gateway();
    harness.discord.invalidate_sessions();
    send_unauthorized_messages();
    harness.start_gateway();
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts(), ["carry on"; 2]);
    assert_eq!(harness.count_occurrences(thread, "⚠️"), 0);
}

#[test]
fn unauthorized_user_cannot_click_or_autocomplete() {
    let (harness, thread) = start_harness_with_session();
    harness.send_message(thread, "do: ask");
    for label in ["Allow", "Stop"] {
        let message = harness.wait_for_button(thread, label);
        let click = harness.discord.click(STRANGER, message.id, message.button(label).unwrap());
        assert_policy_rejected(&harness, click);
        assert_eq!(harness.wait_for_interaction_reply(click).ephemeral_recipient, Some(STRANGER));
    }
    assert_eq!(harness.discord.autocomplete(STRANGER, GENERAL, "acp close", "session", ""), [""; 0]);
    harness.send_and_expect(thread, "/acp deny", "Outcome: reject.");
}

#[test]
fn role_grants_access_but_not_admin_rights() {
    let harness = create_harness();
    harness.configure("channels.discord.allowFrom", [OWNER]).configure("channels.discord.allowRoles", [DEVELOPERS]);
    let thread = harness.start_with_session();
    harness.discord.send_message(COLLEAGUE, thread, "do: ask");
    let approval = harness.wait_for_button(thread, "Allow");
    let click = |label| harness.discord.click(COLLEAGUE, approval.id, approval.button(label).unwrap());
    assert!(approval.button("Always allow").is_none());
    let select_always = harness.discord.run_slash_command(COLLEAGUE, thread, "acp approve", &[("choice", "2".into())]);
    assert_policy_rejected(&harness, select_always);
    click("Allow");
    harness.wait_for_bot_text(thread, "Outcome: allow.");
    assert_policy_rejected(&harness, harness.discord.run_slash_command(COLLEAGUE, thread, "acp close", &[]));
}

#[test]
fn only_an_admin_modifies_other_users_sessions() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.admins", [OWNER]).start_with_session();
    let key = harness.get_session_key(thread);
    let run_slash_command =
        |channel, command, options: &[_]| harness.discord.run_slash_command(COLLEAGUE, channel, command, options);
    for command in ["new", "unfocus", "acp close"] {
        assert_policy_rejected(&harness, run_slash_command(thread, command, &[]));
    }
    let other_thread = harness.discord.start_thread(COLLEAGUE, RANDOM, "elsewhere");
    assert_policy_rejected(&harness, run_slash_command(other_thread, "focus", &[("target", key.clone().into())]));
    assert_policy_rejected(
        &harness,
        run_slash_command(RANDOM, "acp steer", &[("session", key.clone().into()), ("text", "hi".into())]),
    );
    assert!(!harness.wait_for_interaction_reply(run_slash_command(RANDOM, "acp sessions", &[])).content.contains(&key));
    harness.send_and_expect(thread, "do: ask", "Approval needed");
    for command in ["acp approve", "acp cancel"] {
        assert_policy_rejected(&harness, run_slash_command(thread, command, &[]));
    }

    let colleague_thread = harness.discord.send_message(COLLEAGUE, GENERAL, "/acp spawn");
    harness.wait_for_bot_text(colleague_thread, "session");
    harness.send_and_expect(colleague_thread, "/acp close", "is closed");
}

#[test]
fn someone_who_may_not_cancel_a_turn_cannot_end_it_by_steering() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.admins", [OWNER]).start_with_session();
    harness.send_and_expect(thread, "do: say begun; hang", "begun");
    let steer = harness.discord.run_slash_command(COLLEAGUE, thread, "acp steer", &[("text", "mine now".into())]);
    assert_policy_rejected(&harness, steer);
    assert_eq!(harness.get_run_states(), ["running"]);
}

#[test]
fn allowed_channels_restrict_and_never_grant_access() {
    let harness = create_harness();
    let thread = harness.configure("channels.discord.allowChannels", [GENERAL]).start_with_session();
    assert_policy_rejected(&harness, harness.discord.run_slash_command(OWNER, RANDOM, "acp spawn", &[]));
    assert_policy_rejected(&harness, harness.discord.run_slash_command(STRANGER, GENERAL, "acp spawn", &[]));
    harness.assert_session_responds(thread);
}

#[test]
fn admin_is_allowed_without_an_allowlist_entry() {
    let harness = create_harness();
    harness
        .configure("channels.discord.allowFrom", [COLLEAGUE])
        .configure("channels.discord.admins", [OWNER])
        .start_gateway();
    let reply =
        harness.wait_for_interaction_reply(harness.discord.run_slash_command(OWNER, GENERAL, "acp sessions", &[]));
    assert_contains_all(&reply.content, &["No open sessions"]);
}

#[test]
fn only_an_admin_spawns_with_permissions_that_are_less_strict_than_the_default() {
    let harness = create_harness();
    harness.configure("channels.discord.admins", [OWNER]).start_gateway();
    let spawn_as_colleague = |rule: &str| {
        harness.discord.send_message(COLLEAGUE, GENERAL, &format!("/acp spawn scripted --permissions {rule} do: ask"))
    };

    spawn_as_colleague("allow");
    harness.wait_for_bot_text(GENERAL, "only an admin may select them");
    let thread = spawn_as_colleague("deny");

    harness.wait_for_bot_text(thread, "Outcome: reject.");
    assert_eq!(harness.agent.prompts().len(), 1);
}
