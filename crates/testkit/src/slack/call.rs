//! A Web API call, and accessors for its arguments.

use serde_json::Value;

/// A request to the Web API. Arguments that came in a form have the types that they would have in JSON.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub arguments: Value,
    pub error: Option<String>,
}

pub(super) fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn array_items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
