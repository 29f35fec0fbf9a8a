//! The built-in agent: real ACP on stdin and stdout, with no model behind it. It changes no file.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

pub(crate) const SUBCOMMAND: &str = "demo-agent";

const SLOW_COUNT: u32 = 100;
const SLOW_INTERVAL: Duration = Duration::from_millis(200);
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_REQUEST: i32 = -32600;

const HELP: &str = "
Say `approve` to try an approval, or `slow` for a long answer to cancel.

To talk to a real agent, install one and name it:

```sh
npm install -g @agentclientprotocol/claude-agent-acp  # then: threadbound chat claude
npm install -g @agentclientprotocol/codex-acp         # then: threadbound chat codex
npm install -g @google/gemini-cli                     # then: threadbound chat gemini
npm install -g opencode-ai                            # then: threadbound chat opencode
```
";

/// Serves until stdin closes.
pub(crate) fn run() -> io::Result<()> {
    let (sender, frames) = mpsc::sync_channel::<Value>(16);
    thread::spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok);
        lines.filter_map(|line| serde_json::from_str(&line).ok()).try_for_each(|frame| sender.send(frame))
    });
    let mut agent = Agent::default();
    loop {
        let receive_timeout =
            if let Some((_, TurnState::Counting(_))) = agent.turn { SLOW_INTERVAL } else { Duration::MAX };
        match frames.recv_timeout(receive_timeout) {
            Ok(frame) => agent.handle_frame(&frame)?,
            Err(RecvTimeoutError::Timeout) => agent.send_next_number()?,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}

#[derive(Default)]
struct Agent {
    /// A session that has not yet been shown the help text about real agents.
    help_pending_session: Option<Value>,
    turn: Option<(Turn, TurnState)>,
}

enum TurnState {
    Counting(u32),
    /// Holds the id of both the tool call and the request for its approval.
    AwaitingApproval(String),
}

impl Agent {
    fn handle_frame(&mut self, frame: &Value) -> io::Result<()> {
        let (id, params) = (&frame["id"], &frame["params"]);
        let send_error =
            |code: i32, message: &str| send_frame(json!({"id": id, "error": {"code": code, "message": message}}));
        let result = match frame["method"].as_str() {
            Some("initialize") => json!({
                "protocolVersion": 1,
                "agentInfo": {"name": "threadbound-demo", "version": env!("CARGO_PKG_VERSION")},
                "agentCapabilities": {"loadSession": true},
                "authMethods": [],
            }),
            Some("session/new") => json!({"sessionId": self.help_pending_session.insert(generate_id().into())}),
            Some("session/load") => json!({}),
            Some("session/prompt") if self.turn.is_some() => return send_error(INVALID_REQUEST, "A turn is running"),
            Some("session/prompt") => {
                return self.start_turn(Turn { request_id: id.clone(), session: params["sessionId"].clone() }, params);
            }
            Some("session/cancel") => return self.turn.take().map_or(Ok(()), |(turn, _)| turn.end("cancelled")),
            Some(_) if id.is_null() => return Ok(()),
            Some(_) => return send_error(METHOD_NOT_FOUND, "Method not found"),
            None => return self.handle_approval_response(id, &frame["result"]["outcome"]),
        };
        send_frame(json!({"id": id, "result": result}))
    }

    fn start_turn(&mut self, turn: Turn, params: &Value) -> io::Result<()> {
        let blocks = params["prompt"].as_array().into_iter().flatten();
        let prompt_text = blocks.filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n");
        let word = prompt_text.trim_matches(|character: char| !character.is_alphanumeric()).to_lowercase();
        let state = match word.as_str() {
            "slow" => {
                turn.send_text(&format!("I will count to {SLOW_COUNT}. Cancel me when you like.\n"))?;
                TurnState::Counting(1)
            }
            "approve" => TurnState::AwaitingApproval(turn.request_permission()?),
            _ => {
                turn.send_text("I am the demo agent, and I have no model. ")?;
                turn.send_text(&format!("You said: {prompt_text}\n"))?;
                if self.help_pending_session.take_if(|session| *session == turn.session).is_some() || word == "help" {
                    HELP.split_inclusive('\n').try_for_each(|line| turn.send_text(line))?;
                }
                return turn.end("end_turn");
            }
        };
        self.turn = Some((turn, state));
        Ok(())
    }

    fn send_next_number(&mut self) -> io::Result<()> {
        let Some((turn, TurnState::Counting(number))) = self.turn.take() else { return Ok(()) };
        if number == SLOW_COUNT {
            turn.send_text(&format!("{number}. Done.\n"))?;
            return turn.end("end_turn");
        }
        turn.send_text(&format!("{number}, "))?;
        self.turn = Some((turn, TurnState::Counting(number + 1)));
        Ok(())
    }

    fn handle_approval_response(&mut self, id: &Value, outcome: &Value) -> io::Result<()> {
        let awaiting_turn =
            self.turn.take_if(|(_, state)| matches!(state, TurnState::AwaitingApproval(call) if id == call));
        let Some((turn, _)) = awaiting_turn else { return Ok(()) };
        let (status, reply) = match outcome["optionId"].as_str() {
            Some("once") => ("completed", "You allowed it once. A real agent would now have edited the file.\n"),
            Some("always") => ("completed", "You allowed it permanently. A real agent would not ask again.\n"),
            _ => ("failed", "You rejected it, so a real agent would leave the file alone.\n"),
        };
        turn.send_update(json!({"sessionUpdate": "tool_call_update", "toolCallId": id, "status": status}))?;
        if outcome["outcome"] == "cancelled" {
            return turn.end("cancelled");
        }
        turn.send_text(reply)?;
        turn.end("end_turn")
    }
}

struct Turn {
    request_id: Value,
    session: Value,
}

impl Turn {
    fn send_text(&self, text: &str) -> io::Result<()> {
        self.send_update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}))
    }

    fn send_update(&self, update: Value) -> io::Result<()> {
        send_frame(json!({"method": "session/update", "params": {"sessionId": self.session, "update": update}}))
    }

    fn request_permission(&self) -> io::Result<String> {
        self.send_text("This is how an agent asks before it acts. I change no file, whatever you answer.\n")?;
        let id = generate_id();
        let path = std::path::absolute("greeting.txt")?.display().to_string();
        let call = json!({
            "toolCallId": id,
            "title": "Edit greeting.txt",
            "kind": "edit",
            "status": "pending",
            "content": [{"type": "diff", "path": path, "oldText": "Hello, world\n", "newText": "Hello, thread\n"}],
        });
        let mut tool_call_update = call.clone();
        tool_call_update["sessionUpdate"] = "tool_call".into();
        self.send_update(tool_call_update)?;
        let options = json!([
            {"optionId": "once", "name": "Allow", "kind": "allow_once"},
            {"optionId": "always", "name": "Always allow", "kind": "allow_always"},
            {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
        ]);
        let params = json!({"sessionId": self.session, "toolCall": call, "options": options});
        send_frame(json!({"id": id, "method": "session/request_permission", "params": params}))?;
        Ok(id)
    }

    fn end(self, reason: &str) -> io::Result<()> {
        send_frame(json!({"id": self.request_id, "result": {"stopReason": reason}}))
    }
}

fn generate_id() -> String {
    format!("demo-{:016x}", fastrand::u64(..))
}

fn send_frame(mut frame: Value) -> io::Result<()> {
    frame["jsonrpc"] = "2.0".into();
    io::stdout().write_all(format!("{frame}\n").as_bytes())
}
