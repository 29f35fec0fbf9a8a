//! Pins the JSON that the store holds. A line of the fixture may gain a field; a changed name needs a migration.

use serde::{Deserialize, Serialize};
use threadbound_core::agent::profile::{AgentOptions, Profile};
use threadbound_core::chat::binding::Binding;
use threadbound_core::delivery::{Payload, StoredFile};
use threadbound_core::error::{Code, UserError};
use threadbound_core::event::Event;
use threadbound_core::fleet::NodeInfo;
use threadbound_core::route::preemption::Preemption;
use threadbound_core::run::Run;
use threadbound_core::schedule::Schedule;
use threadbound_core::session::SessionData;
use threadbound_core::view::RequestResult;
use threadbound_testkit::format_fixture::assert_fixture_is_complete;

#[derive(Serialize, Deserialize)]
enum StoredValue {
    SessionData(Box<SessionData>),
    Profile(Box<Profile>),
    Binding(Binding),
    QueuedRun(Run),
    AgentOptions(AgentOptions),
    Schedule(Schedule),
    Event(Event),
    OutboxPayload(Payload),
    StoredFile(StoredFile),
    RequestResult(Result<RequestResult, UserError>),
    Preemption(Preemption),
    NodeInfo(NodeInfo),
    ErrorCode(Code),
}

#[test]
fn fixture_pins_every_stored_variant_and_field() {
    assert_fixture_is_complete::<StoredValue>(include_str!("../../../fixtures/stores/json_columns.json"));
}

#[test]
fn session_data_of_a_newer_version_is_rejected() {
    let error = serde_json::from_str::<SessionData>(r#"{"version":3}"#).unwrap_err();
    assert!(error.to_string().contains("version 3 needs a newer threadbound"), "{error}");
}
