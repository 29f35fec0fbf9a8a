//! Runtime options, and who may make them less restrictive.

use std::fs;

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{COLLEAGUE, Message};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};
use crate::scenarios::{send_as_colleague_and_expect, start_harness_with_colleague_session};

const ADMINS_ONLY: &str = "only an admin";

fn get_button_labels(message: &Message) -> Vec<&str> {
    message.buttons.iter().map(|button| &*button.label).collect()
}

#[test]
fn menus_list_the_agents_options() {
    let (harness, thread) = start_harness_with_session();

    assert_eq!(
        get_button_labels(&harness.send_and_expect(thread, "/acp set-mode", "The mode is `default`")),
        ["default", "read-only", "auto"]
    );
    assert_eq!(
        get_button_labels(&harness.send_and_expect(thread, "/acp set", "**Options**")),
        ["model", "effort", "sandbox", "mode"]
    );
    harness.click(thread, "effort");
    harness.click(thread, "high");

    harness.send_and_expect(thread, "do: option effort", "effort: high.");
}

#[test]
fn every_option_survives_a_reboot_until_it_is_reset() {
    let (harness, thread) = start_harness_with_session();
    fs::create_dir(harness.workspace().join("app")).unwrap();
    harness.assert_session_responds(thread);
    for command in ["model LARGE", "set-mode auto", "set effort high", "cwd app", "permissions allow", "timeout 2h"] {
        harness.send_and_expect(thread, &format!("/acp {command}"), " now ");
    }
    harness.wait_until_idle();

    harness.kill_all_processes();
    harness.start_gateway();

    let (report_script, workspace) =
        ("do: model; mode; option effort; cwd; say .", harness.workspace().display().to_string());
    harness.send_and_expect(
        thread,
        report_script,
        &format!("Model: large.Mode: auto.effort: high.Cwd: {workspace}/app."),
    );
    harness.send_and_expect(thread, "do: ask", "Outcome: allow.");
    harness.send_and_expect(thread, "/acp status", "permissions `allow` · timeout 2h");

    harness.wait_until_idle();
    harness.send_and_expect(thread, "/acp reset-options", "reset to their initial values");
    harness.send_and_expect(
        thread,
        report_script,
        &format!("Model: small.Mode: default.effort: low.Cwd: {workspace}."),
    );
    harness.send_and_expect(thread, "do: ask", "Approval needed");
}

#[test]
fn owner_may_restrict_a_session_and_only_an_admin_may_relax_it() {
    let (harness, thread) = start_harness_with_colleague_session();

    for privileged_command in ["permissions allow", "set-mode auto", "set mode auto", "set sandbox off"] {
        send_as_colleague_and_expect(&harness, thread, &format!("/acp {privileged_command}"), ADMINS_ONLY);
    }
    for unprivileged_command in ["model large", "set effort high", "set-mode read-only", "permissions deny"] {
        send_as_colleague_and_expect(&harness, thread, &format!("/acp {unprivileged_command}"), " now ");
    }
    for privileged_command in ["permissions ask", "set-mode default", "reset-options"] {
        send_as_colleague_and_expect(&harness, thread, &format!("/acp {privileged_command}"), ADMINS_ONLY);
    }

    send_as_colleague_and_expect(
        &harness,
        thread,
        "do: ask; mode; option sandbox",
        "Outcome: reject.Mode: read-only.sandbox: on.",
    );
    harness.send_and_expect(thread, "/acp permissions allow", "are now `allow`");
}

#[test]
fn menu_does_not_bypass_the_admin_check() {
    let (harness, thread) = start_harness_with_colleague_session();
    let menu = harness.send_and_expect(thread, "/acp permissions", "Permissions are `ask`");

    let click = harness.discord.click(COLLEAGUE, menu.id, menu.button("allow").unwrap());

    assert_contains_all(&harness.wait_for_interaction_reply(click).content, &[ADMINS_ONLY]);
}

#[test]
fn auto_approval_never_selects_allow_always() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp permissions allow", "are now");

    harness.send_and_expect(
        thread,
        "do: options always=allow_always=Always, no=reject_once=No; ask",
        "Approval needed",
    );
}

#[test]
fn invalid_option_value_or_directory_is_rejected_and_changes_nothing() {
    let (harness, thread) = start_harness_with_session();

    for (command, expected_error) in [
        ("model enormous", "no model called `enormous`"),
        ("set colour red", "no option `colour`"),
        ("cwd ..", "is not a directory under"),
        ("cwd missing", "is not a directory under"),
        ("timeout soon", "ACP_"),
    ] {
        harness.send_and_expect(thread, &format!("/acp {command}"), expected_error);
    }

    harness.send_and_expect(
        thread,
        "do: model; cwd; say .",
        &format!("Model: small.Cwd: {}.", harness.workspace().display()),
    );
}

#[test]
fn an_option_that_the_agent_refuses_is_reported_and_dropped() {
    let (harness, thread) = start_harness_with_session();
    harness.agent.enable_behavior(AgentBehavior::RejectOptions);

    harness.send_and_expect(thread, "/acp model large", "so it was not applied");

    harness.send_and_expect(thread, "/acp status", "model `small`");
    harness.assert_session_responds(thread);
}

#[test]
fn a_turn_is_stopped_at_its_timeout() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp timeout 1s", "is now");

    harness.send_and_expect(thread, "do: hang", "stopped at its timeout of 1s");

    harness.send_and_expect(thread, "/acp timeout off", "is now off");
    harness.assert_session_responds(thread);
}

#[test]
fn the_status_shows_context_and_cost_and_the_agents_commands_are_listed_and_passed_on() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: usage 0.25; usage; commands review, compact; say ready", "ready");
    harness.wait_until_idle();

    harness.kill_and_restart();

    harness.send_and_expect(thread, "/acp status", "1234 of 200000 tokens (0%)\n**Cost** 0.25 USD");
    harness.send_and_expect(thread, "/acp commands", "`/review` Does the review");
    harness.send_and_expect(thread, "/review the last commit", "You said: /review the last commit");
}
