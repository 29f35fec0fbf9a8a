//! Commands that send one request to a running gateway.

use rustix::process::Signal;
use serde_json::Value;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::home::TestHome;

#[test]
fn a_session_is_spawned_prompted_listed_read_and_closed() {
    let home = TestHome::new();
    let gateway = home.start_gateway();
    let key = home.run_command("spawn demo --label día/1").expect_success().trim().to_owned();
    assert!(home.run_command("prompt día/1 first words").expect_success().contains("You said: first words"));
    assert!(
        home.run_with_input("two\nlines\n", &format!("prompt {} -", &key[..6]))
            .expect_success()
            .ends_with("You said: two\nlines\n")
    );

    let table = home.run_command("sessions").expect_success();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row[..4], [key.as_str(), "día/1", "demo", "idle"]);
    assert!(home.run_command("transcript día/1").expect_success().contains("> first words\nI am the demo agent"));

    home.run_command("close día/1").expect_success();
    assert!(home.run_command("sessions").expect_success().starts_with("No sessions"));
    let events = home.run_command(&format!("transcript {key} --json")).expect_success();
    let events: Vec<Value> = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert_eq!(events.last().unwrap()["kind"], "closed");

    home.run_command("stop").expect_success();
    gateway.wait().expect_success();
    assert_eq!(home.list_processes(), []);
}

#[test]
fn a_oneshot_prints_its_key_and_its_answer_and_closes() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    let output = home.run_command("spawn demo approve --mode oneshot --approve").expect_success();
    assert!(output.contains("You allowed it once"), "{output}");
    assert_eq!(home.list_sessions()[0]["key"], output.lines().next().unwrap());
    wait_until("it closes", || home.list_sessions()[0]["state"] == "closed");
}

#[test]
fn repeated_idempotency_key_returns_the_first_result_without_side_effects() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    for arguments in ["spawn demo --label a --idempotency-key k1", "prompt a once --idempotency-key k2"] {
        assert_eq!(home.run_command(arguments).expect_success(), home.run_command(arguments).expect_success());
    }
    assert_eq!(home.list_sessions().len(), 1);
    assert_eq!(home.run_command("transcript a").expect_success().matches("You said").count(), 1);
}

#[test]
fn a_queued_prompt_prints_only_its_own_answer_and_a_cancelled_one_fails() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    home.run_command("spawn demo --label a").expect_success();
    let slow = home.spawn_command("prompt a slow");
    slow.stdout.wait_for_text("1, ");
    let queued = home.spawn_command("prompt a next");
    wait_until("it is queued", || home.list_sessions()[0]["queued"] == 1);
    home.run_command("cancel a").expect_success();
    slow.wait().assert_failure_contains(&["Cancelled"]);
    assert!(queued.wait().expect_success().starts_with("I am the demo agent"));
}

#[test]
fn steer_interrupts_a_no_wait_turn() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    let key = home.run_command("spawn demo --label a").expect_success();
    assert_eq!(home.run_command("prompt a slow --no-wait").expect_success(), format!("{}.1\n", key.trim()));
    home.run_command("steer a this way").expect_success();
    wait_until("the transcript has the reply", || {
        home.run_command("transcript a").expect_success().contains("You said: this way")
    });
}

#[test]
fn ctrl_c_cancels_the_turn_that_prompt_waits_for() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    home.run_command("spawn demo --label a").expect_success();
    let slow = home.spawn_command("prompt a slow");
    slow.stdout.wait_for_text("1, ");
    slow.signal_and_wait(Signal::INT).assert_failure_contains(&["Cancelled"]);
    assert_eq!(home.list_sessions()[0]["state"], "idle");
}

#[test]
fn store_path_longer_than_a_socket_address_works() {
    let home = TestHome::new();
    home.write_config(&format!("acp.controlPlane.storePath = '~/{}/store.sqlite'", "deep".repeat(40)));
    assert!(home.run_with_input("hello\n", "chat demo").expect_success().contains("You said: hello"));
    assert!(home.path(&"deep".repeat(40)).join("store.sqlite").exists());
}

#[test]
fn spawn_with_a_rejected_prompt_fails_and_creates_no_session() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    home.run_with_input(&"x".repeat((1 << 20) + 1), "spawn demo --wait -")
        .assert_failure_contains(&["ACP_LIMIT_REACHED", "1048577"]);
    home.run_with_input("\n", "spawn demo --wait -").assert_failure_contains(&["requires a prompt"]);
    assert!(home.run_command("sessions").expect_success().starts_with("No sessions"));
}

#[test]
fn schedule_beyond_the_maximum_date_is_rejected() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    home.run_command("spawn demo --label s").expect_success();
    home.run_command("schedule add 3000000d hello --session s").assert_failure_contains(&["Invalid schedule"]);
}

#[test]
fn the_first_word_of_a_spawn_is_the_prompt_unless_it_resembles_an_agent() {
    let home = TestHome::new();
    home.write_config("acp.defaultAgent = 'demo'");
    let _gateway = home.start_gateway();
    home.run_command("spawn cluade fix it").assert_failure_contains(&["ACP_SESSION_INIT_FAILED", "`cluade`"]);
    assert!(home.run_command("spawn Fix the bug").expect_success().contains("You said: Fix the bug"));
}
