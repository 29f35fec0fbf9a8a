//! The doctor's checks for Slack. An app cannot query its own event subscriptions or commands, so those are not
//! checked.

use serde_json::{Value, json};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::text::escape_markdown;
use threadbound_core::view::Diagnostic;

use super::bot::Bot;
use super::client::{Api, REQUEST_TIMEOUT};
use super::wire::Identity;

const REQUIRED_SCOPES: [&str; 15] = [
    "channels:history",
    "channels:read",
    "chat:write",
    "commands",
    "files:read",
    "files:write",
    "groups:history",
    "groups:read",
    "im:history",
    "im:read",
    "mpim:history",
    "mpim:read",
    "reactions:write",
    "usergroups:read",
    "users:read",
];

pub(super) async fn run_diagnostics(bot: &Bot) -> Vec<Diagnostic> {
    let account = bot.account();
    let subject = account.id.as_str();
    // Requesting a URL opens no socket, so it takes no events from a running gateway.
    let socket = match bot.app.call::<Value>("apps.connections.open", json!({})).await {
        Ok(_) => Diagnostic::ok(subject, "The app-level token can open a socket."),
        Err(failure) => failure_to_diagnostic(subject, &bot.app, "The app-level token", failure.error),
    };
    let (scopes, identity) = match bot.api.call_raw("auth.test", &json!({})).await {
        Ok(response) => response,
        Err(failure) => return vec![failure_to_diagnostic(subject, &bot.api, "The bot token", failure.error), socket],
    };
    let account_label =
        serde_json::from_value(identity).map(|identity: Identity| format!("{} in {}", identity.user, identity.team));
    let mut diagnostics = vec![
        Diagnostic::ok(subject, format!("Signed in as {}.", escape_markdown(&account_label.unwrap_or_default()))),
        socket,
    ];

    let is_missing = |scope: &&str| {
        scopes.as_ref().is_some_and(|granted| !granted.split(',').any(|granted_scope| granted_scope.trim() == *scope))
    };
    let is_needed = |scope: &&str| *scope != "usergroups:read" || !account.allow_roles.is_empty();
    let missing: Vec<_> = REQUIRED_SCOPES.into_iter().filter(is_needed).filter(is_missing).collect();
    if !missing.is_empty() {
        let text = format!("The app lacks these scopes: `{}`.", missing.join("`, `"));
        diagnostics.push(Diagnostic::error(
            subject,
            text,
            "Add them under OAuth & Permissions, and reinstall the app.",
        ));
    }
    diagnostics.extend(check_membership(bot).await);
    for group in &account.allow_roles {
        if let Err(error) = bot.fetch_group_members(group, REQUEST_TIMEOUT).await {
            let fix = format!("`{}` must list user group ids, which start with `S`.", account.format_key("allowRoles"));
            diagnostics.push(Diagnostic::error(
                subject,
                format!("The user group `{group}` cannot be read: {error}"),
                fix,
            ));
        }
    }
    diagnostics
}

async fn check_membership(bot: &Bot) -> Vec<Diagnostic> {
    let account = bot.account();
    let (subject, invite) = (account.id.as_str(), "Add the bot with `/invite` in the channel.");
    let joined = match bot.list_conversations().await {
        Ok(joined) => joined,
        Err(error) => return vec![failure_to_diagnostic(subject, &bot.api, "The bot's channels", error)],
    };
    let allowed = account.allow_channels.iter().filter_map(|id| id.as_str().split(':').next());
    let not_joined = allowed.filter(|channel| !joined.iter().any(|joined_id| joined_id == channel)).map(|channel| {
        Diagnostic::warning(
            subject,
            format!("The bot is not in `{channel}`, which is listed in `{}`.", account.format_key("allowChannels")),
            invite,
        )
    });
    let count = match joined.iter().filter(|id| !id.starts_with('D')).count() {
        0 => Diagnostic::warning(subject, "The bot is in no channel, so it receives only direct messages.", invite),
        1 => Diagnostic::ok(subject, "The bot is in 1 channel."),
        count => Diagnostic::ok(subject, format!("The bot is in {count} channels.")),
    };
    [count].into_iter().chain(not_joined).collect()
}

fn failure_to_diagnostic(subject: &str, api: &Api, checked_item: &str, error: SendError) -> Diagnostic {
    api.token_status.to_diagnostic(subject).unwrap_or_else(|| match error {
        SendError::Rejected(reason) => Diagnostic::error(
            subject,
            format!("{checked_item} cannot be used. {reason}"),
            "Compare the app's settings with its manifest.",
        ),
        error => Diagnostic::warning(
            subject,
            format!("{checked_item} could not be checked ({error})."),
            "Run the doctor again.",
        ),
    })
}
