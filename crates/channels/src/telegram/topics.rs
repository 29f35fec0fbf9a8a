//! Creates one topic for each root message, although Telegram has no idempotency key for that and cannot list topics.
//!
//! Each attempt is recorded before it is made. Telegram sends a bot an update for each topic that the bot creates, so
//! after an unknown outcome this waits for that update, and retries only if it does not arrive.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use threadbound_core::chat::conversation::{SendError, Urgency};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use super::client::{Api, ApiRequest};
use super::ids::{Address, MessageRef};
use super::wire;
use crate::common::state::StateStore;

/// How long to wait for the topic-created update, while polling works.
const CONFIRMATION_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MAX_ATTEMPTS: u32 = 3;
/// Of each chat's attempts and topics, only the latest are kept.
const MAX_RECORDS: usize = 64;

#[derive(Default)]
pub(super) struct Topics {
    /// Held during an attempt, so that its topic cannot be mistaken for an earlier attempt's.
    creating: Mutex<()>,
    /// Since when updates have come in without a break, or the last attempt ended if that is later.
    watching_since: watch::Sender<Option<Instant>>,
}

impl Topics {
    pub(super) fn set_listening(&self, listening: bool) {
        self.watching_since.send_modify(|since| *since = listening.then(|| since.unwrap_or_else(Instant::now)));
    }

    pub(super) async fn open(
        &self,
        api: &Api,
        state_store: &StateStore,
        root_message: MessageRef,
        name: &str,
    ) -> Result<Address, SendError> {
        let _creating = self.creating.lock().await;
        let (chat, state_key) = (root_message.chat, format!("attempts/{}", root_message.chat));
        let mut others: Vec<Attempts> = state_store.read(&state_key).await?;
        let attempts = others.extract_if(.., |record| record.root_message == root_message.number).last();
        let attempts = attempts.unwrap_or(Attempts { root_message: root_message.number, ..Attempts::default() });
        let save = async |attempts: Attempts| {
            state_store.write(&state_key, &take_latest(&[&others[..], &[attempts]].concat())).await
        };

        let created: Vec<CreatedTopic> = state_store.read(&topics_state_key(chat)).await?;
        let topic = match attempts.topic.or_else(|| find_unclaimed_topic(&attempts, name, &created, &others)) {
            Some(topic) => topic,
            None if attempts.count > 0 && !self.is_confirmation_overdue() => {
                return Err(SendError::RetryAfter(POLL_INTERVAL));
            }
            None if attempts.count >= MAX_ATTEMPTS => {
                return Err(SendError::Rejected(format!(
                    "Telegram did not confirm the new topic after {MAX_ATTEMPTS} attempts."
                )));
            }
            None => {
                api.acquire_permit(Address::chat(chat), Urgency::Final).await?;
                save(Attempts { count: attempts.count + 1, ..attempts }).await?;
                match self.create_topic(api, chat, name).await {
                    Ok(topic) => topic,
                    Err(error @ SendError::MaybeSent(_)) => return Err(error),
                    Err(error) => return save(attempts).await.and(Err(error)),
                }
            }
        };
        save(Attempts { topic: Some(topic), ..attempts }).await?;
        Ok(Address { chat, topic: Some(topic) })
    }

    async fn create_topic(&self, api: &Api, chat: i64, name: &str) -> Result<i64, SendError> {
        let request = ApiRequest::new("createForumTopic", json!({ "chat_id": chat, "name": name }));
        let result = api.send::<wire::Topic>(&request).await.map_err(SendError::from);
        if let Err(SendError::MaybeSent(_)) = result {
            self.watching_since.send_modify(|since| *since = since.map(|_| Instant::now()));
        }
        Ok(result?.message_thread_id)
    }

    fn is_confirmation_overdue(&self) -> bool {
        self.watching_since.borrow().is_some_and(|since| since.elapsed() >= CONFIRMATION_TIMEOUT)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Attempts {
    #[serde(rename = "anchor")]
    root_message: i64,
    /// The number of attempts whose outcome is unknown.
    count: u32,
    topic: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct CreatedTopic {
    topic: i64,
    /// Not the name itself, which quotes a prompt and would outlive the session's deletion.
    name_digest: String,
}

/// Only letters and digits count, since Telegram normalizes a name's spaces and invisible characters.
fn hash_name(name: &str) -> String {
    hex::encode(&Sha256::digest(name.replace(|character: char| !character.is_alphanumeric(), ""))[..8])
}

/// Records the update about a topic that the bot has created.
pub(super) async fn record_created_topic(
    state_store: &StateStore,
    chat: i64,
    topic: i64,
    name: &str,
) -> Result<(), SendError> {
    let mut created: Vec<CreatedTopic> = state_store.read(&topics_state_key(chat)).await?;
    created.retain(|record| record.topic != topic);
    created.push(CreatedTopic { topic, name_digest: hash_name(name) });
    state_store.write(&topics_state_key(chat), &take_latest(&created)).await
}

/// A topic's id is that of its first message, so a matching topic's id is greater than the root message's.
fn find_unclaimed_topic(attempts: &Attempts, name: &str, created: &[CreatedTopic], others: &[Attempts]) -> Option<i64> {
    let name_digest = hash_name(name);
    let is_free = |topic| others.iter().all(|other| other.topic != Some(topic));
    let is_match = |created: &&CreatedTopic| {
        attempts.count > 0 && created.topic > attempts.root_message && created.name_digest == name_digest
    };
    created.iter().filter(is_match).map(|record| record.topic).find(|&topic| is_free(topic))
}

fn take_latest<T>(records: &[T]) -> &[T] {
    &records[records.len().saturating_sub(MAX_RECORDS)..]
}

fn topics_state_key(chat: i64) -> String {
    format!("topics/{chat}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unconfirmed_topic_matches_by_name_after_the_root_message_if_unclaimed() {
        let created = [(5, "fix it"), (11, "other"), (12, "fix it"), (13, "fix it")];
        let created = created.map(|(topic, name)| CreatedTopic { topic, name_digest: hash_name(name) });
        let others = [Attempts { root_message: 9, count: 0, topic: Some(12) }];
        let found = |count| {
            find_unclaimed_topic(
                &Attempts { root_message: 10, count, topic: None },
                "fix\u{200b} it",
                &created,
                &others,
            )
        };
        assert_eq!((found(0), found(1)), (None, Some(13)));
    }
}
