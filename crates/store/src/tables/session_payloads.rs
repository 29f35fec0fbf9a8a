//! Keeps a session's row small. Every commit rewrites `memory_json`, so each large value in it, such as a prompt or a
//! form, is written once to a row of its own and replaced by a reference to its SHA-256.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use threadbound_core::id::SessionKey;

use crate::sql::{Result, Row, Tx, params};

/// A document up to this size is stored as it is.
const MAX_INLINE_DOCUMENT_BYTES: usize = 16 << 10;
/// In a larger document, a string, array or object above this size becomes a payload.
const MAX_INLINE_VALUE_BYTES: usize = 4 << 10;
/// A reference is `{"$payload":[DIGEST]}`. A map of strings, whose keys an agent may choose, cannot take that form.
const REFERENCE_KEY: &str = "$payload";
/// The payloads of session `?1`, one on each line. As a subquery, it reads the same commit as the session's row.
pub(crate) const SELECT_PAYLOADS: &str =
    "SELECT string_agg(payload_json, '\n') FROM acp_session_payloads WHERE session_key = ?1";

/// JSON texts by their digests.
type Payloads = BTreeMap<String, String>;

/// Makes the session's payloads those of `document`, and returns `document` with references in their place.
pub(crate) fn save(tx: &mut dyn Tx, session: &SessionKey, document: &str) -> Result<String> {
    let oversized = (document.len() > MAX_INLINE_DOCUMENT_BYTES).then(|| serde_json::from_str(document).ok());
    let Some(mut root) = oversized.flatten() else {
        tx.execute_deferred("DELETE FROM acp_session_payloads WHERE session_key = ?1", params![*session])?;
        return Ok(document.to_owned());
    };
    let mut payloads = Payloads::new();
    extract_payloads(&mut root, &mut payloads);
    let sql = "SELECT digest FROM acp_session_payloads WHERE session_key = ?1";
    for digest in tx.query_all(sql, params![*session], Row::take::<String>)? {
        if payloads.remove(&digest).is_none() {
            let sql = "DELETE FROM acp_session_payloads WHERE session_key = ?1 AND digest = ?2";
            tx.execute_deferred(sql, params![*session, digest])?;
        }
    }
    for (digest, payload) in payloads {
        let sql = "INSERT INTO acp_session_payloads (session_key, digest, payload_json) VALUES (?1, ?2, ?3)";
        tx.execute_one(sql, params![*session, digest, payload])?;
    }
    Ok(root.to_string())
}

/// Reverses [`save`], given the result of [`SELECT_PAYLOADS`]. Returns `None` if `document` is not a `T`, or if one of its
/// payloads is missing or damaged.
pub(crate) fn decode<T: DeserializeOwned>(document: &str, payload_lines: Option<&str>) -> Option<T> {
    if !has_references(document) {
        return serde_json::from_str(document).ok();
    }
    let payloads = payload_lines?.lines().map(|text| (compute_digest(text), text.to_owned())).collect();
    let mut root = serde_json::from_str(document).ok()?;
    resolve_references(&mut root, &payloads)?;
    serde_json::from_value(root).ok()
}

pub(crate) fn has_references(document: &str) -> bool {
    document.contains(&format!("{{\"{REFERENCE_KEY}\":["))
}

/// Innermost values go first, so a change next to a large value does not rewrite that value.
fn extract_payloads(parent: &mut Value, payloads: &mut Payloads) {
    for child in list_children(parent) {
        extract_payloads(child, payloads);
        let text = child.to_string();
        if text.len() > MAX_INLINE_VALUE_BYTES {
            let digest = compute_digest(&text);
            *child = json!({ REFERENCE_KEY: [digest] });
            payloads.insert(digest, text);
        }
    }
}

fn resolve_references(value: &mut Value, payloads: &Payloads) -> Option<()> {
    if let Some(digest) = value[REFERENCE_KEY][0].as_str() {
        *value = serde_json::from_str(payloads.get(digest)?).ok()?;
    }
    list_children(value).into_iter().try_for_each(|child| resolve_references(child, payloads))
}

fn list_children(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    }
}

fn compute_digest(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

#[cfg(test)]
mod tests {
    use threadbound_core::command::Mode;
    use threadbound_core::session::SessionSpec;
    use threadbound_core::time::Timestamp;

    use super::*;
    use crate::Sqlite;
    use crate::tables::sessions;

    fn create_store(session: &SessionKey) -> Sqlite {
        let mut store = Sqlite::in_memory().unwrap();
        let (agent, backend, cwd, owner) = ("agent".into(), "native".into(), "/".into(), "local".into());
        let spec = SessionSpec { agent, backend, mode: Mode::Persistent, cwd, label: None, owner, account: None };
        sessions::create(&mut store, session, &spec, Timestamp::default()).unwrap();
        store
    }

    fn read_payloads(tx: &mut dyn Tx, session: &SessionKey) -> Option<String> {
        tx.query_one(SELECT_PAYLOADS, params![*session], Row::take).unwrap().flatten()
    }

    fn create_document(counter: usize) -> Value {
        let choices: Vec<_> = (0..5000).map(|index| json!({ "label": index })).collect();
        let turn = json!({ "counter": counter, "prompt": "x\n".repeat(100_000) });
        json!({ "turn": turn, "choices": choices, "originals": { REFERENCE_KEY: "chosen by an agent" } })
    }

    #[test]
    fn large_values_are_written_once_and_read_back() {
        let session = SessionKey::from("session");
        let tx: &mut dyn Tx = &mut create_store(&session);
        let count_changes = |tx: &mut dyn Tx| tx.query_one("SELECT total_changes()", &[], Row::take::<usize>).unwrap();
        save(tx, &session, &create_document(1).to_string()).unwrap();
        let change_count = count_changes(tx);

        let stored = save(tx, &session, &create_document(2).to_string()).unwrap();

        assert!(stored.len() < 500, "{stored}");
        assert_eq!(count_changes(tx), change_count);
        assert!(decode(&stored, read_payloads(tx, &session).as_deref()) == Some(create_document(2)));
    }

    #[test]
    fn a_damaged_payload_makes_the_document_undecodable() {
        let session = SessionKey::from("session");
        let tx: &mut dyn Tx = &mut create_store(&session);
        let stored = save(tx, &session, &create_document(1).to_string()).unwrap();

        let damaged = read_payloads(tx, &session).unwrap().replacen('x', "y", 1);

        assert!(decode::<Value>(&stored, Some(&damaged)).is_none() && decode::<Value>(&stored, None).is_none());
    }

    #[test]
    fn payloads_are_deleted_with_their_value_and_with_their_session() {
        let session = SessionKey::from("session");
        let tx: &mut dyn Tx = &mut create_store(&session);
        save(tx, &session, &create_document(1).to_string()).unwrap();
        save(tx, &session, "{}").unwrap();
        assert_eq!(read_payloads(tx, &session), None);

        save(tx, &session, &create_document(1).to_string()).unwrap();
        tx.execute_deferred("DELETE FROM acp_sessions", &[]).unwrap();

        assert_eq!(read_payloads(tx, &session), None);
    }
}
