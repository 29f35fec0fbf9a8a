//! Splits a large change into transactions that each hold the store's worker for a few milliseconds.

use crate::sql::{Result, Tx, Value};

pub(crate) const MAX_BATCH_ROWS: usize = 256;
const MAX_BATCH_BYTES: usize = 512 << 10;

/// Returns the last position of the next batch, or `None` if no row is left. `rows` is a table with a `WHERE` clause,
/// `position` an integer column that an index orders them by, and `content` their large column.
pub(crate) fn find_batch_end(
    tx: &mut dyn Tx,
    (position, content): (&str, &str),
    rows: &str,
    params: &[Value],
) -> Result<Option<i64>> {
    let sql = format!(
        "SELECT {position}, CAST(octet_length({content}) AS BIGINT) FROM {rows} ORDER BY {position} LIMIT {MAX_BATCH_ROWS}"
    );
    let (mut end, mut byte_count) = (None, 0);
    for (position, size) in tx.query_all(&sql, params, |row| Ok((row.take()?, row.take::<usize>()?)))? {
        byte_count += size;
        if end.is_some() && byte_count > MAX_BATCH_BYTES {
            break;
        }
        end = Some(position);
    }
    Ok(end)
}

/// Deletes the next batch, with the parameters of [`find_batch_end`]. Returns the number of rows deleted.
pub(crate) fn delete_batch(tx: &mut dyn Tx, columns: (&str, &str), rows: &str, params: &[Value]) -> Result<usize> {
    let Some(end) = find_batch_end(tx, columns, rows, params)? else { return Ok(0) };
    let sql = format!("DELETE FROM {rows} AND {} <= ?{}", columns.0, params.len() + 1);
    tx.execute(&sql, &[params, &[Value::Int(end)]].concat())
}
