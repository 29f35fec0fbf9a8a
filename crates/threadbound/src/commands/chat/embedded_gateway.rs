//! Ensures that a chat has a gateway: the running one, or else an embedded one that connects to no platform.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use threadbound_gateway::Gateway;
use threadbound_gateway::core::config::Engine;
use threadbound_gateway::core::error::{Code, UserError};
use tokio::time::{Instant, sleep};

use crate::client::Client;
use crate::commands::serve::handover::HandoverListener;
use crate::commands::serve::launch;
use crate::config::{self, Settings};

/// How long a restarting gateway has to reacquire its store.
const RESTART_GRACE_PERIOD: Duration = Duration::from_secs(3);
/// How long another gateway may hold the store without serving, as it does while it starts or stops.
const LOCK_TIMEOUT: Duration = Duration::from_secs(15);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

pub(super) struct EmbeddedGateway<'a> {
    /// An invalid config matters only when the chat has to start a gateway.
    settings: Result<Settings, UserError>,
    client: &'a Client,
    running: Option<(Gateway, HandoverListener)>,
    /// Mirrors `running.is_some()` for the REPL, which runs while `supervise` borrows `self`.
    is_embedded: &'a AtomicBool,
}

impl<'a> EmbeddedGateway<'a> {
    pub(super) async fn find_or_start(
        settings: Result<Settings, UserError>,
        client: &'a Client,
        is_embedded: &'a AtomicBool,
    ) -> Result<Self, UserError> {
        let mut embedded_gateway = Self { settings, client, running: None, is_embedded };
        embedded_gateway.ensure_gateway(Duration::ZERO).await?;
        Ok(embedded_gateway)
    }

    /// Starts an embedded gateway whenever the external one disappears, and hands over when `serve` requests the store.
    /// Resolves only when the chat cannot continue.
    pub(super) async fn supervise(&mut self) -> UserError {
        loop {
            match &self.running {
                None => self.client.wait_for_gateway_loss().await,
                Some((gateway, handover_listener)) => tokio::select! {
                    result = gateway.stopped() => match result {
                        Ok(()) => break,
                        Err(_) => drop(self.replace_running(None)),
                    },
                    _connection = handover_listener.accept_request() => self.detach().await,
                },
            }
            if let Err(error) = self.ensure_gateway(RESTART_GRACE_PERIOD).await {
                return error;
            }
        }
        self.replace_running(None);
        let fix = "Resume with `threadbound chat --session SESSION`.";
        UserError::new(Code::GatewayUnavailable, "The gateway was stopped, and has terminated every agent.", fix)
    }

    pub(super) async fn detach(&mut self) {
        if let Some((gateway, _)) = self.replace_running(None) {
            gateway.detach().await;
        }
    }

    fn replace_running(&mut self, running: Option<(Gateway, HandoverListener)>) -> Option<(Gateway, HandoverListener)> {
        self.is_embedded.store(running.is_some(), Ordering::Relaxed);
        std::mem::replace(&mut self.running, running)
    }

    async fn ensure_gateway(&mut self, grace_period: Duration) -> Result<(), UserError> {
        let start_at = Instant::now() + grace_period;
        while !self.client.is_gateway_listening().await {
            if Instant::now() >= start_at {
                let mut settings = self.settings.clone()?;
                settings.config.gateway.listen = None;
                if settings.config.acp.control_plane.store == Engine::Postgres {
                    let cause = "No gateway is running, and `chat` cannot start one on a PostgreSQL store.";
                    return Err(UserError::new(Code::GatewayUnavailable, cause, "Run `threadbound serve` first."));
                }
                match launch::create_gateway_builder(&settings)?.start().await {
                    Ok(gateway) => {
                        config::record_store_path(&settings);
                        self.replace_running(Some((gateway, HandoverListener::new(&settings.store_path))));
                        break;
                    }
                    Err(error) if error.code == Code::GatewayUnavailable && start_at.elapsed() < LOCK_TIMEOUT => {}
                    Err(error) => return Err(error),
                }
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(())
    }
}
