//! Keys that set whether agents run, their working directory and their environment.

use std::fs;

use threadbound_testkit::discord::GENERAL;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

#[test]
fn disabled_acp_rejects_spawns_and_prompts_but_allows_close() {
    let (harness, thread) = start_harness_with_session();
    harness.configure("acp.enabled", false).configure("acp.dispatch.enabled", false).kill_and_restart();
    harness.send_and_expect(GENERAL, "/acp spawn", "`acp.enabled`");
    harness.send_and_expect(thread, "hello", "`acp.enabled`");
    assert_contains_all(&harness.run_cli(&["spawn"]).stderr, &["ACP_POLICY_REFUSED", "`acp.enabled`"]);
    harness.send_and_expect(thread, "/acp close", "is closed");
    assert_eq!((harness.agent.prompts().len(), harness.agent.calls("initialize").len()), (0, 1));
}

#[test]
fn default_cwd_is_where_sessions_start_and_the_only_root() {
    let harness = create_harness();
    let directory = harness.home().join("shop");
    fs::create_dir(&directory).unwrap();
    let thread = harness.configure("acp.defaultCwd", "~/shop").start_with_session();
    harness.send_and_expect(thread, "do: cwd", &format!("Cwd: {}", directory.display()));
    harness.send_and_expect(
        GENERAL,
        &format!("/acp spawn --cwd {}", harness.workspace().display()),
        "ACP_POLICY_REFUSED",
    );
}

#[test]
fn env_allowlist_replaces_the_default_list_and_agent_keys_extend_it() {
    let mut harness = create_harness();
    for name in ["LANG", "TEAM_NAME", "TEAM_ROOM", "TEAMMATE", "OWN", "PINNED"] {
        harness.set_env(name, "inherited");
    }
    harness.configure("acp.envAllowlist", ["HOME", "TEAM_*", "PINNED"]);
    harness.configure("acp.agents.scripted.envAllowlist", ["OWN"]).configure("acp.agents.scripted.env.PINNED", "set");
    harness.start_with_session();
    let mut env = harness.agents().remove(0).env;
    env.retain(|variable| variable.ends_with("=inherited") || variable.starts_with("PINNED="));
    env.sort();
    assert_eq!(env, ["OWN=inherited", "PINNED=set", "TEAM_NAME=inherited", "TEAM_ROOM=inherited"]);
}
