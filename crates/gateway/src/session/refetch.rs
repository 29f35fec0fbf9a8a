//! Fetches the current text of a queued prompt's messages, through the gateway that holds their account.

use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use derive_new::new;
use threadbound_channels::Channel;
use threadbound_core::chat::conversation::{ConversationRef, Health, Message, SendError};
use threadbound_core::id::MessageId;
use threadbound_core::session::{Input, RefetchRequest, RefetchResult};
use tokio::time::{Instant, timeout};

use super::account_node::call_account_node;
use crate::common::accounts::Accounts;
use crate::common::retry::{is_transient, iterate_retry_delays};
use crate::fleet::{FleetHandle, RpcCall};
use crate::outbox::Outbox;
use crate::settings::handle::SettingsHandle;

/// How long the fetch of one message is retried while the account reports no outage.
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a prompt waits for its account to reconnect, or for a node to take the account over.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(new)]
pub(crate) struct Refetcher {
    settings: SettingsHandle,
    accounts: Accounts,
    fleet: FleetHandle,
    outbox: Arc<Outbox>,
}

impl Refetcher {
    pub(super) async fn refetch_messages(&self, request: RefetchRequest) -> Input {
        let (conversation, messages): (_, Vec<_>) =
            (&request.conversation, request.pieces.iter().map(|piece| piece.message.clone()).collect());
        let fetch = async {
            let build_call = || RpcCall::Refetch(conversation.clone(), messages.clone());
            match call_account_node(&self.fleet, &self.outbox, &conversation.account, build_call).await {
                Some(result) => result,
                None => self.fetch_revisions(conversation, messages).await,
            }
        };
        let result = timeout(OUTAGE_TIMEOUT, fetch).await;
        let error = Some("the platform is unreachable.".into());
        Input::Refetched(request, result.unwrap_or(RefetchResult { revisions: Vec::new(), error }))
    }

    pub(crate) async fn fetch_revisions(
        &self,
        conversation_ref: &ConversationRef,
        messages: Vec<MessageId>,
    ) -> RefetchResult {
        let mut result = RefetchResult::default();
        let Some(channel) = self.accounts.get_channel(&conversation_ref.account) else { return result };
        for id in messages {
            match self.fetch_with_retries(&**channel, conversation_ref, &id).await {
                Ok(Some(Message { sender, conversation, text, .. })) => {
                    let is_authorized =
                        self.settings.get().authorize(&conversation_ref.account, &sender, &conversation).is_some();
                    result.revisions.extend(is_authorized.then_some((id, Some(text))));
                }
                Ok(None) => {}
                Err(SendError::MessageGone | SendError::ConversationGone) => result.revisions.push((id, None)),
                Err(error) => return RefetchResult { error: Some(error.to_string()), ..result },
            }
        }
        result
    }

    async fn fetch_with_retries(
        &self,
        channel: &dyn Channel,
        conversation_ref: &ConversationRef,
        message: &MessageId,
    ) -> Result<Option<Message>, SendError> {
        let fetch = || async {
            let attempt =
                timeout(FETCH_TIMEOUT, channel.fetch_message(&conversation_ref.conversation_id, message)).await;
            attempt.unwrap_or_else(|_| Err(SendError::MaybeSent("the request timed out".into())))
        };
        let (started_at, mut deadline) = (Instant::now(), Instant::now() + FETCH_TIMEOUT);
        // A rate limit or an outage extends the deadline.
        let apply_deadline = |error: &SendError, mut delay: Option<Duration>| {
            if let SendError::RetryAfter(requested_delay) = *error {
                (delay, deadline) =
                    (Some(requested_delay), deadline.max(Instant::now() + requested_delay + FETCH_TIMEOUT));
            }
            if matches!(
                self.accounts.get_connection_healths().get(&conversation_ref.account),
                Some(Health::Degraded(_))
            ) {
                deadline = deadline.max(Instant::now() + FETCH_TIMEOUT);
            }
            delay.filter(|&delay| Instant::now() + delay < deadline.min(started_at + OUTAGE_TIMEOUT))
        };
        fetch.retry(iterate_retry_delays()).when(is_transient).adjust(apply_deadline).await
    }
}
