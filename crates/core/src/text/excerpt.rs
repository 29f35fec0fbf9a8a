//! Bounds a long text by omitting its middle.

use std::borrow::Cow;

pub(super) const OMISSION_MARKER: &str = "\n[… omitted …]\n";

/// Keeps the start and the end of `text` within `max_bytes`. The end gets more room, since it holds a command's errors.
/// The excerpt of an excerpt with text appended is that of the whole text.
pub fn build_excerpt(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    let max_head_bytes = max_bytes / 4;
    let search_end = text.floor_char_boundary(max_head_bytes + OMISSION_MARKER.len());
    let head_end = text[..search_end].find(OMISSION_MARKER).unwrap_or(text.floor_char_boundary(max_head_bytes));
    let tail_bytes = (max_bytes - head_end).saturating_sub(OMISSION_MARKER.len());
    [&text[..head_end], OMISSION_MARKER, &text[text.ceil_char_boundary(text.len() - tail_bytes)..]].concat().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Redactor;

    #[test]
    fn excerpt_does_not_depend_on_chunking() {
        let text: String = (0..200).map(|index| format!("é{index}😀")).collect();
        for max_bytes in 100..108 {
            let append =
                |excerpt: String, next: char| build_excerpt(&format!("{excerpt}{next}"), max_bytes).into_owned();
            let streamed = text.chars().fold(String::new(), append);
            assert_eq!(streamed, build_excerpt(&text, max_bytes));
            assert!(streamed.len() <= max_bytes && streamed.starts_with("é0") && streamed.ends_with("é199😀"));
        }
    }

    #[test]
    fn secret_is_redacted_on_both_sides_of_the_omission() {
        let secret = "sk-ABCDEFGHIJKLMNOPQRSTUVWXYZ";
        let redactor = Redactor::new([secret.to_owned()]);
        for padding in 0..120 {
            let dots = ".".repeat(padding);
            let text = format!("{dots}{secret}{}{secret}{dots}", ".".repeat(200));
            let redacted = redactor.redact_excerpt(&build_excerpt(&text, 120));
            assert!(!redacted.contains("LMNO") && !redacted.contains("VWXYZ"), "{redacted}");
        }
    }
}
