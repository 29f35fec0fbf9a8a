//! An accepted prompt that is queued to run.

pub mod piece;

mod prompt;

use serde::{Deserialize, Serialize};

pub use self::prompt::Prompt;
use crate::id::RunId;
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub number: u64,
    pub prompt: Prompt,
    /// A steer runs before the queued prompts.
    #[serde(rename = "ahead")]
    pub is_priority: bool,
    /// Delayed for a cancel that is known to follow.
    pub not_before: Option<Timestamp>,
    pub queued_at: Timestamp,
    /// Its message has the reaction that marks it as queued.
    #[serde(rename = "marked")]
    pub has_queued_reaction: bool,
    /// An edit of its messages may have been missed. Not stored, since every run that is loaded needs a refetch.
    #[serde(skip)]
    pub needs_refetch: bool,
}
