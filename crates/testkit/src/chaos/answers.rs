//! Compares a thread's messages with what its agent wrote. It shares no code with the splitter that it checks.

use std::collections::BTreeMap;

const FENCE: &str = "```";
const QUOTED_CHARS: usize = 60;

/// Describes where `messages` first differ from `written`. Two differences are allowed: whitespace at the end of a
/// message, which Discord trims, and the fences that close and reopen a code block at a split.
pub(super) fn find_first_difference(written: &str, messages: &[&str]) -> Option<String> {
    let (mut rest, mut in_code_block) = (written, false);
    for message in messages {
        let posted = match message.split_once('\n') {
            Some((fence, code)) if in_code_block && fence.starts_with(FENCE) => code,
            _ => {
                rest = rest.trim_start();
                message
            }
        };
        let toggles_code_block = |text: &str| text.matches(FENCE).count() % 2 == 1;
        let unclosed = posted.strip_suffix(FENCE).filter(|code| in_code_block != toggles_code_block(code));
        let Some(matched) = [Some(posted), unclosed].into_iter().flatten().find(|text| rest.starts_with(text)) else {
            return Some(quote_difference(rest, posted));
        };
        (rest, in_code_block) = (&rest[matched.len()..], in_code_block != toggles_code_block(matched));
    }
    (!rest.trim().is_empty()).then(|| quote_difference(rest, ""))
}

fn quote_difference(written: &str, posted: &str) -> String {
    let common_length = written.chars().zip(posted.chars()).take_while(|(left, right)| left == right).count();
    let quote =
        |text: &str| text.chars().skip(common_length.saturating_sub(QUOTED_CHARS / 3)).take(QUOTED_CHARS).collect();
    let (written, posted): (String, String) = (quote(written), quote(posted));
    format!("the agent wrote {written:?} where the thread has {posted:?}")
}

/// Returns the character counts of the words that are missing from `messages`, and of those that are duplicated.
pub(super) fn count_lost_and_repeated(written: &[&str], messages: &[&str]) -> (usize, usize) {
    let mut counts: BTreeMap<&str, [usize; 2]> = BTreeMap::new();
    for (side, texts) in [written, messages].into_iter().enumerate() {
        for word in texts.iter().flat_map(|text| text.split_whitespace()).filter(|word| !word.starts_with(FENCE)) {
            counts.entry(word).or_default()[side] += word.chars().count();
        }
    }
    let surplus = |side: usize| counts.values().map(|count| count[side].saturating_sub(count[1 - side])).sum();
    (surplus(0), surplus(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRITTEN: &str = "one two\n```rust\n  a\n  b\n```\nthree";

    #[test]
    fn trimmed_ends_and_reopened_fences_are_ignored() {
        let messages = ["one", "two\n```rust\n  a\n```", "```rust\n  b\n```", "three"];
        assert_eq!(find_first_difference(WRITTEN, &messages), None);
        assert_eq!(count_lost_and_repeated(&[WRITTEN], &messages), (0, 0));
    }

    #[test]
    fn lost_repeated_reordered_or_respaced_text_is_detected() {
        let code = "```rust\n  a\n  b\n```";
        for (messages, expected_counts) in [
            (&["one two", code][..], (5, 0)),
            (&["one", "one two", code, "three"], (0, 3)),
            (&["two", "one", code, "three"], (0, 0)),
            (&["one  two", code, "three"], (0, 0)),
            (&["one two\n```rust\n  a\n```", "```rust\nb\n```\nthree"], (0, 0)),
        ] {
            assert!(find_first_difference(WRITTEN, messages).is_some(), "{messages:?}");
            assert_eq!(count_lost_and_repeated(&[WRITTEN], messages), expected_counts, "{messages:?}");
        }
    }
}
