//! One bot account, and the state that inbound and outbound traffic share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use threadbound_core::access::allowlist;
use threadbound_core::chat::conversation::{Conversation, ConversationKind, SendError};
use threadbound_core::config::Account;
use threadbound_core::error::UserError;
use threadbound_core::id::{ConversationId, DeliveryKey};
use threadbound_core::time::Timestamp;
use tokio::sync::{Notify, OnceCell, watch};

use super::choice_reactions::ChoiceReactions;
use super::client::limits::AdaptiveRateLimiter;
use super::client::{Api, fetch, fetch_optional};
use super::crypto::{Crypto, Device};
use super::error::{Cause, Failure};
use super::ids::{Address, get_server_name};
use super::message_index::MessageIndex;
use super::room_cache::RoomCache;
use super::wire::{DecryptionFailure, ENCRYPTED, Event, LenientEvent};
use crate::common::sync::lock;

const DIRECT_ROOMS: &str = "client/v3/user/{}/account_data/m.direct";

pub(super) struct Bot {
    pub api: Api,
    pub account: watch::Sender<Account>,
    /// When the bot began to use this device. `None` until it has been compared with the stored device.
    pub device_since: watch::Sender<Option<Timestamp>>,
    pub crypto: Crypto,
    pub rooms: RoomCache,
    pub choice_reactions_changed: Notify,
    identity: OnceCell<Identity>,
    rate_limiter: Mutex<AdaptiveRateLimiter>,
    cache: Mutex<Cache>,
}

#[derive(Deserialize)]
pub(super) struct Identity {
    pub user_id: String,
    /// An application service has none.
    pub device_id: Option<String>,
}

/// In-memory state that only saves a request, or makes a retry safer.
#[derive(Default)]
pub(super) struct Cache {
    pub choice_reactions: ChoiceReactions,
    /// `None` until fetched, and again after it changes.
    pub direct_rooms: Option<BTreeSet<String>>,
    /// The display names of those on the allowlist.
    pub display_names: BTreeMap<String, String>,
    /// Posts that got no response.
    pub unconfirmed_posts: BTreeSet<DeliveryKey>,
    /// When this process took over the account from an earlier one, which may have left unconfirmed posts.
    pub restarted_at: Option<Timestamp>,
    /// The conversations that have been searched for such a post since `restarted_at`.
    pub searched_conversations: BTreeSet<ConversationId>,
    /// Holds the messages of allowlisted users.
    pub messages: MessageIndex,
}

impl Bot {
    pub(super) fn new(account: &Account) -> Result<Self, UserError> {
        let (device_since, crypto, rooms, choice_reactions_changed, identity, rate_limiter, cache) = Default::default();
        let (api, account) = (Api::new(account)?, watch::Sender::new(account.clone()));
        Ok(Self { api, account, device_since, crypto, rooms, choice_reactions_changed, identity, rate_limiter, cache })
    }

    pub(super) fn rate_limiter(&self) -> MutexGuard<'_, AdaptiveRateLimiter> {
        lock(&self.rate_limiter)
    }

    pub(super) fn cache(&self) -> MutexGuard<'_, Cache> {
        lock(&self.cache)
    }

    /// Only allowlisted users can make the bot join a room or send a request.
    pub(super) fn is_allowlisted(&self, user: &str) -> bool {
        allowlist::is_user_listed(&self.account.borrow(), user)
    }

    pub(super) fn format_login_hint(&self) -> String {
        format!(
            "Log in as the bot again, put the new token in `{}`, and restart.",
            self.account.borrow().format_key("token")
        )
    }

    pub(super) async fn get_identity(&self) -> Result<&Identity, Failure> {
        self.identity.get_or_try_init(|| fetch(self.api.get("client/v3/account/whoami", &[]))).await
    }

    pub(super) async fn get_user_id(&self) -> Result<&str, Failure> {
        Ok(&self.get_identity().await?.user_id)
    }

    /// Returns the name of a homeserver that is in `room`, without a request. A node that has never connected does not
    /// know the bot's own.
    pub(super) fn find_via_server(&self, room: &str) -> Option<String> {
        let account = self.account.borrow();
        let bot_id = self.identity.get().map(|identity| identity.user_id.as_str());
        let mut ids = bot_id.into_iter().chain([room]).chain(allowlist::list_users(&account).map(|user| user.as_str()));
        ids.find_map(get_server_name).map(str::to_owned)
    }

    pub(super) async fn get_device(&self) -> Result<Arc<Device>, Failure> {
        let Identity { user_id, device_id } = self.get_identity().await?;
        self.crypto.get_device(&self.api, user_id, device_id.as_deref()).await
    }

    /// Decrypts `event` and its bundled edit, if they are encrypted. One that cannot be read records the reason.
    pub(super) async fn decrypt(&self, room: &str, event: &mut Event) -> Result<(), Failure> {
        if let Some(edit) = event.get_latest_edit_mut() {
            self.decrypt_content(room, edit).await?;
        }
        self.decrypt_content(room, event).await
    }

    async fn decrypt_content(&self, room: &str, event: &mut Event) -> Result<(), Failure> {
        if event.kind != ENCRYPTED || event.is_redacted() {
            return Ok(());
        }
        let payload = match self.get_device().await {
            Err(Failure { cause: Cause::NoEncryption, .. }) => Err(DecryptionFailure::NoEncryption),
            device => Box::pin(device?.decrypt(room, event, self.is_allowlisted(&event.sender))).await?,
        };
        match payload {
            Ok(payload) => event.apply_payload(payload),
            Err(failure) => event.decryption_failure = Some(failure),
        }
        Ok(())
    }

    /// Also decrypts the event.
    pub(super) async fn fetch_event(&self, room: &str, id: &str) -> Result<Option<Event>, Failure> {
        let event = fetch_optional(self.api.get("client/v3/rooms/{}/event/{}", &[room, id])).await?;
        let Some(LenientEvent(mut event)) = event else { return Ok(None) };
        self.decrypt(room, &mut event).await?;
        Ok(Some(event))
    }

    pub(super) async fn fetch_joined_rooms(&self) -> Result<Vec<String>, Failure> {
        #[derive(Deserialize)]
        struct Joined {
            joined_rooms: Vec<String>,
        }
        Ok(fetch::<Joined>(self.api.get("client/v3/joined_rooms", &[])).await?.joined_rooms)
    }

    pub(super) async fn require_membership(&self, room: &str) -> Result<(), SendError> {
        self.fetch_joined_rooms()
            .await?
            .iter()
            .any(|joined| joined == room)
            .then_some(())
            .ok_or(SendError::ConversationGone)
    }

    /// Maps a rejection to `ConversationGone` if the bot is no longer in `room`: the homeserver has no specific error
    /// for that.
    pub(super) async fn map_removed_error<T>(&self, room: &str, result: Result<T, SendError>) -> Result<T, SendError> {
        if matches!(result, Err(SendError::Rejected(_) | SendError::MessageGone)) {
            self.require_membership(room).await?;
        }
        result
    }

    pub(super) async fn resolve_conversation(&self, address: Address<'_>) -> Result<Conversation, Failure> {
        let kind = match address.root {
            Some(_) => ConversationKind::Thread { parent: address.room.into() },
            None if self.is_direct(address.room).await? => ConversationKind::Direct,
            None => ConversationKind::Channel,
        };
        Ok(Conversation { id: address.id(), kind })
    }

    async fn is_direct(&self, room: &str) -> Result<bool, Failure> {
        if let Some(direct_rooms) = &self.cache().direct_rooms {
            return Ok(direct_rooms.contains(room));
        }
        let rooms_by_user = self.fetch_direct_rooms().await?;
        let rooms = rooms_by_user.values().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
        Ok(self.cache().direct_rooms.insert(rooms.map(str::to_owned).collect()).contains(room))
    }

    /// Only the invitation marks a room as direct. Like other clients, the bot records that in its account data.
    pub(super) async fn record_direct_room(&self, room: &str, peer: &str) -> Result<(), Failure> {
        let mut rooms_by_user = self.fetch_direct_rooms().await?;
        let mut rooms = rooms_by_user.get(peer).and_then(Value::as_array).cloned().unwrap_or_default();
        rooms.retain(|other| other != room);
        rooms.push(json!(room));
        rooms_by_user.insert(peer.to_owned(), rooms.into());
        let request = self.api.request(Method::PUT, DIRECT_ROOMS, &[self.get_user_id().await?]);
        fetch::<IgnoredAny>(request.json(&rooms_by_user)).await.map(drop)
    }

    async fn fetch_direct_rooms(&self) -> Result<Map<String, Value>, Failure> {
        Ok(fetch_optional(self.api.get(DIRECT_ROOMS, &[self.get_user_id().await?])).await?.unwrap_or_default())
    }
}
