//! Authorization and feature switches. Anyone who can prompt an agent can run code on the host.

use crate::access::allowlist::{is_conversation_allowed, is_user_listed};
use crate::access::principal::Principal;
use crate::chat::conversation::{Conversation, Sender};
use crate::config::{Account, Acp};
use crate::error::{Code, UserError};
use crate::id::SessionKey;

/// The only access check, for messages, commands, buttons and backfill. An empty allowlist authorizes nobody.
pub fn authorize(account: &Account, sender: &Sender, conversation: &Conversation) -> Option<Principal> {
    let is_listed_admin = account.admins.contains(&sender.id);
    let is_listed = account.allow_from.contains(&sender.id);
    let is_user_allowed = is_user_listed(account, sender.id.as_str())
        || sender.roles.iter().any(|role| account.allow_roles.contains(role));
    (is_user_allowed && is_conversation_allowed(account, conversation) && !sender.is_bot).then(|| Principal {
        identity: Some((account.id.clone(), sender.id.clone())),
        name: sender.name.clone(),
        admin: is_listed_admin || (is_listed && account.admins.is_empty()),
    })
}

/// For a session that the API starts in `conversation`, where no sender is checked.
pub fn check_channel_allowed(account: &Account, conversation: &Conversation) -> Result<(), UserError> {
    if is_conversation_allowed(account, conversation) {
        return Ok(());
    }
    let cause = "That channel is not allowed, so no user could write to the session.";
    let fix = format!("Add the channel to `{}`.", account.format_key("allowChannels"));
    Err(UserError::new(Code::PolicyRejected, cause, fix))
}

/// The private reply to an unauthorized user's interaction. Their typed messages get no reply.
pub fn unauthorized_error(account: &Account) -> UserError {
    let fix = format!(
        "The operator controls access with `{}`, `allowRoles` and `allowChannels`.",
        account.format_key("allowFrom")
    );
    UserError::new(Code::PolicyRejected, "You are not allowed to use this bot here.", fix)
}

pub fn other_account_error() -> UserError {
    UserError::new(Code::SessionBusy, "Another bot has a session in this thread.", "Use that bot, or another thread.")
}

pub fn no_bound_session_error() -> UserError {
    let fix = "Send the command in a session's thread, or name a session from `/acp sessions`.";
    UserError::new(Code::SessionNotFound, "This conversation is not bound to a session.", fix)
}

pub fn not_owner_error(resource: &str) -> UserError {
    UserError::new(
        Code::PolicyRejected,
        format!("That {resource} belongs to another user."),
        "Ask its owner or an admin.",
    )
}

pub(crate) fn session_closed_error(session: &SessionKey) -> UserError {
    UserError::new(
        Code::SessionNotFound,
        format!("Session `{session}` is closed."),
        "Bring it back with `/acp reopen`, or start another with `/acp spawn`.",
    )
}

pub(crate) fn session_busy_error(session: &SessionKey, operation: &str) -> UserError {
    let cause = format!("{operation} is not possible while session `{session}` has a running or queued turn.");
    UserError::new(Code::SessionBusy, cause, "Wait for the turn to finish, or run `/acp cancel` first.")
}

/// An operation that the config can disable. Reading, cancelling and closing are never disabled.
#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    Spawn,
    Bind(&'a Account),
    Dispatch,
}

/// Checks the feature switches, most specific first. The error names the config key that applied.
pub fn check_enabled(acp: &Acp, operation: Operation<'_>) -> Result<(), UserError> {
    let disabled_error = |code, feature: &str, key: &str| {
        Err(UserError::new(code, format!("{feature} is disabled."), format!("The operator can set `{key}` to true.")))
    };
    match operation {
        Operation::Bind(account) if !account.binds_threads => disabled_error(
            Code::PolicyRejected,
            "Binding threads",
            &account.format_key("threadBindings.spawnAcpSessions"),
        ),
        _ if !acp.enabled => disabled_error(Code::PolicyRejected, "Running agents", "acp.enabled"),
        Operation::Dispatch if !acp.dispatch.enabled => {
            disabled_error(Code::DispatchDisabled, "Passing messages to agents", "acp.dispatch.enabled")
        }
        Operation::Spawn | Operation::Bind(..) | Operation::Dispatch => Ok(()),
    }
}
