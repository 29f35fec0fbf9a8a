//! Converts values to and from PostgreSQL's wire format.
//!
//! PostgreSQL's text cannot hold NUL, so NUL is stored as the bytes 1 1, and the byte 1 as 1 2. That preserves the sort
//! order.

use std::error::Error;

use tokio_postgres::types::private::BytesMut;
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};

use crate::sql::Value;

type CodecResult<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// Every value except a blob is sent as text, which the server parses as the parameter's type.
impl ToSql for Value<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> CodecResult<IsNull> {
        match self {
            Value::Null => return Ok(IsNull::Yes),
            Value::Int(int) => out.extend_from_slice(int.to_string().as_bytes()),
            Value::Text(text) if text.contains('\0') || text.contains('\x01') => {
                out.extend_from_slice(text.replace('\x01', "\x01\x02").replace('\0', "\x01\x01").as_bytes());
            }
            Value::Text(text) => out.extend_from_slice(text.as_bytes()),
            Value::Blob(bytes) => out.extend_from_slice(bytes),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if let Value::Blob(_) = self { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value<'static> {
    fn from_sql(sql_type: &Type, raw: &[u8]) -> CodecResult<Self> {
        Ok(match *sql_type {
            Type::INT8 => Value::Int(i64::from_sql(sql_type, raw)?),
            Type::INT4 => Value::Int(i32::from_sql(sql_type, raw)?.into()),
            Type::BOOL => Value::Int(bool::from_sql(sql_type, raw)?.into()),
            Type::BYTEA => Value::Blob(raw.to_vec().into()),
            Type::VOID => Value::Null,
            _ => match str::from_utf8(raw)? {
                text if text.contains('\x01') => {
                    Value::Text(text.replace("\x01\x01", "\0").replace("\x01\x02", "\x01").into())
                }
                text => Value::Text(text.to_owned().into()),
            },
        })
    }

    fn from_sql_null(_: &Type) -> CodecResult<Self> {
        Ok(Value::Null)
    }

    fn accepts(sql_type: &Type) -> bool {
        matches!(*sql_type, Type::INT8 | Type::INT4 | Type::BOOL | Type::BYTEA | Type::VOID | Type::TEXT | Type::NAME)
    }
}
