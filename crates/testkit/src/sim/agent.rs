//! An in-memory ACP agent. A prompt is `p<tag>` followed by the steps of its turn; the answer is the tokens
//! `[<tag>.<n>]`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use threadbound_gateway::core::network::{Decision, Endpoint, ProxyPolicy};

/// Follows each token, so that a few fill a message.
pub(super) const PADDING: &str = " lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod tempor incididunt ut \
    labore et dolore magna aliqua. Ut enim ad minim veniam, quis nostrud exercitation ullamco laboris. ";

/// The tokens of a `flood` step, which exceed the message budget of a turn.
pub(super) const FLOOD_TOKENS: u64 = 60;

/// The chunks of every tool call's output. A crash may fall between them.
pub(super) const TOOL_OUTPUT: [&str; 2] = ["first ", "second"];

/// Ends the turn at a usage limit, which then applies to every agent.
pub(super) const LIMIT_STEP: &str = "limit";
/// The tags of the prompts that continue an interrupted turn count from this.
pub(super) const FIRST_CONTINUATION_TAG: u64 = 1000;

const REQUESTS_PER_TAG: u64 = 100;

/// The first is the default of each new process.
pub(super) const MODELS: [&str; 3] = ["m0", "m1", "m2"];

/// An agent that is configured with this model fails to start.
pub(super) const REJECTED_MODEL: &str = "unavailable";

/// Follows a hand-off.
const REQUEST_HEADING: &str = "## The new request, to act on now\n";

/// The cost of one model token, in millionths of a dollar.
pub(super) const MICROS_PER_TOKEN: u64 = 7;

/// The model tokens that the turn of a prompt uses.
pub(super) fn get_turn_tokens(tag: u64) -> u64 {
    1000 + tag
}

/// The inputs and outputs of all agents. It outlives them.
#[derive(Default)]
pub(super) struct AgentLog {
    /// Each prompt's tag and the agent session that got it, in order of arrival.
    pub(super) prompts: Vec<(u64, String)>,
    /// The text of each tag's prompt, and the model that was selected when it arrived.
    pub(super) received_prompts: BTreeMap<u64, (String, String)>,
    /// What the gateway appended to each tag's prompt.
    pub(super) prompt_contexts: BTreeMap<u64, String>,
    /// The hand-off that preceded each tag's prompt. It may be empty.
    pub(super) handoffs: BTreeMap<u64, String>,
    /// How many tokens were written for each tag.
    pub(super) token_counts: BTreeMap<u64, u64>,
    /// The choices received for each request. Its id is `REQUESTS_PER_TAG` times its tag, plus its number in the turn.
    pub(super) approval_responses: BTreeMap<u64, Vec<String>>,
    /// The last text of each session that was ever prompted, which a load replays.
    pub(super) histories: BTreeMap<String, String>,
    /// Each connection that a proxy allowed, by tag.
    pub(super) connections: Vec<(u64, String)>,
    /// The tags whose turn reported its usage.
    pub(super) charged_tags: BTreeSet<u64>,
    /// The running total of each session, in millionths of a dollar.
    cost_totals: BTreeMap<String, u64>,
    /// The prompts that the gateway wrote, for a pull request's watch or for a review.
    pub(super) automatic_prompts: Vec<String>,
    /// Every turn fails at its first step.
    pub(super) is_limited: bool,
    session_count: u64,
}

pub(super) struct Agent {
    log: Arc<Mutex<AgentLog>>,
    session: String,
    model: String,
    turn: Option<Turn>,
    pub(super) stdout: Vec<u8>,
    pub(super) crashed: bool,
}

struct Turn {
    /// Taken when the turn has been answered.
    request: Option<Value>,
    tag: u64,
    steps: VecDeque<String>,
    awaits_approval: bool,
    request_count: u64,
    /// The connection that waits at the proxy.
    connection: Option<Endpoint>,
}

impl Turn {
    fn is_blocked(&self) -> bool {
        self.awaits_approval || self.connection.is_some()
    }
}

impl Agent {
    pub(super) fn new(log: Arc<Mutex<AgentLog>>) -> Self {
        Self { log, session: String::new(), model: MODELS[0].into(), turn: None, stdout: Vec::new(), crashed: false }
    }

    /// Returns `None` if no step is ready to run.
    pub(super) fn get_max_step_delay_ms(&self) -> Option<u64> {
        let turn = self.turn.as_ref().filter(|turn| !turn.is_blocked() && !turn.steps.is_empty())?;
        Some(if turn.request.is_none() { 120 } else { 900 })
    }

    pub(super) fn list_waiting_hosts(&self) -> Vec<Endpoint> {
        self.turn.iter().flat_map(|turn| turn.connection.clone()).collect()
    }

    /// Completes the waiting connection, unless `policy` has it wait on.
    pub(super) fn apply_proxy_policy(&mut self, policy: &ProxyPolicy) {
        let Some(turn) = &mut self.turn else { return };
        let decided = turn.connection.take_if(|endpoint| policy.decide(endpoint) != Decision::Ask);
        if let Some(endpoint) = decided.filter(|endpoint| policy.decide(endpoint) == Decision::Allow) {
            self.log.lock().unwrap().connections.push((turn.tag, endpoint.to_string()));
        }
    }

    pub(super) fn receive(&mut self, line: &[u8]) {
        let frame: Value = serde_json::from_slice(line).unwrap();
        let (id, params) = (&frame["id"], &frame["params"]);
        match frame["method"].as_str() {
            Some("initialize") => {
                self.send_result(id, json!({ "protocolVersion": 1, "agentCapabilities": { "loadSession": true } }))
            }
            Some("session/new") => {
                self.log.lock().unwrap().session_count += 1;
                self.session = format!("s{}", self.log.lock().unwrap().session_count);
                self.send_result(id, json!({ "sessionId": self.session, "configOptions": self.build_options() }));
            }
            Some("session/load") => {
                self.session = params["sessionId"].as_str().unwrap().into();
                let history = self.log.lock().unwrap().histories.get(&self.session).cloned();
                match history {
                    Some(text) => {
                        self.send_text(&text);
                        self.send_result(id, json!({ "configOptions": self.build_options() }));
                    }
                    None => self.send_frame(json!({ "id": id, "error": { "code": -32002, "message": "not found" } })),
                }
            }
            Some("session/set_config_option") if params["value"] == REJECTED_MODEL => {
                self.send_frame(json!({ "id": id, "error": { "code": -32602, "message": "no such model" } }))
            }
            Some("session/set_config_option") => {
                self.model = params["value"].as_str().unwrap().into();
                self.send_result(id, json!({ "configOptions": self.build_options() }));
            }
            Some("session/prompt") => {
                let text = params["prompt"][0]["text"].as_str().unwrap();
                let (handoff, text) = text.rsplit_once(REQUEST_HEADING).unwrap_or(("", text));
                let script = self.script_automatic_prompt(text);
                let text = script.as_deref().unwrap_or(text);
                let (text, context) = text.split_once("\n\n").unwrap_or((text, ""));
                let mut words = text.split(' ');
                let tag = words.next().unwrap()[1..].parse().unwrap();
                self.log.lock().unwrap().prompts.push((tag, self.session.clone()));
                self.log.lock().unwrap().handoffs.insert(tag, handoff.into());
                self.log.lock().unwrap().prompt_contexts.insert(tag, context.into());
                self.log.lock().unwrap().received_prompts.insert(tag, (text.into(), self.model.clone()));
                self.log.lock().unwrap().histories.entry(self.session.clone()).or_default();
                self.turn = Some(Turn {
                    request: Some(id.clone()),
                    tag,
                    steps: words.map(Into::into).collect(),
                    awaits_approval: false,
                    request_count: 0,
                    connection: None,
                });
            }
            Some("session/cancel") => {
                let cancelled_turn =
                    self.turn.take_if(|turn| turn.request.is_some() && !turn.steps.contains(&"deaf".into()));
                if let Some(Turn { request: Some(id), tag, .. }) = cancelled_turn {
                    self.end_turn(&id, tag);
                }
            }
            _ => {
                let choice = frame["result"]["outcome"]["optionId"].as_str().unwrap_or("none").to_owned();
                self.log.lock().unwrap().approval_responses.entry(id.as_u64().unwrap()).or_default().push(choice);
                if let Some(turn) =
                    self.turn.as_mut().filter(|turn| *id == turn.tag * REQUESTS_PER_TAG + turn.request_count)
                {
                    turn.awaits_approval = false;
                }
            }
        }
    }

    pub(super) fn run_step(&mut self) {
        let Some(turn) = self.turn.as_mut().filter(|turn| !turn.is_blocked()) else { return };
        let tag = turn.tag;
        let is_rejected = self.log.lock().unwrap().is_limited && turn.request.is_some();
        match turn.steps.pop_front().as_deref() {
            Some(step) if is_rejected || step == LIMIT_STEP => {
                self.log.lock().unwrap().is_limited = true;
                let id = self.turn.take().and_then(|turn| turn.request);
                let error = json!({ "code": -32003, "message": "Quota exceeded. Try again in 20 seconds." });
                self.send_frame(json!({ "id": id, "error": error }));
            }
            Some(step @ ("say" | "flood")) => {
                let mut log = self.log.lock().unwrap();
                let count = log.token_counts.entry(tag).or_default();
                let first = *count;
                *count += if step == "flood" { FLOOD_TOKENS } else { 1 };
                let text: String = (first..*count).map(|number| format!("[{tag}.{number}]{PADDING}")).collect();
                log.histories.insert(self.session.clone(), text.clone());
                drop(log);
                self.send_text(&text);
            }
            Some("tool") => {
                turn.steps.push_front("fail-tool".into());
                self.update(json!({ "sessionUpdate": "tool_call", "toolCallId": tag.to_string(), "title": "Read" }));
                self.send_tool_output(tag, "in_progress", TOOL_OUTPUT[0]);
            }
            Some("fail-tool") => self.send_tool_output(tag, "failed", TOOL_OUTPUT[1]),
            Some("ask") => {
                turn.awaits_approval = true;
                turn.request_count += 1;
                let id = tag * REQUESTS_PER_TAG + turn.request_count;
                let options = json!([{ "optionId": "yes", "name": "Yes", "kind": "allow_once" }]);
                let params = json!({ "toolCall": { "toolCallId": "t", "title": "Edit" }, "options": options });
                self.send_frame(json!({ "id": id, "method": "session/request_permission", "params": params }));
            }
            Some("end") => {
                if let Some(id) = turn.request.take() {
                    self.end_turn(&id, tag);
                }
            }
            Some("fetch") => turn.connection = Endpoint::from_url(&format!("https://host{}.example", tag % 3)),
            Some("crash") => self.crashed = true,
            _ => {}
        }
    }

    /// Reports a running total of the cost and the tokens of one turn, as real agents do.
    fn end_turn(&mut self, request: &Value, tag: u64) {
        let mut log = self.log.lock().unwrap();
        log.charged_tags.insert(tag);
        let total = log.cost_totals.entry(self.session.clone()).or_default();
        *total += get_turn_tokens(tag) * MICROS_PER_TOKEN;
        let cost = json!({ "amount": *total as f64 / 1e6, "currency": "USD" });
        drop(log);
        self.update(json!({ "sessionUpdate": "usage_update", "used": 10, "size": 1000, "cost": cost }));
        self.send_result(
            request,
            json!({ "stopReason": "end_turn", "usage": { "totalTokens": get_turn_tokens(tag) } }),
        );
    }

    /// Returns a tag and steps for a prompt that the gateway wrote, or `None` for a user's.
    fn script_automatic_prompt(&self, text: &str) -> Option<String> {
        if text.starts_with("Continue the previous turn") {
            let tag = FIRST_CONTINUATION_TAG + self.log.lock().unwrap().prompts.len() as u64;
            return Some(format!("p{tag} say end"));
        }
        ["Pull request #", "Review the changes", "The agent sim reviewed"]
            .iter()
            .any(|prefix| text.starts_with(prefix))
            .then(|| {
                let mut log = self.log.lock().unwrap();
                log.automatic_prompts.push(text.into());
                format!("p{} say tool say end", log.automatic_prompts.len())
            })
    }

    fn build_options(&self) -> Value {
        let options = MODELS.map(|model| json!({ "value": model, "name": model }));
        json!([{ "id": "model", "name": "Model", "category": "model", "type": "select", "currentValue": self.model, "options": options }])
    }

    fn send_tool_output(&mut self, tag: u64, status: &str, chunk: &str) {
        let (id, meta) = (tag.to_string(), json!({ "terminal_output_delta": { "data": chunk } }));
        self.update(json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "_meta": meta }));
    }

    fn send_text(&mut self, text: &str) {
        self.update(json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }));
    }

    fn update(&mut self, update: Value) {
        self.send_frame(
            json!({ "method": "session/update", "params": { "sessionId": self.session, "update": update } }),
        );
    }

    fn send_result(&mut self, id: &Value, result: Value) {
        self.send_frame(json!({ "id": id, "result": result }));
    }

    fn send_frame(&mut self, frame: Value) {
        self.stdout.extend(format!("{frame}\n").bytes());
    }
}
