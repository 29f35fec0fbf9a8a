//! A token grants access according to its scopes, until it is revoked.

use serde_json::json;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::api_client::{ApiClient, assert_api_error, start_harness_with_api};
use crate::fixtures::harness::{BINARY, HarnessExt, assert_contains_all};

fn create_token_client(harness: &DiscordHarness, api: &ApiClient, scope: &str) -> ApiClient {
    api.with_token(&harness.run_cli(&["token", "create", scope, "--scope", scope]).stdout)
}

#[test]
fn each_scope_authorizes_only_its_routes() {
    let (harness, api) = start_harness_with_api();
    let mutation_paths = ["sessions/x/prompt", "approvals/x.q1", "sessions/x/messages", "parked/1/retry", "schedules"];
    for (scope, expected) in [
        ("monitor", [true, false, false, false, false, false, false]),
        ("read", [true, true, false, false, false, false, false]),
        ("write", [true, true, true, false, false, false, false]),
        ("approve", [true, true, false, true, false, false, false]),
        ("admin", [true; 7]),
    ] {
        let client = create_token_client(&harness, &api, scope);
        let read_statuses = ["/metrics", "/v1/sessions"].map(|path| client.get(path).0);
        let mutation_statuses = mutation_paths.map(|path| client.post(&format!("/v1/{path}"), json!({})).0);
        let actual: Vec<bool> =
            read_statuses.into_iter().chain(mutation_statuses).map(|status| ![401, 403].contains(&status)).collect();
        assert_eq!(actual, expected, "{scope}");
    }
}

#[test]
fn a_token_is_shown_once_and_revoking_it_ends_its_stream() {
    let (harness, api) = start_harness_with_api();
    let client = create_token_client(&harness, &api, "write");
    let mut events = client.stream_events(&client.spawn_session("hello"), &json!(0));
    assert_eq!(events.find(|event| event["kind"] == "run_queued").unwrap()["by"], "token write");
    harness.wait_for_run_states(&["completed"]);
    let listed = harness.run_cli(&["token", "list"]).stdout;
    assert_contains_all(&listed, &["write", "never"]);
    let stored =
        harness.query_column("SELECT digest FROM acp_tokens UNION SELECT result_json FROM acp_idempotency").concat();
    assert!(![listed, stored, harness.read_log()].concat().contains(&client.token));
    assert_contains_all(&harness.run_cli(&["token", "create", "WRITE"]).stderr, &["ACP_INVALID_COMMAND", "already"]);

    assert!(harness.run_cli(&["token", "revoke", "write"]).status.success());
    assert!(events.all(|event| event["kind"] != "closed"));
    assert_api_error(client.get("/v1/sessions"), 401, "ACP_POLICY_REFUSED");
    assert_contains_all(&harness.run_cli(&["token", "revoke", "write"]).stderr, &["no token named"]);
}

#[test]
fn two_tokens_do_not_share_idempotency_keys() {
    let (harness, api) = start_harness_with_api();
    let spawn = |scope| {
        create_token_client(&harness, &api, scope).post_with_idempotency_key("/v1/sessions", "1", json!({})).1["session"].clone()
    };
    assert_ne!(spawn("write"), spawn("admin"));
}

#[test]
fn restore_does_not_reinstate_a_revoked_token() {
    let (harness, api) = start_harness_with_api();
    let (revoked_client, backup) =
        (create_token_client(&harness, &api, "read"), harness.directory().join("backup.db").display().to_string());
    for command in [&["backup", &backup][..], &["token", "revoke", "read"], &["stop"]] {
        assert!(harness.run_cli(command).status.success());
    }
    harness.wait_for_shutdown();
    assert!(harness.run_cli(&["restore", &backup]).status.success());
    harness.start_gateway();
    assert_eq!(
        [revoked_client, create_token_client(&harness, &api, "read")].map(|client| client.get("/v1/sessions").0),
        [401, 200]
    );
}

#[test]
fn token_cannot_create_a_token_or_a_console_link() {
    let (_harness, api) = start_harness_with_api();
    for path in ["/v1/tokens", "/v1/console"] {
        assert_eq!(api.post(path, json!({ "name": "more", "scopes": ["admin"], "digest": "0" })).0, 404);
    }
}

#[test]
fn agent_cannot_create_a_token_or_a_console_link() {
    let (harness, _) = start_harness_with_api();
    // A sandbox would hide the socket.
    harness.configure("acp.sandbox.enabled", false).kill_and_restart();
    let thread = harness.spawn_ready_session("");
    for command in ["token create mine", "console"] {
        let prompt = format!("do: shell {BINARY} --config {} {command}", harness.config_file().display());
        harness.send_and_expect(thread, &prompt, "may not control its gateway");
    }
    assert!(harness.query_column("SELECT name FROM acp_tokens").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn valid_token_is_rejected_from_an_agent_process() {
    let (harness, api) = start_harness_with_api();
    let request =
        format!(r"GET /v1/approvals HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\r\n", api.token);
    let script = format!("exec 3<>/dev/tcp/{}\nprintf '{request}' >&3\ncat <&3", api.address.replace(':', "/"));
    std::fs::write(harness.workspace().join("call.sh"), script).unwrap();
    harness.send_and_expect(harness.spawn_ready_session(""), "do: shell bash call.sh", "may not control its gateway");
    assert_eq!(api.get("/v1/approvals").0, 200);
}

#[test]
fn a_caller_cwd_outside_the_workspace_roots_is_refused_over_tcp() {
    let (harness, api) = start_harness_with_api();
    let (writer, inside) = (create_token_client(&harness, &api, "write"), harness.workspace().join("inside"));
    std::fs::create_dir(&inside).unwrap();
    std::os::unix::fs::symlink(harness.home(), inside.join("link")).unwrap();
    for outside in [harness.home(), inside.join("link"), harness.workspace().join("..")] {
        assert_api_error(writer.post("/v1/sessions", json!({ "callerCwd": outside })), 403, "ACP_POLICY_REFUSED");
    }
    assert_eq!(writer.post("/v1/sessions", json!({ "callerCwd": inside })).0, 200);
    assert_eq!(
        harness.query_column("SELECT cwd FROM acp_sessions"),
        [inside.canonicalize().unwrap().display().to_string()]
    );
}

#[test]
fn only_an_admin_token_may_choose_allow_always() {
    let (harness, api) = start_harness_with_api();
    let (approver, admin) =
        (create_token_client(&harness, &api, "approve"), create_token_client(&harness, &api, "admin"));
    let thread = harness.spawn_ready_session("");
    harness.send_message(thread, "do: ask one; ask two");
    let wait_for_approval = || {
        let id = wait_until("an approval is open", || {
            api.get("/v1/approvals").1["approvals"][0]["approval"]["id"].as_str().map(str::to_owned)
        });
        format!("/v1/approvals/{id}")
    };
    let allow_always = json!({ "verdict": { "choose": 2 } });
    assert_api_error(approver.post(&wait_for_approval(), allow_always.clone()), 403, "ACP_POLICY_REFUSED");
    assert_eq!(approver.post(&wait_for_approval(), json!({ "verdict": "allow" })).0, 200);
    assert_eq!(admin.post(&wait_for_approval(), allow_always).0, 200);
    harness.wait_for_bot_text(thread, "Outcome: always.");
    let close_path = format!("/v1/sessions/{}/close", harness.get_session_key(thread));
    assert_eq!(create_token_client(&harness, &api, "write").post(&close_path, json!({})).0, 200);
}

#[test]
fn a_write_token_cannot_answer_a_question_with_a_prompt() {
    let (harness, api) = start_harness_with_api();
    let writer = create_token_client(&harness, &api, "write");
    let session = writer.spawn_session(r#"do: form {"type":"object","properties":{"confirm":{"type":"string"}}}"#);
    let count_questions = || api.get("/v1/approvals").1["approvals"].as_array().unwrap().len();
    wait_until("the question is open", || count_questions() == 1);
    assert_eq!(writer.post(&format!("{session}/prompt"), json!({ "text": "yes" })).0, 200);
    assert_eq!((count_questions(), harness.get_run_states()), (1, vec!["running".to_owned(), "queued".to_owned()]));
}
