//! Which of the agent's notices users have seen. Some agents repeat a warning with every turn or every request.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const MAX_DIGESTS: usize = 16;
const MAX_DEFERRED_NOTICES: usize = 16;
const DIGEST_BYTES: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct NoticeHistory {
    /// The digests of the notices since the last prompt was sent, and of those in the turn before.
    current: Vec<String>,
    previous: Vec<String>,
    /// The latest notice that was skipped because the previous turn had it too.
    repeated: Option<String>,
    /// The notices that wait for the session's thread to be created.
    deferred: Vec<String>,
}

impl NoticeHistory {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Returns `true` unless this turn or the previous one had the same notice.
    pub(super) fn record_notice(&mut self, text: &str) -> bool {
        let digest = hex::encode(&Sha256::digest(text)[..DIGEST_BYTES]);
        if self.current.contains(&digest) {
            return false;
        }
        let is_repeated = self.previous.contains(&digest);
        if is_repeated {
            self.repeated = Some(text.to_owned());
        }
        if self.current.len() == MAX_DIGESTS {
            self.current.remove(0);
        }
        self.current.push(digest);
        !is_repeated
    }

    pub(super) fn start_turn(&mut self) {
        (self.previous, self.repeated) = (std::mem::take(&mut self.current), None);
    }

    pub(super) fn take_repeated(&mut self) -> Option<String> {
        self.repeated.take()
    }

    /// Returns `false` if too many are deferred already.
    pub(super) fn defer_notice(&mut self, text: &str) -> bool {
        let has_room = self.deferred.len() < MAX_DEFERRED_NOTICES;
        self.deferred.extend(has_room.then(|| text.to_owned()));
        has_room
    }

    pub(super) fn take_deferred(&mut self) -> Vec<String> {
        std::mem::take(&mut self.deferred)
    }
}
