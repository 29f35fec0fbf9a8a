//! Request routing.

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::keys::route_key_request;
use super::request::{ApiError, Request};
use super::state::{FORBIDDEN, NOT_FOUND, SimState};
use super::sync::{paginate, sync};
use crate::matrix::client::string_or_empty;
use crate::matrix::view::related_event_id;

pub(super) const UNRECOGNIZED: ApiError = ApiError(404, "M_UNRECOGNIZED", "Unrecognized request");
const MEMBER: &str = "m.room.member";

pub(super) fn route_request(state: &mut SimState, request: &Request) -> Result<Response, ApiError> {
    let path: Vec<_> = request.path.split('/').collect();
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let user = state.sessions.get(&request.token).cloned();
    let response = match (request.method.as_str(), &path[..], user) {
        ("GET", ["client", "versions"], _) => json!({ "versions": ["v1.11"] }),
        ("POST", ["client", "v3", "register"], _) => {
            state.log_in(format!("@{}:localhost", string_or_empty(&body["username"])))
        }
        ("POST", ["client", "v3", "login"], _) => state.log_in(string_or_empty(&body["identifier"]["user"])),
        (_, _, None) => return Err(ApiError(401, "M_UNKNOWN_TOKEN", "Invalid access token passed.")),
        ("POST", ["media", "v3", "upload"], _) => {
            state.media.push(request.body.clone());
            json!({ "content_uri": format!("mxc://localhost/{}", state.media.len() - 1) })
        }
        ("GET", ["client", "v1", "media", "download", "localhost", id], _) => {
            return Ok(id
                .parse()
                .ok()
                .and_then(|index: usize| state.media.get(index))
                .ok_or(NOT_FOUND)?
                .clone()
                .into_response());
        }
        ("GET", ["client", "v1", "rooms", room, "relations", id, relation_type], _) => {
            state.find_event(room, id)?;
            paginate(state, &request.query, "next_batch", |event| related_event_id(event, relation_type) == Some(id))?
        }
        (_, ["client", "v3", "rooms", room, rest @ ..], Some(user)) => {
            route_room_request(state, request, &user, room, rest, body)?
        }
        (_, ["client", "v3", rest @ ..], Some(user)) => route_account_request(state, request, &user, rest, body)?,
        _ => return Err(UNRECOGNIZED),
    };
    Ok(Json(response).into_response())
}

fn route_account_request(
    state: &mut SimState,
    request: &Request,
    user: &str,
    path: &[&str],
    body: Value,
) -> Result<Value, ApiError> {
    Ok(match (request.method.as_str(), path) {
        ("GET", ["account", "whoami"]) => json!({ "user_id": user, "device_id": request.token.replace("syt_", "D") }),
        ("POST", ["logout"]) => json!({ "user_id": state.sessions.remove(&request.token) }),
        ("POST", ["keys", endpoint @ ..]) => route_key_request(state, user, endpoint, &body).ok_or(UNRECOGNIZED)??,
        ("PUT", ["sendToDevice", _, _]) => json!({}),
        ("GET", ["sync"]) => sync(state, user, &request.query)?,
        ("GET", ["joined_rooms"]) => {
            let joined = state.list_rooms(user).into_iter().filter(|room| state.membership(room, user) == Some("join"));
            json!({ "joined_rooms": joined.collect::<Value>() })
        }
        ("PUT", ["user", _, "account_data", kind]) => {
            state.append_event(json!({ "sender": user, "type": kind, "content": body }))
        }
        ("GET", ["user", _, "account_data", kind]) => state
            .events
            .iter()
            .rfind(|event| event["sender"] == user && event["type"] == *kind)
            .ok_or(NOT_FOUND)?["content"]
            .clone(),
        ("POST", ["createRoom"]) => {
            let room = format!("!{}:localhost", state.events.len());
            for target_user in body["invite"].as_array().into_iter().flatten() {
                let invitation = json!({ "membership": "invite", "is_direct": body["is_direct"] });
                state.set_state(&room, user, (MEMBER, &string_or_empty(target_user)), invitation);
            }
            state.set_state(&room, user, (MEMBER, user), json!({ "membership": "join" }))
        }
        _ => return Err(UNRECOGNIZED),
    })
}

fn route_room_request(
    state: &mut SimState,
    request: &Request,
    user: &str,
    room: &str,
    path: &[&str],
    body: Value,
) -> Result<Value, ApiError> {
    let transaction = (request.token.clone(), request.path.clone());
    if let Some(response) = state.transactions.get(&transaction) {
        return Ok(response.clone());
    }
    let target_user = string_or_empty(&body["user_id"]);
    let response = match (request.method.as_str(), path, state.membership(room, user)) {
        ("POST", ["join"], Some("invite")) => {
            state.set_state(room, user, (MEMBER, user), json!({ "membership": "join" }))
        }
        (_, _, membership) if membership != Some("join") => return Err(FORBIDDEN),
        ("POST", ["join"], _) | ("PUT", ["typing", _], _) => json!({}),
        ("POST", ["invite"], _) => {
            state.set_state(room, user, (MEMBER, &target_user), json!({ "membership": "invite" }))
        }
        ("POST", ["kick"], _) => state.set_state(room, user, (MEMBER, &target_user), json!({ "membership": "leave" })),
        ("PUT", ["state", kind, key], _) => state.set_state(room, user, (kind, key), body),
        ("GET", ["state", kind, key], _) => state.get_state_event(room, kind, key).ok_or(NOT_FOUND)?["content"].clone(),
        ("GET", ["members"], _) => {
            let is_current_member = |event: &&Value| {
                state.get_state_event(room, MEMBER, &string_or_empty(&event["state_key"])) == Some(*event)
            };
            json!({ "chunk": state.events.iter().filter(is_current_member).collect::<Vec<_>>() })
        }
        ("GET", ["event", id], _) => state.event_with_edit(state.find_event(room, id)?),
        ("GET", ["messages"], _) => paginate(state, &request.query, "end", |event| event["room_id"] == room)?,
        ("PUT", ["send", kind, _], _) => state.send_event(room, user, kind, body)?,
        ("PUT", ["redact", id, _], _) => state.redact(room, user, id)?,
        _ => return Err(UNRECOGNIZED),
    };
    if matches!(path, ["send" | "redact", ..]) {
        state.transactions.insert(transaction, response.clone());
    }
    Ok(response)
}
