//! Reads `openclaw.sqlite`, giving each row the shape that it had in the JSON files.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rusqlite::{Connection, OpenFlags};

use super::row::{Row, SourceData};

const SESSIONS_QUERY: &str = "
    SELECT session_key, json_object('acp', json_object(
        'backend', backend, 'agent', agent, 'runtimeSessionName', runtime_session_name, 'mode', mode, 'cwd', cwd,
        'state', state, 'lastActivityAt', last_activity_at, 'lastError', last_error,
        'identity', json(iif(json_valid(identity_json), identity_json, NULL)),
        'runtimeOptions', json(iif(json_valid(runtime_options_json), runtime_options_json, NULL))))
    FROM acp_sessions ORDER BY updated_at DESC, session_key";
const BINDINGS_QUERY: &str = "
    SELECT entry_key, value_json FROM plugin_state_entries
    WHERE plugin_id = 'discord' AND namespace = 'thread-bindings' ORDER BY entry_key";

pub(super) fn read_database(file: &Path) -> rusqlite::Result<SourceData> {
    let mut connection =
        Connection::open_with_flags(build_uri(file), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    let snapshot = connection.transaction()?;
    let mut sessions = query_rows(&snapshot, "acp_sessions", SESSIONS_QUERY)?;
    sessions.iter_mut().for_each(|row| row.key = decode_session_key(&row.key));
    Ok(SourceData {
        sessions,
        bindings: query_rows(&snapshot, "plugin_state_entries", BINDINGS_QUERY)?,
        superseded: Vec::new(),
    })
}

/// Even a reader creates a write-ahead log for a database that has none, unless it is opened as immutable.
fn build_uri(file: &Path) -> String {
    let path: String = file.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    format!("file:{path}?immutable={}", !file.with_extension("sqlite-wal").exists())
}

fn query_rows(connection: &Connection, table: &str, query: &str) -> rusqlite::Result<Vec<Row>> {
    if !connection.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?1")?.exists([table])? {
        return Ok(Vec::new());
    }
    connection.prepare(query)?.query_map([], |row| Ok(Row { key: row.get(0)?, json: row.get(1)? }))?.collect()
}

/// The column holds `@acp:v1:<base64url([agent, key])>`, or earlier `@agent:<agent>:<key>`, or just the key.
fn decode_session_key(column: &str) -> String {
    let encoded = column.strip_prefix("@acp:v1:").and_then(|body| URL_SAFE_NO_PAD.decode(body).ok());
    let pair = encoded.and_then(|json| serde_json::from_slice::<(Option<String>, String)>(&json).ok());
    let scoped = column.strip_prefix("@agent:").and_then(|rest| rest.split_once(':'));
    pair.map_or_else(|| scoped.map_or(column, |(_, key)| key).to_owned(), |(_, key)| key)
}
