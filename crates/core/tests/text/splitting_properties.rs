//! What holds for any answer, any limit and any chunking.

use proptest::prelude::*;
use threadbound_core::chat::conversation::Format;
use threadbound_core::text::{Splitter, length, split, with_plain_fences};
use unicode_segmentation::UnicodeSegmentation;

use crate::split_into_chunks;

/// Digits appear only as content, never in a fence line, so each must arrive exactly once.
const MARKDOWN: &str = "(\n```(rust)?\n|\n  ~~~~\n|\n- ```\n|\n\\|1\\|2\\|\n\\|-\\|-:\\||\n\\|[0-9]{0,50}\\|3\\||\
    \n[0-9 ]{1,120}|\n| {1,9}|\n4[`~|]{1,4}|\n5👨‍👩‍👧){0,40}";

fn extract_digits(text: &str) -> String {
    text.chars().filter(char::is_ascii_digit).collect()
}

/// Implemented independently of the splitter's fence parser.
fn has_only_closed_nonempty_blocks(message: &str) -> bool {
    let mut open: Option<(&str, bool)> = None;
    for line in message.lines().map(|line| line.trim().trim_start_matches("- ")) {
        open = match open {
            None => ["```", "~~~~"]
                .into_iter()
                .find(|delimiter| line.starts_with(delimiter))
                .map(|delimiter| (delimiter, false)),
            Some((delimiter, false)) if line == delimiter => return false,
            Some((delimiter, true)) if line == delimiter => None,
            Some((delimiter, has_content)) => Some((delimiter, has_content || !line.is_empty())),
        };
    }
    open.is_none()
}

proptest! {
    #![proptest_config(crate::build_seeded_config())]

    #[test]
    fn every_message_and_preview_fits_and_restarts_change_nothing(
        text in MARKDOWN,
        max_len in 100..300usize,
        sizes in prop::collection::vec(1..40usize, 1..5),
    ) {
        let format = Format::with_max_len(max_len);
        let mut splitter = Splitter::new(format);
        let (mut messages, mut previews) = (Vec::new(), Vec::new());
        for chunk in split_into_chunks(&text, &sizes) {
            messages.extend(splitter.push(chunk));
            previews.extend(splitter.preview());
            splitter = serde_json::from_str(&serde_json::to_string(&splitter).unwrap()).unwrap();
        }
        messages.extend(splitter.finalize());
        for message in messages.iter().chain(&previews) {
            prop_assert!(length(message) <= max_len && !message.trim().is_empty(), "{message:?}");
        }
        prop_assert_eq!(extract_digits(&messages.concat()), extract_digits(&text));
        prop_assert_eq!(messages, split(&text, format));
    }

    #[test]
    fn every_code_block_is_closed_and_nonempty(
        text in "((```(rust)?|~~~~|[a-z ]{0,150}|\\|a\\|b\\|\n\\|-\\|-\\||\\|c{0,70}\\|d\\|)\n){0,30}",
        max_len in 100..300usize,
    ) {
        for message in split(&text, Format::with_max_len(max_len)) {
            prop_assert!(has_only_closed_nonempty_blocks(&message), "{message:?}");
        }
    }

    #[test]
    fn nested_fences_still_fit_after_they_are_converted(
        code in "((```(sh)?|a `{3,9} b|[a-z ]{1,60})\n){1,60}",
        max_len in 100..300usize,
    ) {
        for message in split(&format!("~~~~md\n{code}~~~~\n"), Format::with_max_len(max_len)) {
            let converted = with_plain_fences(&message, max_len);
            prop_assert_eq!(converted.matches("```").count(), 2, "{:?}", converted);
            prop_assert!(!converted.contains('~'), "{converted:?}");
        }
    }

    #[test]
    fn ordinary_text_joins_byte_for_byte_between_graphemes(
        text in "(([a-z*]{1,30}|😀|🇯🇵|e\u{301}|👨‍👩‍👧)( |  |\n|\r\n|\n\n|\n  - |)){1,90}",
        max_len in 100..300usize,
    ) {
        let messages = split(&text, Format::with_max_len(max_len));
        let graphemes: Vec<_> = messages.iter().flat_map(|message| message.graphemes(true)).collect();
        prop_assert_eq!(graphemes, text.graphemes(true).collect::<Vec<_>>());
    }
}
