//! The mock model process and its request log.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

pub(crate) struct MockModel {
    pub(crate) url: String,
    log_path: PathBuf,
    process: Child,
}

impl MockModel {
    pub(crate) fn start(directory: &Path) -> Self {
        assert!(!has_network(), "real agents must have no network: run them with `.ci/real`");
        let log_path = directory.join("model.jsonl");
        let mut python = Command::new("python3");
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/agents/mock_model.py"));
        python.args(["--port", "0", "--log"]).arg(&log_path).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = python.spawn().expect("python3 is on PATH");
        let first_line = BufReader::new(process.stdout.take().expect("stdout is piped")).lines().next();
        Self { url: first_line.and_then(Result::ok).expect("the mock model prints its address"), log_path, process }
    }

    /// Returns the number of turn requests. Requests for a title or a token count are excluded.
    pub(crate) fn count_turn_requests(&self) -> usize {
        let is_turn = |request: &Value| {
            let (path, body) = (request["path"].as_str().unwrap_or_default(), &request["body"]);
            let offers_tools = body["tools"].as_array().is_some_and(|tools| !tools.is_empty());
            offers_tools && body["text"]["format"].is_null() && !path.contains("count")
        };
        self.read_request_log()
            .lines()
            .map(|line| serde_json::from_str(line).expect("the log is JSON"))
            .filter(is_turn)
            .count()
    }

    /// Returns all received requests, one per line.
    pub(crate) fn read_request_log(&self) -> String {
        fs::read_to_string(&self.log_path).expect("the model was asked something")
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

/// Returns `true` if any interface other than loopback has a route.
fn has_network() -> bool {
    let read_table = |name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    let (ipv4, ipv6) = (read_table("route"), read_table("ipv6_route"));
    let ipv4 = ipv4.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    let ipv6 = ipv6.lines().filter_map(|line| line.split_whitespace().last());
    ipv4.chain(ipv6).any(|interface| interface != "lo")
}
