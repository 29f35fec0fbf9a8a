//! Copies a whole store to another, on either engine.

use crate::sql::{Dialect, Engine, Result, Row, StoreError, Tx, Value, params};
use crate::tables::search;
use crate::{Sqlite, migrations};

/// These tables describe running gateways, so they are not copied.
const FLEET_RUNTIME_TABLES: [&str; 4] = ["acp_nodes", "acp_duties", "acp_node_mail", "acp_abandoned_handles"];
/// The approximate limit on deferred inserts held in memory.
const MAX_BUFFERED_BYTES: usize = 256 << 10;

/// Copies a consistent snapshot of `source` in one commit. Returns the row count, or `None` if `destination` is not
/// empty.
pub fn copy_store(source: &mut dyn Engine, destination: &mut dyn Engine) -> Result<Option<usize>> {
    let copied = source.begin_read().and_then(|()| destination.begin()).and_then(|()| copy_tables(source, destination));
    let copied = copied.and_then(|row_count| destination.commit().map(|()| row_count));
    source.reset();
    destination.reset();
    copied
}

fn copy_tables(source: &mut dyn Tx, destination: &mut dyn Tx) -> Result<Option<usize>> {
    prepare_transaction(source)?;
    prepare_transaction(destination)?;
    let template: &mut dyn Tx = &mut Sqlite::in_memory()?;
    let mut tables = migrations::list_tables(template)?;
    tables.retain(|table| !FLEET_RUNTIME_TABLES.contains(&table.as_str()));
    for table in &tables {
        if !destination.query(&format!("SELECT 1 FROM {table} LIMIT 1"), &[])?.is_empty() {
            return Ok(None);
        }
    }
    let mut row_count = 0;
    for table in &tables {
        let columns = template.query_all("SELECT name FROM pragma_table_info(?1)", params![*table], Row::take)?;
        row_count += copy_table(source, destination, table, &columns)?;
    }
    destination
        .execute_deferred("UPDATE acp_sessions SET home_node = NULL, node = NULL WHERE home_node IS NOT NULL", &[])?;
    search::rebuild_index(destination)?;
    if destination.dialect() == Dialect::Postgres {
        reset_sequences(destination)?;
        destination.execute_script(&format!("ANALYZE {}", tables.join(", ")))?;
    }
    Ok(Some(row_count))
}

fn prepare_transaction(tx: &mut dyn Tx) -> Result<()> {
    if tx.dialect() == Dialect::Postgres {
        // Each transaction is idle while the other one runs.
        tx.execute_script("SET LOCAL idle_in_transaction_session_timeout = '5min'; SET LOCAL tcp_user_timeout = 0")?;
    }
    let outdated_error =
        || StoreError::Failed("the store is empty or in an older format; start a gateway on it to migrate it".into());
    migrations::list_pending_migrations(tx)?.is_empty().then_some(()).ok_or_else(outdated_error)
}

fn copy_table(source: &mut dyn Tx, destination: &mut dyn Tx, table: &str, columns: &[String]) -> Result<usize> {
    let placeholders: Vec<String> = (1..=columns.len()).map(|number| format!("?{number}")).collect();
    let (columns, placeholders) = (columns.join(", "), placeholders.join(", "));
    let insert = format!("INSERT INTO {table} ({columns}) VALUES ({placeholders})");
    let (mut row_count, mut buffered_bytes) = (0, 0);
    source.for_each_row(&format!("SELECT {columns} FROM {table}"), &mut |row| {
        destination.execute_one(&insert, row.remaining_columns())?;
        row_count += 1;
        let size = |value: &Value| match value {
            Value::Text(text) => text.len(),
            Value::Blob(bytes) => bytes.len(),
            Value::Null | Value::Int(_) => 0,
        };
        buffered_bytes += insert.len() + row.remaining_columns().iter().map(size).sum::<usize>();
        if buffered_bytes > MAX_BUFFERED_BYTES {
            buffered_bytes = 0;
            destination.flush()?;
        }
        Ok(())
    })?;
    Ok(row_count)
}

/// Makes identity columns continue after the copied rows.
fn reset_sequences(postgres: &mut dyn Tx) -> Result<()> {
    let sql = "SELECT table_name::text, column_name::text FROM information_schema.columns
        WHERE table_schema = current_schema() AND is_identity = 'YES' AND table_name LIKE 'acp%'";
    for (table, column) in postgres.query_all(sql, &[], |row| Ok((row.take::<String>()?, row.take::<String>()?)))? {
        let sql = format!("SELECT setval(pg_get_serial_sequence(?1, ?2), max({column})) FROM {table}");
        postgres.execute_deferred(&sql, params![table, column])?;
    }
    Ok(())
}
