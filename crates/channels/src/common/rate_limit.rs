//! Rate limiting: the `Retry-After` header, the delays that a platform has imposed, and sliding-window limiters.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use threadbound_core::chat::conversation::{SendError, Urgency};
use threadbound_core::id::ConversationId;
use tokio::time::Instant;

/// The retry delay of a rejected preview. It is short because it also delays that conversation's final text.
const PREVIEW_RETRY_DELAY: Duration = Duration::from_millis(500);
/// A conversation that does not retry within this time is removed from the wait queue.
const WAIT_QUEUE_TTL: Duration = Duration::from_secs(3);

const MAX_RETRY_AFTER: Duration = Duration::from_secs(86_400);

/// Returns the delay in the `Retry-After` header.
pub(crate) fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    to_retry_delay(headers.get(RETRY_AFTER)?.to_str().ok()?.trim().parse().ok()?)
}

/// Converts a delay that a response gives in `seconds`, and caps it at a day. Returns `None` if it is negative.
pub(crate) fn to_retry_delay(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok().map(|delay| delay.min(MAX_RETRY_AFTER))
}

/// The times until which the platform has blocked requests, by scope, such as a method or a chat.
#[derive(Debug)]
pub(crate) struct BlockList<Scope = ()>(BTreeMap<Scope, Instant>);

impl<Scope> Default for BlockList<Scope> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Scope: Ord> BlockList<Scope> {
    /// Never shortens an earlier block.
    pub(crate) fn block_for(&mut self, scope: Scope, delay: Duration, now: Instant) {
        self.0.retain(|_, until| *until > now);
        let until = self.0.entry(scope).or_insert(now);
        *until = (now + delay).max(*until);
    }

    /// Returns `RetryAfter` while any of `scopes` is blocked.
    pub(crate) fn check_not_blocked(&self, scopes: &[Scope], now: Instant) -> Result<(), SendError> {
        let until = scopes.iter().filter_map(|scope| self.0.get(scope)).max().filter(|until| **until > now);
        until.map_or(Ok(()), |until| Err(SendError::RetryAfter(*until - now)))
    }
}

/// The times of the calls within the last `length`.
#[derive(Debug)]
pub(crate) struct SlidingWindow {
    length: Duration,
    call_times: VecDeque<Instant>,
}

impl SlidingWindow {
    pub(crate) fn new(length: Duration) -> Self {
        Self { length, call_times: VecDeque::new() }
    }

    /// Counts one call if the window has fewer than `max_calls`. Otherwise returns the delay until it has.
    pub(crate) fn try_acquire(&mut self, max_calls: usize, now: Instant) -> Result<(), Duration> {
        self.call_times.retain(|&time| time + self.length > now);
        if let Some(index) = self.call_times.len().checked_sub(max_calls) {
            return Err(self.call_times.get(index).map_or(self.length, |&time| time + self.length - now));
        }
        self.call_times.push_back(now);
        Ok(())
    }
}

/// Enforces a limit that conversations share and that the platform does not report. Final text has priority, and
/// previews divide the rest evenly.
#[derive(Debug)]
pub(crate) struct RateLimiter {
    max_calls: usize,
    window: SlidingWindow,
    /// The conversations that share the preview limit, each with the time of its last request.
    streaming: BTreeMap<ConversationId, Instant>,
    /// The conversations whose preview was rejected, in FIFO order.
    wait_queue: Vec<ConversationId>,
    blocks: BlockList,
}

impl RateLimiter {
    /// Allows at most `max_calls` calls in any `window`.
    pub(crate) fn new(max_calls: usize, window: Duration) -> Self {
        let (streaming, wait_queue, blocks) = Default::default();
        Self { max_calls, window: SlidingWindow::new(window), streaming, wait_queue, blocks }
    }

    /// Acquires a permit for one call, and returns the delay before this conversation's next preview.
    pub(crate) fn try_acquire(
        &mut self,
        conversation: &ConversationId,
        priority: Urgency,
        now: Instant,
    ) -> Result<Duration, SendError> {
        self.blocks.check_not_blocked(&[()], now)?;
        self.evict_expired(now);
        match priority {
            Urgency::Preview => self.acquire_preview(conversation, now)?,
            Urgency::Final => {
                self.streaming.remove(conversation);
                self.window.try_acquire(self.max_calls, now).map_err(SendError::RetryAfter)?;
            }
        }
        let share = self.streaming.len().max(1) as f64 / self.preview_limit() as f64;
        Ok(self.window.length.mul_f64(share.min(1.0)))
    }

    /// Rejects all calls for `wait`, after a rate-limit response from the platform.
    pub(crate) fn block_for(&mut self, wait: Duration, now: Instant) {
        self.blocks.block_for((), wait, now);
    }

    fn preview_limit(&self) -> usize {
        (self.max_calls * 3).div_ceil(5)
    }

    fn evict_expired(&mut self, now: Instant) {
        self.streaming.retain(|_, requested_at| *requested_at + self.window.length > now);
        self.wait_queue.retain(|waiting| {
            self.streaming.get(waiting).is_some_and(|requested_at| *requested_at + WAIT_QUEUE_TTL > now)
        });
    }

    /// Reserves one permit for each conversation ahead of `conversation` in the wait queue.
    fn acquire_preview(&mut self, conversation: &ConversationId, now: Instant) -> Result<(), SendError> {
        self.streaming.insert(conversation.clone(), now);
        let index = self.wait_queue.iter().position(|waiting| waiting == conversation).unwrap_or_else(|| {
            self.wait_queue.push(conversation.clone());
            self.wait_queue.len() - 1
        });
        let max_calls = self.preview_limit().saturating_sub(index);
        self.window.try_acquire(max_calls, now).map_err(|_| SendError::RetryAfter(PREVIEW_RETRY_DELAY))?;
        self.wait_queue.remove(index);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn make_thread_id(number: usize) -> ConversationId {
        number.to_string().into()
    }

    /// Returns the times of each thread's granted previews, when all threads request as often as allowed for ten
    /// minutes.
    fn simulate_previews(limiter: &mut RateLimiter, threads: usize, start: Instant) -> Vec<Vec<Instant>> {
        let (mut due, mut granted) = (vec![start; threads], vec![Vec::new(); threads]);
        loop {
            let (next, &now) = due.iter().enumerate().min_by_key(|(_, time)| **time).unwrap();
            if now >= start + MINUTE * 10 {
                return granted;
            }
            due[next] += match limiter
                .try_acquire(&make_thread_id(next), Urgency::Preview, now)
                .inspect(|_| granted[next].push(now))
            {
                Ok(wait) | Err(SendError::RetryAfter(wait)) => wait,
                Err(other) => panic!("{other}"),
            };
        }
    }

    #[test]
    fn retry_after_accepts_only_a_nonnegative_number_of_seconds() {
        let parse = |value: &str| parse_retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]));
        let expected = [MINUTE, Duration::from_millis(1500), MAX_RETRY_AFTER].map(Some);
        assert_eq!([" 60", "1.5", "999999999"].map(parse), expected);
        assert_eq!(["-1", "NaN", "soon", ""].map(parse), [None; 4]);
    }

    #[test]
    fn threads_share_the_preview_limit_evenly() {
        for threads in [1, 2, 7, 30, 100] {
            let granted = simulate_previews(&mut RateLimiter::new(50, MINUTE), threads, Instant::now());
            let counts: Vec<_> = granted.iter().map(Vec::len).collect();
            assert!(counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 2, "{counts:?}");
            assert!(counts.iter().sum::<usize>() >= 280, "{counts:?}");
            let mut all = granted.concat();
            all.sort();
            assert!(all.windows(31).all(|run| run[30] - run[0] >= MINUTE));
        }
    }

    #[test]
    fn final_text_can_exceed_the_preview_limit_but_not_the_total_limit() {
        let (mut limiter, start) = (RateLimiter::new(20, MINUTE), Instant::now());
        let mut granted = |priority| {
            (0..50).filter(|&index| limiter.try_acquire(&make_thread_id(index), priority, start).is_ok()).count()
        };
        assert_eq!((granted(Urgency::Preview), granted(Urgency::Final)), (12, 8));
        let mut acquire = |priority, time| limiter.try_acquire(&make_thread_id(0), priority, time);
        assert_eq!(acquire(Urgency::Preview, start), Err(SendError::RetryAfter(PREVIEW_RETRY_DELAY)));
        assert_eq!(acquire(Urgency::Final, start + MINUTE / 4), Err(SendError::RetryAfter(MINUTE * 3 / 4)));
        assert!(acquire(Urgency::Final, start + MINUTE).is_ok());
    }

    #[test]
    fn finished_and_idle_threads_get_no_share() {
        let (mut limiter, start) = (RateLimiter::new(50, MINUTE), Instant::now());
        let mut acquire_delay =
            |number, priority, time| limiter.try_acquire(&make_thread_id(number), priority, time).unwrap().as_secs();
        assert_eq!([0, 1, 2].map(|number| acquire_delay(number, Urgency::Preview, start)), [2, 4, 6]);
        assert_eq!(acquire_delay(2, Urgency::Final, start), 4);
        assert_eq!(acquire_delay(0, Urgency::Preview, start + MINUTE), 2);
    }

    #[test]
    fn retry_after_blocks_all_conversations_and_is_never_shortened() {
        let (mut limiter, start) = (RateLimiter::new(50, MINUTE), Instant::now());
        limiter.block_for(MINUTE * 2, start);
        limiter.block_for(MINUTE, start);
        assert_eq!(
            limiter.try_acquire(&make_thread_id(0), Urgency::Final, start),
            Err(SendError::RetryAfter(MINUTE * 2))
        );
        assert!(limiter.try_acquire(&make_thread_id(1), Urgency::Preview, start + MINUTE * 2).is_ok());
    }
}
