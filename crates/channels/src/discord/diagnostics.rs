//! The doctor's checks for Discord. They are read-only, and start no session.

use std::time::Duration;

use threadbound_core::chat::conversation::{ConversationKind, SendError};
use threadbound_core::id::{AccountId, ConversationId};
use threadbound_core::text::{escape_markdown, format_inline_code};
use threadbound_core::time::format_duration;
use threadbound_core::view::Diagnostic;

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::parse_snowflake;
use super::permissions::Permission;
use super::{permissions, wire};

/// Fewer remaining session starts than this indicate a crash loop.
const LOW_SESSION_STARTS: u32 = 100;

pub(super) async fn run_diagnostics(bot: &Bot) -> Vec<Diagnostic> {
    let account = bot.account();
    let mut diagnostics = Vec::new();
    if let Err(error) = run_checks(bot, &mut diagnostics).await {
        diagnostics.push(bot.api.token_status.to_diagnostic(account.id.as_str()).unwrap_or_else(|| {
            Diagnostic::error(
                &account.id,
                format!("A request to Discord failed: {}", escape_markdown(&error.to_string())),
                format!("Check the network, the proxy variables and `{}`.", bot.api.base_key),
            )
        }));
    }
    diagnostics
}

async fn run_checks(bot: &Bot, diagnostics: &mut Vec<Diagnostic>) -> Result<(), SendError> {
    let account = bot.account();
    let user: wire::User = bot.api.fetch(ApiRequest::get("/users/@me", &[])).await?;
    diagnostics.push(Diagnostic::ok(
        &account.id,
        format!("The token belongs to the bot {}.", escape_markdown(&user.username)),
    ));

    let application: wire::Application = bot.api.fetch(ApiRequest::get("/applications/@me", &[])).await?;
    diagnostics.push(check_intent(&account.id, &application));
    let gateway_info: wire::GatewayBotResponse = bot.api.fetch(ApiRequest::get("/gateway/bot", &[])).await?;
    diagnostics.push(check_session_starts(&account.id, &gateway_info.session_start_limit));

    let guilds = bot.api.fetch(ApiRequest::get("/users/@me/guilds", &[])).await?;
    let permission_check = PermissionCheck {
        bot,
        subject: &account.id,
        guilds,
        invite_url: permissions::build_invite_url(application.id),
    };
    diagnostics.extend(permission_check.check_guilds(account.allow_channels.is_empty()));
    for channel in &account.allow_channels {
        diagnostics.push(match permission_check.check_channel(channel).await {
            Err(error @ (SendError::Rejected(_) | SendError::ConversationGone)) => Diagnostic::error(
                &account.id,
                format!("Channel {} cannot be used: {error}", format_inline_code(channel.as_str())),
                format!(
                    "Check its id in `{}`, and that the bot is invited: {}",
                    account.format_key("allowChannels"),
                    permission_check.invite_url
                ),
            ),
            result => result?,
        });
    }
    Ok(())
}

fn check_intent(subject: &AccountId, application: &wire::Application) -> Diagnostic {
    if application.may_read_messages() {
        return Diagnostic::ok(subject, "Message Content Intent is on.");
    }
    let page = format!("https://discord.com/developers/applications/{}/bot", application.id);
    let fix = format!("Turn it on under Privileged Gateway Intents, save, and restart: {page}");
    Diagnostic::error(subject, "Message Content Intent is off, so Discord rejects the connection.", fix)
}

fn check_session_starts(subject: &AccountId, limit: &wire::StartLimit) -> Diagnostic {
    let text = format!("{} new connections remain in the daily limit.", limit.remaining);
    if limit.remaining >= LOW_SESSION_STARTS {
        return Diagnostic::ok(subject, text);
    }
    let reset = format_duration(Duration::from_millis(limit.reset_after));
    let fix = format!("Stop the program that keeps reconnecting with this token. The limit resets in {reset}.");
    Diagnostic::warning(subject, text, fix)
}

struct PermissionCheck<'a> {
    bot: &'a Bot,
    subject: &'a AccountId,
    guilds: Vec<wire::JoinedGuild>,
    invite_url: String,
}

impl PermissionCheck<'_> {
    /// A channel can grant what its server does not, so a server's permissions matter only if any channel may be used.
    fn check_guilds(&self, any_channel: bool) -> Vec<Diagnostic> {
        if self.guilds.is_empty() {
            return vec![Diagnostic::warning(
                self.subject,
                "The bot is in no server.",
                format!("Invite it: {}", self.invite_url),
            )];
        }
        let check_guild = |guild: &wire::JoinedGuild| {
            let location = format!("the server {}", escape_markdown(&guild.name));
            match &permissions::list_missing(guild.permissions.0)[..] {
                [] => self.report_all_granted(&location),
                missing => Diagnostic::warning(
                    self.subject,
                    format_missing(missing, &location),
                    format!("Invite it again: {}", self.invite_url),
                ),
            }
        };
        self.guilds.iter().filter(|_| any_channel).map(check_guild).collect()
    }

    async fn check_channel(&self, id: &ConversationId) -> Result<Diagnostic, SendError> {
        let mut channel = self.bot.fetch_channel(parse_snowflake(id)?).await?;
        let location = format!("the channel {}", escape_markdown(channel.name.as_deref().unwrap_or(id.as_str())));
        if let Some(ConversationKind::Thread { parent }) = channel.conversation_kind() {
            channel = self.bot.fetch_channel(parse_snowflake(&parent)?).await?;
        }
        // A direct conversation has no permissions.
        let Some(guild) = self.guilds.iter().find(|guild| Some(guild.id) == channel.guild_id) else {
            return Ok(Diagnostic::ok(self.subject, format!("The bot can see {location}.")));
        };
        let bot_id = self.bot.get_user_id().await?;
        let member: wire::Member =
            self.bot.api.fetch(ApiRequest::get("/guilds/{}/members/{}", &[&guild.id, &bot_id])).await?;
        let layers = [&[guild.id], &member.roles[..], &[bot_id]];
        let missing = permissions::list_missing(permissions::apply_overwrites(
            guild.permissions.0,
            &channel.permission_overwrites,
            layers,
        ));
        let fix = format!("Grant them in the channel's settings, or invite the bot again: {}", self.invite_url);
        Ok(match &missing[..] {
            [] => self.report_all_granted(&location),
            _ if missing.iter().any(|permission| permission.is_essential) => {
                Diagnostic::error(self.subject, format_missing(&missing, &location), fix)
            }
            _ => Diagnostic::warning(self.subject, format_missing(&missing, &location), fix),
        })
    }

    fn report_all_granted(&self, location: &str) -> Diagnostic {
        Diagnostic::ok(self.subject, format!("The bot has all required permissions in {location}."))
    }
}

fn format_missing(missing: &[&Permission], location: &str) -> String {
    let names: Vec<_> = missing.iter().map(|permission| permission.name).collect();
    format!("In {location}, the bot lacks {}.", names.join(", "))
}
