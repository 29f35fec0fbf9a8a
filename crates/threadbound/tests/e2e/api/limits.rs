//! Clients that do not read, do not send or do not disconnect exhaust neither memory nor descriptors.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};
use threadbound_gateway::control_socket;
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::api_client::{ApiClient, assert_api_error, start_harness_with_api};
use crate::fixtures::harness::{HarnessExt, assert_contains_all, create_harness};

const FIRST_SEQ: usize = 1001;

/// Inserts a text event of each size into a new session. Returns the session's path and the texts.
fn create_history(harness: &DiscordHarness, api: &ApiClient, sizes: &[usize]) -> (String, Vec<String>) {
    let session = api.spawn_session("hello");
    harness.wait_for_run_states(&["completed"]);
    let texts: Vec<String> = sizes.iter().map(|size| format!("\"é\n{}", "x".repeat(*size))).collect();
    let (store, key) = (harness.open_store(), session.rsplit('/').next().unwrap());
    let sql =
        "INSERT INTO acp_events (session_key, seq, kind, payload_json, created_at) VALUES (?1, ?2, 'text', ?3, 1)";
    for (seq, text) in (FIRST_SEQ as i64..).zip(&texts) {
        store.execute(sql, (key, seq, json!({ "kind": "text", "text": text }).to_string())).unwrap();
    }
    (session, texts)
}

fn send_request_head(api: &ApiClient, request_line: &str, extra_header: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&api.address).unwrap();
    let headers = format!("Host: localhost\r\nAuthorization: Bearer {}\r\n{extra_header}", api.token);
    write!(stream, "{request_line} HTTP/1.1\r\n{headers}\r\n").unwrap();
    stream
}

fn get_text(event: &Value) -> String {
    event["text"].as_str().unwrap().to_owned()
}

#[test]
#[cfg(target_os = "linux")]
fn clients_that_do_not_read_hold_little_memory() {
    let (harness, api) = start_harness_with_api();
    let (session, texts) = create_history(&harness, &api, &[3 << 20, 10, 3 << 20, 20_000]);
    let get_peak_mebibytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", harness.pid().as_raw_pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() >> 10
    };
    let peak_before = get_peak_mebibytes();
    let open_stream = |index| {
        let route = if index % 2 == 0 { "stream" } else { "events" };
        send_request_head(&api, &format!("GET {session}/{route}?after={}", FIRST_SEQ - 1), "")
    };
    let mut stalled_streams: Vec<TcpStream> = (0..40).map(open_stream).collect();
    for stream in &mut stalled_streams {
        stream.read_exact(&mut [0; 1000]).unwrap();
    }

    let events = api.stream_events(&session, &json!(FIRST_SEQ - 1)).take(texts.len());
    assert!(events.map(|event| get_text(&event)).eq(texts));
    let growth = get_peak_mebibytes() - peak_before;
    assert!(growth < 50, "the gateway grew by {growth} MiB");
}

#[test]
fn event_pages_are_bounded_in_bytes_and_omit_nothing() {
    let (harness, api) = start_harness_with_api();
    let (session, texts) = create_history(&harness, &api, &[10, 600_000, 10, 600_000, 2 << 20, 10]);
    let (mut next, mut pages) = (json!(FIRST_SEQ - 1), Vec::new());
    while !next.is_null() {
        let page = api.get(&format!("{session}/events?after={next}")).1;
        pages.push(page["events"].as_array().unwrap().iter().map(get_text).collect::<Vec<_>>());
        next = page["next"].clone();
    }
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [3, 1, 1, 1]);
    assert!(pages.concat() == texts);
    assert_eq!(api.get(&format!("{session}/events?after=9999")).1, json!({ "events": [], "next": null }));
}

#[test]
fn stalled_uploads_are_bounded_in_total_and_do_not_block_a_cancel() {
    let (harness, api) = start_harness_with_api();
    let session = api.spawn_session("do: gate started; hang");
    harness.agent.wait_for_gate("started");
    let start_upload = || {
        let mut stream = send_request_head(&api, "POST /v1/sessions", "Content-Length: 6000000\r\n");
        stream.write_all(&vec![b' '; 4 << 20]).unwrap();
        stream
    };
    let stalled_uploads = [(); 4].map(|()| start_upload());
    let send_large_body = || api.post("/v1/sessions", json!({ "unknown": "x".repeat(17 << 10) }));
    let rejection = wait_until("the buffer is full", || Some(send_large_body()).filter(|(status, _)| *status != 400));
    assert_api_error(rejection, 429, "ACP_LIMIT_REACHED");
    assert_eq!(api.post(&format!("{session}/cancel"), json!({})).0, 200);

    drop(stalled_uploads);
    wait_until("the buffer is free", || send_large_body().0 == 400);
}

#[test]
fn idle_connections_cannot_lock_out_stop() {
    let mut harness = create_harness();
    harness.set_shell_prelude("ulimit -n 128");
    harness.send_and_expect(harness.start_with_session(), "do: say started; hang", "started");
    let socket =
        threadbound_gateway::runtime::os::socket::SocketPath::new(&control_socket(&harness.store_file())).unwrap();
    let _idle_connections: Vec<_> = (0..150).map(|_| UnixStream::connect(&socket).unwrap()).collect();

    assert_contains_all(&harness.run_cli(&["sessions"]).stderr, &["ACP_LIMIT_REACHED", "16 connections"]);
    assert!(harness.run_cli(&["stop"]).status.success());
    assert_eq!((harness.agents(), harness.get_run_states()), (vec![], vec!["cancelled".to_owned()]));
}
