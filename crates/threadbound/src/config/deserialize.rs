//! Deserializes the tree into `Config`, and formats type errors for the user.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, Expected, IntoDeserializer, Unexpected, Visitor};
use serde_path_to_error::Segment;
use threadbound_gateway::core::config::Config;
use threadbound_gateway::runtime::{Acpx, AcpxSpec};

use super::tree::{ConfigError, Node, Value};

/// A less similar key is not suggested.
const MIN_KEY_SIMILARITY: f64 = 0.6;
/// From this value up, a float may have lost integer precision.
const MAX_EXACT_FLOAT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn deserialize_config(root: &Node) -> Result<Config, ConfigError> {
    serde_path_to_error::deserialize(root).map_err(|error| {
        let path: Vec<&str> = (error.path().iter())
            .map_while(|segment| if let Segment::Map { key } = segment { Some(key.as_str()) } else { None })
            .collect();
        let key = path.join(".");
        let subject = match error.path().iter().next_back() {
            None => "The file".to_owned(),
            Some(Segment::Seq { index }) => format!("Item {} of `{key}`", index + 1),
            Some(_) => format!("`{key}`"),
        };
        let (cause, fix) = match error.inner() {
            TypeMismatch::UnknownKey(valid_keys) => {
                let suggestion =
                    find_similar_key(&path).map(|key| format!("Did you mean `{key}`? ")).unwrap_or_default();
                let table =
                    key.rsplit_once('.').map_or("at the top level".into(), |(table, _)| format!("in `{table}`"));
                let valid_keys: Vec<_> = valid_keys.iter().map(|key| format!("`{key}`")).collect();
                (
                    format!("Unknown key {subject}."),
                    format!("{suggestion}Valid keys {table}: {}.", valid_keys.join(", ")),
                )
            }
            TypeMismatch::Expected(expected) => {
                (format!("{subject} has an invalid value."), format!("Expected {expected}."))
            }
            TypeMismatch::Other(problem) => {
                (format!("{subject} has an invalid value: {problem}."), "Correct the value.".to_owned())
            }
        };
        ConfigError::new(root.find_offset(&path), cause, fix)
    })
}

/// Returns the defaults, with an entry called `name` in each map of named entries.
pub(super) fn build_sample_config(name: &str) -> Config {
    let mut sample = Config::default();
    for (_, table) in sample.channels.tables_mut() {
        table.get_or_insert_default().accounts.entry(name.into()).or_default();
    }
    sample.acp.backends = [(Acpx::ID.into(), AcpxSpec::resolve_config(&sample.acp))].into();
    sample.acp.agents.entry(name.into()).or_default();
    sample.acp.projects.entry(name.into()).or_default();
    sample.acp.forges.entry(name.into()).or_default();
    sample.acp.users.entry(name.into()).or_default();
    sample.acp.budgets.entry(name.into()).or_default();
    sample.acp.mcp_servers.entry(name.into()).or_default();
    sample
}

/// Finds both a misspelt key and one that was put in the wrong table.
fn find_similar_key(path: &[&str]) -> Option<String> {
    let name = match path {
        ["acp", "agents" | "projects" | "forges" | "users" | "budgets" | "mcpServers", name, ..]
        | ["channels", _, "accounts", name, ..] => name,
        _ => "<id>",
    };
    let sample = serde_json::json!(build_sample_config(name));

    let (unknown_name, table) = path.split_last()?;
    let similarity = |a: &str, b: &str| strsim::normalized_damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase());
    let mut best = (0.0, None);
    let mut tables = vec![(Vec::<&str>::new(), &sample)];
    while let Some((parent, value)) = tables.pop() {
        let table_score = if parent == table { 0.3 } else { 0.1 * similarity(&parent.join("."), &table.join(".")) };
        for (name, child) in value.as_object().into_iter().flatten() {
            let key = [&parent[..], &[name.as_str()]].concat();
            let name_score = similarity(name, unknown_name);
            if name_score >= MIN_KEY_SIMILARITY && !path.starts_with(&key) && table_score + name_score > best.0 {
                best = (table_score + name_score, Some(key.join(".")));
            }
            tables.push((key, child));
        }
    }
    best.1
}

/// Keeps the expected type and drops the actual value, which may be a secret.
#[derive(Debug)]
pub(super) enum TypeMismatch {
    /// Holds the valid keys of its table.
    UnknownKey(&'static [&'static str]),
    Expected(String),
    Other(String),
}

impl TypeMismatch {
    fn from_expected(expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        Self::Expected(match expected.as_str() {
            "a boolean" => "`true` or `false`, without quotes".into(),
            "a sequence" => "a list in square brackets".into(),
            "a string" | "path string" => "a quoted string".into(),
            "socket address" => "an address and a port, such as `\"127.0.0.1:7400\"`".into(),
            "u64" | "usize" => "an integer of 0 or more, without quotes".into(),
            "a nonzero u64" | "a nonzero usize" => "an integer of 1 or more, without quotes".into(),
            other if other == "a map" || other.starts_with("struct ") => "a table of keys".into(),
            _ => expected,
        })
    }

    fn one_of(names: &[&str]) -> Self {
        Self::Expected(names.iter().map(|name| format!("`\"{name}\"`")).collect::<Vec<_>>().join(" or "))
    }
}

impl de::Error for TypeMismatch {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self::Other(problem.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::from_expected(expected)
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::from_expected(expected)
    }

    fn unknown_variant(_: &str, names: &'static [&'static str]) -> Self {
        Self::one_of(names)
    }

    fn unknown_field(_: &str, valid_keys: &'static [&'static str]) -> Self {
        Self::UnknownKey(valid_keys)
    }
}

impl fmt::Display for TypeMismatch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

impl std::error::Error for TypeMismatch {}

impl IntoDeserializer<'_, TypeMismatch> for &Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for &Node {
    type Error = TypeMismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeMismatch> {
        match &self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Integer(number) => match (u64::try_from(*number), i64::try_from(*number)) {
                (Ok(number), _) => visitor.visit_u64(number),
                (_, Ok(negative)) => visitor.visit_i64(negative),
                _ => Err(TypeMismatch::from_expected(&visitor)),
            },
            Value::Float(number) => visitor.visit_f64(*number),
            Value::Unsupported => Err(TypeMismatch::from_expected(&visitor)),
            Value::Text(text) => visitor.visit_str(text),
            Value::List(items) => visitor.visit_seq(SeqDeserializer::new(items.iter())),
            Value::Table(entries) => {
                visitor.visit_map(MapDeserializer::new(entries.iter().map(|(key, node)| (key.as_str(), node))))
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeMismatch> {
        if let Value::Null = self.value { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    /// Programs write 20 as `20.0`, and people write a minute as `60e3`.
    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeMismatch> {
        match self.value {
            Value::Float(number) if number.fract() == 0.0 && (0.0..MAX_EXACT_FLOAT).contains(&number) => {
                visitor.visit_u64(number as u64)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    /// Serde would also fill a struct from a list, by position.
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, TypeMismatch> {
        if let Value::Table(_) = self.value {
            self.deserialize_any(visitor)
        } else {
            Err(TypeMismatch::from_expected(&visitor))
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], visitor: V) -> Result<V::Value, TypeMismatch> {
        let Value::Text(name) = &self.value else { return Err(TypeMismatch::one_of(names)) };
        visitor.visit_enum(name.trim().to_lowercase().into_deserializer())
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct seq
        tuple tuple_struct map identifier ignored_any
    }
}
