//! Passes the calls and notices of other nodes to the components that they concern.

use std::sync::Arc;

use derive_new::new;
use tokio::sync::watch;

use crate::common::notifier::Notifier;
use crate::common::tasks::Tasks;
use crate::fleet::{Incoming, Notice, RpcTransport};
use crate::outbox::Outbox;
use crate::requests::{RpcHandler, UserGrants};
use crate::session::{ActorRegistry, CommitSubscribers};

#[derive(new)]
pub(crate) struct IncomingHandler {
    tasks: Tasks,
    outbox: Arc<Outbox>,
    actors: Arc<ActorRegistry>,
    subscribers: Arc<CommitSubscribers>,
    rpc_handler: Arc<RpcHandler>,
    user_grants: Arc<UserGrants>,
    schedules_changed: Notifier,
    membership_changed: Notifier,
    revocations: watch::Sender<()>,
}

impl IncomingHandler {
    pub(super) fn handle(&self, transport: &Arc<RpcTransport>, incoming: Incoming) {
        match incoming {
            Incoming::Call(call, caller) => {
                let (rpc_handler, transport) = (self.rpc_handler.clone(), transport.clone());
                self.tasks.spawn(async move { transport.respond(caller, rpc_handler.handle_call(*call).await).await });
            }
            Incoming::Notice(notice) => self.handle_notice(notice),
        }
    }

    fn handle_notice(&self, notice: Notice) {
        match notice {
            Notice::Outbox(conversation) | Notice::Typing(conversation)
                if self.outbox.get_local_channel(&conversation.account).is_none() => {}
            Notice::Outbox(conversation) => self.outbox.wake(&conversation),
            Notice::Typing(conversation) => self.outbox.show_typing(conversation),
            Notice::Committed(session) => self.subscribers.notify(&session),
            Notice::Reload(session) => self.actors.reload_actor(&session),
            Notice::Schedules => self.schedules_changed.notify(),
            Notice::Membership => self.membership_changed.notify(),
            Notice::UserGrants => self.user_grants.notify_changed(),
            Notice::TokenRevoked => self.revocations.send_replace(()),
            Notice::EnvelopeQueued(_) => {}
        }
    }
}
