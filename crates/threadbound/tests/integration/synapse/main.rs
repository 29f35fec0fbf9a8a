//! Runs the conformance suite in encrypted rooms, and the Matrix scenarios, on a real Synapse. Run with
//! `.ci/real matrix`.

#[path = "../../platforms/matrix/adapter.rs"]
mod adapter;
mod encryption;
#[path = "../../platforms/matrix/scenarios.rs"]
mod scenarios;
mod server;

use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use serde_json::{Value, json};
use threadbound_testkit::agent::tokens;
use threadbound_testkit::conformance::approvals::{click_after_reading, wait_for_approval};
use threadbound_testkit::conformance::live_check::assert_calls_fail;
use threadbound_testkit::matrix::{Client, CryptoClient, Matrix};
use threadbound_testkit::platform::Platform;

use self::scenarios::{assert_session_responds, start_harness};
use self::server::Synapse;

static SHARED_SERVER: LazyLock<Synapse> = LazyLock::new(|| Synapse::start("shared", &json!({})));
static CRYPTO_CLIENT: LazyLock<CryptoClient> = LazyLock::new(|| {
    let python = std::env::var_os("REAL_NIO_PYTHON").expect("run this with `.ci/real matrix`");
    CryptoClient::spawn(Command::new(python).args(["-c", include_str!("crypto_client.py")]))
});

fn start_matrix() -> Matrix {
    Matrix::connect(&SHARED_SERVER.base_url)
}

fn start_encrypted_matrix() -> Matrix {
    start_matrix().with_crypto(&CRYPTO_CLIENT).with_encrypted_rooms()
}

threadbound_testkit::conformance!(env!("CARGO_BIN_EXE_threadbound"), start_encrypted_matrix());

#[test]
fn the_live_check_names_the_call_that_the_power_levels_forbid() {
    let harness = start_harness(start_matrix());
    let owner = &harness.platform.owner;
    let path = format!("rooms/{}/state/m.room.power_levels/", harness.platform.get_test_channel());
    let mut levels = owner.get(&path);
    levels["events"]["m.reaction"] = 50.into();
    owner.put(&path, &levels);
    harness.kill_gateway();

    assert_calls_fail(&harness, &["reaction"], "send_level (50)");
}

#[test]
fn killing_the_server_and_the_gateway_mid_turn_loses_and_duplicates_nothing() {
    let mut synapse = Synapse::start("killed", &json!({}));
    let harness = start_harness(Matrix::connect(&synapse.base_url));
    let thread = harness.spawn_thread("");
    harness.platform.proxy.start_outage_after_next_post();
    harness.send_and_expect(&thread, r"do: say one\s; gate first; say two\s; gate second; say three", "one");
    harness.wait_until("the response is lost", || !harness.platform.has_pending_fault());
    synapse.kill();
    harness.platform.proxy.end_outage();
    harness.agent.open_gate("first");
    harness.agent.wait_for_gate("second");
    harness.kill_gateway();
    harness.spawn_gateway();
    synapse.launch();
    harness.wait_for_bot_text(&thread, "one two");

    synapse.kill();
    harness.agent.open_gate("second");
    synapse.launch();
    assert_session_responds(&harness, &thread);
    assert_eq!(
        [harness.count_occurrences(&thread, "one "), harness.count_occurrences(&thread, "one two three")],
        [1, 1]
    );
    assert_eq!(harness.agent.prompts().len(), 2);
}

#[test]
fn answer_that_exceeds_the_default_rate_limit_arrives_complete() {
    let synapse = Synapse::start("limited", &json!({ "rc_message": null }));
    let harness = start_harness(Matrix::connect(&synapse.base_url));
    let thread = harness.spawn_thread("");
    // Consume most of the burst allowance first, so that a slow machine also reaches the rate limit.
    (0..7)
        .for_each(|_| drop(harness.platform.bot.send(&harness.platform.get_test_channel(), "test.filler", &json!({}))));
    harness.send_message(&thread, "do: stream 250 60");
    harness.wait_for_bot_text(&thread, "t0100");
    harness.wait_until("a request is rate-limited", || harness.platform.proxy.rate_limit_count() > 0);
    harness.wait_for_bot_text(&thread, tokens(250).trim_end());
    assert!(harness.platform.proxy.rate_limit_count() <= 5, "the bot retried too often while rate-limited");
}

#[test]
fn the_servers_own_push_rules_notify_only_the_requester() {
    let harness = start_harness(start_matrix());
    let Matrix { bot, owner, stranger, .. } = &*harness.platform;
    let room = harness.platform.get_test_channel();
    let mut levels = owner.get(&format!("rooms/{room}/state/m.room.power_levels/"));
    levels["users"][&bot.id] = 50.into();
    owner.put(&format!("rooms/{room}/state/m.room.power_levels/"), &levels);
    let thread = harness.spawn_thread("");
    let names = harness.platform.list_mention_syntax().join(" ");
    harness.send_and_expect(&thread, &format!(r"do: say {names}\s; gate middle; say {}; end; ask", owner.id), "@room");
    harness.agent.open_gate("middle");
    let approval = harness.wait_for_bot_text(&thread, "Approval needed");

    let list_notified_events = |client: &Client| -> Vec<Value> {
        let notifications = client.get("notifications")["notifications"].take();
        let events = notifications.as_array().into_iter().flatten().map(|notification| &notification["event"]);
        events.filter(|event| event["sender"] == bot.id).map(|event| event["event_id"].clone()).collect()
    };
    assert_eq!(list_notified_events(owner), [json!(approval.id)]);
    let count_highlights =
        |client: &Client| client.get("notifications?only=highlight")["notifications"].as_array().map(Vec::len);
    assert_eq!([count_highlights(owner), count_highlights(stranger)], [Some(1), Some(0)]);
}

/// Prints the figures of docs/matrix.md.
#[test]
#[ignore = "takes over a minute"]
fn twenty_approvals_under_the_default_rate_limit_share_one_message() {
    let synapse = Synapse::start("approvals", &json!({ "rc_message": null }));
    let harness = start_harness(Matrix::connect(&synapse.base_url));
    let thread = harness.spawn_thread("");
    let steps: String = (1..=20).map(|number| format!("ask-silent step{number}.sh; ")).collect();
    harness.send_message(&thread, &format!("do: {steps}say Finished"));
    wait_for_approval(&harness, &thread, "step1.sh");
    let mut waits = Vec::new();
    for number in 2..=20 {
        click_after_reading(&harness, &thread, "Allow");
        let clicked_at = Instant::now();
        wait_for_approval(&harness, &thread, &format!("step{number}.sh"));
        waits.push(clicked_at.elapsed());
    }
    click_after_reading(&harness, &thread, "Allow");
    harness.wait_for_bot_text(&thread, "Worked for");

    println!("from a click to the next approval: {waits:.1?}");
    assert!(harness.platform.read_bot_messages(&thread).len() <= 4, "{}", harness.platform.format_transcript());
}
