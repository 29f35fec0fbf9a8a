//! A slash command, an autocomplete request or a click, and the state of the bot's response to it.

use std::time::Instant;

use crate::discord::model::id::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    Command,
    Autocomplete,
    Click {
        message: Id,
    },
    /// Submits a modal that a click on `message` opened.
    Submission {
        message: Id,
    },
}

#[derive(Clone, Debug)]
pub struct Interaction {
    /// The type of the callback that acknowledged it.
    pub callback: Option<u64>,
    /// The values that an autocomplete request was offered.
    pub suggestions: Vec<String>,
    /// The modal that it opened.
    pub modal: Option<serde_json::Value>,
    pub(crate) trigger: Trigger,
    pub(crate) user: Id,
    pub(crate) channel: Id,
    pub(crate) token: String,
    pub(crate) created_at: Instant,
    /// The message that `@original` refers to.
    pub(crate) original: Option<Id>,
}
