//! The SQLite and PostgreSQL migrations produce the same schema, in every format.

use std::collections::BTreeSet;

use threadbound_store::{Sqlite, Tx, migrate_to_format};

use crate::new_empty_store;

/// One line for each column, index, foreign key and trigger. A primary key is described with its columns.
const DESCRIBE_SQLITE: &str = r#"
    WITH tables AS (SELECT name FROM sqlite_schema WHERE type = 'table' AND name LIKE 'acp%')
    SELECT concat_ws(' ', 'column', t.name, c.cid + 1, c.name, c.type, iif(c."notnull" OR c.pk, 'NOT NULL', NULL),
        'DEFAULT ' || c.dflt_value, iif(c.pk, 'KEY ' || c.pk, NULL))
    FROM tables t, pragma_table_info(t.name) c
    UNION ALL
    SELECT concat_ws(' ', 'index', t.name, iif(i.origin = 'c', i.name, NULL), iif(i."unique", 'UNIQUE', NULL),
        (SELECT group_concat(coalesce(name, 'expression') || iif("desc", ' DESC', ''), ',' ORDER BY seqno)
         FROM pragma_index_xinfo(i.name) WHERE "key"),
        iif(i.partial, 'PARTIAL', NULL))
    FROM tables t, pragma_index_list(t.name) i WHERE i.origin <> 'pk'
    UNION ALL
    SELECT concat_ws(' ', 'reference', t.name, f."from", f."table", iif(f.on_delete = 'CASCADE', 'CASCADE', NULL))
    FROM tables t, pragma_foreign_key_list(t.name) f
    UNION ALL
    SELECT concat_ws(' ', 'trigger', tbl_name, name) FROM sqlite_schema WHERE type = 'trigger'"#;

/// The same lines as [`DESCRIBE_SQLITE`]. A type is given its SQLite name only if it behaves like that type.
/// `search_index` is omitted, since on SQLite it is a virtual table.
const DESCRIBE_POSTGRES: &str = r#"
    WITH tables AS (SELECT oid, relname FROM pg_class
        WHERE relkind = 'r' AND relname LIKE 'acp%' AND relnamespace = current_schema()::regnamespace)
    SELECT concat_ws(' ', 'column', relname, ordinal_position, column_name,
        CASE concat_ws(' ', data_type, collation_name)
            WHEN 'bigint' THEN 'INTEGER' WHEN 'text C' THEN 'TEXT' WHEN 'bytea' THEN 'BLOB' ELSE data_type END,
        CASE is_nullable WHEN 'NO' THEN 'NOT NULL' END,
        'DEFAULT ' || replace(column_default, '::text', ''),
        (SELECT 'KEY ' || array_position(conkey, ordinal_position::smallint)
         FROM pg_constraint WHERE conrelid = t.oid AND contype = 'p'))
    FROM tables t JOIN information_schema.columns ON table_schema = current_schema() AND table_name = relname
    UNION ALL
    SELECT concat_ws(' ', 'index', relname,
        CASE WHEN NOT EXISTS (SELECT 1 FROM pg_constraint WHERE conindid = indexrelid AND contype = 'u')
            THEN indexrelid::regclass END,
        CASE WHEN indisunique THEN 'UNIQUE' END,
        (SELECT string_agg(coalesce(attname, 'expression') || CASE WHEN flags & 1 = 1 THEN ' DESC' ELSE '' END, ',' ORDER BY n)
         FROM unnest(indkey::smallint[], indoption::smallint[]) WITH ORDINALITY AS keys (number, flags, n)
         LEFT JOIN pg_attribute ON attrelid = t.oid AND attnum = number),
        CASE WHEN indpred IS NOT NULL THEN 'PARTIAL' END)
    FROM tables t JOIN pg_index ON indrelid = t.oid WHERE NOT indisprimary AND indexrelid::regclass::text <> 'search_index'
    UNION ALL
    SELECT concat_ws(' ', 'reference', relname, attname, confrelid::regclass, CASE confdeltype WHEN 'c' THEN 'CASCADE' END)
    FROM tables t JOIN pg_constraint ON conrelid = t.oid AND contype = 'f'
    JOIN pg_attribute ON attrelid = t.oid AND attnum = ANY (conkey)
    UNION ALL
    SELECT concat_ws(' ', 'trigger', relname, tgname)
    FROM tables t JOIN pg_trigger ON tgrelid = t.oid WHERE NOT tgisinternal AND tgenabled = 'O'"#;

fn describe_schema(tx: &mut dyn Tx, sql: &str) -> BTreeSet<String> {
    tx.query(sql, &[]).unwrap().iter_mut().map(|row| row.take().unwrap()).collect()
}

#[test]
fn both_engines_have_the_same_tables_columns_and_indexes_after_each_migration() {
    let (mut postgres, _database) = new_empty_store();
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut sqlite = Sqlite::open_unmigrated(file.path());
    let latest_format = Sqlite::in_memory().unwrap().query("PRAGMA user_version", &[]).unwrap()[0].take().unwrap();

    for format in 1..=latest_format {
        migrate_to_format(&mut sqlite, format).unwrap();
        migrate_to_format(&mut *postgres, format).unwrap();

        // PostgreSQL limits an index entry to 2,704 bytes, so it does not index a path.
        let omit_cwd = |line: String| line.replace("acp_sessions_alike agent,cwd,", "acp_sessions_alike agent,");
        let expected: BTreeSet<_> = describe_schema(&mut sqlite, DESCRIBE_SQLITE).into_iter().map(omit_cwd).collect();
        let actual = describe_schema(&mut *postgres, DESCRIBE_POSTGRES);
        assert!(actual.contains("index acp_events UNIQUE session_key,seq"), "{actual:#?}");
        assert_eq!(Vec::from_iter(expected.symmetric_difference(&actual)), [""; 0], "format {format}");
    }
}
