//! Pipe tables stay readable, and every cell arrives.

use threadbound_core::chat::conversation::Format;
use threadbound_core::text::{length, split};

const DISCORD: Format = Format::with_max_len(2000);

#[test]
fn a_table_is_aligned_in_a_code_block() {
    let text = "Sizes:\n| Name | n |\r\n|:--|--:|\r\n| 日本語 | 1 |\r\n| a\\|b | 100 |\r\n\nSo.";
    let expected = "Sizes:\n```\nName   |   n\n-------|----\n日本語 |   1\na|b    | 100\n```\n\nSo.";
    assert_eq!(split(text, DISCORD), [expected]);
}

#[test]
fn a_table_needs_neither_borders_nor_a_last_line_break() {
    assert_eq!(
        split("a | b\n--- | ---\nlong | 1 | extra", DISCORD),
        ["```\na    | b\n-----|--\nlong | 1 | extra\n```\n"]
    );
}

#[test]
fn pipes_in_code_and_in_prose_are_left_alone() {
    for text in ["```\n| a | b |\n|---|---|\n```", "ls | wc\n---\n", "| a | b |\n| c | d |\n"] {
        assert_eq!(split(text, DISCORD), [text]);
    }
}

#[test]
fn a_table_too_wide_for_any_screen_is_not_padded() {
    let long = "x".repeat(300);
    let expected = format!("```\na | b\n--|--\n{long} | 1\n```\n");
    assert_eq!(split(&format!("|a|b|\n|-|-|\n|{long}|1|\n"), DISCORD), [expected]);
}

#[test]
fn a_table_that_fits_until_it_is_padded_goes_on_in_the_next_message() {
    let rows: String = (100..200).map(|n| format!("|r{n}|v|\n")).collect();
    let text = format!("|{}|b|\n|-|-|\n{rows}", "h".repeat(60));
    assert!(length(&text) < 2000);
    let messages = split(&text, DISCORD);
    assert!(messages.len() > 1);
    assert!(
        messages
            .iter()
            .all(|message| length(message) <= 2000 && message.starts_with("```\n") && message.ends_with("\n```\n"))
    );
    assert!((100..200).all(|n| messages.concat().matches(&format!("r{n} ")).count() == 1));
}

#[test]
fn a_small_table_moves_to_the_next_message_instead_of_splitting() {
    let prose = format!("{}\n\n", "x".repeat(70));
    let messages = split(&format!("{prose}|a|b|\n|-|-|\n|1|2|\n|3|4|\n"), Format::with_max_len(100));
    assert_eq!(messages, [&prose, "```\na | b\n--|--\n1 | 2\n3 | 4\n```\n"]);
}
