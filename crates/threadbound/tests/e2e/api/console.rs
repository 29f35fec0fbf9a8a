//! The console's listener, its one-time link and its login.

use std::net::{TcpListener, TcpStream};

use reqwest::Method;
use serde_json::json;
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::api_client::{ApiClient, assert_api_error};
use crate::fixtures::harness::{assert_contains_all, create_harness, start_harness};

/// Returns a client for the console's address whose `token` is the link's one-time code.
fn create_login_link(harness: &DiscordHarness) -> ApiClient {
    let link = harness.run_cli(&["console"]).stdout;
    let (address, code) = link.trim().strip_prefix("http://").unwrap().split_once("/#code=").unwrap();
    ApiClient { address: address.into(), token: code.into() }
}

fn log_in(link: &ApiClient) -> ApiClient {
    link.with_token(link.post("/console/login", json!({ "code": link.token })).1["token"].as_str().unwrap())
}

#[test]
fn link_is_single_use_and_its_login_survives_a_crash() {
    let harness = start_harness();
    let link = create_login_link(&harness);
    assert!(link.address.starts_with("127.0.0.1:"));
    assert_eq!(link.get("/v1/sessions").0, 401);
    let browser = log_in(&link);
    assert_api_error(link.post("/console/login", json!({ "code": link.token })), 401, "ACP_POLICY_REFUSED");
    harness.kill_and_restart();
    assert_eq!(browser.get("/v1/sessions").0, 200);
    assert!(!harness.read_log().contains(&link.token) && !harness.read_log().contains(&browser.token));
}

#[test]
fn console_does_not_listen_after_a_restart_if_logins_are_revoked() {
    let harness = start_harness();
    let browser = log_in(&create_login_link(&harness));
    harness.run_cli(&["token", "revoke", "console"]);
    assert_eq!(browser.get("/v1/sessions").0, 401);
    harness.kill_and_restart();
    assert!(TcpStream::connect(&browser.address).is_err());
}

#[test]
fn port_conflict_invalidates_logins_without_stopping_the_gateway() {
    let harness = start_harness();
    let old_login = log_in(&create_login_link(&harness));
    harness.kill_gateway();
    let _conflicting_listener = TcpListener::bind(&old_login.address).unwrap();
    harness.start_gateway();
    let new_login = log_in(&create_login_link(&harness));
    assert_eq!(
        [new_login.with_token(&old_login.token), new_login].map(|browser| browser.get("/v1/sessions").0),
        [401, 200]
    );
}

#[test]
fn content_security_policy_forbids_external_resources() {
    let harness = start_harness();
    let page = create_login_link(&harness).build_request(Method::GET, "/").send().unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_contains_all(policy, &["default-src 'none'", "script-src 'self';", "frame-ancestors 'none'"]);
}

#[test]
fn console_without_a_gateway_suggests_serve() {
    assert_contains_all(
        &create_harness().run_cli(&["console"]).stderr,
        &["ACP_GATEWAY_UNAVAILABLE", "threadbound serve"],
    );
}
