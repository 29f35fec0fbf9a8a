//! The chat messages that a prompt was built from. An album or a split paste has several, each edited separately.

use serde::{Deserialize, Serialize};

use crate::chat::attachment::PromptAttachments;
use crate::id::MessageId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub message: MessageId,
    /// As typed, including any command.
    pub text: String,
    /// The transcripts of its voice notes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub transcript: String,
    /// What its attachments added to the prompt. Recorded only if the prompt has other pieces.
    #[serde(default, skip_serializing_if = "PromptAttachments::is_empty")]
    #[serde(rename = "enclosures")]
    pub attachments: PromptAttachments,
}

impl Piece {
    pub fn new(message: MessageId, text: String) -> Self {
        Self { message, text, transcript: String::new(), attachments: PromptAttachments::default() }
    }
}

/// A message's id and its current text, or `None` if it was deleted.
pub type Revision = (MessageId, Option<String>);

/// Joins the non-empty `texts` with line breaks.
pub fn join_lines<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    texts.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn append_transcripts(typed: &str, pieces: &[Piece]) -> String {
    join_lines([typed].into_iter().chain(pieces.iter().map(|piece| piece.transcript.as_str())))
}
