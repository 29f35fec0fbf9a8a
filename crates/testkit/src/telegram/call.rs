//! A Bot API call, as the simulator records it.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use crate::platform::File;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub params: Value,
    pub received_at: Instant,
    /// The full response, whether or not it was delivered.
    pub response: Option<Value>,
    pub(super) uploads: BTreeMap<String, File>,
}
