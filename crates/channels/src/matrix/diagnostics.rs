//! The doctor's checks for Matrix: whether the account's config is valid, and whether the bot can work in its rooms.

use serde::Deserialize;
use serde_json::Value;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::config::Account;
use threadbound_core::text::format_inline_code;
use threadbound_core::view::Diagnostic;

use super::bot::{Bot, Identity};
use super::client::{fetch, fetch_optional};
use super::crypto::fetch_published_keys;
use super::error::{Cause, Failure, TOKEN_REJECTED};
use super::wire::{ENCRYPTED, MESSAGE};

const MAX_ROOMS_CHECKED: usize = 25;
/// Downloads use the media endpoint that this version introduced.
const MIN_MINOR_VERSION: u32 = 11;

#[derive(Deserialize)]
struct Versions {
    versions: Vec<String>,
}

pub(super) async fn run_diagnostics(bot: &Bot) -> Vec<Diagnostic> {
    let account = bot.account.borrow().clone();
    let mut diagnostics = check_config(&account);
    match check_homeserver(bot, &account, &mut diagnostics).await {
        Ok(()) => {}
        Err(Failure { cause: Cause::Unauthorized, .. }) => {
            diagnostics.push(Diagnostic::error(&account.id, TOKEN_REJECTED, bot.format_login_hint()));
        }
        Err(Failure { error, .. }) => {
            let fix = format!(
                "Check `{}`, which must be the client API's URL, and any proxy.",
                account.format_key("apiBase")
            );
            diagnostics.push(Diagnostic::error(
                &account.id,
                format!("A request to the homeserver failed ({error})."),
                fix,
            ));
        }
    }
    diagnostics
}

fn check_config(account: &Account) -> Vec<Diagnostic> {
    let warning = |text: String, fix: &str| Diagnostic::warning(&account.id, text, fix);
    let mut diagnostics = Vec::new();
    for (key, users) in [("allowFrom", &account.allow_from), ("admins", &account.admins)] {
        for user in users.iter().filter(|user| !(user.as_str().starts_with('@') && user.as_str().contains(':'))) {
            let text =
                format!("{} in `{}` is not a user id.", format_inline_code(user.as_str()), account.format_key(key));
            diagnostics.push(warning(text, "Use the full id, such as `@name:example.org`."));
        }
    }
    for room in account.allow_channels.iter().filter(|room| !room.as_str().starts_with('!')) {
        let text = format!(
            "{} in `{}` is not a room id.",
            format_inline_code(room.as_str()),
            account.format_key("allowChannels")
        );
        diagnostics.push(warning(text, "Use the id that begins with `!`, from the room's advanced settings."));
    }
    if !account.allow_roles.is_empty() {
        let text = format!("Matrix has no roles, so `{}` has no effect.", account.format_key("allowRoles"));
        diagnostics.push(warning(text, "List the users in `allowFrom`."));
    }
    diagnostics
}

async fn check_homeserver(bot: &Bot, account: &Account, diagnostics: &mut Vec<Diagnostic>) -> Result<(), Failure> {
    let warning = |text: String, fix: &str| Diagnostic::warning(&account.id, text, fix);
    let (bot_id, rooms) = (bot.get_user_id().await?, bot.fetch_joined_rooms().await?);
    diagnostics.push(Diagnostic::ok(
        &account.id,
        format!("Logged in as {}. Rooms joined: {}.", format_inline_code(bot_id), rooms.len()),
    ));
    if bot.is_allowlisted(bot_id) {
        let text = "The token belongs to a user on the allowlist, and the bot ignores its own messages.";
        diagnostics.push(warning(text.into(), "Create a separate account for the bot."));
    }
    let Versions { versions } = fetch(bot.api.get("client/versions", &[])).await?;
    if versions.iter().filter_map(|version| version.strip_prefix("v1.")?.parse().ok()).max() < Some(MIN_MINOR_VERSION) {
        let text = format!("The homeserver is older than Matrix 1.{MIN_MINOR_VERSION}, so file downloads may fail.");
        diagnostics.push(warning(text, "Upgrade the homeserver."));
    }
    diagnostics.push(check_encryption(bot, account).await?);
    if rooms.is_empty() {
        diagnostics.push(warning("The bot is in no room.".into(), "Invite it to one while the gateway runs."));
    }
    for room in rooms.iter().take(MAX_ROOMS_CHECKED) {
        let levels = fetch_optional(bot.api.get("client/v3/rooms/{}/state/m.room.power_levels/", &[room])).await?;
        let event_type = if bot.rooms.is_encrypted(&bot.api, room).await? { ENCRYPTED } else { MESSAGE };
        if levels.is_some_and(|levels| !may_write(&levels, bot_id, event_type)) {
            diagnostics.push(warning(
                format!("The bot lacks permission to write in room {}.", format_inline_code(room)),
                "Raise its power level there.",
            ));
        }
    }
    Ok(())
}

async fn check_encryption(bot: &Bot, account: &Account) -> Result<Diagnostic, Failure> {
    let unavailable = |fix: String| Diagnostic::warning(&account.id, "Encrypted rooms are unavailable.", fix);
    // Only a gateway's adapter has the keys to compare. Any other fails with a different cause.
    if let Err(Failure { cause: Cause::NoEncryption, error }) = bot.get_device().await {
        return Ok(unavailable(error.to_string()));
    }
    let Identity { user_id, device_id } = bot.get_identity().await?;
    let Some(device) = device_id else {
        return Ok(unavailable(format!("The access token has no device. {}", bot.format_login_hint())));
    };
    let published = match fetch_published_keys(&bot.api, user_id, device).await {
        Err(Failure { error: SendError::Rejected(reason), .. }) => return Ok(unavailable(reason)),
        result => result?,
    };
    let name = format_inline_code(device);
    let Some(fingerprint) = published.fingerprint else {
        return Ok(Diagnostic::ok(
            &account.id,
            format!("Device {name} gets its encryption keys when the gateway starts."),
        ));
    };
    let text = format!("Device {name} has the encryption key {}", format_inline_code(&fingerprint));
    Ok(if published.is_cross_signed {
        Diagnostic::ok(&account.id, format!("{text}, and is cross-signed."))
    } else {
        let text = format!("{text}, but is not cross-signed, so some clients send it no keys and hide its messages.");
        let command = format_inline_code(&format!("/verify {device} {fingerprint}"));
        Diagnostic::warning(&account.id, text, format!("Sign in to Element as the bot, and send {command}."))
    })
}

fn may_write(levels: &Value, user: &str, event_type: &str) -> bool {
    // Before room version 10, a level may be a string.
    let number = |level: &Value| level.as_i64().or_else(|| level.as_str()?.trim().parse().ok());
    let level = |explicit: &Value, default: &str| number(explicit).or(number(&levels[default])).unwrap_or(0);
    level(&levels["users"][user], "users_default") >= level(&levels["events"][event_type], "events_default")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn power_levels_may_be_strings() {
        let levels = serde_json::json!({ "events_default": "50", "users": { "@high:x": " 50" } });
        assert_eq!(["@high:x", "@low:x"].map(|user| may_write(&levels, user, MESSAGE)), [true, false]);
    }

    #[test]
    fn malformed_allowlist_ids_are_reported() {
        let mut account = Account::new("matrix".into());
        account.allow_from = vec!["@ann:example.org".into(), "ann".into()];
        account.allow_channels = vec!["!a:example.org".into(), "#dev:example.org".into()];
        let texts: Vec<_> = check_config(&account).into_iter().map(|diagnostic| diagnostic.text).collect();
        assert_eq!(texts[0], "`ann` in `channels.matrix.allowFrom` is not a user id.");
        assert_eq!(texts[1..], ["`#dev:example.org` in `channels.matrix.allowChannels` is not a room id."]);
    }
}
