//! Runs the script steps of one prompt.

use std::process::{self, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::control::AgentControl;
use super::turn::{PendingRequests, Session, Turn};
use super::{mcp, orphans, samples, wire};

const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// A file's modification time may lag by one kernel clock tick. No real model responds faster than that.
const CLOCK_TICK_MS: usize = 20;
const DEFAULT_PERMISSION_OPTIONS: &str =
    "allow=allow_once=Allow, always=allow_always=Always allow, reject=reject_once=Reject";

enum Interruption {
    Cancelled,
    Failed(String),
}

pub(super) struct Script {
    control: AgentControl,
    requests: Arc<PendingRequests>,
    session: Arc<Session>,
    turn: Arc<Turn>,
    options: String,
    rpc_id: Option<Value>,
    /// The stop reason returned on cancellation. `None` if cancellation is ignored.
    cancel_stop_reason: Option<String>,
    last_tool_call_id: String,
}

impl Script {
    pub(super) fn new(
        control: AgentControl,
        requests: Arc<PendingRequests>,
        session: Arc<Session>,
        turn: Arc<Turn>,
    ) -> Self {
        let (options, cancel_stop_reason) = (DEFAULT_PERMISSION_OPTIONS.to_owned(), Some("cancelled".to_owned()));
        Self {
            control,
            requests,
            session,
            turn,
            options,
            rpc_id: None,
            cancel_stop_reason,
            last_tool_call_id: String::new(),
        }
    }

    pub(super) fn run(mut self, prompt: &str) {
        // The scripts in a hand-off's record have run already.
        let request = prompt.rsplit_once("to act on now\n").map_or(prompt, |(_, request)| request);
        let result = match request.rsplit_once("do:") {
            Some((_, script)) => script.split(';').map(str::trim).try_for_each(|step| self.run_step(step)),
            None => self.send_text(&format!("You said: {prompt}")),
        };
        match result.and_then(|()| self.check_cancelled()) {
            Ok(()) => self.turn.end("end_turn"),
            Err(Interruption::Cancelled) => self.turn.end(&self.cancel_stop_reason.unwrap_or_default()),
            Err(Interruption::Failed(message)) => self.turn.fail(&message),
        }
    }

    fn run_step(&mut self, step: &str) -> Result<(), Interruption> {
        let (verb, argument) = step.split_once(char::is_whitespace).unwrap_or((step, ""));
        let argument = argument.trim().replace("\\n", "\n").replace("\\s", " ");
        let argument_or = |default: &str| if argument.is_empty() { default.to_owned() } else { argument.clone() };
        let session = self.session.clone();
        match verb {
            "say" => self.send_text(&argument)?,
            "think" => session.history.send_update(&wire::text_chunk("agent_thought_chunk", &argument)),
            "stream" => self.stream_tokens(&argument)?,
            "tiny" => self.send_tiny_chunks(&argument)?,
            "flood-text" => wire::flood_text(&session.history.session_id, parse_number(&argument)?),
            "flood-tools" => wire::flood_tools(&session.history.session_id, parse_number(&argument)?),
            "updates" => {
                wire::send_raw_updates(&session.history.session_id, &fs::read_to_string(argument).map_err(step_error)?)
            }
            "code" => self.send_text(&samples::code_block(parse_number(&argument)?))?,
            "table" => self.send_text(&samples::table(parse_number(&argument)?))?,
            "tool" => drop(self.start_tool(json!({ "title": argument, "kind": "read", "status": "in_progress" }))),
            "tool-done" => self.finish_tool("completed"),
            "plan" => session.history.send_update(&plan_update(&argument)),
            "title" => {
                session.history.send_update(&json!({ "sessionUpdate": "session_info_update", "title": argument }))
            }
            "usage" => session.history.send_update(&usage_update(&argument)),
            "tokens" => self.turn.set_token_count(parse_number(&argument)?),
            "commands" => session.history.send_update(&commands_update(&argument)),
            "form" => self.request_form(&argument)?,
            "mcp" => self.send_text(&mcp::call_tool(&session, &argument).map_err(step_error)?)?,
            "ask-plan" => {
                self.request_permission(
                    json!({ "title": "Ready to code?", "kind": "switch_mode", "rawInput": { "plan": argument } }),
                )?;
                session.lock_state().mode = "default".into();
                session
                    .history
                    .send_update(&json!({ "sessionUpdate": "current_mode_update", "currentModeId": "default" }));
            }
            "ask" => self.request_permission(
                json!({ "title": "Run a command", "kind": "execute", "rawInput": { "command": argument_or("make") } }),
            )?,
            "ask-silent" => drop(self.fetch_permission(
                json!({ "title": "Run a command", "kind": "execute", "rawInput": { "command": argument } }),
            )?),
            "ask-edit" => {
                let path = session.cwd.join(&argument);
                let diff = json!({ "type": "diff", "path": path, "oldText": "old line\n", "newText": "new line\n" });
                self.request_permission(
                    json!({ "title": format!("Edit {argument}"), "kind": "edit", "content": [diff] }),
                )?;
            }
            "ask-call" => self.request_permission(
                serde_json::from_slice(&fs::read(argument).map_err(step_error)?).map_err(step_error)?,
            )?,
            "options" => self.options = argument,
            "rpc-id" => self.rpc_id = Some(serde_json::from_str(&argument).map_err(step_error)?),
            "remember" => session.history.store_word(&argument),
            "recall" => {
                let words = session.history.stored_words();
                self.send_text(&format!(
                    "I remember: {}.",
                    if words.is_empty() { "nothing".into() } else { words.join(", ") }
                ))?;
            }
            "mode" => self.send_text(&format!("Mode: {}.", session.lock_state().mode))?,
            "model" => self.send_text(&format!("Model: {}.", session.lock_state().options["model"]))?,
            "option" => self.send_text(&format!("{argument}: {}.", session.lock_state().options[&*argument]))?,
            "write" => {
                let (file, line) = argument.split_once(' ').unwrap_or((&argument, ""));
                self.sleep_ms(CLOCK_TICK_MS)?;
                fs::write(session.cwd.join(file), format!("{line}\n")).map_err(step_error)?;
            }
            "stamp" => self.control.append_json_line("stamps.jsonl", &json!(SystemTime::now())),
            "cwd" => self.send_text(&format!("Cwd: {}", session.cwd.display()))?,
            "env" => self.send_text(&format_environment())?,
            "shell" => self.run_shell(&argument)?,
            "grandchildren" => orphans::spawn_grandchildren(self.control.directory()).map_err(step_error)?,
            "gate" => {
                self.control.mark_gate_reached(&argument);
                self.wait_until(|| self.control.is_gate_open(&argument).then_some(()))?;
            }
            "pause" => self.sleep_ms(parse_number(&argument)?)?,
            "hang" => self.wait_until(|| None)?,
            "deaf" => self.cancel_stop_reason = None,
            "cancel-as" => self.cancel_stop_reason = Some(argument),
            "end" => self.turn.end(&argument_or("end_turn")),
            "fail" => return Err(Interruption::Failed(argument_or("Internal error"))),
            "crash" => {
                eprintln!("{}", argument_or("crashing on purpose"));
                process::exit(3);
            }
            "huge" => session.history.send_huge_tool_result(parse_number(&argument)?),
            "garbage" => send_malformed_output(&session.history.session_id),
            "" => {}
            _ => return Err(Interruption::Failed(format!("the script has an unknown step: {step}"))),
        }
        Ok(())
    }

    fn send_text(&self, text: &str) -> Result<(), Interruption> {
        self.check_cancelled().map(|()| self.session.history.send_text(text))
    }

    fn stream_tokens(&self, argument: &str) -> Result<(), Interruption> {
        let (count, delay_ms) = argument.split_once(' ').unwrap_or((argument, "0"));
        let (tokens, delay_ms) = (samples::tokens(parse_number(count)?), parse_number(delay_ms)?);
        tokens.split_inclusive(' ').try_for_each(|token| self.send_text(token).and_then(|()| self.sleep_ms(delay_ms)))
    }

    fn send_tiny_chunks(&self, text: &str) -> Result<(), Interruption> {
        let mut characters = text.chars();
        let chunks = (1..=3).cycle().map(|size| characters.by_ref().take(size).collect::<String>());
        chunks.take_while(|chunk| !chunk.is_empty()).try_for_each(|chunk| self.send_text(&chunk))
    }

    fn start_tool(&mut self, mut call: Value) -> Value {
        self.last_tool_call_id = format!("tool-{:016x}", fastrand::u64(..));
        call["toolCallId"] = json!(self.last_tool_call_id);
        let mut update = call.clone();
        update["sessionUpdate"] = "tool_call".into();
        self.session.history.send_update(&update);
        call
    }

    fn finish_tool(&self, status: &str) {
        let update =
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": self.last_tool_call_id, "status": status });
        self.session.history.send_update(&update);
    }

    fn request_permission(&mut self, call: Value) -> Result<(), Interruption> {
        let outcome = self.fetch_permission(call)?;
        self.send_text(&format!("Outcome: {outcome}."))
    }

    /// Returns the id of the selected option, or `cancelled`.
    fn fetch_permission(&mut self, mut call: Value) -> Result<String, Interruption> {
        call["status"] = "pending".into();
        let call = self.start_tool(call);
        let option = |option: &str| {
            let mut fields = option.trim().splitn(3, '=');
            json!({ "optionId": fields.next(), "kind": fields.next(), "name": fields.next() })
        };
        let options: Vec<_> = self.options.split(',').map(option).collect();
        let params = json!({ "sessionId": self.session.history.session_id, "toolCall": call, "options": options });
        let responses = self.requests.send(self.rpc_id.clone(), "session/request_permission", params);
        let response = self.wait_until(|| responses.try_recv().ok())?;
        let outcome = &response["result"]["outcome"];
        let chosen =
            options.iter().find(|option| outcome["outcome"] == "selected" && option["optionId"] == outcome["optionId"]);
        if chosen.is_none() && outcome["outcome"] != "cancelled" {
            return Err(Interruption::Failed(format!("not an answer to the request: {response}")));
        }
        let allowed = chosen.and_then(|option| option["kind"].as_str()).is_some_and(|kind| kind.starts_with("allow"));
        self.finish_tool(if allowed { "completed" } else { "failed" });
        Ok(chosen.and_then(|option| option["optionId"].as_str()).unwrap_or("cancelled").to_owned())
    }

    /// The schema is spliced as text, which keeps its fields in their order.
    fn request_form(&self, schema: &str) -> Result<(), Interruption> {
        let (id, responses) = self.requests.register(None);
        let params = json!({ "sessionId": self.session.history.session_id, "mode": "form", "message": "A few questions.", "requestedSchema": "SCHEMA" });
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": "elicitation/create", "params": params });
        wire::write_line(request.to_string().replace(r#""SCHEMA""#, schema).as_bytes());
        let response = self.wait_until(|| responses.try_recv().ok())?;
        match response["result"]["action"].as_str() {
            Some("accept") => self.send_text(&format!("Filled: {}", response["result"]["content"])),
            _ => self.send_text(
                format!("Declined. {}", response["error"]["message"].as_str().unwrap_or_default()).trim_end(),
            ),
        }
    }

    fn run_shell(&self, line: &str) -> Result<(), Interruption> {
        let mut shell = Command::new("/bin/sh");
        let output = shell
            .args(["-c", line])
            .current_dir(&self.session.cwd)
            .stdin(Stdio::null())
            .output()
            .map_err(step_error)?;
        self.send_text(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()))
    }

    fn sleep_ms(&self, milliseconds: usize) -> Result<(), Interruption> {
        let end = Instant::now() + Duration::from_millis(milliseconds as u64);
        self.wait_until(|| (Instant::now() >= end).then_some(()))
    }

    fn wait_until<T>(&self, ready: impl Fn() -> Option<T>) -> Result<T, Interruption> {
        loop {
            self.check_cancelled()?;
            if let Some(value) = ready() {
                return Ok(value);
            }
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn check_cancelled(&self) -> Result<(), Interruption> {
        if self.cancel_stop_reason.is_some() && self.turn.is_cancelled() {
            Err(Interruption::Cancelled)
        } else {
            Ok(())
        }
    }
}

pub(super) fn format_environment() -> String {
    env::vars_os().map(|(name, value)| format!("{}={}\n", name.display(), value.display())).collect()
}

fn plan_update(entries: &str) -> Value {
    let entry = |(index, content): (usize, &str)| json!({ "content": content.trim(), "priority": "medium", "status": if index == 0 { "in_progress" } else { "pending" } });
    json!({ "sessionUpdate": "plan", "entries": entries.split(',').enumerate().map(entry).collect::<Value>() })
}

fn usage_update(dollars: &str) -> Value {
    let cost = dollars.parse::<f64>().ok().map(|amount| json!({ "amount": amount, "currency": "USD" }));
    json!({ "sessionUpdate": "usage_update", "used": 1234, "size": 200_000, "cost": cost })
}

fn commands_update(names: &str) -> Value {
    let command = |name: &str| json!({ "name": name, "description": format!("Does the {name}") });
    let commands: Value = names.split(',').map(str::trim).map(command).collect();
    json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands })
}

fn send_malformed_output(session: &str) {
    for line in [&b"npm warn deprecated"[..], b"", b"{\"jsonrpc\":\"2.0\",\"meth", b"\xff\xfe\x00", b"[1,2]", b"null"] {
        wire::write_line(line);
    }
    wire::respond(&"never asked".into(), json!({}));
    wire::send(json!({ "method": "_unheard/of", "params": {} }));
    wire::send_update(session, &json!({ "sessionUpdate": "unheard_of" }));
}

fn parse_number(text: &str) -> Result<usize, Interruption> {
    text.parse().map_err(|_| Interruption::Failed(format!("the script needs a number, not `{text}`")))
}

fn step_error(error: impl ToString) -> Interruption {
    Interruption::Failed(error.to_string())
}
