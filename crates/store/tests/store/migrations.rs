//! Migrations fill new columns from the JSON that earlier releases stored.

use threadbound_store::{StoreError, Tx, migrate_to_format};

use crate::new_empty_store;

/// Each table has rows with the value, rows with text that resembles it, and a row with invalid JSON.
const FORMAT_5_ROWS: &str = r#"
    INSERT INTO acp_sessions
        (session_key, backend, agent, mode, cwd, owner, state, created_at, updated_at, runtime_handle, memory_json)
    SELECT column1, 'native', 'demo', 'persistent', '/', 'local', 'idle', 1, 1, column2, column3 FROM (VALUES
        ('stopped', '{"memory":{"id":"one"},"process":null}', '{"adopting":null}'),
        ('running', '{"memory":null,"process":{"client":{"handshake":{"memory":{"id":"two"}}}}}', '{"x":"\u0000"}'),
        ('resuming', '{"memory":{"id":"old"}}', '{"adopting":"three","x":"\\u0000"}'),
        ('opaque', 'acpx:v1:e30', '[1'),
        ('new', NULL, '{}')
    ) AS sessions;
    INSERT INTO acp_schedules (schedule_id, author, state_json) VALUES
        ('session', 'local', '{"prompt":"\u0000","aim":{"session":"running"}}'),
        ('thread', 'local', '{"prompt":"{\"session\":\"running\"}","aim":{"newThread":{"agent":null}}}'),
        ('invalid', 'local', '{');
    INSERT INTO acp_events (session_key, seq, kind, payload_json, created_at) VALUES
        ('running', 1, 'approval_asked', '{"kind":"approval_asked","approval":{"id":"running.q1","title":"\u0000"}}', 1),
        ('running', 2, 'text', '{"kind":"text","text":"{\"id\":\"running.q1\"}"}', 1),
        ('running', 3, 'approval_asked', '{', 1);
    INSERT INTO acp_outbox (part_key, account_id, conversation_id, is_final, queued_at, content_json)
    SELECT column1, 'discord', 'thread', 1, 1, column2 FROM (VALUES
        ('file', '{"text":"\u0000","file":{"name":"a.txt","bytes":"b2xk"}}'),
        ('approval', '{"text":"","buttons":[{"label":"Allow"}]}'),
        ('1/reply/0', '{"text":"Done."}'),
        ('text', '{"text":"\"file\":{ \"buttons\":["}'),
        ('invalid', '{"file":{')
    ) AS entries"#;

fn select_texts(tx: &mut dyn Tx, sql: &str) -> Result<Vec<String>, StoreError> {
    let mut texts = tx.query(sql, &[])?.iter_mut().map(|row| row.take()).collect::<Result<Vec<String>, _>>()?;
    texts.sort();
    Ok(texts)
}

#[test]
fn lookup_columns_are_backfilled_from_format_5() -> Result<(), StoreError> {
    let (mut store, _guard) = new_empty_store();
    migrate_to_format(&mut *store, 5)?;
    store.execute_script(FORMAT_5_ROWS)?;

    migrate_to_format(&mut *store, usize::MAX)?;

    let expected_rows: [(&str, &[&str]); 5] = [
        (
            "session_key || '=' || resume_id FROM acp_sessions WHERE resume_id IS NOT NULL",
            &["resuming=three", "running=two", "stopped=one"],
        ),
        ("schedule_id || '=' || session_key FROM acp_schedules WHERE session_key IS NOT NULL", &["session=running"]),
        ("CAST(seq AS TEXT) || '=' || approval_id FROM acp_events WHERE approval_id IS NOT NULL", &["1=running.q1"]),
        ("part_key FROM acp_outbox WHERE has_inline_file = 1", &["file"]),
        ("part_key FROM acp_outbox WHERE is_control = 1", &["1/reply/0", "approval"]),
    ];
    for (query, expected) in expected_rows {
        assert_eq!(select_texts(&mut *store, &format!("SELECT {query}"))?, expected, "{query}");
    }
    assert!(matches!(store.execute_script("UPDATE acp_events SET kind = 'text'"), Err(StoreError::Conflict(_))));
    Ok(())
}
