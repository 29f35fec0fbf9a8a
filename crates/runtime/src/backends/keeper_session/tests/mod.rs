//! The stored form of both backends' handles.

use serde_json::{Value, json};
use threadbound_core::agent::AgentEvent;
use threadbound_core::event::ApprovalPayload;
use threadbound_testkit::format_fixture::assert_fixture_is_complete;

use super::{HandleState, Protocol};
use crate::acp::Line;
use crate::acp::blob::BlobStore;
use crate::backends::{acpx, native};

#[test]
fn native_fixture_pins_every_variant_and_field() {
    assert_fixture_is_complete::<HandleState<native::Client>>(include_str!("fixtures/native.json"));
}

#[test]
fn acpx_fixture_pins_every_variant_and_field() {
    assert_fixture_is_complete::<acpx::StoredHandle>(include_str!("fixtures/acpx.json"));
}

#[test]
fn newer_version_is_reported_as_newer() {
    let error = serde_json::from_str::<HandleState<native::Client>>(r#"{"version":3,"launches":"x"}"#).err().unwrap();
    assert!(error.to_string().contains("version 3 needs a newer threadbound"), "{error}");
}

/// Whether `actual` has every field of `expected`, with the same value unless that is null.
fn contains_all(actual: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(name, value)| contains_all(&actual[name], value)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| contains_all(&actual[index], item)),
        _ => actual == expected,
    }
}

#[test]
fn version_1_handles_load_mid_turn_without_loss() {
    let stored: Value = serde_json::from_str(include_str!("fixtures/version-1.json")).unwrap();
    let acpx: acpx::StoredHandle = serde_json::from_value(stored["acpx"].clone()).unwrap();
    let native: HandleState<native::Client> = serde_json::from_value(stored["native"].clone()).unwrap();
    assert!(contains_all(&json!({ "acpx": acpx, "native": native }), &stored));

    let (mut client, mut events) = (native.process.unwrap().client, Vec::new());
    let params = json!({ "toolCall": { "toolCallId": "call-1" }, "options": [] });
    let request = json!({ "id": 9, "method": "session/request_permission", "params": params });
    client.read_line(Line::Complete(request.to_string().as_bytes()), &BlobStore::default(), &mut events);
    let [AgentEvent::Approval(permission)] = &events[..] else { panic!("unexpected events: {events:?}") };
    assert_eq!(permission.payload, Some(ApprovalPayload::Command("make deploy".into())));
}
