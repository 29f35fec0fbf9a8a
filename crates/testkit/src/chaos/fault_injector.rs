//! Injects Discord faults: failed, lost and delayed calls, dropped sockets, invalidated sessions and repeated events.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::workload::Thread;
use crate::discord::{Discord, FaultKind, FaultRule, FaultRuleId, Route};

/// The gateway limits itself to 40 Identify calls, and then one every three minutes. After an invalidation it makes one
/// per start until its backfill completes, which may take until the next long-lived process.
const MAX_IDENTIFIES: usize = 14;
const MAX_HOLD_MS: u64 = 2000;
const INFREQUENT_ROUTES: [Route; 6] =
    [Route::History, Route::Callback, Route::ThreadFromMessage, Route::GetChannel, Route::ActiveThreads, Route::Typing];

pub(super) struct FaultInjector<'a> {
    discord: &'a Discord,
    rng: Rng,
    /// Each rule with the time at which it is removed, which releases any call that it holds.
    active_rules: Vec<(FaultRuleId, Instant)>,
    pub(super) faulted_calls: usize,
    pub(super) dropped_sockets: usize,
    pub(super) invalidations: usize,
    pub(super) repeated_events: usize,
}

impl<'a> FaultInjector<'a> {
    pub(super) fn new(discord: &'a Discord, rng: Rng) -> Self {
        discord.update_settings(|settings| settings.rate_limits = true);
        Self {
            discord,
            rng,
            active_rules: Vec::new(),
            faulted_calls: 0,
            dropped_sockets: 0,
            invalidations: 0,
            repeated_events: 0,
        }
    }

    pub(super) fn inject_random_fault(&mut self, threads: &[Thread]) {
        self.release_rules(|expires_at| expires_at <= Instant::now());
        match self.rng.u16(..400) {
            0..120 => self.add_fault_rule(),
            120..140 => self.repeat_random_prompt(threads),
            140..144 => {
                if self.rng.bool() {
                    self.discord.drop_sockets()
                } else {
                    self.discord.request_reconnect()
                }
                self.dropped_sockets += 1;
            }
            144 | 145 if self.discord.inspect(|state| state.gateway_stats().identifies) < MAX_IDENTIFIES => {
                self.discord.invalidate_sessions();
                self.invalidations += 1;
            }
            _ => {}
        }
    }

    pub(super) fn clear(&mut self) {
        self.release_rules(|_| true);
    }

    fn release_rules(&mut self, is_due: impl Fn(Instant) -> bool) {
        for (rule, _) in self.active_rules.extract_if(.., |(_, expires_at)| is_due(*expires_at)) {
            self.discord.release(rule);
            self.faulted_calls += self.discord.inspect(|state| state.trigger_count(rule));
        }
    }

    fn add_fault_rule(&mut self) {
        let route = match self.rng.u8(..5) {
            0 | 1 => Route::CreateMessage,
            2 | 3 => Route::EditMessage,
            _ => INFREQUENT_ROUTES[self.rng.usize(..INFREQUENT_ROUTES.len())],
        };
        let faults = [
            FaultKind::DropResponse,
            FaultKind::BadGatewayAfterProcessing,
            FaultKind::DropRequest,
            FaultKind::Fail(502),
            FaultKind::HoldRequest,
            FaultKind::HoldResponse,
            FaultKind::RateLimit(Duration::from_millis(self.rng.u64(50..1500))),
        ];
        let rule = self.discord.inject(FaultRule::on(route, faults[self.rng.usize(..faults.len())]));
        self.active_rules.push((rule, Instant::now() + Duration::from_millis(self.rng.u64(..MAX_HOLD_MS))));
    }

    fn repeat_random_prompt(&mut self, threads: &[Thread]) {
        if let Some(prompt) = self.rng.choice(threads).and_then(|thread| self.rng.choice(&thread.prompts)) {
            self.discord.redeliver_event(prompt.id);
            self.repeated_events += 1;
        }
    }
}
