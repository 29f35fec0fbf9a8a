//! The `send_file` tool, its credential, and operator-configured MCP servers.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use reqwest::Method;
use serde_json::{Value, json};
use threadbound_gateway::api::wire::{TOOLS_CREDENTIAL, TOOLS_SOCKET};
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{Id, TOKEN};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, create_harness, start_harness_with_session};
use crate::fixtures::repository::wait_for_file;

fn format_send_file(path: &str) -> String {
    format!("mcp threadbound send_file {}", json!({ "path": path, "caption": "for @everyone" }))
}

fn count_sent_files(harness: &DiscordHarness, thread: Id) -> usize {
    harness.discord.inspect(|state| state.bot_messages(thread).iter().map(|message| message.files.len()).sum())
}

fn get_mcp_servers(harness: &DiscordHarness) -> Vec<Value> {
    harness.agent.calls("session/new").pop().unwrap()["mcpServers"].as_array().unwrap().clone()
}

#[test]
fn file_is_sent_in_order_within_the_answer() {
    let (harness, thread) = start_harness_with_session();

    harness.send_and_expect(
        thread,
        &format!("do: say Here.; write report.txt fine; {}", format_send_file("report.txt")),
        "queued for delivery",
    );

    assert_eq!(wait_for_file(&harness, thread, "report.txt"), b"fine\n");
    let expected = ["Here.", r"📎 `report.txt` for \@everyone", "Tool: The file is queued for delivery to the user."];
    let actual: Vec<_> =
        harness.bot_message_texts(thread).into_iter().skip(1).filter(|text| !text.starts_with(['⏳', 'W'])).collect();
    assert_eq!(actual, expected);
}

#[test]
fn file_sent_while_the_gateway_is_down_arrives_once() {
    let (harness, thread) = start_harness_with_session();
    harness
        .send_message(thread, &format!("do: write report.txt fine; gate middle; {}", format_send_file("report.txt")));
    harness.agent.wait_for_gate("middle");

    harness.kill_gateway();
    harness.agent.open_gate("middle");
    wait_until("the tool is in use", || {
        harness.processes().iter().any(|item| item.args.last().is_some_and(|item| item == "mcp"))
    });
    harness.start_gateway();

    harness.wait_for_bot_text(thread, "queued for delivery");
    harness.assert_session_responds(thread);
    assert_eq!(count_sent_files(&harness, thread), 1);
}

#[test]
fn only_regular_workspace_files_are_sent_and_the_agent_gets_the_reason() {
    let (harness, thread) = start_harness_with_session();
    let (workspace, outside) = (harness.workspace(), harness.directory().join("outside.txt"));
    fs::write(&outside, "not for the thread").unwrap();
    symlink(&outside, workspace.join("link.txt")).unwrap();
    fs::write(workspace.join("huge.bin"), vec![1; (10 << 20) + 1]).unwrap();
    fs::write(workspace.join("notes.txt"), format!("token = {TOKEN}")).unwrap();
    harness.send_and_expect(thread, "do: shell mkfifo pipe && echo made", "made");

    for path in ["../outside.txt", outside.to_str().unwrap(), "link.txt", "missing.txt", ".", "pipe"] {
        harness.send_and_expect(
            thread,
            &format!("do: {}", format_send_file(path)),
            "is not a regular file inside the workspace",
        );
    }
    harness.send_and_expect(thread, &format!("do: {}", format_send_file("huge.bin")), "larger than 10 MiB");
    harness.send_and_expect(thread, &format!("do: {}", format_send_file("notes.txt")), "contains a secret");

    harness.assert_session_responds(thread);
    assert_eq!((count_sent_files(&harness, thread), harness.count_occurrences(thread, "Tool error")), (0, 8));
}

#[test]
fn store_inside_the_workspace_is_not_sent() {
    let harness = create_harness();
    // A sandbox would reject this directory.
    harness.configure("acp.sandbox.enabled", false);
    harness.configure("acp.controlPlane.storePath", harness.workspace().join("store.db")).start_gateway();
    let thread = harness.spawn_thread("");

    for path in ["store.db", "store.db-wal"] {
        harness.send_and_expect(
            thread,
            &format!("do: {}", format_send_file(path)),
            "is not a regular file inside the workspace",
        );
    }
}

#[test]
fn credential_authorizes_only_its_sessions_tools_during_a_turn() {
    let harness = create_harness();
    let address = std::net::TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap();
    let thread = harness.configure("gateway.listen", address).start_with_session();
    let server = get_mcp_servers(&harness).remove(0);
    let get_env_value = |name| {
        server["env"].as_array().unwrap().iter().find(|variable| variable["name"] == name).unwrap()["value"].clone()
    };
    let [socket, credential] =
        [TOOLS_SOCKET, TOOLS_CREDENTIAL].map(|name| get_env_value(name).as_str().unwrap().to_owned());
    let (key, other_key) = (harness.get_session_key(thread), harness.get_session_key(harness.spawn_ready_session("")));
    fs::write(harness.workspace().join("report.txt"), "fine").unwrap();
    threadbound_gateway::channels::net::install_tls_provider();
    let builder = || reqwest::blocking::Client::builder().tls_certs_only([]).no_proxy();
    let (socket_client, tcp_client) =
        (builder().unix_socket(Path::new(&socket)).build().unwrap(), builder().build().unwrap());
    let request_status = |client: &reqwest::blocking::Client, method, path: &str, credential: &str| {
        let request = client.request(method, format!("http://{address}/v1/{path}")).bearer_auth(credential);
        request.json(&json!({ "path": "report.txt" })).send().unwrap().status().as_u16()
    };

    assert_eq!(request_status(&socket_client, Method::POST, "tools/send-file", &credential), 403, "outside a turn");
    harness.send_and_expect(thread, "do: say busy; hang", "busy");
    assert_eq!(request_status(&socket_client, Method::POST, "tools/send-file", &credential), 200);
    assert_eq!(
        request_status(&socket_client, Method::POST, "tools/send-file", &credential.replace(&key, &other_key)),
        401
    );
    for (method, path) in [(Method::GET, "sessions".into()), (Method::POST, format!("sessions/{key}/close"))] {
        assert_eq!(request_status(&socket_client, method.clone(), &path, &credential), 404);
        assert_eq!(request_status(&tcp_client, method, &path, &credential), 401);
    }
}

#[test]
fn tools_can_be_disabled() {
    let harness = create_harness();
    harness.configure("acp.tools.enabled", false).start_with_session();

    assert!(get_mcp_servers(&harness).is_empty());
}

#[test]
fn configured_mcp_servers_are_passed_at_each_start_and_http_ones_only_if_supported() {
    let harness = create_harness();
    let local = json!({ "command": "/bin/docs-server", "args": ["--stdio"], "env": { "LEVEL": "3" } });
    let remote = json!({ "url": format!("{}/mcp", harness.discord.api_base()), "headers": { "X-Team": "shop" } });
    let thread = harness.configure("acp.mcpServers", json!({ "docs": local, "issues": remote })).start_with_session();

    let env = json!([{ "name": "LEVEL", "value": "3" }, { "name": "THREADBOUND_MCP_SERVER", "value": "1" }]);
    let docs = json!({ "name": "docs", "command": "/bin/docs-server", "args": ["--stdio"], "env": env });
    let issues = json!({ "type": "http", "name": "issues", "url": remote["url"], "headers": [{ "name": "X-Team", "value": "shop" }] });
    assert_eq!(get_mcp_servers(&harness)[..2], [docs.clone(), issues]);

    harness.assert_session_responds(thread);
    harness.kill_all_processes();
    harness.agent.enable_behavior(AgentBehavior::MinimalCapabilities);
    harness.start_gateway();
    harness.assert_session_responds(thread);
    let servers_on_load = &harness.agent.calls("session/load")[0]["mcpServers"];
    assert_eq!((&servers_on_load[0], &servers_on_load[1]["name"]), (&docs, &"threadbound".into()));
}
