//! The agent's process: reads requests from stdin and answers each ACP method.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{env, io, thread};

use serde_json::{Value, json};

use super::control::{AgentBehavior, AgentControl, prompt_text};
use super::history::History;
use super::login;
use super::orphans::{self, GRANDCHILD_ARGUMENT, IGNORE_SHUTDOWN_ARGUMENT};
use super::script::{Script, format_environment};
use super::turn::{OPTIONS, PendingRequests, Session, Turn};
use super::wire;
use crate::wait::wait_until;

const MODES: [&str; 3] = ["default", "read-only", "auto"];

/// A JSON-RPC error code and its message.
type RpcError = (i32, &'static str);
const AUTH_REQUIRED: RpcError = (-32000, "Authentication required");
const NOT_FOUND: RpcError = (-32002, "Resource not found");
const METHOD_NOT_FOUND: RpcError = (-32601, "Method not found");
const INVALID_PARAMS: RpcError = (-32602, "Invalid params");

pub fn main() {
    let control = AgentControl::new(env::args_os().nth(1).expect("usage: scripted-agent DIRECTORY"));
    let role = env::args().nth(2);
    match role.as_deref() {
        Some(login::LOGIN_ARGUMENT) => login::run_terminal_login(&control),
        Some(GRANDCHILD_ARGUMENT) => orphans::run_grandchild(),
        None if control.has_behavior(AgentBehavior::IgnoreShutdown) => {
            orphans::reexec_ignoring_signals(control.directory())
        }
        _ => {}
    }
    let mut agent = Agent { control, requests: Arc::default(), sessions: BTreeMap::new() };
    for line in io::stdin().lines().map_while(Result::ok) {
        agent.handle_message(serde_json::from_str(&line).expect("a client writes only JSON, a message a line"));
    }
    if role.as_deref() == Some(IGNORE_SHUTDOWN_ARGUMENT) {
        orphans::sleep_then_exit();
    }
}

struct Agent {
    control: AgentControl,
    requests: Arc<PendingRequests>,
    sessions: BTreeMap<String, Arc<Session>>,
}

impl Agent {
    fn handle_message(&mut self, message: Value) {
        self.control.append_json_line("received.jsonl", &message);
        if login::is_url_response(&message) {
            return;
        }
        let Some(method) = message["method"].as_str() else { return self.requests.handle_response(message) };
        let (id, params) = (&message["id"], &message["params"]);
        let result = match method {
            "initialize" => self.initialize(id, params),
            "authenticate" => {
                login::authenticate(&self.control, id, params);
                Ok(())
            }
            "session/new" => self.new_session(id, params),
            "session/load" if !self.control.has_behavior(AgentBehavior::CannotLoad) => self.load_session(id, params),
            "session/prompt" => self.start_prompt(id, params),
            "session/cancel" => self.find_session(params).map(|session| {
                if let Some(running_turn) = session.running_turn() {
                    running_turn.cancel();
                }
            }),
            "session/set_mode" => self.set_mode(id, params),
            "session/set_config_option" => self.set_option(id, params),
            "session/list" if self.control.has_behavior(AgentBehavior::SessionListing) => {
                // The first page is empty, as when the newest sessions all belong to other directories.
                let page = match params["cursor"].as_str() {
                    None => json!({ "sessions": [], "nextCursor": "second" }),
                    Some(_) => json!({ "sessions": History::list(&self.control) }),
                };
                wire::respond(id, page);
                Ok(())
            }
            "_session/steering" if self.control.has_behavior(AgentBehavior::Steering) => self.steer(id, params),
            _ => Err(METHOD_NOT_FOUND),
        };
        if let Some((code, reason)) = result.err().filter(|_| !id.is_null()) {
            wire::respond_error(id, code, reason);
        }
    }

    fn initialize(&self, id: &Value, params: &Value) -> Result<(), RpcError> {
        params["protocolVersion"].as_u64().ok_or(INVALID_PARAMS)?;
        if self.control.has_behavior(AgentBehavior::NeverInitialize) {
            eprintln!("{}still warming up", format_environment());
            return Ok(());
        }
        if self.control.has_behavior(AgentBehavior::SlowStart) {
            self.control.mark_gate_reached("start");
            wait_until("the gate `start` opens", || self.control.is_gate_open("start"));
        }
        let result = json!({
            "protocolVersion": 1,
            "agentInfo": { "name": "scripted-agent", "version": "1" },
            "agentCapabilities": {
                "loadSession": !self.control.has_behavior(AgentBehavior::CannotLoad),
                "promptCapabilities": { "image": !self.control.has_behavior(AgentBehavior::MinimalCapabilities), "embeddedContext": true },
                "mcpCapabilities": { "http": !self.control.has_behavior(AgentBehavior::MinimalCapabilities) },
                "sessionCapabilities": { "list": self.control.has_behavior(AgentBehavior::SessionListing).then(|| json!({})) },
            },
            "authMethods": login::list_methods(&params["clientCapabilities"]),
            "_meta": { "steering": { "supported": self.control.has_behavior(AgentBehavior::Steering) } },
        });
        wire::respond(id, result);
        Ok(())
    }

    fn new_session(&mut self, id: &Value, params: &Value) -> Result<(), RpcError> {
        let name = format!("session-{:016x}", fastrand::u64(..));
        let mut result = session_config_json(&*self.open_session(&name, params)?);
        result["sessionId"] = name.into();
        wire::respond(id, result);
        Ok(())
    }

    fn load_session(&mut self, id: &Value, params: &Value) -> Result<(), RpcError> {
        if self.control.disable_behavior(AgentBehavior::LoadHangsOnce) {
            return Ok(());
        }
        let name = params["sessionId"].as_str().ok_or(INVALID_PARAMS)?;
        if self.control.has_behavior(AgentBehavior::LoadNotFound) || History::new(&self.control, name).is_empty() {
            return Err(NOT_FOUND);
        }
        let session = self.open_session(name, params)?;
        if self.control.has_behavior(AgentBehavior::ReplayAfterResponse) {
            wire::respond(id, session_config_json(&session));
            session.history.replay();
        } else {
            session.history.replay();
            wire::respond(id, session_config_json(&session));
        }
        Ok(())
    }

    fn open_session(&mut self, name: &str, params: &Value) -> Result<Arc<Session>, RpcError> {
        if self.control.has_behavior(AgentBehavior::LoggedOutAtStart) {
            return Err(AUTH_REQUIRED);
        }
        let cwd = params["cwd"].as_str().filter(|cwd| cwd.starts_with('/')).ok_or(INVALID_PARAMS)?;
        let mcp_servers = params["mcpServers"].as_array().ok_or(INVALID_PARAMS)?.clone();
        let session = Arc::new(Session::new(History::new(&self.control, name), cwd.into(), mcp_servers));
        self.sessions.insert(name.to_owned(), session.clone());
        Ok(session)
    }

    fn start_prompt(&self, id: &Value, params: &Value) -> Result<(), RpcError> {
        let session = self.find_session(params)?;
        if self.control.has_behavior(AgentBehavior::LoggedOutAtPrompt) {
            return Err(AUTH_REQUIRED);
        }
        let (text, turn) = (prompt_text(params), Arc::new(Turn::new(id.clone())));
        session.history.record_prompt(&text);
        session.lock_state().turn = Some(turn.clone());
        let script = Script::new(self.control.clone(), self.requests.clone(), session, turn);
        thread::spawn(move || script.run(&text));
        Ok(())
    }

    fn set_mode(&self, id: &Value, params: &Value) -> Result<(), RpcError> {
        let mode = MODES
            .into_iter()
            .find(|mode| params["modeId"] == *mode && !self.control.has_behavior(AgentBehavior::RejectModes));
        self.find_session(params)?.lock_state().mode = mode.ok_or(INVALID_PARAMS)?.to_owned();
        wire::respond(id, json!({}));
        Ok(())
    }

    fn set_option(&self, id: &Value, params: &Value) -> Result<(), RpcError> {
        let session = self.find_session(params)?;
        let (option, _, values) =
            OPTIONS.into_iter().find(|(id, ..)| params["configId"] == *id).ok_or(INVALID_PARAMS)?;
        let value = values.into_iter().find(|candidate| {
            params["value"] == *candidate && !self.control.has_behavior(AgentBehavior::RejectOptions)
        });
        session.lock_state().options.insert(option, value.ok_or(INVALID_PARAMS)?);
        wire::respond(id, json!({ "configOptions": session_config_json(&session)["configOptions"] }));
        Ok(())
    }

    /// On an idle session, real agents start a turn that no response ends, unless asked not to.
    fn steer(&self, id: &Value, params: &Value) -> Result<(), RpcError> {
        let session = self.find_session(params)?;
        let running = session.running_turn().is_some();
        if !running && params["_meta"]["steering"]["idleBehavior"] == "promptRequired" {
            wire::respond(id, json!({ "outcome": "promptRequired", "reason": "noRunningTurn" }));
        } else {
            wire::respond(id, json!({ "outcome": if running { "injected" } else { "startedNewTurn" } }));
            session.history.send_text(&format!("Steered: {}", prompt_text(params)));
        }
        Ok(())
    }

    fn find_session(&self, params: &Value) -> Result<Arc<Session>, RpcError> {
        params["sessionId"].as_str().and_then(|name| self.sessions.get(name)).cloned().ok_or(NOT_FOUND)
    }
}

fn session_config_json(session: &Session) -> Value {
    let state = session.lock_state();
    let option = |(id, category, values): (&str, &str, [&str; 2])| {
        let values = values.map(|value| json!({ "value": value, "name": value }));
        json!({ "id": id, "name": id, "category": category, "type": "select", "currentValue": state.options[id], "options": values })
    };
    json!({
        "modes": { "currentModeId": state.mode, "availableModes": MODES.map(|mode| json!({ "id": mode, "name": mode })) },
        "configOptions": OPTIONS.map(option),
    })
}
