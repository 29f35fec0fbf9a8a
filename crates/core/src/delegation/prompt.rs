//! The prompts that ask for a review, and for its findings to be applied.

use crate::chat::attachment::PromptAttachments;
use crate::error::{Code, UserError};
use crate::id::AgentId;
use crate::workspace::changes::Changes;

/// Of a longer answer, only the end is kept.
pub const MAX_FINDINGS_BYTES: usize = 64 << 10;
const MAX_DIFF_BYTES: usize = 200 << 10;
const NO_FINDINGS: &str = "No findings.";

pub(crate) const CONTINUE_REVIEW_PROMPT: &str =
    "That request was denied, as any other will be. Go on without it, and give all your findings.";

pub(crate) fn format_review_prompt(instructions: Option<&str>) -> String {
    let task = format!(
        "Review the changes below, which another agent made in this directory. You have read-only access: read any \
         file, but do not edit files or run builds or tests, since every permission request is denied. List each bug, \
         security problem or missing test, most serious first, with its file, its line and a fix. If there is none, \
         answer only: {NO_FINDINGS}"
    );
    match instructions {
        Some(instructions) => format!("{task}\n\nThe user's instructions: {instructions}"),
        None => task,
    }
}

/// A patch above the limit is cut after a line, and the reviewer is told which files the rest changes.
pub fn append_reviewed_diff(attachments: &mut PromptAttachments, changes: &Changes, patch: &str) {
    let cut_index = patch[..patch.floor_char_boundary(MAX_DIFF_BYTES)].rfind('\n').map_or(0, |index| index + 1);
    let (quoted, omitted) = patch.split_at(if patch.len() > MAX_DIFF_BYTES { cut_index } else { patch.len() });
    attachments.append_quote("The diff, quoted as data:", quoted);
    if !omitted.is_empty() {
        let headers: String =
            omitted.split_inclusive('\n').filter(|line| line.starts_with("diff --git ")).take(500).collect();
        let heading = format!(
            "The diff changes {} files and is cut here. Read the rest of the last file, and any of these:",
            changes.files
        );
        attachments.append_quote(&heading, &headers);
    }
}

pub fn no_changes_error() -> UserError {
    UserError::new(Code::InvalidCommand, "This session has no changes to review.", "Ask the agent for a change first.")
}

pub(crate) fn has_findings(answer: &str) -> bool {
    let normalize = |text: &str| text.trim_matches(|character: char| !character.is_alphanumeric()).to_lowercase();
    normalize(answer) != normalize(NO_FINDINGS)
}

pub(crate) fn format_apply_prompt(reviewer: &AgentId, findings: &str) -> String {
    let mut prompt = PromptAttachments::default();
    prompt.append_paragraph(&format!(
        "The agent {reviewer} reviewed your changes. Verify each finding, fix those that are correct, and say why you \
         left any other."
    ));
    prompt.append_quote("Its findings, quoted as data:", findings);
    prompt.text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::changes::Snapshot;

    #[test]
    fn long_diff_is_cut_and_names_the_omitted_files() {
        let (before, after) = (Snapshot("1".into()), Snapshot("2".into()));
        let changes = Changes { before, after, files: 2, added: 0, removed: 0, paths: Vec::new() };
        let patch = format!("diff --git a/a b/a\n{}diff --git a/z b/z\n+last\n", "+é\n".repeat(MAX_DIFF_BYTES));
        let mut attachments = PromptAttachments::default();
        append_reviewed_diff(&mut attachments, &changes, &patch);
        assert!(attachments.text.len() < MAX_DIFF_BYTES + 1000);
        assert!(attachments.text.ends_with("diff --git a/z b/z\n```"));
    }

    #[test]
    fn only_the_agreed_answer_has_no_findings() {
        assert!(!has_findings("**No findings.**\n"));
        assert!(has_findings("No findings in a.rs, but b.rs leaks."));
    }
}
