//! A prompt, and its revision when one of its chat messages is edited or deleted.

use serde::{Deserialize, Serialize};

use super::piece::{Piece, append_transcripts, join_lines};
use crate::access::principal::Principal;
use crate::chat::attachment::PromptAttachments;
use crate::chat::conversation::Destination;
use crate::command::{self, Command};
use crate::id::MessageId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub text: String,
    #[serde(default, skip_serializing_if = "PromptAttachments::is_empty")]
    #[serde(rename = "enclosures")]
    pub attachments: PromptAttachments,
    #[serde(rename = "by")]
    pub requester: Principal,
    /// Where an unbound session answers. A binding cannot change while a run waits, so the destination is fixed.
    pub reply_to: Option<Destination>,
    pub message: Option<MessageId>,
    pub idempotency_key: String,
    /// Empty unless it was typed in a chat.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pieces: Vec<Piece>,
}

impl Prompt {
    pub(crate) fn contains_message(&self, message: &MessageId) -> bool {
        self.message.as_ref() == Some(message) || self.pieces.iter().any(|piece| piece.message == *message)
    }

    /// Replaces the text of one piece, or removes the piece if `text` is `None`. Returns `None` if no prompt is left.
    pub(crate) fn apply_revision(&self, message: &MessageId, text: Option<String>) -> Option<Self> {
        let mut prompt = self.clone();
        // A prompt stored by an earlier release lists no pieces.
        if prompt.pieces.is_empty() {
            prompt.pieces.push(Piece::new(message.clone(), self.text.clone()));
        }
        let Some(index) = prompt.pieces.iter().position(|piece| piece.message == *message) else { return Some(prompt) };
        match text {
            Some(text) if text == prompt.pieces[index].text => return Some(self.clone()),
            Some(text) => prompt.pieces[index].text = text,
            None => {
                let removed = prompt.pieces.remove(index).attachments;
                prompt.attachments.files.retain(|file| !removed.files.contains(file));
                prompt.attachments.text = prompt.attachments.text.replacen(&removed.text, "", 1).trim().to_owned();
            }
        }
        let typed = join_lines(prompt.pieces.iter().map(|piece| piece.text.as_str()));
        // The prompt followed the flags of a mention, or of a spawn command without an agent.
        let original = join_lines(self.pieces.iter().map(|piece| piece.text.as_str()));
        let after_flags = command::parse_prompt_without_agent(&original)
            .filter(|original_prompt| self.text.starts_with(original_prompt))
            .and_then(|_| command::parse_prompt_without_agent(&typed));
        let typed = match command::parse(&typed).ok()? {
            None | Some(Command::Spawn(_)) if after_flags.is_some() => after_flags?,
            None => typed,
            Some(Command::Steer { text, .. }) => text,
            Some(Command::Spawn(spawn)) => spawn.prompt?,
            Some(_) => return None,
        };
        prompt.text = append_transcripts(&typed, &prompt.pieces);
        let is_empty = prompt.pieces.is_empty() || (prompt.text.trim().is_empty() && prompt.attachments.is_empty());
        (!is_empty).then_some(prompt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::attachment::SavedFile;

    fn build_prompt(texts: &[&str]) -> Prompt {
        let pieces = (1..).zip(texts).map(|(id, text): (u8, _)| Piece::new(id.to_string().into(), (*text).into()));
        Prompt {
            text: texts.join("\n"),
            attachments: PromptAttachments::default(),
            requester: Principal::operator(),
            reply_to: None,
            message: Some("1".into()),
            idempotency_key: String::new(),
            pieces: pieces.collect(),
        }
    }

    fn revise_text(prompt: &Prompt, message: &str, text: Option<&str>) -> Option<String> {
        prompt.apply_revision(&message.into(), text.map(Into::into)).map(|prompt| prompt.text)
    }

    #[test]
    fn a_revision_changes_only_its_own_piece() {
        let prompt = build_prompt(&["a", "b", "c"]);
        for (message, edited, deleted) in [("1", "X\nb\nc", "b\nc"), ("2", "a\nX\nc", "a\nc"), ("3", "a\nb\nX", "a\nb")]
        {
            assert_eq!(revise_text(&prompt, message, Some("X")).unwrap(), edited);
            assert_eq!(revise_text(&prompt, message, None).unwrap(), deleted);
        }
    }

    #[test]
    fn a_transcript_survives_an_edit_of_the_caption() {
        let mut prompt = build_prompt(&["caption"]);
        prompt.pieces[0].transcript = "spoken".into();
        assert_eq!(revise_text(&prompt, "1", Some("edited")).unwrap(), "edited\nspoken");
        assert_eq!(revise_text(&prompt, "1", Some("")).unwrap(), "spoken");
        assert_eq!(revise_text(&prompt, "1", None), None);
    }

    #[test]
    fn deleting_a_piece_removes_only_its_attachments() {
        let mut prompt = build_prompt(&["a", "b"]);
        for piece in &mut prompt.pieces {
            let file = SavedFile { name: piece.text.clone(), path: piece.text.clone(), image: None };
            piece.attachments =
                PromptAttachments { text: format!("file of {}", piece.text), files: vec![file.clone()] };
            prompt.attachments.append_paragraph(&piece.attachments.text);
            prompt.attachments.files.push(file);
        }
        assert_eq!(prompt.apply_revision(&"1".into(), None).unwrap().attachments, prompt.pieces[1].attachments);
    }

    #[test]
    fn a_command_in_the_first_piece_is_not_part_of_the_prompt() {
        let prompt = build_prompt(&["/acp steer a", "b"]);
        assert_eq!(revise_text(&prompt, "2", Some("X")).unwrap(), "a\nX");
        assert_eq!(revise_text(&build_prompt(&["a"]), "1", Some("/acp status")), None);
    }

    #[test]
    fn an_edit_keeps_spawn_flags_out_of_the_prompt_and_its_first_word_in_it() {
        for prefix in ["--worktree ", "/acp spawn ", "/acp spawn --worktree ", "/acp spawn claude "] {
            let prompt = Prompt { text: "Fix it".into(), ..build_prompt(&[&format!("{prefix}Fix it")]) };
            assert_eq!(revise_text(&prompt, "1", Some(&format!("{prefix}Fix that"))).unwrap(), "Fix that");
        }
    }

    #[test]
    fn a_prompt_stored_without_pieces_can_be_revised() {
        let prompt = Prompt { pieces: Vec::new(), ..build_prompt(&["a"]) };
        assert_eq!(revise_text(&prompt, "1", Some("X")).unwrap(), "X");
        assert_eq!(revise_text(&prompt, "1", None), None);
    }
}
