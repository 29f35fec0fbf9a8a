//! Keys for the gateway's store, actors and listener.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness, start_harness_with_session};

#[test]
fn unknown_store_engine_does_not_fall_back_to_sqlite() {
    let harness = create_harness();
    harness.configure("acp.controlPlane.store", "mysql");
    assert_contains_all(&harness.run_cli(&["serve"]).stderr, &["`acp.controlPlane.store`", "sqlite"]);
    assert!(!harness.store_file().exists());
    harness.assert_session_responds(harness.configure("acp.controlPlane.store", "sqlite").start_with_session());
}

#[test]
fn eager_actors_load_a_suspended_session_at_startup() {
    let (harness, thread) = start_harness_with_session();
    harness.run_cli(&["stop"]);
    harness.wait_for_shutdown();
    // The corrupt row is logged only when the session is loaded.
    harness.open_store().execute_batch("UPDATE acp_sessions SET memory_json = 'unreadable'").unwrap();
    let (log_field, log_offset) = (format!("session={}", harness.get_session_key(thread)), harness.read_log().len());
    harness.start_gateway();
    assert!(!harness.read_log()[log_offset..].contains(&log_field));
    harness.configure("acp.controlPlane.recovery.eagerActors", true).kill_and_restart();
    wait_until("the session is loaded", || harness.read_log()[log_offset..].contains(&log_field));
}

#[test]
fn configured_token_authenticates_and_none_is_generated() {
    let harness = create_harness();
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap();
    let token = "the-operators-own-token-0123456789";
    harness.configure("gateway.listen", address).configure("gateway.token", token).start_gateway();
    let get_status_code = |token: &str| {
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        let headers = format!("Connection: close\r\nHost: {address}\r\nAuthorization: Bearer {token}");
        write!(stream, "GET /v1/sessions HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response.split(' ').nth(1).unwrap().to_owned()
    };
    assert_eq!([token, "another"].map(get_status_code), ["200", "401"]);
    assert!(
        !harness.directory().join("state/threadbound.db.run/api-token").exists() && !harness.read_log().contains(token)
    );
}
