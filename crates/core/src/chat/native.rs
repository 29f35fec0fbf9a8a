//! Values that only some platforms can show.

use serde::{Deserialize, Serialize};

/// What a thread's session is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Working,
    AwaitingAnswer,
    Idle,
}

/// A button that opens a text field, on a platform that has dialogs. Elsewhere users type the text as a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextInput {
    pub label: String,
    /// Submitting the field is the same as typing this command with the text as its last argument.
    pub command: String,
}
