//! Each method's scope and rate limit, at the minimum that Slack guarantees.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::call::{Call, str_or_empty};

/// The method, its required scope, and its limit as calls per number of seconds.
const METHODS: &[(&str, &str, usize, u64)] = &[
    ("agents.sessions.rename", "chat:write", 50, 60),
    ("agents.sessions.setStatus", "chat:write", 50, 60),
    ("assistant.threads.setStatus", "chat:write", 600, 60),
    ("apps.connections.open", "", 25, 60),
    ("auth.test", "", 100, 60),
    // One a second in each channel, with short bursts.
    ("chat.postMessage", "chat:write", 10, 10),
    ("chat.postEphemeral", "chat:write", 100, 60),
    ("chat.update", "chat:write", 50, 60),
    ("chat.delete", "chat:write", 50, 60),
    ("conversations.history", "*:history", 50, 60),
    ("conversations.replies", "*:history", 50, 60),
    ("conversations.info", "*:read", 50, 60),
    ("files.delete", "files:write", 50, 60),
    ("files.info", "files:read", 100, 60),
    ("files.getUploadURLExternal", "files:write", 100, 60),
    ("files.completeUploadExternal", "files:write", 100, 60),
    ("reactions.add", "reactions:write", 50, 60),
    ("reactions.remove", "reactions:write", 20, 60),
    ("usergroups.users.list", "usergroups:read", 20, 60),
    ("users.conversations", "*:read", 50, 60),
    ("users.info", "users:read", 100, 60),
];

/// `None` for a method that is not simulated.
pub(super) fn required_scopes(Call { method, arguments, .. }: &Call) -> Option<Vec<String>> {
    let (_, scope, ..) = METHODS.iter().find(|(name, ..)| name == method)?;
    let channel_kind = if str_or_empty(&arguments["channel"]).starts_with('D') { "im" } else { "public_channel" };
    let kinds = arguments["types"].as_str().unwrap_or(channel_kind).split(',');
    let prefixes = kinds.map(|kind| kind.replace("public_channel", "channels").replace("private_channel", "groups"));
    Some(prefixes.map(|prefix| scope.replace('*', &prefix)).filter(|scope| !scope.is_empty()).collect())
}

#[derive(Default)]
pub(super) struct RateLimits {
    call_times: BTreeMap<String, VecDeque<Instant>>,
    injected_deadlines: BTreeMap<String, Instant>,
}

impl RateLimits {
    /// Counts `call`, or returns its retry delay if it exceeds the limit.
    pub(super) fn try_acquire(&mut self, call: &Call) -> Option<Duration> {
        let &(.., max_calls, seconds) = METHODS.iter().find(|(name, ..)| *name == call.method)?;
        let (call_times, window) = (self.call_times.entry(bucket_key(call)).or_default(), Duration::from_secs(seconds));
        call_times.retain(|called_at| called_at.elapsed() < window);
        if call_times.len() >= max_calls {
            return Some(window.saturating_sub(call_times[0].elapsed()));
        }
        call_times.push_back(Instant::now());
        None
    }

    pub(super) fn inject_delay(&mut self, call: &Call, delay: Duration) {
        self.injected_deadlines.insert(bucket_key(call), Instant::now() + delay);
    }

    /// Returns the remainder of a retry delay set by an injected fault.
    pub(super) fn remaining_injected_delay(&self, call: &Call) -> Option<Duration> {
        self.injected_deadlines.get(&bucket_key(call))?.checked_duration_since(Instant::now())
    }
}

fn bucket_key(Call { method, arguments, .. }: &Call) -> String {
    format!("{method} {}", if method == "chat.postMessage" { str_or_empty(&arguments["channel"]) } else { "" })
}
