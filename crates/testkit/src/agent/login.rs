//! The scripted agent's login methods: a device code, and a terminal command that reads a pasted code.

use std::{io, process};

use serde_json::{Value, json};

use super::control::{AgentBehavior, AgentControl};
use super::wire;
use crate::wait::wait_until;

pub const LOGIN_URL: &str = "https://login.example/verify?state=a1b2c3";
pub const DEVICE_CODE: &str = "WXYZ-4821";
/// The only code that the terminal method accepts.
pub const PASTED_CODE: &str = "pasted-9f8e7d#state";
pub(super) const LOGIN_ARGUMENT: &str = "--login";
const URL_REQUEST_ID: &str = "login-url";

pub(super) fn list_methods(client_capabilities: &Value) -> Vec<Value> {
    let mut methods = vec![json!({ "id": "login", "name": "Log in", "description": "Run `scripted-agent login`" })];
    if client_capabilities["elicitation"]["url"].is_object() {
        methods.push(json!({ "id": "device-code", "name": "Device code" }));
    }
    if client_capabilities["auth"]["terminal"] == true {
        methods.push(json!({ "id": "terminal", "name": "Terminal", "type": "terminal", "args": [LOGIN_ARGUMENT] }));
    }
    methods
}

/// The device-code method succeeds once the gate `login` is open. The other does nothing.
pub(super) fn authenticate(control: &AgentControl, id: &Value, params: &Value) {
    if params["methodId"] == "device-code" {
        let message = format!("Enter this code: {DEVICE_CODE}");
        let params =
            json!({ "mode": "url", "url": LOGIN_URL, "message": message, "elicitationId": "1", "requestId": id });
        wire::send(json!({ "id": URL_REQUEST_ID, "method": "elicitation/create", "params": params }));
        wait_until("the gate `login` opens", || control.is_gate_open("login"));
        log_in(control);
    }
    wire::respond(id, json!({}));
}

pub(super) fn is_url_response(message: &Value) -> bool {
    message["id"] == URL_REQUEST_ID
}

pub(super) fn run_terminal_login(control: &AgentControl) -> ! {
    println!("Visit:\n\x1b[4m{LOGIN_URL}\x1b[0m");
    let code = io::stdin().lines().map_while(Result::ok).next().unwrap_or_default();
    if code != PASTED_CODE {
        eprintln!("Invalid code for {LOGIN_URL}");
        process::exit(1);
    }
    log_in(control);
    process::exit(0)
}

fn log_in(control: &AgentControl) {
    control.disable_behavior(AgentBehavior::LoggedOutAtStart);
    control.disable_behavior(AgentBehavior::LoggedOutAtPrompt);
}
