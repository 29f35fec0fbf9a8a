//! Pins the JSON that nodes exchange, since their versions differ during a rolling upgrade.

use serde::{Deserialize, Serialize};
use threadbound_core::error::Code;
use threadbound_core::id::SessionKey;
use threadbound_core::request::Action;
use threadbound_core::session::{Input, SpawnParams};
use threadbound_core::workspace::changes::Changes;
use threadbound_testkit::format_fixture::assert_fixture_is_complete;

use super::{Envelope, Notice, RpcCall, decode_call};
use crate::session::{CommittedResult, NotCommitted};

#[derive(Serialize, Deserialize)]
enum FleetMessage {
    Envelope(Envelope),
    Call(RpcCall),
    Action(Action),
    Input(Input),
    Notice(Notice),
    RequestResult(Result<CommittedResult, NotCommitted>),
    SpawnPlan(SessionKey, Box<SpawnParams>),
    Diff(Changes, String),
    ErrorCode(Code),
}

#[test]
fn fixture_pins_every_variant_and_field() {
    assert_fixture_is_complete::<FleetMessage>(include_str!("messages.json"));
}

#[test]
fn call_is_decoded_unless_its_version_is_newer() {
    let is_decoded = |version_field: &str| {
        let json =
            format!(r#"{{"Call":{{{version_field}"id":1,"from":{{"node":"a","epoch":1}},"call":{{"erase":"k"}}}}}}"#);
        let Envelope::Call { version, call, .. } = serde_json::from_str(&json).unwrap() else { panic!("not a call") };
        decode_call(version, &call).is_some()
    };
    assert_eq!(["", r#""version":1,"#, r#""version":2,"#].map(is_decoded), [true, true, false]);
}
