//! Passes the platform events that are not requests to the sessions that they concern.

use std::sync::Arc;

use backon::Retryable;
use derive_new::new;
use futures_util::future::join_all;
use threadbound_core::chat::conversation::ConversationRef;
use threadbound_core::id::AccountId;
use threadbound_core::route::BindingState;
use threadbound_core::session::Input;
use threadbound_store::tables::{conversations, inbound};
use threadbound_store::{Store, StoreError};

use crate::common::retry::{iterate_retry_delays, retry_forever};
use crate::common::tasks::Tasks;
use crate::requests::SessionRouter;

#[derive(new)]
pub(crate) struct SessionNotifier {
    store: Store,
    tasks: Tasks,
    router: Arc<SessionRouter>,
}

impl SessionNotifier {
    /// Sends `input` to the session that is bound to `conversation`, if there is one.
    pub(crate) async fn notify_bound_session(&self, conversation: &ConversationRef, input: Input) {
        let send_input = || async {
            match retry_forever(|| self.read_binding_state(conversation.clone())).await {
                BindingState::Bound(session) => self.router.send_input(&session, input.clone()).await,
                _ => Ok(()),
            }
        };
        let _ = send_input.retry(iterate_retry_delays()).await;
    }

    /// Tells sessions that `account` may have missed edits or deletions of their queued prompts.
    pub(super) fn report_outage(self: &Arc<Self>, account: &AccountId) {
        let (notifier, input) = (self.clone(), Input::Outage(account.clone()));
        self.tasks.spawn(async move {
            let sessions = retry_forever(|| notifier.store.read(inbound::list_sessions_with_queued_runs)).await;
            // A failed call needs no retry: an actor that reloads its session assumes an outage.
            join_all(sessions.iter().map(|session| notifier.router.send_input(session, input.clone()))).await;
        });
    }

    /// Starts a stopped agent while a user types in its thread, so that it is ready when the message arrives.
    pub(super) fn report_typing(self: &Arc<Self>, conversation: ConversationRef) {
        let (notifier, account) = (self.clone(), conversation.account.clone());
        self.tasks.spawn(async move {
            if let Ok(BindingState::Bound(session)) = notifier.read_binding_state(conversation).await {
                notifier.router.prewarm_session(session, account).await;
            }
        });
    }

    async fn read_binding_state(&self, conversation: ConversationRef) -> Result<BindingState, StoreError> {
        self.store.read(move |tx| conversations::get_binding_state(tx, &conversation)).await
    }
}
