//! Escaping of untrusted text.

use proptest::prelude::*;
use threadbound_core::text::{
    PrintableStream, escape_invisible, escape_markdown, format_code_block, format_inline_code, format_plain_label,
    length, printable, truncate,
};

#[test]
fn inline_code_holds_backticks_and_stays_on_its_line() {
    assert_eq!(format_inline_code("ls *"), "`ls *`");
    assert_eq!(format_inline_code("`id`"), "`` `id` ``");
    assert_eq!(format_inline_code("a``b\nc"), "`` a`\u{200b}`b␊c ``");
    assert_eq!(format_inline_code(""), "` `");
}

#[test]
fn a_code_block_escapes_invisible_characters() {
    assert_eq!(format_code_block("sh", "rm\u{202e} x\rls\n"), "```sh\nrm<U+202E> x␍ls\n```");
    assert_eq!(format_code_block("a\n```", "x"), "```\nx\n```");
}

#[test]
fn escaped_markdown_has_no_formatting_mention_or_link() {
    assert_eq!(escape_markdown("# **hi**\n<@1> [a](https://b)"), r"\# \*\*hi\*\* \<\@1> \[a\](https\://b)");
    assert_eq!(escape_markdown("1. fix"), r"1\. fix");
    assert_eq!(escape_markdown("Fix bug #3 - v1.2 (again)"), "Fix bug #3 - v1.2 (again)");
}

#[test]
fn a_terminal_gets_no_escape_sequence() {
    assert_eq!(printable("a\tb\r\n\x1b[2J\u{9b}\x7f"), "a\tb\n␛[2J<U+009B><U+007F>");
}

const INVISIBLE: &str = "\u{7f}\u{85}\u{ad}\u{34f}\u{61c}\u{115f}\u{17b4}\u{180e}\u{200b}\u{200c}\u{200d}\u{200f}\u{2028}\u{2029}\
    \u{202e}\u{2060}\u{2064}\u{2067}\u{2800}\u{3164}\u{fe00}\u{fe0f}\u{feff}\u{ffa0}\u{fff9}\u{1d173}\u{e0001}\u{e0041}\u{e0100}";
const PROSE: [&str; 10] = [
    "👨\u{200d}👩\u{200d}👧",
    "❤\u{fe0f}\u{200d}🔥 ⚠\u{fe0f}",
    "👩🏽\u{200d}💻",
    "1\u{fe0f}\u{20e3}",
    "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "می\u{200c}خواهم",
    "क्\u{200d}ष ന്\u{200d}",
    "שלום!\u{200f}",
    "葛\u{e0100}",
    "Bonjour\u{a0}! \u{600}١",
];

#[test]
fn every_kind_of_invisible_character_is_escaped_by_every_function() {
    for c in INVISIBLE.chars() {
        let (text, expected) = (format!("a{c}b"), format!("<U+{:04X}>", c as u32));
        let streamed = PrintableStream::default().escape_chunk(&text);
        for output in [
            format_inline_code(&text),
            format_code_block("", &text),
            escape_markdown(&text),
            format_plain_label(&text),
            streamed,
        ] {
            assert!(output.contains(&expected) && !output.contains(c), "{output:?}");
        }
    }
}

#[test]
fn prose_keeps_its_joiners_and_selectors_however_it_is_chunked() {
    for text in PROSE {
        assert_eq!(printable(text), text);
        let mut stream = PrintableStream::default();
        assert_eq!(text.chars().map(|c| stream.escape_chunk(&c.to_string())).collect::<String>(), text);
    }
}

#[test]
fn an_emoji_or_a_word_cannot_carry_hidden_text() {
    assert_eq!(printable("🏴\u{e0072}\u{e006d}\u{e007f}"), "🏴<U+E0072><U+E006D><U+E007F>");
    assert_eq!(printable("😀\u{fe0f}\u{fe0f}\u{e0101}"), "😀\u{fe0f}<U+FE0F><U+E0101>");
    assert_eq!(printable("می\u{200c}\u{200d}"), "می\u{200c}<U+200D>");
    assert_eq!(printable("😀\u{200d} 1\u{fe0f}"), "😀<U+200D> 1<U+FE0F>");
}

#[test]
fn a_command_keeps_no_invisible_character_and_no_unusual_space() {
    assert_eq!(escape_invisible("rm\u{a0}⚠\u{fe0f}\r\n\tls"), "rm<U+00A0>⚠<U+FE0F>␍\n\tls");
    assert_eq!(format_plain_label("Allow\nonce"), "Allow␊once");
}

#[test]
fn truncation_adds_an_ellipsis_and_keeps_graphemes_whole() {
    assert_eq!(truncate("hello", 5), "hello");
    assert_eq!(truncate("hello", 4), "hel…");
    assert_eq!(truncate("a👨‍👩‍👧b", 8), "a…");
    assert_eq!(truncate("hello", 0), "");
    assert_eq!(length("a😀"), 3);
}

proptest! {
    #![proptest_config(crate::build_seeded_config())]

    #[test]
    fn no_text_breaks_out_of_a_block(text in "[`a\n\r ]{0,20}") {
        let block = format_code_block("", &text);
        prop_assert!(!block[3..block.len() - 3].contains("```"));
    }

    #[test]
    fn truncation_returns_a_prefix_within_the_limit(text in "[a😀\u{301}\u{200d}]{0,20}", max in 0..30usize) {
        let truncated = truncate(&text, max);
        prop_assert!(length(&truncated) <= max && text.starts_with(truncated.trim_end_matches('…')));
    }
}
