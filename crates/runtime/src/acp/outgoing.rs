//! Encodes the requests, notifications and responses that are sent to an agent.

use agent_client_protocol_schema::v1::{Error, JsonRpcMessage, Notification};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// A request that has no id yet.
pub(crate) struct Request {
    method: &'static str,
    params: Box<RawValue>,
}

impl Request {
    pub(crate) fn new(method: &'static str, params: &impl Serialize) -> Self {
        Self { method, params: to_raw_value(params).expect("every key is text and every path is UTF-8") }
    }

    pub(crate) fn encode(&self, id: u64) -> String {
        encode_line(Message::Request { id, method: self.method, params: &self.params })
    }
}

/// Unlike the schema's types, this returns an agent's request id unchanged, whatever its JSON type.
#[derive(Serialize)]
#[serde(untagged)]
enum Message<'a> {
    Request { id: u64, method: &'a str, params: &'a RawValue },
    Result { id: &'a Value, result: &'a RawValue },
    Error { id: &'a Value, error: &'a Error },
}

pub(crate) fn encode_notification(method: &str, params: &impl Serialize) -> String {
    encode_line(Notification { method: method.into(), params: Some(params) })
}

pub(crate) fn encode_result(id: &Value, result: &impl Serialize) -> String {
    encode_line(Message::Result { id, result: &to_raw_value(result).expect("every key is text") })
}

pub(crate) fn encode_error(id: &Value, error: &Error) -> String {
    encode_line(Message::Error { id, error })
}

fn encode_line(message: impl Serialize) -> String {
    serde_json::to_string(&JsonRpcMessage::wrap(message)).expect("a message is a JSON object") + "\n"
}
