//! The bot's reactions: the mark of a queued prompt, and an approval's numbers.

use std::convert::Infallible;

use threadbound_core::chat::conversation::{Content, SendError, Urgency};
use threadbound_core::id::{ConversationId, MessageId};

use super::send::{redact, send_reaction};
use crate::matrix::bot::Bot;
use crate::matrix::choice_reactions::Step;
use crate::matrix::error::{Cause, Failure};
use crate::matrix::history::paginate_backwards;
use crate::matrix::ids::Address;
use crate::matrix::interactions::format_number;
use crate::matrix::wire::Event;

const QUEUED_REACTION: &str = "⏳";

pub(in crate::matrix) async fn set_queued_reaction(
    bot: &Bot,
    room: &str,
    message: &str,
    present: bool,
) -> Result<(), SendError> {
    if present {
        return match send_reaction(bot, room, message, QUEUED_REACTION).await {
            Ok(_) | Err(Failure { cause: Cause::AlreadyDone, .. }) => Ok(()),
            Err(failure) => Err(failure.error),
        };
    }
    let bot_id = bot.get_user_id().await?;
    let is_queued_reaction = |event: &Event| event.sender == bot_id && event.reaction_key() == QUEUED_REACTION;
    let reactions = || bot.api.get("client/v1/rooms/{}/relations/{}/m.annotation", &[room, message]);
    for reaction in paginate_backwards(reactions, None, |_| false).await?.events.into_iter().filter(is_queued_reaction)
    {
        redact(bot, room, &reaction.event_id).await?;
    }
    Ok(())
}

/// Call it once `message` shows `content`.
pub(in crate::matrix) fn show_choices(
    bot: &Bot,
    conversation: &ConversationId,
    message: &MessageId,
    content: &Content,
) {
    if bot.cache().choice_reactions.update(conversation, message, content) {
        bot.choice_reactions_changed.notify_one();
    }
}

/// Runs apart from the outbox and at the priority of previews, so that no text waits for a reaction. A failed step is
/// skipped: the message lists its choices, and a user can add the reaction too.
pub(in crate::matrix) async fn update_choice_reactions(bot: &Bot) -> Infallible {
    loop {
        let next_step = bot.cache().choice_reactions.get_next_step();
        let Some((conversation, message, step)) = next_step else {
            bot.choice_reactions_changed.notified().await;
            continue;
        };
        let result = run_step(bot, &conversation, &message, &step).await;
        if matches!((&step, &result), (Step::Remove(_), Err(SendError::Rejected(_)))) {
            bot.cache().choice_reactions.record_rejected_removal(&message);
        }
        match result {
            Err(SendError::RetryAfter(delay)) => tokio::time::sleep(delay).await,
            result => bot.cache().choice_reactions.complete_step(&message, &step, result.ok().flatten()),
        }
    }
}

/// Returns the id of an added reaction.
async fn run_step(
    bot: &Bot,
    conversation: &ConversationId,
    message: &MessageId,
    step: &Step,
) -> Result<Option<MessageId>, SendError> {
    bot.rate_limiter().try_acquire(conversation, Urgency::Preview)?;
    let room = Address::from_id(conversation).room;
    match step {
        Step::Add { number } => Ok(Some(send_reaction(bot, room, message.as_str(), &format_number(*number)).await?)),
        Step::Remove(reaction) => redact(bot, room, reaction.as_str()).await.map(|()| None),
    }
}
