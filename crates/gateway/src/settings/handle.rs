//! Shares the current [`Settings`] and the shutdown flag, and notifies subscribers when either changes.

use std::sync::{Arc, Mutex};

use threadbound_core::effects::Effects;
use threadbound_core::id::BackendId;
use threadbound_core::session::Context;
use threadbound_core::time::Timestamp;
use threadbound_core::view::Diagnostic;

use super::Settings;
use crate::common::notifier::{Notifier, Subscription};
use crate::common::tasks::lock;

#[derive(Clone)]
pub(crate) struct SettingsHandle {
    current: Arc<Mutex<RuntimeConfig>>,
    changes: Notifier,
    /// How the config file differs from the settings in effect.
    config_diagnostics: Arc<Mutex<Vec<Diagnostic>>>,
}

#[derive(Clone)]
pub(crate) struct RuntimeConfig {
    pub(crate) settings: Arc<Settings>,
    /// The gateway is stopping: no turn begins and no agent starts.
    pub(crate) halted: bool,
}

impl SettingsHandle {
    pub(crate) fn new(settings: Settings, halted: bool) -> Self {
        let current = RuntimeConfig { settings: Arc::new(settings), halted };
        Self {
            current: Arc::new(Mutex::new(current)),
            changes: Notifier::default(),
            config_diagnostics: Arc::default(),
        }
    }

    pub(crate) fn get(&self) -> Arc<Settings> {
        self.get_runtime_config().settings
    }

    pub(crate) fn get_runtime_config(&self) -> RuntimeConfig {
        lock(&self.current).clone()
    }

    pub(crate) fn subscribe(&self) -> Subscription {
        self.changes.subscribe()
    }

    pub(crate) fn replace(&self, mut settings: Settings) {
        settings.user_grants = self.get().user_grants.clone();
        lock(&self.current).settings = Arc::new(settings);
        self.changes.notify();
    }

    pub(crate) fn get_config_diagnostics(&self) -> Vec<Diagnostic> {
        lock(&self.config_diagnostics).clone()
    }

    pub(crate) fn set_config_diagnostics(&self, diagnostics: Vec<Diagnostic>) {
        *lock(&self.config_diagnostics) = diagnostics;
    }

    pub(crate) fn halt(&self) {
        lock(&self.current).halted = true;
        self.changes.notify();
    }
}

impl RuntimeConfig {
    /// The environment in which a session of `backend` makes a decision.
    pub(crate) fn build_context<'a>(
        &'a self,
        now: Timestamp,
        backend: &BackendId,
        effects: &'a mut Effects,
    ) -> Context<'a> {
        Context {
            now,
            config: self.settings.acp_for(backend),
            accounts: &self.settings.accounts,
            redactor: &self.settings.redactor,
            is_stopping: self.halted,
            effects,
        }
    }
}
