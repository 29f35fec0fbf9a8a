//! Creates backups, and makes a restored backup safe to run.

use std::path::Path;

use threadbound_core::config::Acp;
use threadbound_core::effects::Effects;
use threadbound_core::id::SessionKey;
use threadbound_core::session::{Context, Salvage};
use threadbound_core::text::Redactor;
use threadbound_core::time::Timestamp;

use crate::admin::copy;
use crate::sql::{Result, Row, StoreError, Tx, params};
use crate::tables::sessions::{self, Snapshot};
use crate::tables::undecodable;
use crate::{Location, Postgres, Sqlite, apply_writes, migrations};

/// Writes a consistent snapshot of `store` to the empty file `destination`, as a SQLite store. It blocks no writer and
/// does not call `fsync`.
pub fn create_backup(store: &Location, destination: &Path) -> Result<()> {
    match store {
        Location::File(file) => {
            let name =
                destination.to_str().ok_or_else(|| StoreError::Failed("the backup path is not valid UTF-8".into()))?;
            Sqlite::open_unmigrated(file).execute("VACUUM INTO ?1", params![name.to_owned()]).map(drop)
        }
        Location::Database(config) => {
            let mut file = Sqlite::open_unmigrated(destination);
            migrations::migrate(&mut file)?;
            copy::copy_store(&mut Postgres::open_unmigrated(config)?, &mut file).map(drop)
        }
    }
}

/// What [`reset_after_restore`] aborted.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct RestoreSummary {
    pub run_count: usize,
    pub message_count: usize,
}

/// Aborts all unfinished work, which may have completed since the backup was made. No agent of the store may be
/// running.
pub fn reset_after_restore(tx: &mut dyn Tx, now: Timestamp) -> Result<RestoreSummary> {
    tx.execute_one("INSERT INTO acp_restores (restored_at) VALUES (?1)", params![now])?;
    // An encryption ratchet may have advanced since the backup, and its earlier state must not encrypt again.
    tx.execute("DELETE FROM acp_account_notes WHERE name LIKE 'keys/ratchet/%'", &[])?;
    let (config, redactor, mut run_count) = (Acp::default(), Redactor::new([]), 0);
    let select_affected = "SELECT session_key FROM acp_sessions WHERE closed_at IS NULL OR dormant = 0";
    for key in tx.query_all(select_affected, &[], Row::take::<SessionKey>)? {
        let (mut effects, accounts) = (Effects::default(), Default::default());
        let mut context = Context {
            now,
            config: &config,
            accounts: &accounts,
            redactor: &redactor,
            is_stopping: true,
            effects: &mut effects,
        };
        let (session, handle) = match sessions::load(tx, &key) {
            Ok(Some((mut session, handle))) => {
                run_count += session.reset_after_restore(&mut context);
                (session, handle)
            }
            Ok(None) => continue,
            // Closing it is the only way to keep its unfinished work from running if it is decoded later.
            Err(StoreError::Undecodable(column)) => match undecodable::salvage(tx, &key)? {
                Some(salvage) if !salvage.is_inactive => {
                    run_count += salvage.queue.len() + salvage.lost_runs.len();
                    (salvage.into_closed_session(Salvage::build_error(&key, &column), &mut context), None)
                }
                _ => continue,
            },
            Err(error) => return Err(error),
        };
        apply_writes(tx, &effects.writes, now)?;
        sessions::save(tx, &Snapshot::from_session(&session, handle), now)?;
    }
    let drop_pending =
        "UPDATE acp_outbox SET state = 'dropped', reason = 'restored from a backup' WHERE state = 'pending'";
    Ok(RestoreSummary { run_count, message_count: tx.execute(drop_pending, &[])? })
}

/// Returns the time of the last restore. An earlier message may have run even if the store has no record of it.
pub fn get_restored_at(tx: &mut dyn Tx) -> Result<Option<Timestamp>> {
    Ok(tx.query_one("SELECT max(restored_at) FROM acp_restores", &[], Row::take)?.flatten())
}
