//! A prompt's attachments: files, and other messages quoted as data.

use serde::{Deserialize, Serialize};

use crate::chat::conversation::Attachment;
use crate::error::{Code, UserError};
use crate::text;

pub const MAX_ATTACHMENTS: usize = 10;
pub const MAX_ATTACHMENT_BYTES: usize = 20 << 20;
/// Longer text goes to the agent as a file.
const MAX_INLINE_BYTES: usize = 200 << 10;
const IMAGE_SIGNATURES: [(&str, usize, &[u8]); 4] = [
    ("image/png", 0, b"\x89PNG"),
    ("image/jpeg", 0, b"\xff\xd8\xff"),
    ("image/gif", 0, b"GIF8"),
    ("image/webp", 8, b"WEBP"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PromptAttachments {
    /// Appended to the user's text.
    pub text: String,
    pub files: Vec<SavedFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedFile {
    pub name: String,
    pub path: String,
    /// The media type, if the bytes are an image format that models accept.
    pub image: Option<String>,
}

/// The text and files that are sent to the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PromptContent {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<SavedFile>,
}

impl From<&str> for PromptContent {
    fn from(text: &str) -> Self {
        Self { text: text.into(), files: Vec::new() }
    }
}

impl PromptContent {
    /// For a backend that carries only text.
    pub fn format_with_paths(&self) -> String {
        let mut text = self.text.clone();
        self.files.iter().for_each(|file| add_paragraph(&mut text, &format!("Attached file: {}", file.path)));
        text
    }
}

impl PromptAttachments {
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.files.is_empty()
    }

    pub fn append_paragraph(&mut self, paragraph: &str) {
        add_paragraph(&mut self.text, paragraph);
    }

    /// The fence is longer than any run of backticks inside, so `data` arrives unchanged and cannot end it.
    pub fn append_quote(&mut self, heading: &str, data: &str) {
        let max_run_length = data.split(|character| character != '`').map(str::len).max().unwrap_or(0);
        let fence = "`".repeat(max_run_length.max(2) + 1);
        self.append_paragraph(&format!("{heading}\n{fence}\n{}\n{fence}", data.trim_end_matches('\n')));
    }

    pub fn append_text_file(&mut self, name: &str, content: &str) {
        self.append_quote(&format!("Attached file {name:?}:"), content);
    }

    /// `prompt_text` comes first, so that an agent's slash command stays at the start.
    pub(crate) fn build_content(&self, prompt_text: &str) -> PromptContent {
        let mut text = prompt_text.to_owned();
        add_paragraph(&mut text, &self.text);
        PromptContent { text, files: self.files.clone() }
    }
}

fn add_paragraph(text: &mut String, paragraph: &str) {
    if !text.is_empty() && !paragraph.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(paragraph);
}

#[derive(Debug, PartialEq)]
pub enum ContentKind<'a> {
    Text(&'a str),
    Image(&'static str),
    Other,
}

/// Inspects `bytes`, since a file host may respond with an HTML page instead of the file.
pub fn detect_content_kind<'a>(attachment: &Attachment, bytes: &'a [u8]) -> Result<ContentKind<'a>, UserError> {
    let has_signature = |offset: usize, magic: &[u8]| bytes.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    if let Some((media_type, ..)) = IMAGE_SIGNATURES.iter().find(|(_, offset, magic)| has_signature(*offset, magic)) {
        return Ok(ContentKind::Image(media_type));
    }
    let declared_type = attachment.media_type.as_deref().unwrap_or("text/plain").to_lowercase();
    let text =
        str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).map(|text| text.trim_start_matches('\u{feff}'));
    let prefix = text.map(|text| text.trim_start().chars().take(14).collect::<String>().to_lowercase());
    let is_html = prefix.is_some_and(|prefix| prefix.starts_with("<!doctype html") || prefix.starts_with("<html"));
    let may_be_html =
        declared_type.starts_with("text/") || declared_type.contains("html") || declared_type.contains("octet-stream");
    if IMAGE_SIGNATURES.iter().any(|(media_type, ..)| declared_type.starts_with(media_type))
        || (is_html && !may_be_html)
    {
        let reason = if is_html {
            "The server returned an HTML page instead of the file."
        } else {
            "Its content does not match its declared image type."
        };
        return Err(attachment_rejected_error(attachment, Code::InvalidCommand, reason, "Send it again."));
    }
    Ok(text.filter(|text| text.len() <= MAX_INLINE_BYTES).map_or(ContentKind::Other, ContentKind::Text))
}

pub fn attachment_rejected_error(attachment: &Attachment, code: Code, reason: &str, fix: &str) -> UserError {
    UserError::new(
        code,
        format!(
            "{} was not sent to the agent. {reason}",
            text::format_inline_code(&text::truncate(&attachment.name, 80))
        ),
        fix,
    )
}

/// Returns a file name that is safe in any directory.
pub fn sanitize_file_name(name: &str) -> String {
    let sanitize_char =
        |character: char| if character.is_ascii_alphanumeric() || ".-_".contains(character) { character } else { '_' };
    name.chars().skip(name.chars().count().saturating_sub(100)).map(sanitize_char).collect()
}
