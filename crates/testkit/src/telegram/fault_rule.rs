//! Fault injection rules for Bot API calls.

use super::call::Call;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The call is executed, and the connection is dropped before the response.
    DropResponse,
    /// The call is executed, and no response is ever sent.
    WithholdResponse,
    /// The connection is dropped, and the call is not executed.
    DropRequest,
    /// A 429 with this retry delay.
    RateLimit(Duration),
    /// An error with this status and description. `{path}` is replaced by the request path, including the token.
    Fail(u16, String),
    /// An HTML page from a proxy, which quotes the request path.
    HtmlPage(u16),
}

#[derive(Clone, Debug)]
pub struct FaultRule {
    method: &'static str,
    fault: FaultKind,
    text: String,
    pub(super) remaining_triggers: usize,
}

impl FaultRule {
    /// Matches the next call of `method`.
    pub fn on(method: &'static str, fault: FaultKind) -> Self {
        Self { method, fault, text: String::new(), remaining_triggers: 1 }
    }

    /// Matches only calls whose text contains `text`.
    pub fn containing(self, text: &str) -> Self {
        Self { text: text.to_owned(), ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { remaining_triggers: times, ..self }
    }

    pub(super) fn try_trigger(&mut self, call: &Call) -> Option<FaultKind> {
        let text = call.params["text"].as_str().unwrap_or_default();
        let is_match = self.remaining_triggers > 0 && call.method == self.method && text.contains(&self.text);
        self.remaining_triggers -= usize::from(is_match);
        is_match.then(|| self.fault.clone())
    }
}
