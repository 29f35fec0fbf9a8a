//! The Web API methods that list. Slack may return fewer items than requested, so pages here are short.

use serde_json::{Value, json};

use super::call::str_or_empty;
use super::state::{ApiResult, SimState, StoredMessage};

const MAX_PAGE_SIZE: usize = 15;

impl SimState {
    pub(super) fn list_history(&self, arguments: &Value) -> ApiResult {
        let channel = self.resolve_channel(arguments)?;
        let top_level = self
            .messages
            .iter()
            .rev()
            .filter(|message| message.channel == channel && message.thread().is_none() && !message.ephemeral);
        paginate(
            "messages",
            top_level
                .filter(|message| is_in_range(message, arguments))
                .map(|message| self.listed_message_json(message, arguments)),
            arguments,
        )
    }

    /// The root comes first, regardless of the requested range.
    pub(super) fn list_thread(&self, arguments: &Value) -> ApiResult {
        let (channel, ts) = (self.resolve_channel(arguments)?, str_or_empty(&arguments["ts"]));
        let root = &self.messages[self.find_message(channel, ts).ok_or("thread_not_found")?];
        let entries =
            [root].into_iter().chain(self.replies(channel, ts).filter(|message| is_in_range(message, arguments)));
        paginate("messages", entries.map(|message| self.listed_message_json(message, arguments)), arguments)
    }

    pub(super) fn list_memberships(&self, arguments: &Value) -> ApiResult {
        let types: Vec<_> = arguments["types"].as_str().unwrap_or("public_channel").split(',').collect();
        let matching =
            self.joined.iter().filter(|id| types.contains(&if id.starts_with('D') { "im" } else { "public_channel" }));
        paginate("channels", matching.map(|id| json!({ "id": id, "is_im": id.starts_with('D') })), arguments)
    }

    fn listed_message_json(&self, message: &StoredMessage, arguments: &Value) -> Value {
        let mut json = self.message_json(message);
        if let Some(Value::Object(metadata)) =
            json.get_mut("metadata").filter(|_| arguments["include_all_metadata"] != true)
        {
            metadata.remove("event_payload");
        }
        json
    }
}

fn is_in_range(message: &StoredMessage, arguments: &Value) -> bool {
    let parse_ts = |ts: &str| ts.replace('.', "").parse::<u64>().ok();
    let (ts, bound) = (parse_ts(message.ts()), |name: &str| parse_ts(str_or_empty(&arguments[name])));
    ts > bound("oldest") && (bound("latest").is_none() || ts < bound("latest"))
}

fn paginate(name: &str, entries: impl Iterator<Item = Value>, arguments: &Value) -> ApiResult {
    let skip = match str_or_empty(&arguments["cursor"]) {
        "" => 0,
        cursor => cursor.strip_prefix("next_").and_then(|offset| offset.parse().ok()).ok_or("invalid_cursor")?,
    };
    let page_size = arguments["limit"].as_u64().map_or(MAX_PAGE_SIZE, |limit| MAX_PAGE_SIZE.min(limit as usize));
    let mut rest = entries.skip(skip);
    let page: Value = rest.by_ref().take(page_size).collect();
    let cursor = rest.next().map(|_| format!("next_{}", skip + page_size));
    Ok(
        json!({ name: page, "has_more": cursor.is_some(), "response_metadata": { "next_cursor": cursor.unwrap_or_default() } }),
    )
}
