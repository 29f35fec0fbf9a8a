//! Fetches the messages that a conversation received during a gap. Live messages are queued behind this, to preserve
//! order.

use threadbound_channels::{Channel, Page};
use threadbound_core::chat::conversation::{ConversationRef, SendError};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::Position;
use threadbound_core::request::InputKind;
use threadbound_store::Store;
use threadbound_store::tables::conversations;

use super::job::Job;
use crate::common::retry::{retry_forever, retry_transient_forever};
use crate::settings::handle::SettingsHandle;

/// The number of missed messages in memory at which fetching pauses.
const MAX_BATCH_SIZE: usize = 1000;

/// Returns the missed messages of authorized users, oldest first. If there are more, the last job fetches them.
pub(super) async fn fetch_missed_messages(
    store: &Store,
    settings: &SettingsHandle,
    channel: &dyn Channel,
    conversation: &ConversationRef,
    since: Position,
    latest: Option<Position>,
) -> Vec<Job> {
    let read = |conversation: ConversationRef| store.read(move |tx| conversations::get_state(tx, &conversation));
    let cursor = retry_forever(|| read(conversation.clone())).await.cursor;
    let mut after = Some(since.max(cursor)).filter(|&after| latest.is_none_or(|latest| latest > after));
    let mut jobs = Vec::new();
    while let Some(since) = after {
        if jobs.len() >= MAX_BATCH_SIZE {
            jobs.push(Job::Backfill { since, latest });
            break;
        }
        match retry_transient_forever(|| channel.fetch_history(&conversation.conversation_id, since)).await {
            Ok(Page { messages, next }) => {
                let settings = settings.get();
                jobs.extend(messages.into_iter().filter_map(|message| {
                    let requester =
                        settings.authorize(&conversation.account, &message.sender, &message.conversation)?;
                    Some(Job::from_message(message, requester, InputKind::Typed))
                }));
                after = next;
            }
            Err(SendError::ConversationGone) => return vec![Job::Deleted],
            Err(error) => {
                tracing::warn!(account = %conversation.account, conversation = %conversation.conversation_id, %error, "cannot fetch missed messages");
                let cause = format!(
                    "Messages sent here while the bot was offline did not run, because the history cannot be read. {error}"
                );
                let error = UserError::new(Code::DeliveryFailed, cause, "Send it again.");
                jobs.push(Job::ReportLoss { key: format!("unread/{}", since.0), error });
                break;
            }
        }
    }
    jobs
}
