//! Invalid requests and the error codes that reject them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use reqwest::Method;
use serde_json::json;

use crate::fixtures::api_client::{assert_api_error, send_request, start_harness_with_api};

#[test]
fn missing_token_wrong_host_and_foreign_origin_are_rejected() {
    let (_harness, api) = start_harness_with_api();
    for (token, path) in [("", "/v1/sessions"), ("wrong", "/metrics"), ("", "/openapi.json"), ("", "/nowhere")] {
        assert_api_error(api.with_token(token).get(path), 401, "ACP_POLICY_REFUSED");
    }
    for (name, value) in [("Host", "rebound.test"), ("Origin", "http://127.0.0.1:1"), ("Origin", "null")] {
        for path in ["/v1/sessions", "/"] {
            assert_api_error(
                send_request(api.build_request(Method::GET, path).header(name, value)),
                403,
                "ACP_POLICY_REFUSED",
            );
        }
    }
    let same_origin_request =
        api.build_request(Method::GET, "/v1/sessions").header("Origin", format!("http://{}", api.address));
    assert_eq!(send_request(same_origin_request).0, 200);
}

#[test]
fn oversized_body_is_rejected_before_it_is_sent() {
    let (_harness, api) = start_harness_with_api();
    let (mut stream, mut status_line) = (TcpStream::connect(&api.address).unwrap(), String::new());
    let headers = format!("Host: localhost\r\nAuthorization: Bearer {}\r\nContent-Length: 900000000", api.token);
    write!(stream, "POST /v1/sessions HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    BufReader::new(stream).read_line(&mut status_line).unwrap();
    assert!(status_line.starts_with("HTTP/1.1 413"), "{status_line}");
    assert_api_error(api.post("/console/login", json!({ "code": "x".repeat(2000) })), 413, "ACP_LIMIT_REACHED");
}

#[test]
fn malformed_request_returns_an_error_code_and_creates_no_session() {
    let (harness, api) = start_harness_with_api();
    for body in [&b"{"[..], b"[]", b"\xff", br#"{"promt": "hi"}"#, br#"{"mode": 3}"#, br#"{"to": "irc:1"}"#] {
        assert_api_error(
            send_request(api.build_request(Method::POST, "/v1/sessions").body(body)),
            400,
            "ACP_INVALID_COMMAND",
        );
    }
    assert_api_error(
        api.post_with_idempotency_key("/v1/sessions", &"k".repeat(256), json!({})),
        400,
        "ACP_INVALID_COMMAND",
    );
    assert_api_error(api.get("/v1/sessions?limit=many"), 400, "ACP_INVALID_COMMAND");
    assert_api_error(api.post("/v1/parked/first/retry", json!({})), 400, "ACP_INVALID_COMMAND");
    assert_api_error(api.get("/v1/sessions/nobody"), 404, "ACP_SESSION_NOT_FOUND");
    assert_api_error(api.get("/v2"), 404, "ACP_INVALID_COMMAND");
    assert_api_error(send_request(api.build_request(Method::DELETE, "/v1/sessions")), 405, "ACP_INVALID_COMMAND");
    assert!(harness.query_column("SELECT session_key FROM acp_sessions").is_empty());
}
