//! `getUpdates`, with the server's own rules for offsets.

use std::time::Duration;

use serde_json::Value;

use super::{ApiError, ApiResult};
use crate::telegram::call::Call;
use crate::telegram::state::SimState;

const MAX_UPDATES: usize = 100;
/// A bot that asks from the same offset again within this time is given one update only.
const RAPID_POLL_WINDOW: Duration = Duration::from_millis(500);
/// An offset that is further ahead than this is ignored.
const MAX_OFFSET_LEAD: i64 = 10;

impl SimState {
    pub(super) fn get_updates(&mut self, call: &Call) -> ApiResult<Value> {
        if self.webhook.is_some() {
            let description = "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the \
                webhook first";
            return Err(ApiError::Other(409, description.into()));
        }
        if let Some(kinds) = call.params["allowed_updates"].as_array() {
            self.polling.allowed_updates.clone_from(kinds);
        }
        let offset = call.params["offset"].as_i64().unwrap_or_default();
        let previous = self.polling.previous.replace((offset, call.received_at));
        let is_rapid_repeat = previous.is_some_and(|(previous_offset, polled_at)| {
            previous_offset == offset && call.received_at < polled_at + RAPID_POLL_WINDOW
        });
        Ok(self.take_updates(call, if is_rapid_repeat { 1 } else { MAX_UPDATES }))
    }

    /// Discards the updates before the offset of `call`, and returns up to `max_count` of the rest.
    pub(in crate::telegram) fn take_updates(&mut self, call: &Call, max_count: usize) -> Value {
        let offset = call.params["offset"].as_i64().filter(|&offset| offset <= self.next_update + MAX_OFFSET_LEAD);
        self.updates.retain(|update| update["update_id"].as_i64() >= offset);
        let limit = call.params["limit"].as_u64().map_or(MAX_UPDATES, |limit| limit as usize);
        self.updates.iter().take(max_count.min(limit)).cloned().collect()
    }
}
