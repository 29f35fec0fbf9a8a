//! Parses TOML and JSON5 into one tree. A syntax error reports its position and never the source text.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use toml::de::DeValue;

use super::tree::{ConfigError, MAX_DEPTH, Node, Value};

pub(super) fn parse_toml(text: &str) -> Result<Node, ConfigError> {
    let table = toml::de::DeTable::parse(text).map_err(|error| {
        let span = error.span().unwrap_or_default();
        match text.get(span.clone()) {
            Some(key) if error.message() == "duplicate key" => ConfigError::duplicate_key(span.start, key),
            _ => syntax_error("TOML", span.start, error.message()),
        }
    })?;
    Ok(from_toml(0, DeValue::Table(table.into_inner())))
}

fn from_toml(offset: usize, value: DeValue<'_>) -> Node {
    let value = match value {
        DeValue::Boolean(flag) => Value::Bool(flag),
        DeValue::Integer(number) => {
            i128::from_str_radix(number.as_str(), number.radix()).map_or(Value::Unsupported, Value::Integer)
        }
        DeValue::Float(number) => number.as_str().parse().map_or(Value::Unsupported, Value::Float),
        DeValue::Datetime(_) => Value::Unsupported,
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Array(items) => {
            Value::List(items.into_iter().map(|item| from_toml(offset, item.into_inner())).collect())
        }
        DeValue::Table(table) => Value::Table(
            (table.into_iter())
                .map(|(key, value)| (key.get_ref().to_string(), from_toml(key.span().start, value.into_inner())))
                .collect(),
        ),
    };
    Node { offset, value }
}

pub(super) fn parse_json5(text: &str) -> Result<Node, ConfigError> {
    let to_config_error = |error: json5::Error| {
        let line_offset = |line| text.split_inclusive('\n').take(line).map(str::len).sum();
        let offset = error.position().map_or(text.trim_end().len(), |position| line_offset(position.line));
        let problem =
            error.code().map_or(format!("it nests more than {MAX_DEPTH} levels deep"), |code| code.to_string());
        syntax_error("JSON5", offset, &problem)
    };
    let root = Json5Visitor { text, offset: 0, depth: 0 }
        .deserialize(&mut json5::Deserializer::from_str(text))
        .map_err(to_config_error)?;
    // Only `from_str` rejects trailing content. It has no depth limit, so it runs second.
    json5::from_str::<de::IgnoredAny>(text).map_err(to_config_error)?;
    Ok(root)
}

fn syntax_error(syntax: &str, offset: usize, problem: &str) -> ConfigError {
    let fix = "Check the quotes, commas and brackets on that line. Strings need straight quotes.";
    ConfigError::new(offset, format!("Invalid {syntax}: {}.", problem.trim().replace('\n', "; ")), fix)
}

#[derive(Clone, Copy)]
struct Json5Visitor<'de> {
    text: &'de str,
    offset: usize,
    depth: usize,
}

/// A key without escapes is a slice of the file, which gives its offset.
#[derive(Deserialize)]
#[serde(untagged)]
enum Key<'file> {
    Slice(&'file str),
    Unescaped(String),
}

impl<'de> DeserializeSeed<'de> for Json5Visitor<'de> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        if self.depth > MAX_DEPTH {
            return Err(de::Error::custom("too deep"));
        }
        Ok(Node { offset: self.offset, value: input.deserialize_any(Self { depth: self.depth + 1, ..self })? })
    }
}

impl<'de> Visitor<'de> for Json5Visitor<'de> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(Value::Integer(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(Value::Integer(number.into()))
    }

    fn visit_i128<E>(self, number: i128) -> Result<Value, E> {
        Ok(Value::Integer(number))
    }

    fn visit_u128<E>(self, _: u128) -> Result<Value, E> {
        Ok(Value::Unsupported)
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(Value::Float(number))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element_seed(self).transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = table.next_key()? {
            let (name, offset) = match key {
                Key::Slice(name) => (name.to_owned(), name.as_ptr().addr().saturating_sub(self.text.as_ptr().addr())),
                Key::Unescaped(name) => (name, self.offset),
            };
            entries.push((name, table.next_value_seed(Self { offset, ..self })?));
        }
        Ok(Value::Table(entries))
    }
}
