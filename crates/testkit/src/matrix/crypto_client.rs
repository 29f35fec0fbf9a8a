//! The users' side of end-to-end encryption: a child process that runs another project's client library. It reads one
//! JSON request per line, and writes one JSON response per line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

/// One process serves all users. It exits when its standard input closes.
pub struct CryptoClient(Mutex<(Child, BufReader<ChildStdout>)>);

impl CryptoClient {
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the client starts");
        let responses = BufReader::new(child.stdout.take().expect("stdout is piped"));
        Self(Mutex::new((child, responses)))
    }

    #[track_caller]
    pub(super) fn call(&self, request: &Value) -> Value {
        let (mut guard, mut line) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), String::new());
        let (child, responses) = &mut *guard;
        let requests = child.stdin.as_mut().expect("stdin is piped");
        requests.write_all(format!("{request}\n").as_bytes()).expect("the client is running");
        responses.read_line(&mut line).expect("the client is running");
        let mut response: Value = serde_json::from_str(&line).expect("the client responds in JSON");
        assert!(response["error"].is_null(), "{}", response["error"].as_str().unwrap_or_default());
        response["result"].take()
    }
}

impl Drop for CryptoClient {
    fn drop(&mut self) {
        // `wait` closes its standard input.
        let _ = self.0.get_mut().unwrap_or_else(PoisonError::into_inner).0.wait();
    }
}
