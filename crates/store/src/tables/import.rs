//! Inserts sessions that are imported from another bridge.

use threadbound_core::effects::Write;
use threadbound_core::session::Session;
use threadbound_core::time::Timestamp;

use crate::sql::{Result, Tx};
use crate::tables::apply::apply_writes;
use crate::tables::sessions::{self, Snapshot};

/// `writes` are the effects of the transition that created `session`.
pub fn insert_session(
    tx: &mut dyn Tx,
    session: &Session,
    handle: String,
    writes: &[Write],
    now: Timestamp,
) -> Result<()> {
    sessions::create(tx, &session.key, &session.spec, now)?;
    sessions::save(tx, &Snapshot::from_session(session, Some(handle)), now)?;
    apply_writes(tx, writes, now)
}
