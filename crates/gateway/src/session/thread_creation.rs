//! Creates the thread of a pending binding. Both steps are idempotent, so a restarted gateway repeats them.

use std::sync::Arc;

use derive_new::new;
use threadbound_channels::Channel;
use threadbound_core::chat::binding::{Binding, ThreadState};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{ConversationId, MessageId, OutboxKey};
use threadbound_core::session::Input;

use super::account_node::call_account_node;
use crate::common::retry::retry_transient_forever;
use crate::fleet::{FleetHandle, RpcCall};
use crate::outbox::Outbox;

#[derive(new)]
pub(crate) struct ThreadCreator {
    fleet: FleetHandle,
    outbox: Arc<Outbox>,
}

impl ThreadCreator {
    /// Advances `binding` by one step, on the node that serves its account. Never returns if no node does.
    pub(crate) async fn advance(&self, binding: Binding, root_message_key: OutboxKey) -> Input {
        let build_call = || RpcCall::AdvanceThreadCreation(Box::new(binding.clone()), root_message_key.clone());
        if let Some(input) = call_account_node(&self.fleet, &self.outbox, &binding.account, build_call).await {
            return input;
        }
        match (&binding.thread, self.outbox.get_local_channel(&binding.account)) {
            (ThreadState::AwaitingRoot { .. }, Some(channel)) => {
                match self.outbox.wait_until_posted(&root_message_key).await {
                    Ok(root_message) => Input::RootPosted {
                        thread: channel.predict_thread_id(&binding.channel, &root_message),
                        root_message,
                    },
                    Err(reason) => Input::ThreadOpened(Err(thread_creation_error(
                        reason.as_deref().unwrap_or("Its channel was deleted."),
                    ))),
                }
            }
            (ThreadState::Opening { root_message, title, .. }, Some(channel)) => {
                Input::ThreadOpened(create_thread(&**channel, &binding, root_message, title).await)
            }
            _ => std::future::pending().await,
        }
    }
}

async fn create_thread(
    channel: &dyn Channel,
    binding: &Binding,
    root_message: &MessageId,
    title: &str,
) -> Result<ConversationId, UserError> {
    let result = retry_transient_forever(|| channel.open_thread(&binding.channel, root_message, title)).await;
    result.map_err(|error| match error {
        SendError::Rejected(reason) => thread_creation_error(&reason),
        _ => thread_creation_error("Its root message was deleted."),
    })
}

fn thread_creation_error(reason: &str) -> UserError {
    let cause = format!("Cannot create the thread, so the session is closed. {reason}");
    UserError::new(Code::SessionInitFailed, cause, "Fix the cause and spawn again, or spawn in an existing thread.")
}
