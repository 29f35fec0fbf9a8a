//! One line of JSON-RPC.

use std::fmt;

use agent_client_protocol_schema::v1::ErrorCode;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use threadbound_core::text;

use super::surrogates;

/// Longer than the error detail that a `UserError` displays.
pub(super) const MAX_ERROR_UNITS: usize = 4000;

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Frame<'a> {
    pub(crate) id: Option<Value>,
    pub(crate) method: Option<String>,
    #[serde(borrow)]
    pub(crate) params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub(crate) error: Option<&'a RawValue>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RpcError {
    #[serde(rename = "code")]
    pub(crate) code: i64,
    #[serde(rename = "message")]
    pub(crate) message: String,
    #[serde(rename = "data", skip_serializing_if = "Value::is_null")]
    pub(crate) data: Value,
}

impl RpcError {
    /// Matches ACP's auth-required code, or an HTTP 401 passed through from the model provider.
    pub(crate) fn is_auth_required(&self) -> bool {
        self.code == i64::from(i32::from(ErrorCode::AuthRequired)) || self.code == 401
    }

    /// Limits its size, for storing in a handle.
    pub(crate) fn truncate(self) -> Self {
        let description = self.to_string();
        if description.len() + self.data.to_string().len() <= MAX_ERROR_UNITS {
            return self;
        }
        let detail_code = self.data["detailCode"].as_str().map(|code| text::truncate(code, 100));
        let data = detail_code.map(|code| serde_json::json!({ "detailCode": code, "details": null }));
        Self { code: self.code, message: text::truncate(&description, MAX_ERROR_UNITS).into(), data: data.into() }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.data.get("details").or(self.data.get("message")).unwrap_or(&self.data) {
            Value::Null => write!(formatter, "{}", self.message),
            Value::String(details) => write!(formatter, "{}: {details}", self.message),
            other => write!(formatter, "{}: {other}", self.message),
        }
    }
}

pub(crate) fn parse_raw<T: DeserializeOwned>(raw: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(&surrogates::replace_lone_surrogates(raw?.get())).ok()
}

impl Frame<'_> {
    /// Parses the id and the method from `head`, the prefix of a truncated line. An id without a method is returned
    /// only if the line is certainly a response, since the agent's request ids can collide with ours.
    pub(crate) fn from_head(head: &[u8]) -> Self {
        struct HeadVisitor<'f, 'a> {
            frame: &'f mut Frame<'a>,
            is_response: &'f mut bool,
        }

        impl<'de> Visitor<'de> for HeadVisitor<'_, '_> {
            type Value = ();

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a JSON-RPC message")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut fields: M) -> Result<(), M::Error> {
                while let Some(name) = fields.next_key::<String>()? {
                    *self.is_response |= name == "result" || name == "error";
                    if name == "params" {
                        self.frame.method.get_or_insert_default();
                    }
                    match name.as_str() {
                        "id" => self.frame.id = fields.next_value()?,
                        "method" => self.frame.method = fields.next_value()?,
                        _ => drop(fields.next_value::<IgnoredAny>()?),
                    }
                }
                Ok(())
            }
        }

        // Drop trailing digits: a truncated number would parse as a different number.
        let head = &head[..head.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1)];
        let (mut frame, mut is_response) = (Self::default(), false);
        let visitor = HeadVisitor { frame: &mut frame, is_response: &mut is_response };
        // Parsing fails at the truncation point, after the preceding fields have been stored.
        let _ = serde_json::Deserializer::from_slice(head).deserialize_map(visitor);
        frame.id = frame.id.filter(|_| is_response || frame.method.is_some());
        frame
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn truncated_line_never_parses_as_a_different_message(
            (id, order) in (0..100_000u64, Just(vec![0, 1, 2, 3]).prop_shuffle()),
            is_request: bool,
        ) {
            let (method, body) = if is_request { (r#""method":"ask""#, "params") } else { (r#""x":1"#, "result") };
            let fields = [r#""jsonrpc":"2.0""#, &format!(r#""id":{id}"#), method, &format!(r#""{body}":{{"id":7}}"#)];
            let line = format!("{{{}}}", order.iter().map(|&field| fields[field]).collect::<Vec<_>>().join(","));
            for prefix_length in 0..=line.len() {
                let frame = Frame::from_head(&line.as_bytes()[..prefix_length]);
                prop_assert!(frame.id.as_ref().is_none_or(|parsed_id| *parsed_id == id), "{}", &line[..prefix_length]);
                let is_parsed_as_response = frame.id.is_some() && frame.method.is_none();
                prop_assert!(!(is_request && is_parsed_as_response), "{}", &line[..prefix_length]);
                prop_assert!(is_request || frame.method.is_none());
            }
            prop_assert_eq!(Frame::from_head(line.as_bytes()).id, Some(id.into()));
        }

        #[test]
        fn corrupted_line_is_parsed_or_rejected(corruptions in vec(any::<(usize, u8)>(), 0..4)) {
            let mut line = br#"{"id":1,"error":{"code":401,"message":"\ud83d \ud83d\ude00","data":[[{}]]}}"#.to_vec();
            let length = line.len();
            corruptions.iter().for_each(|&(index, byte)| line[index % length] = byte);
            Frame::from_head(&line);
            let line = String::from_utf8_lossy(&line);
            let error = serde_json::from_str(&line).ok().and_then(|frame: Frame| parse_raw::<RpcError>(frame.error));
            let is_intact = error.is_some_and(|error| error.to_string() == "\u{fffd} 😀: [[{}]]");
            prop_assert!(is_intact || !corruptions.is_empty());
        }
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let line = format!(r#"{{"id":1,"result":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let frame: Frame = serde_json::from_str(&line).unwrap();
        assert_eq!((frame.id, parse_raw::<Value>(frame.result)), (Some(1.into()), None));
    }
}
