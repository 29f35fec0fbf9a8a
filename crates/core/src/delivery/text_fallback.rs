//! Posts an approval's file as text if the platform rejects the upload, so that its request can still be read.

use super::entry::{OutboxEntry, Payload};
use crate::chat::conversation::{Content, format_file_label};
use crate::text::{self, Splitter};

const MAX_MESSAGES: usize = 10;
const TRUNCATION_NOTE: &str =
    "The rest of the request is too long for this thread. Read it in the console before you allow it.";

#[derive(Debug, PartialEq)]
pub struct TextFallback {
    /// The file's text, in sending order.
    pub text_entries: Vec<OutboxEntry>,
    /// The original entry without its file. If it only names the file, the first of `text_entries` replaces it.
    pub remainder: Option<OutboxEntry>,
}

impl TextFallback {
    /// `bytes` are the start of the file of `entry`, and `reason` is why the platform rejected it. Returns `None` unless
    /// the entry has a file and a [`Content::text_fallback`].
    pub fn plan(entry: &OutboxEntry, bytes: &[u8], reason: &str) -> Option<Self> {
        let (content, file) = entry.get_content().zip(entry.file.as_ref())?;
        let mut splitter = Splitter::new(content.text_fallback?);
        let name = text::format_inline_code(&file.name);
        let code = text::format_code_block("", &String::from_utf8_lossy(bytes));
        let full_text = format!("{name} could not be uploaded, so its text follows. {reason}\n{code}");
        let (mut texts, rest) = splitter.push_limited(&full_text, MAX_MESSAGES);
        let is_truncated = rest.is_some() || bytes.len() < file.byte_count;
        texts.extend(if is_truncated { Some(TRUNCATION_NOTE.to_owned()) } else { splitter.finalize() });

        let build_entry =
            |key, content| OutboxEntry { key, payload: Payload::Message(content), file: None, ..entry.clone() };
        let remainder = (content.text != format_file_label(&file.name))
            .then(|| build_entry(entry.key.clone(), Content { text_fallback: None, ..content.clone() }));
        let text_entries = texts.into_iter().enumerate().map(|(index, text)| match (index, &remainder) {
            (0, None) => build_entry(entry.key.clone(), Content::text(text)),
            _ => build_entry(format!("{}/text/{index}", entry.key).into(), Content::text(text)),
        });
        Some(Self { text_entries: text_entries.collect(), remainder })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::conversation::{Button, ConversationRef, Format};
    use crate::delivery::StoredFile;

    fn plan_fallback(content: Content, file_text: &str) -> TextFallback {
        let conversation = ConversationRef { account: "chat".into(), conversation_id: "thread".into() };
        let content = Content { text_fallback: Some(Format::with_max_len(2000)), ..content };
        let file = StoredFile { name: "command.txt".into(), blob_id: "blob".into(), byte_count: file_text.len() };
        let entry = OutboxEntry { file: Some(file), ..OutboxEntry::new("key".into(), &conversation, content) };
        TextFallback::plan(&entry, file_text.as_bytes(), "No permission.").unwrap()
    }

    fn join_texts(entries: &[OutboxEntry]) -> String {
        entries.iter().filter_map(OutboxEntry::get_content).map(|content| content.text.as_str()).collect()
    }

    #[test]
    fn the_whole_text_replaces_a_file_label() {
        let TextFallback { text_entries, remainder } =
            plan_fallback(Content::text(format_file_label("command.txt")), &"Z".repeat(5000));

        assert_eq!(
            (text_entries[0].key.as_str(), text_entries[1].key.as_str(), remainder),
            ("key", "key/text/1", None)
        );
        assert_eq!(join_texts(&text_entries).matches('Z').count(), 5000);
        assert!(text_entries.iter().all(|entry| entry.file.is_none()));
    }

    #[test]
    fn buttons_are_kept_and_a_truncation_is_stated() {
        let buttons = Vec::from_iter(Button::try_new("Allow", "/acp approve".into()));

        let fallback = plan_fallback(Content { buttons: buttons.clone(), ..Content::text("?") }, &"Z".repeat(50_000));

        let remainder = fallback.remainder.unwrap();
        assert_eq!(remainder.get_content(), Some(&Content { buttons, ..Content::text("?") }));
        assert_eq!((remainder.key.as_str(), fallback.text_entries.len()), ("key", MAX_MESSAGES + 1));
        assert!(join_texts(&fallback.text_entries).ends_with(TRUNCATION_NOTE));
    }
}
