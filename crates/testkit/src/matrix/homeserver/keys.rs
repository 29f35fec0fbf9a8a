//! The key endpoints. Only the bot has keys, so no one-time key is ever claimed and no to-device message is delivered.

use serde_json::{Value, json};

use super::request::ApiError;
use super::state::SimState;
use crate::matrix::client::string_or_empty;

/// Returns `None` for an unknown `endpoint`. `state.keys` has the shape of a query's response.
pub(super) fn route_key_request(
    state: &mut SimState,
    user: &str,
    endpoint: &[&str],
    body: &Value,
) -> Option<Result<Value, ApiError>> {
    let keys = &mut state.keys;
    Some(Ok(match endpoint {
        ["upload"] => {
            if let Some(device) = body.get("device_keys") {
                keys["device_keys"][user][string_or_empty(&device["device_id"])] = device.clone();
            }
            let count = body["one_time_keys"].as_object().map_or(0, |uploaded| uploaded.len());
            json!({ "one_time_key_counts": { "signed_curve25519": count } })
        }
        ["device_signing", "upload"] => {
            if keys.get("master_keys").is_some_and(|by_user| by_user[user].is_object()) {
                return Some(Err(ApiError(403, "M_FORBIDDEN", "Replacing cross-signing keys needs authentication")));
            }
            for kind in ["master_key", "self_signing_key", "user_signing_key"] {
                keys[format!("{kind}s")][user] = body[kind].clone();
            }
            json!({})
        }
        ["signatures", "upload"] => {
            for (device, signed) in body[user].as_object()? {
                for (key_id, signature) in signed["signatures"][user].as_object()? {
                    keys["device_keys"][user][device]["signatures"][user][key_id] = signature.clone();
                }
            }
            json!({})
        }
        ["query"] => {
            let mut response = json!({});
            for queried in body["device_keys"].as_object()?.keys() {
                response["device_keys"][queried] = json!({});
                for kind in ["device_keys", "master_keys", "self_signing_keys", "user_signing_keys"] {
                    if let Some(found) = keys.get(kind).and_then(|by_user| by_user.get(queried)) {
                        response[kind][queried] = found.clone();
                    }
                }
            }
            response
        }
        ["claim"] => json!({ "one_time_keys": {} }),
        _ => return None,
    }))
}
