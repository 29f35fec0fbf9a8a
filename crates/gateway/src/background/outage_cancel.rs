//! Lets a chat user cancel a turn while its node cannot reach the database. Without a lease the node may not connect to a
//! platform, but it may read the history of the conversations in which its agents are working.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use threadbound_channels::{Channel, Page};
use threadbound_core::chat::conversation::Message;
use threadbound_core::id::{Position, SessionKey};
use threadbound_core::request::stop::LiveTurn;
use threadbound_core::route;
use threadbound_core::view::render;

use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::fleet::LEASE_DURATION;
use crate::session::{LiveAgents, stop_keepers};
use crate::settings::handle::SettingsHandle;
use crate::state_dir::get_keepers_directory;

const POLL_INTERVAL: Duration = Duration::from_secs(3);
const STOPPED_NOTICE: &str =
    "The agent has been stopped. Its node cannot reach the database, so the request is recorded when that is back.";

#[derive(new)]
pub(crate) struct OutageCanceller {
    clock: Clock,
    settings: SettingsHandle,
    accounts: Accounts,
    live_agents: Arc<LiveAgents>,
}

impl OutageCanceller {
    /// Call this when the node's term has ended, and drop the future once it has rejoined.
    pub(super) async fn run(&self) -> Infallible {
        // A request that is older than this was committed.
        let outage_start = self.clock.now() - LEASE_DURATION * 2;
        let mut turns = self.live_agents.list_turns();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            for (session, turn) in std::mem::take(&mut turns) {
                let Some(channel) = self.accounts.get_channel(&turn.conversation.account) else { continue };
                let Some(since) = channel.get_position_at(outage_start.max(turn.started_at)) else { continue };
                match self.find_cancel(&**channel, &turn, since).await {
                    Some(cancel) => self.stop_agent(&**channel, session, &cancel).await,
                    None => turns.push((session, turn)),
                }
            }
        }
    }

    /// A failed request counts as no cancel, since the next poll repeats it.
    async fn find_cancel(&self, channel: &dyn Channel, turn: &LiveTurn, since: Position) -> Option<Message> {
        let (settings, mut after) = (self.settings.get(), since);
        let is_authorized_cancel = |message: &Message| {
            let requester = settings.authorize(&turn.conversation.account, &message.sender, &message.conversation);
            route::is_cancel_command(message) && requester.is_some_and(|requester| turn.may_cancel(&requester))
        };
        loop {
            let Page { messages, next } =
                channel.fetch_history(&turn.conversation.conversation_id, after).await.ok()?;
            if let Some(cancel) = messages.into_iter().find(&is_authorized_cancel) {
                return Some(cancel);
            }
            after = next?;
        }
    }

    async fn stop_agent(&self, channel: &dyn Channel, session: SessionKey, cancel: &Message) {
        let settings = self.settings.get();
        let reply =
            match stop_keepers(get_keepers_directory(&settings.state_directory), Some(session), &settings.acp).await {
                Ok(0) => return,
                Ok(_) => STOPPED_NOTICE.to_owned(),
                Err(error) => render::format_error(&error),
            };
        if let Err(error) = channel.reply(&cancel.conversation.id, &cancel.id, &reply).await {
            tracing::warn!(%error, "cannot reply to a cancel during a database outage");
        }
    }
}
