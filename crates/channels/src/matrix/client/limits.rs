//! Adaptive rate limiting. Synapse allows a burst of ten events and then one every five seconds, unless the bot is
//! exempt, and reports neither. So previews are fast until the first rate-limit response, and then slow enough to leave
//! capacity for final text.

use std::time::Duration;

use threadbound_core::chat::conversation::{SendError, Urgency};
use threadbound_core::id::ConversationId;
use tokio::time::Instant;

use crate::common::rate_limit::{BlockList, RateLimiter};

const FAST_INTERVAL: Duration = Duration::from_secs(1);
const BURST: usize = 10;
const BURST_REFILL_TIME: Duration = Duration::from_secs(50);
const SLOW_MODE_DURATION: Duration = Duration::from_secs(3600);

pub(in crate::matrix) struct AdaptiveRateLimiter {
    blocks: BlockList,
    /// Previews are slow until this time.
    slow_until: Option<Instant>,
    slow_previews: RateLimiter,
}

impl Default for AdaptiveRateLimiter {
    fn default() -> Self {
        Self {
            blocks: BlockList::default(),
            slow_until: None,
            slow_previews: RateLimiter::new(BURST, BURST_REFILL_TIME),
        }
    }
}

impl AdaptiveRateLimiter {
    pub(in crate::matrix) fn check_not_blocked(&self) -> Result<(), SendError> {
        self.blocks.check_not_blocked(&[()], Instant::now())
    }

    /// Returns the delay before this conversation's next preview. Final text is delayed only when the homeserver
    /// requests it.
    pub(in crate::matrix) fn try_acquire(
        &mut self,
        conversation: &ConversationId,
        priority: Urgency,
    ) -> Result<Duration, SendError> {
        self.check_not_blocked()?;
        let now = Instant::now();
        match self.slow_until {
            Some(deadline) if priority == Urgency::Preview && now < deadline => {
                self.slow_previews.try_acquire(conversation, priority, now)
            }
            _ => Ok(FAST_INTERVAL),
        }
    }

    pub(in crate::matrix) fn block_for(&mut self, wait: Duration) {
        let now = Instant::now();
        self.blocks.block_for((), wait, now);
        self.slow_until = self.slow_until.max(Some(now + wait + SLOW_MODE_DURATION));
        // The first event to be allowed again is for final text.
        self.slow_previews.block_for(wait + FAST_INTERVAL, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_rate_limit_final_text_has_priority_and_previews_stay_under_the_synapse_limit() {
        let (mut limiter, thread) = (AdaptiveRateLimiter::default(), "thread".into());
        assert_eq!(limiter.try_acquire(&thread, Urgency::Preview), Ok(FAST_INTERVAL));
        limiter.block_for(SLOW_MODE_DURATION);
        assert!(matches!(limiter.try_acquire(&thread, Urgency::Final), Err(SendError::RetryAfter(_))));

        let mut limiter = AdaptiveRateLimiter {
            slow_until: Some(Instant::now() + SLOW_MODE_DURATION),
            ..AdaptiveRateLimiter::default()
        };
        let delays: Vec<_> = (0..BURST).filter_map(|_| limiter.try_acquire(&thread, Urgency::Preview).ok()).collect();
        assert!(delays.len() < BURST && delays[0] > Duration::from_secs(5), "{delays:?}");
        assert!(limiter.try_acquire(&thread, Urgency::Final).is_ok());
    }
}
