//! Sync and pagination.

use serde_json::{Value, json};

use super::request::{ApiError, Parameters};
use super::state::SimState;

const DEFAULT_LIMIT: usize = 10;

fn parse_filter(query: &Parameters) -> Value {
    query.get("filter").and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

fn matches_filter(event: &Value, filter: &Value) -> bool {
    let listed = |list: &str, field: &str| filter[list].as_array().map(|values| values.contains(&event[field]));
    listed("types", "type") != Some(false)
        && listed("senders", "sender") != Some(false)
        && listed("not_senders", "sender") != Some(true)
}

fn parse_number(query: &Parameters, name: &str) -> Result<Option<usize>, ApiError> {
    query
        .get(name)
        .map(|value| value.parse())
        .transpose()
        .map_err(|_| ApiError(400, "M_UNKNOWN", "Invalid stream token"))
}

pub(super) fn sync(state: &SimState, user: &str, query: &Parameters) -> Result<Value, ApiError> {
    let (since, filter) = (parse_number(query, "since")?.unwrap_or(0), &parse_filter(query)["room"]["timeline"]);
    let new_events = &state.events[since..];
    let account_data: Vec<_> =
        new_events.iter().filter(|event| event["room_id"].is_null() && event["sender"] == user).collect();
    let mut batch = json!({ "next_batch": state.events.len().to_string(), "account_data": { "events": account_data } });
    for room in state.list_rooms(user) {
        let change = new_events.iter().rfind(|event| event["room_id"] == room && event["state_key"] == user);
        match (state.membership(&room, user), change) {
            (Some("invite"), Some(invitation)) => {
                batch["rooms"]["invite"][&room] = json!({ "invite_state": { "events": [invitation] } })
            }
            (Some("leave"), Some(_)) => batch["rooms"]["leave"][&room] = json!({}),
            (Some("join"), _) => {
                // A newly joined room includes its earlier events.
                let candidates = if change.is_some() { 0 } else { since }..state.events.len();
                let matching: Vec<_> = candidates
                    .filter(|&index| {
                        state.events[index]["room_id"] == room && matches_filter(&state.events[index], filter)
                    })
                    .collect();
                let limit = filter["limit"].as_u64().map_or(DEFAULT_LIMIT, |limit| limit as usize);
                let newest = &matching[matching.len().saturating_sub(limit)..];
                let Some(first) = newest.first() else { continue };
                let events: Value = newest.iter().map(|&index| state.event_with_edit(index)).collect();
                let timeline =
                    json!({ "events": events, "limited": matching.len() > limit, "prev_batch": first.to_string() });
                batch["rooms"]["join"][&room] = json!({ "timeline": timeline });
            }
            _ => {}
        }
    }
    Ok(batch)
}

/// Pages backwards through the events that `predicate` accepts. `next_token_field` names the next page's token.
pub(super) fn paginate(
    state: &SimState,
    query: &Parameters,
    next_token_field: &str,
    predicate: impl Fn(&Value) -> bool,
) -> Result<Value, ApiError> {
    let range = parse_number(query, "to")?.unwrap_or(0)..parse_number(query, "from")?.unwrap_or(state.events.len());
    let filter = parse_filter(query);
    let mut matching =
        range.rev().filter(|&index| predicate(&state.events[index]) && matches_filter(&state.events[index], &filter));
    let chunk: Vec<_> = matching.by_ref().take(parse_number(query, "limit")?.unwrap_or(DEFAULT_LIMIT)).collect();
    let mut page = json!({ "chunk": chunk.iter().map(|&index| state.event_with_edit(index)).collect::<Value>() });
    if let Some(last) = matching.next().and(chunk.last()) {
        page[next_token_field] = last.to_string().into();
    }
    Ok(page)
}
