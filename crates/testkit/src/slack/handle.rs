//! Starts the simulator and gives access to its state.

use std::sync::{Arc, Mutex, MutexGuard};

use super::net::{SharedState, routes};
use super::state::SimState;
use crate::test_server::TestServer;

/// A running simulator. It stops when dropped.
pub struct Slack {
    state: SharedState,
    _server: TestServer,
}

impl Slack {
    pub fn start() -> Self {
        let state = SharedState(Arc::new(Mutex::new(SimState::new(String::new()))));
        let server = TestServer::start(|base_url| {
            state.lock().base_url = base_url.into();
            routes(state.clone())
        });
        Self { state, _server: server }
    }

    /// The value for `channels.slack.apiBase`.
    pub fn api_base(&self) -> String {
        self.lock_state().base_url.clone()
    }

    /// The simulator handles no request while the guard is held.
    pub fn lock_state(&self) -> MutexGuard<'_, SimState> {
        self.state.lock()
    }
}
