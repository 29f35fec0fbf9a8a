//! The doctor's checks. None of them reads updates, which would take them from a running gateway.

use std::collections::BTreeSet;

use reqwest::Url;
use serde_json::json;
use threadbound_core::chat::conversation::SendError;
use threadbound_core::text::format_inline_code;
use threadbound_core::view::Diagnostic;

use super::bot::Bot;
use super::client::ApiRequest;
use super::error::{Cause, Failure, WEBHOOK_FIX, WEBHOOK_SET};
use super::ids::{Address, is_group};
use super::wire::{Chat, Me, Member, Webhook};

const MAX_GROUPS_CHECKED: usize = 25;
const PRIVACY_FIX: &str = "Make the bot an admin of the group, or turn the mode off with BotFather's `/setprivacy` and add the bot to the group again.";

pub(super) async fn run_diagnostics(bot: &Bot) -> Vec<Diagnostic> {
    let subject = &bot.account;
    let me: Me = match bot.api.send(&ApiRequest::new("getMe", json!({}))).await {
        Ok(me) => me,
        Err(failure) => return vec![report_request_failure(bot, &failure.error)],
    };
    let mut diagnostics =
        vec![Diagnostic::ok(subject, format!("Signed in as {}.", format_inline_code(&format!("@{}", me.username))))];
    diagnostics.extend(check_webhook(bot).await);
    diagnostics.extend(
        me.has_topics_enabled.then(|| Diagnostic::ok(subject, "A private chat gets a topic for each session.")),
    );

    let allowed_chats: BTreeSet<_> =
        bot.cache().allowed_channels.iter().flat_map(Address::from_id).map(|address| address.chat).collect();
    let groups: Vec<_> = allowed_chats.into_iter().filter(|&chat| is_group(chat)).take(MAX_GROUPS_CHECKED).collect();
    if groups.is_empty() && !me.can_read_all_group_messages {
        let text = "Privacy mode is on, so the bot sees ordinary messages only in groups where it is an admin.";
        diagnostics.push(Diagnostic::warning(subject, text, PRIVACY_FIX));
    }
    for chat in groups {
        diagnostics.push(check_group(bot, &me, chat).await);
    }
    diagnostics
}

fn report_request_failure(bot: &Bot, error: &SendError) -> Diagnostic {
    let fix = "Check the network, `HTTPS_PROXY` and the account's `apiBase`.";
    let token_error = bot.api.token_status.to_diagnostic(bot.account.as_str());
    token_error
        .unwrap_or_else(|| Diagnostic::error(&bot.account, format!("A request to Telegram failed ({error})."), fix))
}

async fn check_webhook(bot: &Bot) -> Option<Diagnostic> {
    match bot.api.send::<Webhook>(&ApiRequest::new("getWebhookInfo", json!({}))).await {
        Ok(Webhook { url }) if url.is_empty() => None,
        Ok(Webhook { url }) => {
            // Its path is commonly a secret.
            let host = Url::parse(&url)
                .ok()
                .and_then(|url| Some(format!(" Its host is {}.", format_inline_code(url.host_str()?))));
            Some(Diagnostic::error(&bot.account, format!("{WEBHOOK_SET}{}", host.unwrap_or_default()), WEBHOOK_FIX))
        }
        Err(failure) => Some(report_request_failure(bot, &failure.error)),
    }
}

async fn check_group(bot: &Bot, me: &Me, chat_id: i64) -> Diagnostic {
    let (subject, name) = (&bot.account, format!("Group `{chat_id}`"));
    let membership = match fetch_membership(bot, chat_id).await {
        Err(Failure { cause: Cause::Migrated(new), .. }) => fetch_membership(bot, new).await,
        result => result,
    };
    match membership {
        Ok((_, member)) if matches!(member.status.as_str(), "left" | "kicked") => {
            Diagnostic::error(subject, format!("{name} does not include the bot."), "Add the bot to the group.")
        }
        Ok((_, member)) if member.status != "administrator" && !me.can_read_all_group_messages => Diagnostic::error(
            subject,
            format!("{name} hides ordinary messages from the bot: privacy mode is on."),
            PRIVACY_FIX,
        ),
        Ok((chat, member)) if chat.is_forum && !member.can_manage_topics => {
            let text = format!("{name} has topics, and the bot lacks permission to manage them.");
            Diagnostic::warning(subject, text, "Make the bot an admin with Manage Topics, or spawn inside a topic.")
        }
        Ok((chat, _)) if chat.is_forum => Diagnostic::ok(subject, format!("{name} gets a topic for each session.")),
        Ok(_) => Diagnostic::ok(subject, format!("{name} has no topics, so it holds one session at a time.")),
        Err(Failure { error: SendError::Rejected(reason), .. }) => {
            Diagnostic::error(subject, format!("{name} cannot be used. {reason}"), "Check its id in `allowChannels`.")
        }
        Err(failure) => report_request_failure(bot, &failure.error),
    }
}

async fn fetch_membership(bot: &Bot, chat: i64) -> Result<(Chat, Member), Failure> {
    let member =
        bot.api.send(&ApiRequest::new("getChatMember", json!({ "chat_id": chat, "user_id": bot.api.bot_id }))).await?;
    Ok((bot.api.send(&ApiRequest::new("getChat", json!({ "chat_id": chat }))).await?, member))
}
