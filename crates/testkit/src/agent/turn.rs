//! Session state shared between the thread that reads stdin and the threads that run turns.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use serde_json::{Value, json};

use super::history::History;
use super::wire;

/// Each config option's id, category and values. The first value is the default.
pub(super) const OPTIONS: [(&str, &str, [&str; 2]); 3] = [
    ("model", "model", ["small", "large"]),
    ("effort", "thought_level", ["low", "high"]),
    ("sandbox", "other", ["on", "off"]),
];

pub(super) struct Session {
    pub(super) history: History,
    pub(super) cwd: PathBuf,
    pub(super) mcp_servers: Vec<Value>,
    state: Mutex<VolatileState>,
}

/// State that is lost when the process exits, as in some real agents.
pub(super) struct VolatileState {
    pub(super) mode: String,
    pub(super) options: BTreeMap<&'static str, &'static str>,
    pub(super) turn: Option<Arc<Turn>>,
}

impl Session {
    pub(super) fn new(history: History, cwd: PathBuf, mcp_servers: Vec<Value>) -> Self {
        let options = OPTIONS.iter().map(|(id, _, [default, _])| (*id, *default)).collect();
        Self {
            history,
            cwd,
            mcp_servers,
            state: Mutex::new(VolatileState { mode: "default".into(), options, turn: None }),
        }
    }

    pub(super) fn lock_state(&self) -> MutexGuard<'_, VolatileState> {
        self.state.lock().expect("no panic happens under this lock")
    }

    pub(super) fn running_turn(&self) -> Option<Arc<Turn>> {
        self.lock_state().turn.clone().filter(|turn| !turn.has_responded.load(SeqCst))
    }
}

pub(super) struct Turn {
    request_id: Value,
    cancelled: AtomicBool,
    has_responded: AtomicBool,
    token_count: OnceLock<usize>,
}

impl Turn {
    pub(super) fn new(request_id: Value) -> Self {
        Self {
            request_id,
            cancelled: AtomicBool::new(false),
            has_responded: AtomicBool::new(false),
            token_count: OnceLock::new(),
        }
    }

    pub(super) fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    /// Only the first count is reported.
    pub(super) fn set_token_count(&self, token_count: usize) {
        self.token_count.get_or_init(|| token_count);
    }

    /// Only the first response to a prompt is sent.
    pub(super) fn end(&self, reason: &str) {
        if !self.has_responded.swap(true, SeqCst) {
            let mut result = json!({ "stopReason": reason });
            if let Some(token_count) = self.token_count.get() {
                result["usage"] = json!({ "totalTokens": token_count });
            }
            wire::respond(&self.request_id, result);
        }
    }

    pub(super) fn fail(&self, message: &str) {
        if !self.has_responded.swap(true, SeqCst) {
            wire::respond_error(&self.request_id, -32603, message);
        }
    }
}

/// Requests sent by the agent that await a response.
#[derive(Default)]
pub(super) struct PendingRequests {
    next_id: AtomicU64,
    senders: Mutex<BTreeMap<String, Sender<Value>>>,
}

impl PendingRequests {
    pub(super) fn send(&self, id: Option<Value>, method: &str, params: Value) -> Receiver<Value> {
        let (id, receiver) = self.register(id);
        wire::send(json!({ "id": id, "method": method, "params": params }));
        receiver
    }

    /// Returns the id for a request that is about to be sent, and the receiver for its response.
    pub(super) fn register(&self, id: Option<Value>) -> (Value, Receiver<Value>) {
        let id = id.unwrap_or_else(|| self.next_id.fetch_add(1, SeqCst).into());
        let (sender, receiver) = mpsc::channel();
        self.lock_senders().insert(id.to_string(), sender);
        (id, receiver)
    }

    pub(super) fn handle_response(&self, response: Value) {
        if let Some(sender) = self.lock_senders().remove(&response["id"].to_string()) {
            // A cancelled turn has dropped its receiver.
            sender.send(response).ok();
        }
    }

    fn lock_senders(&self) -> MutexGuard<'_, BTreeMap<String, Sender<Value>>> {
        self.senders.lock().expect("no panic happens under this lock")
    }
}
