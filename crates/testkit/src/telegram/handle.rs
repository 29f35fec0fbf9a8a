//! A running simulator.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::fault_rule::FaultRule;
use super::http::routes;
use super::shared_state::SharedState;
use super::state::SimState;
use crate::test_server::TestServer;

/// It stops when dropped.
pub struct Telegram {
    state: SharedState,
    server: TestServer,
}

impl Telegram {
    pub fn start() -> Self {
        let state = SharedState(Arc::new((Mutex::new(SimState::new()), Notify::new())));
        Self { server: TestServer::start(|_| routes(state.clone())), state }
    }

    pub fn api_base(&self) -> String {
        self.server.base_url.clone()
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&SimState) -> T) -> T {
        look(&self.state.lock())
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut SimState) -> T) -> T {
        self.state.update(change)
    }

    pub fn inject_fault(&self, rule: FaultRule) {
        self.update(|state| state.fault_rules.push(rule));
    }
}
