//! The gateway's features around a confined agent.

use std::fs;

use serde_json::json;
use threadbound_testkit::agent::{AgentBehavior, GRANDCHILDREN};
use threadbound_testkit::wait::wait_until;

use crate::fixture::{SandboxFixture, get_agent_program, get_binary, write_file};
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::{create_repository, wait_for_file};

pub(crate) fn tools_work_after_a_gateway_crash(fixture: SandboxFixture) {
    let thread = fixture.start_with_session();
    let script = r#"do: write report.txt green; gate middle; mcp threadbound send_file {"path": "report.txt"}"#;
    fixture.send_message(thread, script);
    fixture.agent.wait_for_gate("middle");
    fixture.kill_and_restart();
    fixture.agent.open_gate("middle");
    assert_eq!(wait_for_file(&fixture, thread, "report.txt"), b"green\n");
}

pub(crate) fn close_kills_every_descendant(fixture: SandboxFixture) {
    fixture.agent.enable_behavior(AgentBehavior::IgnoreShutdown);
    let thread = fixture.configure("acp.runtime.stopTimeoutMs", 300).start_with_session();
    fixture.send_and_expect(thread, "do: grandchildren; say left", "left");
    wait_until("the orphans run", || fixture.grandchildren().len() == GRANDCHILDREN);
    fixture.send_message(thread, "/acp close");
    wait_until("only the gateway is left", || fixture.processes().len() == 1);
    wait_until("its temporary files are deleted", || {
        fs::read_dir(fixture.directory().join("tmp")).unwrap().count() == 0
    });
}

pub(crate) fn status_and_doctor_name_the_mechanism(fixture: SandboxFixture) {
    let expected =
        if fixture.mechanism == "bubblewrap" { "bubblewrap, open network" } else { "Landlock, open network" };
    let report = fixture.run_cli(&["doctor"]);
    assert!(report.status.success() && report.stdout.contains(expected), "{report:?}");
    let thread = fixture.start_with_session();

    // The status is that of the running agent, whatever the config says now.
    fixture.configure("acp.sandbox.enabled", false).kill_and_restart();
    fixture.send_and_expect(thread, "/acp status", &format!("**Sandbox** {expected}"));
    fixture.send_and_expect(fixture.spawn_ready_session(""), "/acp status", "**Sandbox** none");
}

pub(crate) fn project_table_applies_by_directory(fixture: SandboxFixture) {
    let shop = fixture.workspace().join("shop");
    create_repository(&shop);
    write_file(&fixture.home().join("data/prices"), "dummy\n");
    fs::create_dir(fixture.workspace().join("other")).unwrap();
    fixture.configure("acp.projects.shop", json!({ "cwd": shop, "sandbox": { "readPaths": ["~/data"] } }));
    fixture.configure("acp.workspaceRoots", [fixture.workspace()]).start_gateway();
    for (flags, expected_count) in [("--cwd shop --worktree", 1), ("--cwd other", 0)] {
        let commands = ["cat ~/data/prices".into(), "touch ~/data/new".into()];
        assert_eq!(
            fixture.list_successful(fixture.spawn_ready_session(flags), &commands).len(),
            expected_count,
            "{flags}"
        );
    }
}

pub(crate) fn agent_starts_after_the_binary_is_replaced(fixture: SandboxFixture) {
    let directory = tempfile::tempdir_in(get_binary().parent().unwrap()).unwrap();
    let binary = directory.path().join("threadbound");
    fs::create_dir(directory.path().join("examples")).unwrap();
    fs::hard_link(get_agent_program(), directory.path().join("examples/scripted-agent")).unwrap();
    fs::hard_link(get_binary(), &binary).unwrap();
    let fixture = SandboxFixture::with_binary(fixture.mechanism, &binary);
    fixture.start_gateway();
    fs::remove_file(&binary).unwrap();
    fs::copy("/bin/false", &binary).unwrap();
    let thread = fixture.spawn_ready_session("");
    fixture.assert_all_fail(thread, &["ls -l /proc/*/fd/ | grep deleted | grep threadbound".into()]);
}
