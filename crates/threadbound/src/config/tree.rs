//! A config file as a tree that records each key's offset, for either syntax.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// The deepest real key, `acp.agents.<id>.env.<name>`, has five parts.
pub(super) const MAX_DEPTH: usize = 16;

/// Names in these tables keep their dots.
const VERBATIM_KEY_TABLES: [(&str, &str); 3] = [("agents", "env"), ("mcpServers", "env"), ("mcpServers", "headers")];

pub(super) struct Node {
    /// The byte offset in the file.
    pub offset: usize,
    pub value: Value,
}

pub(super) enum Value {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// A date or an out-of-range number, which no key accepts.
    Unsupported,
    Text(String),
    List(Vec<Node>),
    Table(Vec<(String, Node)>),
}

/// An error in a config file. It never quotes a value, since any value may be a secret.
pub(super) struct ConfigError {
    pub offset: usize,
    pub cause: String,
    pub fix: String,
}

impl ConfigError {
    pub(super) fn new(offset: usize, cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { offset, cause: cause.into(), fix: fix.into() }
    }

    pub(super) fn duplicate_key(offset: usize, key: &str) -> Self {
        Self::new(offset, format!("`{key}` is set twice."), "Keep one of the two.")
    }
}

impl Node {
    /// Turns dotted keys into tables, and merges tables of one name.
    pub(super) fn expand_dotted_keys(self, path: &mut Vec<String>) -> Result<Self, ConfigError> {
        let Value::Table(entries) = self.value else { return Ok(self) };
        if path.len() > MAX_DEPTH {
            let cause = format!("A key is nested more than {MAX_DEPTH} levels deep.");
            return Err(ConfigError::new(self.offset, cause, "Remove it."));
        }
        let has_verbatim_keys =
            matches!(&path[..], [_, outer, _, inner] if VERBATIM_KEY_TABLES.contains(&(outer, inner)));
        let mut merged = BTreeMap::<String, Self>::new();
        for (key, node) in entries {
            let (name, node) = match key.split_once('.') {
                Some((name, rest)) if !has_verbatim_keys => {
                    (name.to_owned(), Self { offset: node.offset, value: Value::Table(vec![(rest.to_owned(), node)]) })
                }
                _ => (key, node),
            };
            match merged.entry(name) {
                Entry::Vacant(vacant) => drop(vacant.insert(node)),
                Entry::Occupied(mut occupied) => match (&mut occupied.get_mut().value, node.value) {
                    (Value::Table(first), Value::Table(second)) => first.extend(second),
                    _ => {
                        path.push(occupied.key().clone());
                        return Err(ConfigError::duplicate_key(
                            node.offset.max(occupied.get().offset),
                            &path.join("."),
                        ));
                    }
                },
            }
        }
        let mut entries = Vec::with_capacity(merged.len());
        for (name, node) in merged {
            path.push(name.clone());
            entries.push((name, node.expand_dotted_keys(path)?));
            path.pop();
        }
        Ok(Self { offset: self.offset, value: Value::Table(entries) })
    }

    /// Returns the offset of the key at `path`, or else of its nearest ancestor table.
    pub(super) fn find_offset(&self, path: &[impl AsRef<str>]) -> usize {
        let (Value::Table(entries), [name, rest @ ..]) = (&self.value, path) else { return self.offset };
        entries.iter().find(|(key, _)| key == name.as_ref()).map_or(self.offset, |(_, node)| node.find_offset(rest))
    }
}
