//! Makes a large store by copying one real session, row for row.

use rusqlite::Connection;
use threadbound_testkit::discord::{COLLEAGUE, GENERAL, Id, OWNER};
use threadbound_testkit::harness::DiscordHarness;

const TABLES: [&str; 9] = [
    "acp_sessions",
    "acp_offers",
    "acp_bindings",
    "acp_conversations",
    "acp_runs",
    "acp_events",
    "acp_outbox",
    "acp_delivery_checkpoint",
    "acp_idempotency",
];
/// The store assigns these, or they must stay unique.
const EXCLUDED_COLUMNS: [&str; 3] = ["event_id", "part_id", "label"];

/// The store must hold exactly one suspended session. Each copy gets its own key and archived thread.
pub(super) fn clone_session(harness: &DiscordHarness, thread: Id, copy_count: usize) -> rusqlite::Result<()> {
    let store = Connection::open(harness.store_file())?;
    store.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; BEGIN;
         CREATE TEMP TABLE copies (copy_key TEXT PRIMARY KEY, copy_thread TEXT) WITHOUT ROWID",
    )?;
    for _ in 0..copy_count {
        let copy = harness.discord.start_thread(OWNER, GENERAL, "asleep");
        harness.discord.archive_thread(copy);
        store.execute("INSERT INTO copies VALUES (lower(hex(randomblob(6))), ?1)", [copy.to_string()])?;
    }
    let key: String = store.query_row("SELECT session_key FROM acp_sessions", [], |row| row.get(0))?;
    for table in TABLES {
        let mut statement = store.prepare("SELECT name, type = 'TEXT' FROM pragma_table_info(?1)")?;
        let columns = statement.query_map([table], |row| Ok((row.get::<_, String>(0)?, row.get(1)?)))?.flatten();
        let copy = |(name, is_text): (String, bool)| match is_text {
            true => (format!("replace(replace({name}, '{key}', copy_key), '{thread}', copy_thread)"), name),
            false => (name.clone(), name),
        };
        let (values, names): (Vec<_>, Vec<_>) =
            columns.filter(|(name, _)| !EXCLUDED_COLUMNS.contains(&&**name)).map(copy).unzip();
        let (values, names) = (values.join(", "), names.join(", "));
        store.execute_batch(&format!(
            "CREATE TEMP TABLE original AS SELECT * FROM {table};
             INSERT OR IGNORE INTO {table} ({names}) SELECT {values} FROM copies CROSS JOIN original;
             DROP TABLE original"
        ))?;
    }
    add_owners_and_usage(&store)?;
    store.execute_batch("COMMIT; PRAGMA journal_mode = WAL")?;
    std::fs::File::open(harness.store_file()).and_then(|file| file.sync_all()).expect("the store can be synced");
    Ok(())
}

/// Gives five of the copies to `COLLEAGUE` and the others to 100 users, and charges each session on one of 365 days.
fn add_owners_and_usage(store: &Connection) -> rusqlite::Result<()> {
    store.execute_batch(&format!(
        "UPDATE acp_sessions SET needs_indexing = 1, owner = 'discord:' || iif(rowid <= 6, {COLLEAGUE}, rowid % 100)
         WHERE label IS NULL;
         INSERT OR IGNORE INTO acp_ledger
         SELECT date('now', (-(s.rowid % 365)) || ' days'), owner, 'project' || (s.rowid % 7), agent, currency, 'name', tokens, micros
         FROM acp_sessions s, (SELECT '' AS currency, 50000 AS tokens, 0 AS micros UNION ALL SELECT 'USD', 0, 250000)"
    ))
}
