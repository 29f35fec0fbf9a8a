//! Diagnostic checks for a running or stopped gateway. Only [`repair`], [`discard_parked`] and the live check change
//! anything.

mod accounts;
mod agents;
mod config;
mod context;
mod forges;
mod handshake;
mod live;
mod sandbox;
mod store;
mod systemd;

use std::collections::BTreeMap;
use std::sync::Arc;

use derive_new::new;
use threadbound_channels::Channel;
use threadbound_core::error::UserError;
use threadbound_core::id::AccountId;
use threadbound_core::view::Diagnostic;
use threadbound_runtime::Registry;
use threadbound_store::{Location, Store};

use crate::common::accounts::Accounts;
use crate::common::panic_flag::PanicFlag;
use crate::doctor::context::CheckContext;
use crate::fleet::FleetHandle;
use crate::settings::Settings;
use crate::settings::handle::SettingsHandle;

pub use self::accounts::build_restart_diagnostic;
pub use self::context::build_diagnostic;
pub use self::store::{check_large_store, discard_parked, repair};

/// Checks the running gateway.
#[derive(new)]
pub(crate) struct Doctor {
    store: Store,
    settings: SettingsHandle,
    backends: Registry,
    accounts: Accounts,
    fleet: FleetHandle,
    panic_flag: PanicFlag,
}

impl Doctor {
    /// Uses the gateway's own adapters, which have its tokens and encryption keys.
    pub(crate) async fn run_live_checks(&self, conversation: &str) -> Result<Vec<Diagnostic>, UserError> {
        live::run_live_checks(&self.settings.get(), self.accounts.channels(), conversation, true).await
    }

    /// What `/acp doctor` shows.
    pub(crate) async fn run_checks(&self) -> Vec<Diagnostic> {
        let (settings, healths) = (self.settings.get(), Some(self.accounts.get_healths()));
        let (channels, node) = (self.accounts.channels(), self.fleet.get_local_node());
        let context = CheckContext { settings: &settings, registry: &self.backends, channels, healths, node };
        // A second connection to files that were replaced would report on another store.
        let failure = store::find_failure(&self.store).await;
        let mut diagnostics = context.run_checks(self.store.location().filter(|_| failure.is_none())).await;
        diagnostics.extend(context.redact_diagnostics(Vec::from_iter(failure)));
        diagnostics.extend(context.redact_diagnostics(self.settings.get_config_diagnostics()));
        diagnostics.extend(systemd::check_kill_mode().await);
        diagnostics
            .extend(self.panic_flag.get_error().map(|error| Diagnostic::error("gateway", error.cause, error.fix)));
        diagnostics
    }
}

/// Checks the gateway that these arguments would start. The channels are not connected.
pub async fn check_stopped_gateway(
    settings: &Settings,
    channels: &BTreeMap<AccountId, Arc<dyn Channel>>,
    store: Option<&Location>,
) -> Vec<Diagnostic> {
    CheckContext { settings, registry: &Registry::default(), channels, healths: None, node: None }
        .run_checks(store)
        .await
}

/// Makes each platform call that sessions depend on in `conversation`, which has the form `ACCOUNT:CHANNEL`, and deletes
/// what it posted. The channels must not listen, now or later.
pub async fn check_conversation(
    settings: &Settings,
    channels: &BTreeMap<AccountId, Arc<dyn Channel>>,
    conversation: &str,
) -> Result<Vec<Diagnostic>, UserError> {
    live::run_live_checks(settings, channels, conversation, false).await
}

/// Checks only the backend and the agents.
pub async fn check_configured_agents(settings: &Settings) -> Vec<Diagnostic> {
    let context = CheckContext {
        settings,
        registry: &Registry::default(),
        channels: &BTreeMap::new(),
        healths: None,
        node: None,
    };
    context.redact_diagnostics(agents::check_agents(&context).await)
}

impl CheckContext<'_> {
    async fn run_checks(&self, store: Option<&Location>) -> Vec<Diagnostic> {
        let (agents, store, accounts, forges) = tokio::join!(
            agents::check_agents(self),
            store::check_store(self, store),
            accounts::check_accounts(self),
            forges::check_forges(self.settings)
        );
        self.redact_diagnostics([config::check_config(self), agents, store, accounts, forges].concat())
    }

    fn redact_diagnostics(&self, diagnostics: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let redact = |text: &str| self.settings.redactor.redact(text).into_owned();
        let redact_diagnostic = |diagnostic: Diagnostic| Diagnostic {
            text: redact(&diagnostic.text),
            fix: diagnostic.fix.as_deref().map(redact),
            ..diagnostic
        };
        diagnostics.into_iter().map(redact_diagnostic).collect()
    }
}
