//! Files whose bytes are stored as blobs, outside the outbox rows that refer to them.

use super::entry::{OutboxEntry, Payload};
use crate::chat::conversation::{Content, File, MAX_FILE_BYTES, format_file_label};
use crate::id::SessionKey;

/// How far before a size limit a line break is searched for.
const LINE_SEARCH_BYTES: usize = 64 << 10;

/// Bytes to append to a blob. A chunk at `offset` 0 starts the blob.
#[derive(Clone, Debug, PartialEq)]
pub struct BlobChunk {
    pub blob_id: String,
    /// The blob is deleted with this session.
    pub session: Option<SessionKey>,
    pub offset: usize,
    pub bytes: Vec<u8>,
}

impl OutboxEntry {
    /// The file whose bytes are in the content itself.
    pub fn inline_file(&self) -> Option<&File> {
        match &self.payload {
            Payload::Message(content) => content.file.as_ref(),
            Payload::Action(_) => None,
        }
    }

    pub fn take_inline_file(&mut self) -> Option<File> {
        match &mut self.payload {
            Payload::Message(content) => content.file.take(),
            Payload::Action(_) => None,
        }
    }

    /// Returns this entry, followed by one entry for each further [`MAX_FILE_BYTES`] of its inline file.
    pub fn split_oversized_file(mut self) -> Vec<Self> {
        let (mut file, mut entries) = (self.take_inline_file(), Vec::new());
        while let Some(File { name, bytes }) = file.as_mut().filter(|file| entries.is_empty() || !file.bytes.is_empty())
        {
            let name = number_file_name(name, entries.len());
            let file = File { name, bytes: bytes.split_to(find_split_offset(bytes, MAX_FILE_BYTES)) };
            let (key, content) = match (entries.len(), &self.payload) {
                (0, Payload::Message(content)) => (self.key.clone(), content.clone()),
                (index, _) => {
                    (format!("{}/file/{index}", self.key).into(), Content::text(format_file_label(&file.name)))
                }
            };
            entries.push(Self {
                key,
                payload: Payload::Message(Content { file: Some(file), ..content }),
                ..self.clone()
            });
        }
        if entries.is_empty() { vec![self] } else { entries }
    }
}

/// `answer.md` for index 0, then `answer-2.md`, and so on.
pub(crate) fn number_file_name(name: &str, index: usize) -> String {
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    if index == 0 { name.to_owned() } else { format!("{stem}-{}{extension}", index + 1) }
}

/// The length of the longest prefix of `bytes` within `max_bytes` that ends a line, or else a UTF-8 character.
pub(crate) fn find_split_offset(bytes: &[u8], max_bytes: usize) -> usize {
    if bytes.len() <= max_bytes {
        return bytes.len();
    }
    let offsets = (max_bytes.saturating_sub(LINE_SEARCH_BYTES)..=max_bytes).rev();
    let is_char_boundary = |&offset: &usize| bytes[offset] & 0b1100_0000 != 0b1000_0000;
    let line_end = offsets.clone().find(|&offset| bytes[..offset].ends_with(b"\n"));
    line_end.or_else(|| offsets.clone().find(is_char_boundary)).unwrap_or(max_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::conversation::ConversationRef;

    #[test]
    fn split_offset_prefers_a_line_break_and_never_splits_a_character() {
        assert_eq!(find_split_offset(b"ab\ncd\nef", 7), 6);
        assert_eq!(find_split_offset("aéé".as_bytes(), 4), 3);
        assert_eq!(find_split_offset("é".as_bytes(), 1), 0);
    }

    #[test]
    fn an_oversized_file_is_split_into_numbered_files() {
        let conversation = ConversationRef { account: "discord".into(), conversation_id: "thread".into() };
        let file = File { name: "change.diff".into(), bytes: vec![b'x'; MAX_FILE_BYTES + 5].into() };
        let entry =
            OutboxEntry::new("key".into(), &conversation, Content { file: Some(file), ..Content::text("Approve?") });

        let entries = entry.split_oversized_file();

        let files = entries.iter().filter_map(|entry| Some((entry.key.as_str(), entry.inline_file()?)));
        let files: Vec<_> = files.map(|(key, file)| (key, file.name.as_str(), file.bytes.len())).collect();
        assert_eq!(files, [("key", "change.diff", MAX_FILE_BYTES), ("key/file/1", "change-2.diff", 5)]);
    }
}
