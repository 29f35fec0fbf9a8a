//! Fetches the roles that Discord omits: those of a quoted author, and all roles in history.

use std::collections::BTreeSet;

use threadbound_core::access::{allowlist, policy};
use threadbound_core::chat::conversation::{Message, SendError, Sender};
use threadbound_core::id::UserId;

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::{Snowflake, parse_snowflake};
use super::inbound::build_sender;
use super::wire;

/// For `messages` from the history of `channel`.
pub(super) async fn add_roles(bot: &Bot, channel: Snowflake, messages: &mut [Message]) -> Result<(), SendError> {
    let guild = bot.cache().get_guild(channel);
    let Some(guild) = guild.filter(|_| !bot.account().allow_roles.is_empty()) else { return Ok(()) };
    let users = messages.iter().map(|message| &message.sender).filter(|sender| !sender.is_bot);
    for author in users.map(|sender| sender.id.clone()).collect::<BTreeSet<_>>() {
        let Some(sender) = fetch_member(bot, guild, &author).await? else { continue };
        for message in messages.iter_mut().filter(|message| message.sender.id == author) {
            message.sender = sender.clone();
        }
    }
    for message in messages {
        add_quoted_roles(bot, message).await?;
    }
    Ok(())
}

/// Sends a request only if `message` is from an allowed user and the quoted author's access depends on their roles.
pub(super) async fn add_quoted_roles(bot: &Bot, message: &mut Message) -> Result<(), SendError> {
    let Some(author) = message.quoted.as_mut().and_then(|quoted| quoted.sender.as_mut()) else { return Ok(()) };
    let (account, channel) = (bot.account(), parse_snowflake(&message.conversation.id)?);
    let is_needed = !author.is_bot
        && author.id != message.sender.id
        && allowlist::needs_roles(&account, author.id.as_str())
        && policy::authorize(&account, &message.sender, &message.conversation).is_some();
    let guild = bot.cache().get_guild(channel);
    if let Some(guild) = guild.filter(|_| is_needed)
        && let Some(member) = fetch_member(bot, guild, &author.id).await?
    {
        *author = member;
    }
    Ok(())
}

/// Returns `None` if `user` has left the server.
async fn fetch_member(bot: &Bot, guild: Snowflake, user: &UserId) -> Result<Option<Sender>, SendError> {
    let member: wire::Member = match bot.api.fetch(ApiRequest::get("/guilds/{}/members/{}", &[&guild, user])).await {
        Err(SendError::Rejected(_)) => return Ok(None),
        result => result?,
    };
    Ok(member.user.as_ref().map(|user| build_sender(user, Some(&member))))
}
