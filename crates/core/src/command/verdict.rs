//! Recognizes a plain `yes` or `no` that is typed under an approval.

use super::ApprovalDecision;

const ALLOW_PHRASES: [&str; 7] = ["y", "yes", "yep", "yeah", "yes please", "allow", "approve"];
const DENY_PHRASES: [&str; 7] = ["n", "no", "nope", "no thanks", "no thank you", "deny", "reject"];
const REASON_SEPARATORS: [&str; 9] = [",", ":", ";", ". ", "! ", "\n", " - ", "–", "—"];

/// Punctuation separates a denial from its reason, so that "no idea" is no denial. A `yes` with a condition is no
/// approval.
pub fn parse_typed_decision(text: &str) -> Option<ApprovalDecision> {
    let text = text.trim();
    if is_phrase(text, &ALLOW_PHRASES) {
        return Some(ApprovalDecision::Allow);
    }
    if is_phrase(text, &DENY_PHRASES) {
        return Some(ApprovalDecision::Deny);
    }
    let splits = REASON_SEPARATORS.iter().filter_map(|separator| text.split_once(separator));
    let (word, reason) = splits.min_by_key(|(word, _)| word.len())?;
    is_phrase(word, &DENY_PHRASES).then(|| ApprovalDecision::deny_with_reason(reason))
}

fn is_phrase(text: &str, phrases: &[&str]) -> bool {
    let text = text.trim_end_matches(['.', '!', ' ']);
    let matches_words = |phrase: &&str| {
        let mut words = text.split([' ', ',']).filter(|word| !word.is_empty());
        phrase.split(' ').all(|expected| words.next().is_some_and(|word| word.eq_ignore_ascii_case(expected)))
            && words.next().is_none()
    };
    phrases.iter().any(matches_words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unconditional_answer_is_a_decision() {
        for text in ["yes", " Yes! ", "Y", "yes, please.", "APPROVE"] {
            assert_eq!(parse_typed_decision(text), Some(ApprovalDecision::Allow), "{text}");
        }
        for text in ["no", "No.", "no, thanks", "no,", "n"] {
            assert_eq!(parse_typed_decision(text), Some(ApprovalDecision::Deny), "{text}");
        }
        for text in ["no, use pnpm", "No. use pnpm", "no: use pnpm", "nope - use pnpm", "no\nuse pnpm", "no—use pnpm"]
        {
            let expected = ApprovalDecision::DenyWithReason("use pnpm".into());
            assert_eq!(parse_typed_decision(text), Some(expected), "{text}");
        }
        for text in
            ["", "yes?", "yes, but use pnpm", "yesterday", "no idea, sorry", "no.js is missing", "not now", "ok"]
        {
            assert_eq!(parse_typed_decision(text), None, "{text}");
        }
    }
}
