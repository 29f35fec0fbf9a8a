//! Keeps posts and edits within Telegram's rate limits, which no response reports until one is exceeded.

use std::collections::BTreeMap;
use std::time::Duration;

use threadbound_core::chat::conversation::{SendError, Urgency};
use tokio::time::Instant;

use crate::common::rate_limit::{BlockList, RateLimiter};
use crate::telegram::ids::{Address, is_group};

/// Each window is a little longer than Telegram's, since the network bunches requests up.
const MINUTE: Duration = Duration::from_secs(61);
const GROUP_LIMIT: (usize, Duration) = (20, MINUTE);
/// About one a second, in short bursts.
const PRIVATE_CHAT_LIMIT: (usize, Duration) = (20, Duration::from_secs(21));
const GLOBAL_LIMIT: (usize, Duration) = (30, Duration::from_millis(1100));

pub(super) struct Limits {
    global: RateLimiter,
    /// Each chat's limiter, with the time of its last use.
    chats: BTreeMap<i64, (RateLimiter, Instant)>,
    /// By chat. The scope `None` applies to all chats.
    blocks: BlockList<Option<i64>>,
}

impl Limits {
    pub(super) fn new() -> Self {
        Self {
            global: RateLimiter::new(GLOBAL_LIMIT.0, GLOBAL_LIMIT.1),
            chats: BTreeMap::new(),
            blocks: BlockList::default(),
        }
    }

    pub(super) fn block_for(&mut self, chat: Option<i64>, wait: Duration, now: Instant) {
        self.blocks.block_for(chat, wait, now);
    }

    /// Returns `RetryAfter` while `chat` or the account is blocked.
    pub(super) fn check_not_blocked(&self, chat: Option<i64>, now: Instant) -> Result<(), SendError> {
        self.blocks.check_not_blocked(&[chat, None], now)
    }

    /// Acquires a permit for one post or edit, and returns the delay before the next preview at `address`.
    pub(super) fn try_acquire(
        &mut self,
        address: Address,
        priority: Urgency,
        now: Instant,
    ) -> Result<Duration, SendError> {
        self.chats.retain(|_, (_, last_used)| *last_used + MINUTE > now);
        let (max_calls, window) = if is_group(address.chat) { GROUP_LIMIT } else { PRIVATE_CHAT_LIMIT };
        // Acquire from the global limiter first: a permit wasted there is restored within a second.
        let global_delay = self.global.try_acquire(&address.id(), priority, now)?;
        let (limiter, last_used) =
            self.chats.entry(address.chat).or_insert_with(|| (RateLimiter::new(max_calls, window), now));
        *last_used = now;
        Ok(limiter.try_acquire(&address.id(), priority, now)?.max(global_delay))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_topics_of_a_group_share_twenty_calls_a_minute_and_other_chats_keep_their_own() {
        let (mut limits, start) = (Limits::new(), Instant::now());
        let mut granted = |chat, second| {
            let now = start + Duration::from_secs(second);
            (1..=25)
                .filter(|&topic| limits.try_acquire(Address { chat, topic: Some(topic) }, Urgency::Final, now).is_ok())
                .count()
        };
        assert_eq!(
            [granted(-1, 0), granted(-2, 2), granted(7, 4), granted(-1, 59), granted(-1, 61)],
            [20, 20, 20, 0, 20]
        );
    }

    #[test]
    fn all_chats_together_get_thirty_calls_a_second() {
        let (mut limits, now) = (Limits::new(), Instant::now());
        assert_eq!(
            (1..100).filter(|&chat| limits.try_acquire(Address::chat(chat), Urgency::Final, now).is_ok()).count(),
            30
        );
    }

    #[test]
    fn retry_after_blocks_one_chat_or_all_chats() {
        let (mut limits, now) = (Limits::new(), Instant::now());
        limits.block_for(Some(-1), MINUTE, now);
        assert_eq!(limits.check_not_blocked(Some(-1), now), Err(SendError::RetryAfter(MINUTE)));
        assert_eq!((limits.check_not_blocked(Some(-2), now), limits.check_not_blocked(None, now)), (Ok(()), Ok(())));
        limits.block_for(None, MINUTE * 2, now);
        assert_eq!(limits.check_not_blocked(Some(-2), now + MINUTE), Err(SendError::RetryAfter(MINUTE)));
    }
}
