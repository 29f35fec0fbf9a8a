//! The homeserver's endpoints for keys and to-device messages.

use matrix_sdk_crypto::types::requests::{KeysQueryRequest, ToDeviceRequest, UploadSigningKeysRequest};
use reqwest::{Method, RequestBuilder};
use ruma::api::IncomingResponse;
use ruma::api::client::keys::{claim_keys, get_keys, upload_keys, upload_signatures, upload_signing_keys};
use ruma::api::client::to_device::send_event_to_device;
use serde_json::{Value, json};

use crate::common::error::decode_error;
use crate::matrix::client::{Api, fetch, fetch_bytes};
use crate::matrix::error::Failure;

/// How long the homeserver waits for other servers.
const FEDERATION_TIMEOUT_MILLIS: u32 = 10_000;
/// More than the bot ever has on the homeserver.
const MAX_DISCARDED_KEYS: usize = 500;

/// What the homeserver publishes about the bot's own device.
pub(in crate::matrix) struct PublishedKeys {
    /// The device's Ed25519 key, if it has uploaded keys.
    pub fingerprint: Option<String>,
    /// The account has cross-signing keys.
    pub has_identity: bool,
    pub is_cross_signed: bool,
}

pub(in crate::matrix) async fn fetch_published_keys(
    api: &Api,
    user: &str,
    device: &str,
) -> Result<PublishedKeys, Failure> {
    let response: Value = fetch(build_request(api, "query", &json!({ "device_keys": { user: [] } }))).await?;
    let device_keys = &response["device_keys"][user][device];
    let mut signing_key_ids = response["self_signing_keys"][user]["keys"].as_object().into_iter().flatten();
    Ok(PublishedKeys {
        fingerprint: device_keys["keys"][format!("ed25519:{device}")].as_str().map(str::to_owned),
        has_identity: response["master_keys"][user].is_object(),
        is_cross_signed: signing_key_ids.any(|(id, _)| device_keys["signatures"][user][id].is_string()),
    })
}

/// Removes the device's one-time keys from the homeserver by claiming them, since no endpoint deletes them.
pub(super) async fn discard_one_time_keys(api: &Api, user: &str, device: &str) -> Result<(), Failure> {
    let body = json!({ "one_time_keys": { user: { device: "signed_curve25519" } } });
    for _ in 0..MAX_DISCARDED_KEYS {
        let response: Value = fetch(build_request(api, "claim", &body)).await?;
        let claimed = response["one_time_keys"][user][device].as_object();
        if claimed.is_none_or(|keys| keys.values().all(|key| key["fallback"] == true)) {
            break;
        }
    }
    Ok(())
}

pub(super) async fn upload_keys(
    api: &Api,
    request: &upload_keys::v3::Request,
) -> Result<upload_keys::v3::Response, Failure> {
    let mut body = json!({ "one_time_keys": request.one_time_keys, "fallback_keys": request.fallback_keys });
    if let Some(device_keys) = &request.device_keys {
        body["device_keys"] = json!(device_keys);
    }
    fetch_response(build_request(api, "upload", &body)).await
}

pub(super) async fn query_keys(api: &Api, request: &KeysQueryRequest) -> Result<get_keys::v3::Response, Failure> {
    let body = json!({ "device_keys": request.device_keys, "timeout": FEDERATION_TIMEOUT_MILLIS });
    fetch_response(build_request(api, "query", &body)).await
}

pub(super) async fn claim_keys(
    api: &Api,
    request: &claim_keys::v3::Request,
) -> Result<claim_keys::v3::Response, Failure> {
    let body = json!({ "one_time_keys": request.one_time_keys, "timeout": FEDERATION_TIMEOUT_MILLIS });
    fetch_response(build_request(api, "claim", &body)).await
}

pub(super) async fn upload_signing_keys(
    api: &Api,
    request: &UploadSigningKeysRequest,
) -> Result<upload_signing_keys::v3::Response, Failure> {
    let body = json!({
        "master_key": request.master_key,
        "self_signing_key": request.self_signing_key,
        "user_signing_key": request.user_signing_key,
    });
    fetch_response(build_request(api, "device_signing/upload", &body)).await
}

pub(super) async fn upload_signatures(
    api: &Api,
    request: &upload_signatures::v3::Request,
) -> Result<upload_signatures::v3::Response, Failure> {
    fetch_response(build_request(api, "signatures/upload", &json!(request.signed_keys))).await
}

pub(super) async fn send_to_device(
    api: &Api,
    request: &ToDeviceRequest,
) -> Result<send_event_to_device::v3::Response, Failure> {
    let event_type = request.event_type.to_string();
    let builder = api.request(Method::PUT, "client/v3/sendToDevice/{}/{}", &[&event_type, request.txn_id.as_str()]);
    fetch_response(builder.json(&json!({ "messages": request.messages }))).await
}

fn build_request(api: &Api, endpoint: &str, body: &Value) -> RequestBuilder {
    api.request(Method::POST, &format!("client/v3/keys/{endpoint}"), &[]).json(body)
}

async fn fetch_response<T: IncomingResponse>(request: RequestBuilder) -> Result<T, Failure> {
    let response = http::Response::new(fetch_bytes(request).await?);
    T::try_from_http_response(response).map_err(|error| decode_error("the homeserver", error).into())
}
