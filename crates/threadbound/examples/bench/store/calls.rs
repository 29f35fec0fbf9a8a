//! Times each CLI command and each API call on a running gateway.

use std::thread;
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};
use threadbound_testkit::harness::DiscordHarness;

use super::Measurements;
use crate::api::ApiClient;
use crate::measure::{QUIET_PERIOD, measure_duration, run_checked, wait_until};

/// `old` is the label of a session with a history, and each round makes and deletes `new`.
const COMMANDS: [&str; 17] = [
    "sessions",
    "transcript old",
    "spawn --label new",
    "prompt new hello",
    "prompt new --no-wait do:hang",
    "steer new do:hang",
    "cancel new",
    "schedule add 1h hello --session new",
    "schedule list",
    "close new",
    "delete new",
    "chat",
    "token create new",
    "token list",
    "token revoke new",
    "console",
    "doctor",
];
/// The first four are the console's. A diff is timed with git.
const READS: [&str; 11] = [
    "/",
    "/v1/sessions?limit=100",
    "/v1/approvals",
    "/v1/parked",
    "/v1/gateway",
    "/v1/sessions/old",
    "/v1/sessions/old/events",
    "/v1/schedules",
    "/metrics",
    "/healthz",
    "/openapi.json",
];

pub(super) fn measure_commands(harness: &DiscordHarness, measurements: &mut Measurements) {
    for line in COMMANDS {
        thread::sleep(if line.starts_with("prompt") { QUIET_PERIOD } else { Duration::ZERO });
        let args: Vec<_> = line.split(' ').collect();
        let name =
            args.iter().filter(|arg| !["old", "new", "hello", "do:hang", "1h", "--label", "--session"].contains(arg));
        let name = format!("`{}`", name.copied().collect::<Vec<_>>().join(" "));
        measurements.add(&name, measure_duration(|| run_checked(&mut harness.build_command(&args))));
    }
}

impl ApiClient {
    pub(super) fn measure_calls(&self, measurements: &mut Measurements) {
        let mut call = |method: Method, path: &str, body: Value| {
            let name = path.replace("/old", "/…").replace("/new", "/…");
            let name = name
                .split('/')
                .map(|part| if part.contains(['.', '-']) && part != "openapi.json" { "…" } else { part });
            let name = format!("`{method} {}`", name.collect::<Vec<_>>().join("/"));
            let mut response = Value::Null;
            measurements.add(&name, measure_duration(|| response = self.call(method, path, &body)));
            response
        };
        READS.into_iter().for_each(|path| drop(call(Method::GET, path, Value::Null)));
        call(Method::POST, "/v1/sessions", json!({ "label": "new" }));
        call(Method::POST, "/v1/sessions/new/prompt", json!({ "text": "do: ask; hang" }));
        let approval = wait_until("the agent asks", || {
            Some(
                self.call(Method::GET, "/v1/approvals", &Value::Null)["approvals"][0]["approval"]["id"]
                    .as_str()?
                    .to_owned(),
            )
        });
        call(Method::POST, &format!("/v1/approvals/{approval}"), json!({ "verdict": "allow" }));
        call(Method::POST, "/v1/sessions/new/steer", json!({ "text": "do: hang" }));
        call(Method::POST, "/v1/sessions/new/messages", json!({ "text": "/acp status" }));
        for action in ["cancel", "sleep", "close", "delete"] {
            call(Method::POST, &format!("/v1/sessions/new/{action}"), json!({}));
        }
    }
}
