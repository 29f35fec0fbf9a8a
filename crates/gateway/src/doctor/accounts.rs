//! Checks each account: its allowlist, its token and permissions on the platform, and its connection.

use std::time::Duration;

use futures_util::future::join_all;
use threadbound_channels::Channel;
use threadbound_core::chat::conversation::Health;
use threadbound_core::id::AccountId;
use threadbound_core::time::format_duration;
use threadbound_core::view::Diagnostic;
use tokio::time::timeout;

use super::context::CheckContext;

const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) async fn check_accounts(context: &CheckContext<'_>) -> Vec<Diagnostic> {
    let checks = context.channels.iter().map(|(id, channel)| check_account(context, id, &**channel));
    let mut diagnostics = join_all(checks).await.concat();
    if context.settings.accounts.is_empty() && context.channels.is_empty() {
        let text = "No chat platform is configured, so only the command line and the API can start sessions.";
        diagnostics.push(Diagnostic::warning("platforms", text, "Run `threadbound init` to add one."));
    }
    // Only a running gateway has connection states.
    let added =
        context.settings.accounts.keys().filter(|id| context.healths.is_some() && !context.channels.contains_key(*id));
    diagnostics.extend(added.map(build_restart_diagnostic));
    diagnostics
}

/// For an account that is in the config, but not among the running gateway's connections.
pub fn build_restart_diagnostic(account: &AccountId) -> Diagnostic {
    let text = "The account was added after the gateway started, and is not connected.";
    Diagnostic::error(account, text, "Restart the gateway. Running turns survive a restart.")
}

async fn check_account(context: &CheckContext<'_>, id: &AccountId, channel: &dyn Channel) -> Vec<Diagnostic> {
    let account = context.settings.account(id);
    let network_fix = format!("Check the network, any proxy and `{}`.", account.format_key("apiBase"));
    let mut diagnostics = timeout(CHECK_TIMEOUT, channel.run_diagnostics()).await.unwrap_or_else(|_| {
        vec![Diagnostic::error(
            id,
            format!("The platform did not respond within {}.", format_duration(CHECK_TIMEOUT)),
            &network_fix,
        )]
    });
    if account.has_empty_allowlist() {
        let fix = format!("Add your user id to `{}`.", account.format_key("allowFrom"));
        diagnostics.push(Diagnostic::error(id, "The allowlist is empty, so no user may use this bot.", fix));
    }
    diagnostics.extend(context.healths.as_ref().and_then(|healths| healths.get(id)).map(|health| match health {
        Health::Connected => Diagnostic::ok(id, "It is connected."),
        Health::Standby(node) => Diagnostic::ok(id, format!("Node `{node}` is connected to it.")),
        Health::Connecting => {
            Diagnostic::warning(id, "It is still connecting.", format!("If this persists: {network_fix}"))
        }
        Health::Degraded(reason) => {
            Diagnostic::warning(id, format!("It is degraded, and retrying. {reason}"), &network_fix)
        }
        Health::Failed(reason) => Diagnostic::error(
            id,
            format!("The connection failed permanently. {reason}"),
            "Fix the cause, and restart the gateway. A restart interrupts no turn.",
        ),
    }));
    diagnostics
}
