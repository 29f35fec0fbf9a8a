//! A forge's config, its token and its doctor check.

use std::fs;

use threadbound_gateway::core::view::Severity::{Error, Ok};
use threadbound_testkit::forge::{BOT, Checkout, GitHubSimulator, READER, TestForge, WRITER};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};
use crate::operations::operator::OperatorExt;

#[test]
fn invalid_forge_config_names_its_key() {
    let harness = create_harness();
    let assert_rejected =
        |expected_parts: &[&str]| assert_contains_all(&harness.run_cli(&["serve"]).stderr, expected_parts);
    harness.configure("acp.projects.shop.cwd", harness.workspace()).configure("acp.projects.shop.forge", "work");
    assert_rejected(&["`acp.projects.shop.forge`", "[acp.forges.work]"]);
    harness.configure("acp.forges.work.tokenFile", "forge-token");
    assert_rejected(&["`acp.forges.work.type` is missing"]);
    harness.configure("acp.forges.work.type", "forgejo");
    assert_rejected(&["`acp.forges.work.apiBase` is missing"]);
    harness.configure("acp.forges.work.apiBase", "https://git.invalid");
    assert_rejected(&["Cannot read", "`acp.forges.work.tokenFile`"]);
    fs::write(harness.directory().join("forge-token"), "\n").unwrap();
    assert_rejected(&["missing or empty", "`acp.forges.work.tokenFile`"]);
}

#[test]
fn forge_token_is_checked_reloaded_redacted_and_withheld_from_agents() {
    let (mut harness, forge) = (create_harness(), GitHubSimulator::start());
    let token = forge.get_token(BOT);
    harness.set_env("HUB", &token);
    harness.configure("acp.forges.github", forge.write_config(harness.directory()));
    let checkout =
        Checkout::initialize(&forge, &forge.create_repository("shop", false), &harness.workspace().join("shop"));
    harness.configure("acp.projects.shop.cwd", &checkout.directory).configure("acp.projects.shop.forge", "github");
    let thread = harness.configure("acp.agents.scripted.envAllowlist", ["HUB"]).start_with_session();
    assert_eq!(forge.count_requests(""), 0);
    harness.send_and_expect(thread, "do: shell echo length ${#HUB}", "length 0");
    harness.run_doctor(&[]).assert_diagnostic(Ok, "forge github", &["`bot`"]).assert_diagnostic(
        Ok,
        "repository shop",
        &["can write to `owner/shop`"],
    );

    let replace_token = |new_token: &str| {
        fs::write(harness.directory().join("forge-token"), new_token).unwrap();
        assert!(harness.run_cli(&["reload"]).status.success());
    };
    replace_token("an-expired-token");
    harness.run_doctor(&[]).assert_diagnostic(Error, "forge github", &["HTTP 401", "`acp.forges.github.tokenFile`"]);
    replace_token(&forge.get_token(READER));
    harness.run_doctor(&[]).assert_diagnostic(Error, "repository shop", &["cannot write"]);
    let new_token = forge.get_token(WRITER);
    replace_token(&format!("Bearer {new_token}\r\n"));
    harness.run_doctor(&[]).assert_diagnostic(Ok, "forge github", &["`writer`"]);
    harness.send_and_expect(thread, &format!("do: say {token} {new_token} end"), "[redacted] [redacted] end");
}
