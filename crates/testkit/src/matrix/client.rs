//! One user's client. Like a real client, it caches the events returned by its polls.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use reqwest::blocking::{self, RequestBuilder};
use serde_json::{Value, json};

use super::crypto_client::CryptoClient;

const ENCRYPTED: &str = "m.room.encrypted";
const ENCRYPTION: &str = "m.room.encryption";
const ALGORITHM: &str = "m.megolm.v1.aes-sha2";
const PASSWORD: &str = "correct horse battery staple";
/// The duration of an empty poll, which limits server load while a test waits.
const POLL_TIMEOUT_MS: &str = "50";

static HTTP: LazyLock<blocking::Client> = LazyLock::new(|| {
    // It installs the TLS provider that every client needs.
    threadbound_gateway::channels::net::build_client("test").expect("HTTP can be set up");
    blocking::Client::builder().no_proxy().pool_max_idle_per_host(0).build().expect("HTTP can be set up")
});

pub struct Client {
    pub id: String,
    pub token: String,
    base_url: String,
    crypto: Option<&'static CryptoClient>,
    timelines: Mutex<Timelines>,
}

#[derive(Default)]
struct Timelines {
    since: Option<String>,
    by_room: BTreeMap<String, Vec<Value>>,
}

impl Client {
    /// Registers a new account whose name starts with `name`.
    pub(super) fn register(base_url: &str, name: &str) -> Self {
        let username = format!("{name}{}", fastrand::u32(..));
        let form = json!({ "username": username, "password": PASSWORD, "auth": { "type": "m.login.dummy" } });
        Self::authenticate(base_url, "register", &form)
    }

    /// Logs in to the same account on a new device.
    pub fn log_in_again(&self) -> Self {
        let identifier = json!({ "type": "m.id.user", "user": self.id });
        Self::authenticate(
            &self.base_url,
            "login",
            &json!({ "type": "m.login.password", "identifier": identifier, "password": PASSWORD }),
        )
    }

    fn authenticate(base_url: &str, endpoint: &str, form: &Value) -> Self {
        let response = send_request(HTTP.post(format!("{base_url}/_matrix/client/v3/{endpoint}")).json(form));
        Self {
            id: string_or_empty(&response["user_id"]),
            token: string_or_empty(&response["access_token"]),
            base_url: base_url.into(),
            crypto: None,
            timelines: Mutex::default(),
        }
    }

    /// Publishes keys for this device. It then encrypts its messages in encrypted rooms, and decrypts its timelines.
    pub fn with_crypto(self, crypto: &'static CryptoClient) -> Self {
        let client = Self { crypto: Some(crypto), ..self };
        client.call_crypto("upload_keys", &json!([]));
        client
    }

    /// Calls a method of this device in the [`CryptoClient`].
    #[track_caller]
    pub fn call_crypto(&self, method: &str, arguments: &Value) -> Value {
        let request =
            json!({ "base_url": self.base_url, "token": self.token, "method": method, "arguments": arguments });
        self.crypto.expect("the device has keys").call(&request)
    }

    #[track_caller]
    pub fn enable_encryption(&self, room: &str) {
        self.put(&format!("rooms/{room}/state/{ENCRYPTION}/"), &json!({ "algorithm": ALGORITHM }));
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        HTTP.request(method, format!("{}/_matrix/{path}", self.base_url)).bearer_auth(&self.token)
    }

    /// Here and below, `path` follows `/_matrix/client/v3/`.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        send_request(self.request(Method::GET, &format!("client/v3/{path}")))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Value {
        send_request(self.request(Method::POST, &format!("client/v3/{path}")).json(body))
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Value {
        send_request(self.request(Method::PUT, &format!("client/v3/{path}")).json(body))
    }

    #[track_caller]
    pub fn create_room(&self, invited: &[&Self], is_direct: bool) -> String {
        let invite: Vec<_> = invited.iter().map(|client| &client.id).collect();
        string_or_empty(
            &self.post("createRoom", &json!({ "preset": "private_chat", "invite": invite, "is_direct": is_direct }))["room_id"],
        )
    }

    #[track_caller]
    pub fn join(&self, room: &str) {
        self.post(&format!("rooms/{room}/join"), &json!({}));
    }

    pub fn is_member(&self, room: &str) -> bool {
        self.get("joined_rooms")["joined_rooms"].as_array().is_some_and(|rooms| rooms.contains(&json!(room)))
    }

    /// Returns the event's id.
    #[track_caller]
    pub fn send(&self, room: &str, kind: &str, content: &Value) -> String {
        // Like Element, it does not encrypt reactions.
        if self.crypto.is_some()
            && kind == "m.room.message"
            && let encrypted = self.call_crypto("encrypt_event", &json!([room, kind, content]))
            && encrypted.is_object()
        {
            return self.send(room, ENCRYPTED, &encrypted);
        }
        string_or_empty(&self.put(&format!("rooms/{room}/send/{kind}/{}", fastrand::u64(..)), content)["event_id"])
    }

    #[track_caller]
    pub fn redact(&self, room: &str, event: &str) {
        self.put(&format!("rooms/{room}/redact/{event}/{}", fastrand::u64(..)), &json!({}));
    }

    pub(super) fn upload(&self, media_type: &str, bytes: &[u8]) -> String {
        let request = self.request(Method::POST, "media/v3/upload").header("content-type", media_type);
        string_or_empty(&send_request(request.body(bytes.to_vec()))["content_uri"])
    }

    /// Returns the `file` object of a message.
    pub(super) fn upload_encrypted(&self, bytes: &[u8]) -> Value {
        let mut encrypted = self.call_crypto("encrypt_file", &json!([BASE64_STANDARD.encode(bytes)]));
        encrypted["file"]["url"] = self.upload("application/octet-stream", &decode_base64(&encrypted["data"])).into();
        encrypted["file"].take()
    }

    /// Returns the file of a message with `content`, if it has one.
    pub(super) fn download_file(&self, content: &Value) -> Option<Vec<u8>> {
        let Some(file) = content.get("file") else { return content["url"].as_str().map(|uri| self.download(uri)) };
        let ciphertext = BASE64_STANDARD.encode(self.download(file["url"].as_str()?));
        Some(decode_base64(&self.call_crypto("decrypt_file", &json!([ciphertext, file]))))
    }

    fn download(&self, mxc_uri: &str) -> Vec<u8> {
        let request = self.request(Method::GET, &mxc_uri.replace("mxc://", "client/v1/media/download/"));
        request
            .send()
            .and_then(|response| response.error_for_status()?.bytes())
            .expect("the file can be fetched")
            .into()
    }

    /// All of a room's events, oldest first. One that cannot be decrypted keeps the type `m.room.encrypted`.
    pub fn timeline(&self, room: &str) -> Vec<Value> {
        let mut timelines = self.timelines.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let filter =
            json!({ "presence": { "not_types": ["*"] }, "room": { "timeline": { "limit": 5000 } } }).to_string();
        let query =
            [("since", timelines.since.as_deref()), ("timeout", Some(POLL_TIMEOUT_MS)), ("filter", Some(&filter))];
        let mut batch = send_request(self.request(Method::GET, "client/v3/sync").query(&query));
        if self.crypto.is_some() && batch.to_string().contains(ENCRYPTED) {
            batch = self.call_crypto("decrypt_sync", &json!([batch]));
        }
        timelines.since = Some(string_or_empty(&batch["next_batch"]));
        for (room, room_update) in batch["rooms"]["join"].as_object().into_iter().flatten() {
            let events = room_update["timeline"]["events"].as_array().into_iter().flatten();
            timelines.by_room.entry(room.clone()).or_default().extend(events.cloned());
        }
        timelines.by_room.get(room).cloned().unwrap_or_default()
    }

    /// Formats the events received so far. Sends no request, because the server may be down.
    pub(super) fn transcript(&self) -> String {
        let timelines = self.timelines.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let events = timelines.by_room.values().flatten().filter(|event| event.get("state_key").is_none());
        let line = |event: &Value| {
            let content = event["content"].get("m.new_content").unwrap_or(&event["content"]);
            let (body, relation) = (content["body"].to_string(), &event["content"]["m.relates_to"]);
            format!("{} {} {}: {body:.400} {relation}\n", event["event_id"], event["sender"], event["type"])
        };
        events.map(line).collect()
    }
}

#[track_caller]
fn send_request(request: RequestBuilder) -> Value {
    let send = || request.try_clone().expect("the body is in memory").send().expect("the homeserver answers");
    // A real homeserver also limits the rate of its users.
    let is_accepted = |response: &reqwest::blocking::Response| response.status() != 429;
    let response = crate::wait::poll_until(|| Some(send()).filter(is_accepted)).expect("the rate limit ends");
    let (status, path) = (response.status(), response.url().path().to_owned());
    let body: Value = response.json().expect("the homeserver answers in JSON");
    assert!(status.is_success(), "{path} was refused with {status}: {body}");
    body
}

fn decode_base64(value: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(string_or_empty(value)).expect("the value is Base64")
}

/// Returns an empty string if `value` is not a string.
pub(super) fn string_or_empty(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
