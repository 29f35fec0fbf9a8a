//! Numbered migrations, each with one script per engine. A released one never changes its effect.

use crate::sql::{Dialect, Engine, Result, Row, StoreError, Tx};

pub(crate) struct Migration {
    sqlite: &'static str,
    postgres: &'static str,
}

macro_rules! migrations {
    ($($name:literal,)*) => {
        &[$(Migration {
            sqlite: include_str!(concat!("sqlite/", $name, ".sql")),
            postgres: include_str!(concat!("postgres/", $name, ".sql")),
        }),*]
    };
}

/// A store's format is the number of migrations that have been applied to it.
const MIGRATIONS: &[Migration] = migrations![
    "1-control-plane",
    "2-tokens",
    "3-fleet",
    "4-shown-revisions",
    "5-maintenance-indexes",
    "6-erasure",
    "7-blobs-and-priorities",
    "8-session-payloads",
    "9-lookup-columns",
    "10-host-grants",
    "11-parked-posts",
    "12-ledger-and-search",
    "13-user-grants-and-co-owners",
    "14-control-messages",
    "15-parked-notices",
    "16-abandoned-handles",
    "17-conversation-jumps",
];

/// Returns the migrations that have not been applied.
pub(crate) fn list_pending_migrations(tx: &mut dyn Tx) -> Result<&'static [Migration]> {
    let format = match tx.dialect() {
        Dialect::Sqlite => tx.query_one("PRAGMA user_version", &[], Row::take)?,
        Dialect::Postgres if list_tables(tx)?.is_empty() => None,
        Dialect::Postgres => tx.query_one("SELECT format FROM threadbound_format", &[], Row::take)?,
    };
    let format: i64 = format.unwrap_or(0);
    usize::try_from(format)
        .ok()
        .and_then(|applied_count| MIGRATIONS.get(applied_count..))
        .ok_or(StoreError::TooNew(format))
}

/// Returns the tables that migrations created, oldest first, so each references only those before it.
pub fn list_tables(tx: &mut dyn Tx) -> Result<Vec<String>> {
    let sql = match tx.dialect() {
        Dialect::Sqlite => "SELECT name FROM sqlite_schema WHERE type = 'table'",
        Dialect::Postgres => "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
    };
    let existing: Vec<String> = tx.query_all(sql, &[], Row::take)?;
    let created = MIGRATIONS.iter().flat_map(|migration| migration.sqlite.split("CREATE TABLE ").skip(1));
    let created = created.filter_map(|rest| rest.split_whitespace().next()).map(str::to_owned);
    Ok(created.filter(|name| existing.contains(name)).collect())
}

pub(crate) fn migrate(engine: &mut dyn Engine) -> Result<()> {
    if list_pending_migrations(engine)?.is_empty() { Ok(()) } else { migrate_to_format(engine, MIGRATIONS.len()) }
}

/// Applies the pending migrations up to number `format` in one transaction. Opening a store applies all of them.
pub fn migrate_to_format(engine: &mut dyn Engine, format: usize) -> Result<()> {
    engine.begin()?;
    // Another gateway may have migrated the store while this one waited for the write lock.
    let applied_count = MIGRATIONS.len() - list_pending_migrations(engine)?.len();
    for (index, migration) in MIGRATIONS.iter().enumerate().take(format).skip(applied_count) {
        let number = index + 1;
        engine.execute_script(&match engine.dialect() {
            Dialect::Sqlite => format!("{} PRAGMA user_version = {number}", migration.sqlite),
            Dialect::Postgres => format!(
                "{} CREATE TABLE IF NOT EXISTS threadbound_format (format BIGINT NOT NULL);
                 DELETE FROM threadbound_format; INSERT INTO threadbound_format VALUES ({number})",
                migration.postgres
            ),
        })?;
    }
    engine.commit()
}
