//! Escapes untrusted text, so that it cannot format a message, leave its code block or control a terminal.

use super::invisible::{ZERO_WIDTH_SPACE, escape_invisible, printable};

const MAX_LANGUAGE_BYTES: usize = 24;

/// Inline code that shows `text` as it is. A line break shows as `␊`.
pub fn format_inline_code(text: &str) -> String {
    let text = escape_invisible(text).replace('\n', "␊");
    if text.contains('`') {
        format!("`` {} ``", break_backtick_runs(&text, 1))
    } else if text.is_empty() {
        "` `".to_owned()
    } else {
        format!("`{text}`")
    }
}

/// A code block that `text` cannot close. Discord supports no longer fence, so backtick runs in `text` are broken up
/// instead.
pub fn format_code_block(language: &str, text: &str) -> String {
    let language = if is_language(language) { language } else { "" };
    let text = break_backtick_runs(&printable(text), 2);
    let text = text.strip_suffix('\n').unwrap_or(&text);
    // Discord shows the fences of an empty block.
    let filler = text.trim().is_empty().then_some(ZERO_WIDTH_SPACE).map(String::from).unwrap_or_default();
    format!("```{language}\n{text}{filler}\n```")
}

/// Returns one line in which nothing is interpreted as formatting, a mention or a link.
pub fn escape_markdown(text: &str) -> String {
    let line = printable(text).replace(['\n', '\t'], " ");
    let line = line.trim();
    let after_number = line.find(|c: char| !c.is_ascii_digit());
    let mut output = String::with_capacity(line.len());
    for (offset, c) in line.char_indices() {
        let special = match c {
            '\\' | '*' | '_' | '~' | '`' | '|' | '<' | '[' | ']' | '@' => true,
            '#' | '>' | '-' | '+' => offset == 0,
            '.' | ')' => offset > 0 && Some(offset) == after_number && line[offset + 1..].starts_with(' '),
            ':' => line[offset..].starts_with("://"),
            _ => false,
        };
        if special {
            output.push('\\');
        }
        output.push(c);
    }
    output
}

/// One line of plain text for a button or a menu entry.
pub fn format_plain_label(text: &str) -> String {
    printable(text).replace('\n', "␊").replace('\t', "␉")
}

pub(super) fn is_language(word: &str) -> bool {
    word.len() <= MAX_LANGUAGE_BYTES && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-#._".contains(c))
}

/// Limits each run of backticks to `max_run_length`.
pub(super) fn break_backtick_runs(text: &str, max_run_length: usize) -> String {
    let mut output = String::with_capacity(text.len());
    let mut run = 0;
    for c in text.chars() {
        run = if c == '`' { run + 1 } else { 0 };
        if run > max_run_length {
            output.push(ZERO_WIDTH_SPACE);
            run = 1;
        }
        output.push(c);
    }
    output
}
