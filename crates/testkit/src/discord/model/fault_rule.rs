//! Fault injection rules for REST calls.

use std::time::Duration;

use super::call::{Call, Route};
use super::id::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The request is processed, and the connection is dropped before the response.
    DropResponse,
    /// The request is processed, and the response is a 502.
    BadGatewayAfterProcessing,
    /// The connection is dropped, and the request is not processed.
    DropRequest,
    /// The request is not processed, and the response has this status.
    Fail(u16),
    /// The request is processed only when the rule is released, even if the caller has disconnected by then.
    HoldRequest,
    /// The request is processed immediately, and the response is sent when the rule is released.
    HoldResponse,
    /// A 429 with this retry delay.
    RateLimit(Duration),
    /// A 429 from the proxy in front of Discord: HTML, with no retry delay in any header.
    HtmlRateLimit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultRuleId(pub(crate) usize);

#[derive(Clone, Debug)]
pub struct FaultRule {
    route: Route,
    fault: FaultKind,
    channel: Option<Id>,
    text: Option<String>,
    max_triggers: usize,
    pub(crate) trigger_count: usize,
    pub(crate) released: bool,
}

impl FaultRule {
    /// Matches the next call on `route`.
    pub fn on(route: Route, fault: FaultKind) -> Self {
        Self { route, fault, channel: None, text: None, max_triggers: 1, trigger_count: 0, released: false }
    }

    pub fn in_channel(self, channel: Id) -> Self {
        Self { channel: Some(channel), ..self }
    }

    /// Matches only calls whose message content contains `text`.
    pub fn containing(self, text: &str) -> Self {
        Self { text: Some(text.to_owned()), ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { max_triggers: times, ..self }
    }

    pub fn repeat_until_released(self) -> Self {
        self.times(usize::MAX)
    }

    pub(crate) fn try_trigger(&mut self, call: &Call) -> Option<FaultKind> {
        let content = call.body.get("data").unwrap_or(&call.body)["content"].as_str().unwrap_or_default();
        let is_match = !self.released
            && self.trigger_count < self.max_triggers
            && self.route == call.route
            && self.channel.is_none_or(|channel| call.channel() == Some(channel))
            && self.text.as_ref().is_none_or(|text| content.contains(text));
        self.trigger_count += usize::from(is_match);
        is_match.then_some(self.fault)
    }
}
