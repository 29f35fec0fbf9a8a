//! Session placement, and access to a session through another node. Node `a` holds the Discord account.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};
use threadbound_testkit::discord::{GENERAL, STRANGER};
use threadbound_testkit::harness::Fleet;
use threadbound_testkit::postgres::Server;
use threadbound_testkit::wait::wait_until;

use crate::BINARY;
use crate::fixtures::api_client::ApiClient;
use crate::fixtures::harness::{HarnessExt, assert_contains_all};
use crate::fixtures::repository::{build_file, create_repository, send_with_attachments};

fn create_fleet<const N: usize>() -> Fleet<N> {
    Fleet::new(BINARY, &Server::shared())
}

/// Spawns a session and returns the name of the node that it was assigned to.
#[track_caller]
fn spawn_and_get_node<const N: usize>(fleet: &Fleet<N>, arguments: &str) -> String {
    let thread = fleet.spawn_ready_session(arguments);
    fleet.get_home_node(thread).name.clone()
}

#[test]
fn a_session_goes_to_the_least_loaded_node_that_has_its_agent_and_its_project() {
    let fleet = create_fleet::<3>();
    let [a, b, c] = &fleet.nodes;
    for node in [b, c] {
        let agent = json!({ "command": BINARY, "args": ["demo-agent"] });
        node.configure("acp.agents.rare", agent).configure("acp.defaultCwd", node.workspace());
    }
    for node in [a, c] {
        node.configure("acp.projects.shop.cwd", node.workspace()).configure("acp.defaultCwd", node.workspace());
    }
    fleet.start();
    fleet.send_and_expect(GENERAL, "/acp spawn --node nowhere", "Choose from `a`, `b`, `c`");
    fleet.send_and_expect(GENERAL, "/acp spawn rare --node a", "ACP_");

    let spawn_arguments = ["rare --project shop", "--node a", "", "rare --project shop", "rare"];
    assert_eq!(spawn_arguments.map(|arguments| spawn_and_get_node(&fleet, arguments)), ["c", "a", "b", "c", "b"]);
    assert_eq!([a, b, c].map(|node| node.agents().len()), [1, 2, 2]);
}

#[test]
fn a_draining_node_hands_over_its_account_finishes_its_turn_and_takes_no_new_session() {
    let fleet = create_fleet::<2>();
    let [a, b] = &fleet.nodes;
    fleet.start();
    let thread = fleet.spawn_ready_session("--node a");
    fleet.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");

    assert_contains_all(&b.run_cli(&["nodes", "drain", "a"]).stdout, &["is draining"]);
    wait_until("the account has moved", || fleet.wait_for_discord_holder().name == "b");
    a.agent.open_gate("middle");
    fleet.wait_for_bot_text(thread, "one two");
    fleet.send_and_expect(GENERAL, "/acp spawn --node a", "is draining");
    assert_eq!(["", ""].map(|arguments| spawn_and_get_node(&fleet, arguments)), ["b", "b"]);

    assert_contains_all(&b.run_cli(&["nodes", "resume", "a"]).stdout, &["is back in service"]);
    assert_eq!(spawn_and_get_node(&fleet, ""), "a");
    assert_eq!(fleet.count_occurrences(thread, "one"), 1);
}

#[test]
fn duplicate_node_name_and_store_copy_are_rejected_while_a_fleet_runs() {
    let fleet = create_fleet::<2>();
    let [a, b] = &fleet.nodes;
    a.join_fleet();
    b.configure("acp.controlPlane.node", "a");
    assert_contains_all(&b.run_cli(&["serve"]).stderr, &["Another node of this fleet is named `a`"]);
    assert_contains_all(&b.run_cli(&["store", "copy", "--to", "sqlite"]).stderr, &["a gateway is running"]);
    assert!(!b.store_file().exists());
}

#[test]
fn the_command_line_works_through_another_node() {
    let fleet = create_fleet::<2>();
    let [a, b] = &fleet.nodes;
    fleet.start();
    let run_cli = |args: &[&str]| {
        let output = a.run_cli(args);
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    run_cli(&["spawn", "--node", "b", "--label", "far"]);
    assert_contains_all(&run_cli(&["prompt", "far", "hello"]), &["You said: hello"]);
    assert_contains_all(&run_cli(&["transcript", "far"]), &["You said: hello"]);
    assert_eq!(serde_json::from_str::<Value>(&run_cli(&["sessions", "--json"])).unwrap()[0]["node"], "b");
    assert_eq!((a.agents().len(), b.agents().len()), (0, 1));

    run_cli(&["delete", "far"]);
    wait_until("it is erased", || {
        fleet.query_column("SELECT session_key FROM acp_sessions").is_empty() && b.agents().is_empty()
    });
}

#[test]
fn a_stream_and_an_approval_work_through_another_node() {
    let fleet = create_fleet::<2>();
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap().to_string();
    let api = ApiClient { address, token: "the-operators-own-token-0123456789".into() };
    fleet.configure("gateway.listen", &api.address).configure("gateway.token", &api.token);
    fleet.start();
    let (_, spawned) = api.post("/v1/sessions", json!({ "node": "b", "prompt": "do: ask make clean" }));
    let mut events = api.stream_events(&format!("/v1/sessions/{}", spawned["session"].as_str().unwrap()), &json!(0));

    let approval_event = events.find(|event| event["kind"] == "approval_asked").unwrap();
    assert_eq!(api.get("/v1/approvals").1["approvals"][0]["approval"], approval_event["approval"]);
    let path = format!("/v1/approvals/{}", approval_event["approval"]["id"].as_str().unwrap());
    assert_eq!(api.post(&path, json!({ "verdict": "allow" })).0, 200);
    assert_eq!(events.find(|event| event["kind"] == "text").unwrap()["text"], "Outcome: allow.");
    assert_eq!(fleet.nodes[1].agent.prompts().len(), 1);
}

#[test]
fn files_buttons_diffs_and_schedules_reach_a_session_on_another_node() {
    let fleet = create_fleet::<2>();
    let [a, b] = &fleet.nodes;
    create_repository(&b.workspace());
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b");

    send_with_attachments(
        &fleet,
        thread,
        "what broke",
        &[build_file("core.bin", "application/octet-stream", b"\0\x01\x02")],
    );
    fleet.wait_for_bot_text(thread, "You said: what broke");
    let link = b.agent.calls("session/prompt")[0]["prompt"][1]["uri"].as_str().unwrap().replace("file://", "");
    assert!(link.starts_with(b.directory().to_str().unwrap()) && fs::read(link).unwrap() == b"\0\x01\x02");

    fleet.send_message(thread, "do: ask; write app.txt second");
    fleet.approve(thread);
    fleet.wait_for_bot_text(thread, "📝");
    fleet.send_and_expect(thread, "/acp diff", "-first\n+second");
    fleet.send_and_expect(thread, "/acp status", "**Node** `b`");

    fleet.send_and_expect(thread, "/acp schedule 300ms check the build", "Scheduled");
    fleet.wait_for_bot_text(thread, "You said: check the build");
    fleet.wait_until_idle();
    assert_eq!(
        (fleet.count_occurrences(thread, "You said: check the build"), a.agent.received_messages().len()),
        (1, 0)
    );
}

#[test]
fn a_users_grant_applies_on_every_node_and_their_aside_reaches_the_sessions_node() {
    let fleet = create_fleet::<2>();
    let [_, b] = &fleet.nodes;
    fleet.start();
    let (thread, user) = (fleet.spawn_ready_session("--node b"), format!("discord:{STRANGER}"));
    let is_allowed = || {
        let interaction = fleet.discord.run_slash_command(STRANGER, GENERAL, "acp sessions", &[]);
        !fleet.wait_for_interaction_reply(interaction).content.contains("not allowed")
    };

    assert_contains_all(&b.run_cli(&["users", "allow", &user]).stdout, &["may now use this bot"]);
    wait_until("the account's node allows the user", is_allowed);
    fleet.discord.send_message(STRANGER, thread, "@here the tests are red");
    fleet.send_and_expect(thread, "fix them", "the tests are red");

    assert_contains_all(&b.run_cli(&["nodes", "drain", "a"]).stdout, &["is draining"]);
    wait_until("the account has moved", || fleet.wait_for_discord_holder().name == "b");
    fleet.discord.send_message(STRANGER, thread, "still allowed");
    fleet.wait_for_bot_text(thread, "You said: still allowed");
    assert_contains_all(&b.run_cli(&["users", "remove", &user]).stdout, &["Removed"]);
    assert!(!is_allowed());
}
