//! Starts the simulator, inspects its state and waits for conditions on it.

use std::sync::{Arc, Mutex};

use super::net::{ReservedPort, Server};
use super::shared_state::SharedState;
use super::simulation::state::SimState;
use super::simulation::traffic::Traffic;
use crate::wait::{WAIT_TIMEOUT, WaitResult};

/// A running simulator. It stops when dropped.
pub struct Discord {
    pub(super) shared: Arc<SharedState>,
    port: ReservedPort,
    server: Mutex<Option<Server>>,
}

impl Discord {
    pub fn start() -> Self {
        let port = ReservedPort::reserve();
        let shared = Arc::new(SharedState::new(SimState::new(format!("http://{}", port.address()))));
        let discord = Self { shared, port, server: Mutex::default() };
        discord.start_listening();
        discord
    }

    /// The value for `channels.discord.apiBase`.
    pub fn api_base(&self) -> String {
        self.inspect(|state| state.base_url.clone())
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&SimState) -> T) -> T {
        look(&self.shared.lock())
    }

    pub fn record_traffic(&self) {
        self.shared.update(|state| state.sockets.traffic = Some(Traffic::default()));
    }

    /// Returns the traffic since [`Self::record_traffic`].
    pub fn get_traffic(&self) -> Traffic {
        self.inspect(|state| state.sockets.traffic.clone().expect("traffic is recorded"))
    }

    /// Waits until `condition` returns `true` or `Some`. On timeout, panics with the transcript.
    #[track_caller]
    pub fn wait_until<F: WaitResult>(&self, mut condition: impl FnMut(&SimState) -> F) -> F::Value {
        match self.shared.wait_until(WAIT_TIMEOUT, |state| condition(state).into_option()) {
            Some(value) => value,
            None => panic!("Discord did not get there in {WAIT_TIMEOUT:?}:\n{}", self.inspect(SimState::to_string)),
        }
    }

    /// Drops every connection and refuses new ones. Users can still post, and sessions can be resumed later.
    pub fn stop_listening(&self) {
        if let Some(server) = self.server.lock().expect("no panic happens under this lock").take() {
            server.stop();
        }
        self.drop_sockets();
    }

    pub fn start_listening(&self) {
        let mut server = self.server.lock().expect("no panic happens under this lock");
        server.get_or_insert_with(|| Server::start(&self.port, self.shared.clone()));
    }

    /// Drops the Gateway sockets without a close frame.
    pub fn drop_sockets(&self) {
        self.shared.update(|state| {
            state.sockets.open_socket_ids().into_iter().for_each(|socket| state.sockets.disconnect(socket))
        });
    }
}

impl Drop for Discord {
    fn drop(&mut self) {
        self.stop_listening();
    }
}
