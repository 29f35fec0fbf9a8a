//! The doctor starts each agent, reports why one cannot work, and leaves no process running.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use threadbound_gateway::core::view::Severity::{Error, Ok, Warning};
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::create_harness;
use crate::operations::operator::OperatorExt;

#[test]
fn missing_agent_is_an_error_only_if_it_is_the_default() {
    let harness = create_harness();
    harness.configure("acp.allowedAgents", ["scripted", "codex", "unheard-of"]);
    let report = harness.run_doctor(&[]);
    report.assert_no_errors().assert_diagnostic(Warning, "agent codex", &["PATH", "Install it with"]);
    assert!(!report.assert_diagnostic(Warning, "agent unheard-of", &["no agent called"]).has_subject("agent demo"));
    harness.configure("acp.defaultAgent", "codex");
    harness.run_doctor(&[]).assert_diagnostic(Error, "agent codex", &["Install it"]).assert_diagnostic(
        Ok,
        "agent scripted",
        &[],
    );
    harness.configure("acp.defaultAgent", "demo");
    harness.run_doctor(&[]).assert_diagnostic(Error, "default agent", &["`acp.allowedAgents`"]);
}

#[test]
fn logged_out_agent_is_reported_with_a_login_hint() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::LoggedOutAtStart);
    harness.run_doctor(&[]).assert_diagnostic(Error, "agent scripted", &["not logged in", "scripted-agent login"]);
    assert_eq!(harness.processes(), []);
}

#[test]
fn a_missing_interpreter_is_named() {
    let harness = create_harness();
    let script = harness.home().join("agent.js");
    fs::write(&script, "#!/usr/bin/env no-such-node\n").unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();
    harness.configure("acp.agents.scripted.command", script);
    harness.run_doctor(&[]).assert_diagnostic(Error, "agent scripted", &["no-such-node", "interpreter"]);
}

#[test]
fn unresponsive_agent_is_killed_and_its_api_key_is_not_shown() {
    let harness = create_harness();
    let key = "an-agents-own-key-0123456789";
    harness.configure("acp.runtime.startupTimeoutMs", 3000).configure("acp.agents.scripted.env.ZZ_KEY", key);
    harness.agent.enable_behavior(AgentBehavior::NeverInitialize);
    harness.agent.enable_behavior(AgentBehavior::IgnoreShutdown);
    let report = harness.run_doctor(&[]);
    report.assert_diagnostic(
        Error,
        "agent scripted",
        &["not ready after 3s", "ZZ_KEY", "`acp.runtime.startupTimeoutMs`"],
    );
    assert!(!format!("{report:?}").contains(key));
    assert_eq!(harness.processes(), []);
}

#[test]
fn agents_are_checked_concurrently() {
    let harness = create_harness();
    let program =
        std::path::Path::new(crate::fixtures::harness::BINARY).with_file_name("examples").join("scripted-agent");
    harness
        .configure("acp.agents.twin.command", program)
        .configure("acp.agents.twin.args", [harness.agent.directory()]);
    harness.agent.enable_behavior(AgentBehavior::SlowStart);
    let mut doctor = harness.build_command(&["doctor"]).stdout(Stdio::null()).spawn().unwrap();
    wait_until("both are starting", || harness.agent.calls("initialize").len() == 2);
    harness.agent.open_gate("start");
    assert!(doctor.wait().unwrap().success());
}

#[test]
fn agents_exit_after_the_doctor_is_killed() {
    let harness = create_harness();
    harness.agent.enable_behavior(AgentBehavior::NeverInitialize);
    let mut doctor = harness.build_command(&["doctor"]).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the agent is starting", || !harness.agent.calls("initialize").is_empty());
    doctor.kill().and_then(|()| doctor.wait()).unwrap();
    wait_until("no process is left", || harness.processes().is_empty());
    assert_eq!(harness.agent.prompts().len(), 0);
}

#[test]
fn missing_backend_is_one_error_and_has_no_fallback() {
    let harness = create_harness();
    for backend in ["acpx", "unheard-of"] {
        let report = harness.configure("acp.backend", backend).run_doctor(&[]);
        assert!(
            !report
                .assert_diagnostic(Error, "backend", &["ACP_BACKEND_MISSING", backend])
                .has_subject("agent scripted")
        );
    }
    assert_eq!(harness.agent.received_messages().len(), 0);
}

#[test]
fn doctor_closes_its_acpx_session() {
    let harness = create_harness();
    harness.configure("acp.backend", "acpx").configure("acp.allowedAgents", ["scripted"]);
    harness.configure("acp.backends.acpx.command", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/acpx.sh"));
    harness.run_doctor(&[]).assert_diagnostic(Ok, "backend", &["acpx"]).assert_diagnostic(Ok, "agent scripted", &[]);
    assert!(fs::read_to_string(harness.agent.directory().join("calls")).unwrap().contains("sessions close doctor-"));
    assert_eq!(harness.processes(), []);
}
