//! Applies the writes that the core produced.

use threadbound_core::effects::Write;
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Tx, to_json};
use crate::tables::outbox::blobs;
use crate::tables::{
    co_owners, conversations, events, host_grants, inbound, ledger, outbox, parked, reopening, requests, runs,
    schedules, sessions, user_grants,
};

/// Returns the JSON of each event in `writes`, for [`apply_encoded_writes`].
pub fn encode_events(writes: &[Write]) -> Vec<String> {
    let encode =
        |write: &Write| if let Write::Event { event, .. } = write { Some(to_json(&event.event)) } else { None };
    writes.iter().filter_map(encode).collect()
}

pub fn apply_writes(tx: &mut dyn Tx, writes: &[Write], now: Timestamp) -> Result<()> {
    apply_encoded_writes(tx, writes, Vec::new(), now)
}

/// `payloads` is empty, or the result of [`encode_events`]: encoding a large event here would delay every other commit.
pub fn apply_encoded_writes(tx: &mut dyn Tx, writes: &[Write], payloads: Vec<String>, now: Timestamp) -> Result<()> {
    let mut payloads = payloads.into_iter();
    writes.iter().try_for_each(|write| match write {
        Write::Event { session, event } => {
            events::append(tx, session, event, payloads.next().unwrap_or_else(|| to_json(&event.event)))
        }
        Write::Reopen(session) => reopening::reopen_session(tx, session),
        Write::RunQueued(run) => runs::enqueue(tx, run, now),
        Write::RunEdited(run) => runs::update_queued(tx, run),
        Write::RunStarted(run) => runs::mark_started(tx, run, now),
        Write::RunEnded(run, outcome) => runs::mark_ended(tx, run, outcome, now),
        Write::Binding { session, binding } => conversations::set_binding(tx, session, binding.as_ref()),
        Write::AgentOptions { session, agent_options: options } => sessions::set_options(tx, session, options),
        Write::Schedule(id, schedule) => schedules::replace(tx, id, schedule.as_deref()),
        Write::HostGrant(grant) => host_grants::upsert(tx, grant),
        Write::RevokeHost { project, host } => host_grants::delete(tx, project, host),
        Write::Charge(entry) => ledger::add_entry(tx, entry),
        Write::UserGrant(grant) => user_grants::upsert(tx, grant),
        Write::RevokeUser { account, user } => user_grants::delete(tx, account, user),
        Write::CoOwners { session, principal_ids } => co_owners::replace(tx, session, principal_ids),
        Write::Outbox(entry) => {
            outbox::upsert_entry(tx, entry, now).and_then(|()| parked::retry_control_message(tx, entry, now))
        }
        Write::BlobChunk(chunk) => blobs::append(tx, chunk, None),
        Write::ReleaseBlob(blob_id) => blobs::release(tx, blob_id),
        Write::RequestResult { key, digest, result } => requests::insert_result(tx, key, digest.clone(), result, now),
        Write::MarkMerged(key) => requests::mark_merged(tx, key, now),
        Write::Preemption { conversation, preemption } => inbound::add_preemption(tx, conversation, preemption),
        Write::Cursor { conversation, position } => conversations::advance_cursor(tx, conversation, *position),
    })
}
