//! Converts Markdown with a table to the blocks of a rich message. Blocks hold plain strings, so no text is parsed as
//! markup, a mention or a command.

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::{Value, json};

use super::styled_chars::{Code, Style, StyledChar, parse_markdown};
use crate::common::table::{MAX_COLUMNS, Span, Table, find_tables, is_web_url};

/// Table rows and nested blocks count too.
const MAX_BLOCKS: usize = 500;

/// Returns `None` if `markdown` exceeds the limits of a rich message, or has no table: all else looks the same in a
/// text message, which old clients can also show.
pub(in crate::telegram) fn build_rich_message(markdown: &str) -> Option<Value> {
    let tables = find_tables(markdown);
    if tables.is_empty() || tables.iter().any(|table| table.alignments.len() > MAX_COLUMNS) {
        return None;
    }
    let (mut blocks, mut offset) = (Vec::new(), 0);
    for table in &tables {
        blocks.extend(build_section_blocks(&markdown[offset..table.range.start]));
        blocks.push(build_table(table));
        offset = table.range.end;
    }
    blocks.extend(build_section_blocks(&markdown[offset..]));
    let quote_count = blocks.iter().filter(|block| block["type"] == "blockquote").count();
    let block_count = blocks.len() + quote_count + tables.iter().map(|table| table.rows.len()).sum::<usize>();
    (block_count <= MAX_BLOCKS).then(|| json!({ "blocks": blocks, "skip_entity_detection": true }))
}

fn build_table(table: &Table) -> Value {
    let build_row = |(index, row): (usize, &Vec<Vec<Span>>)| -> Value {
        let build_cell = |(spans, align): (&Vec<Span>, &&str)| {
            // A cell without `text` would have no border.
            let text = if spans.is_empty() { "".into() } else { spans.iter().map(build_span).collect::<Value>() };
            let mut cell = json!({ "text": text, "align": align, "valign": "top" });
            if index == 0 {
                cell["is_header"] = true.into();
            }
            cell
        };
        row.iter().zip(&table.alignments).map(build_cell).collect()
    };
    json!({ "type": "table", "is_bordered": true, "cells": table.rows.iter().enumerate().map(build_row).collect::<Value>() })
}

/// `markdown` has no table.
fn build_section_blocks(markdown: &str) -> Vec<Value> {
    let (mut blocks, mut offset) = (Vec::new(), 0);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        let Event::Start(Tag::Heading { level, .. }) = event else { continue };
        let source = &markdown[range.clone()];
        let is_at_margin = range.start == 0 || markdown[..range.start].ends_with('\n');
        if is_at_margin && source.starts_with('#') && !source.trim_start_matches('#').trim().is_empty() {
            blocks.extend(build_body_blocks(&markdown[offset..range.start]));
            let text = build_text(&parse_markdown(source.trim_end()).0);
            blocks.push(json!({ "type": "heading", "size": level as usize, "text": text }));
            offset = range.end;
        }
    }
    blocks.extend(build_body_blocks(&markdown[offset..]));
    blocks
}

/// Returns paragraphs, quotes and code blocks.
fn build_body_blocks(markdown: &str) -> Vec<Value> {
    let (chars, languages) = parse_markdown(markdown);
    let get_block = |styled_char: &StyledChar| match styled_char.style.code {
        Some(Code::Block(index)) => (Some(index), false),
        _ => (None, styled_char.style.quoted),
    };
    let build_block = |run: &[StyledChar]| {
        let start = run.iter().position(|styled_char| styled_char.ch != '\n')?;
        let run = &run[start..=run.iter().rposition(|styled_char| !styled_char.ch.is_whitespace())?];
        let build_paragraph = || json!({ "type": "paragraph", "text": build_text(run) });
        Some(match get_block(&run[0]) {
            (Some(index), _) => json!({ "type": "pre", "text": join_chars(run), "language": languages[index] }),
            (None, true) => json!({ "type": "blockquote", "blocks": [build_paragraph()] }),
            (None, false) => build_paragraph(),
        })
    };
    chars.chunk_by(|previous, next| get_block(previous) == get_block(next)).filter_map(build_block).collect()
}

fn build_text(chars: &[StyledChar]) -> Value {
    let mut spans = Vec::new();
    for run in chars.chunk_by(|previous, next| previous.style == next.style) {
        let (Style { bold, italic, strikethrough, code, .. }, text) = (run[0].style, join_chars(run));
        let style = Span {
            is_bold: bold,
            is_italic: italic,
            is_strikethrough: strikethrough,
            is_code: code.is_some(),
            ..Span::default()
        };
        let pieces = if style.is_code { vec![(text.as_str(), false)] } else { split_urls(&text) };
        spans.extend(pieces.into_iter().map(|(text, is_url)| Span { text: text.into(), is_url, ..style.clone() }));
    }
    spans.iter().map(build_span).collect()
}

/// Splits `text` into pieces, each with whether it is a URL. Telegram detects none, since it is told to detect no
/// mention.
fn split_urls(text: &str) -> Vec<(&str, bool)> {
    let (mut pieces, mut offset) = (Vec::new(), 0);
    for (start, _) in text.match_indices("http") {
        let word = text[start..].split(char::is_whitespace).next().unwrap_or_default();
        let url = word.trim_end_matches(['.', ',', ':', ';', '!', '?', ')', '>', '"']);
        if start >= offset && is_web_url(url) {
            pieces.extend([(&text[offset..start], false), (url, true)]);
            offset = start + url.len();
        }
    }
    pieces.push((&text[offset..], false));
    pieces.retain(|(piece, _)| !piece.is_empty());
    pieces
}

fn build_span(span: &Span) -> Value {
    let text =
        if span.is_url { json!({ "type": "url", "text": span.text, "url": span.text }) } else { json!(span.text) };
    let styles = [
        ("code", span.is_code),
        ("bold", span.is_bold),
        ("italic", span.is_italic),
        ("strikethrough", span.is_strikethrough),
    ];
    styles.into_iter().filter(|(_, is_set)| *is_set).fold(text, |text, (kind, _)| json!({ "type": kind, "text": text }))
}

fn join_chars(chars: &[StyledChar]) -> String {
    chars.iter().map(|styled_char| styled_char.ch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TABLE: &str = "| A | B |\n| --- | ---: |\n| `x` | |\n\n";

    #[test]
    fn the_text_around_a_table_keeps_its_structure() {
        let markdown = format!("## Result\nSee [it](https://a.example). @name\n\n{TABLE}> quote\n\n```sh\n# ls\n```");

        let message = build_rich_message(&markdown).unwrap();

        let url = json!({ "type": "url", "text": "https://a.example", "url": "https://a.example" });
        let blocks = &message["blocks"];
        assert_eq!(blocks[0], json!({ "type": "heading", "size": 2, "text": [{ "type": "bold", "text": "Result" }] }));
        assert_eq!(blocks[1]["text"], json!(["See it (", url, "). @name"]));
        assert_eq!(blocks[2]["cells"][1][0]["text"], json!([{ "type": "code", "text": "x" }]));
        assert_eq!(blocks[2]["cells"][1][1], json!({ "text": "", "align": "right", "valign": "top" }));
        assert_eq!(blocks[3]["blocks"][0]["text"], json!(["quote"]));
        assert_eq!(blocks[4], json!({ "type": "pre", "text": "# ls", "language": "sh" }));
        assert_eq!(message["skip_entity_detection"], true);
    }

    #[test]
    fn text_without_a_table_or_beyond_the_limits_is_not_rich() {
        let wide_table = format!("{}|\n{}|\n", "|a".repeat(21), "|-".repeat(21));
        let long_table = format!("|a|\n|-|\n{}", "|1|\n".repeat(500));
        for markdown in ["# Heading", &wide_table, &long_table] {
            assert_eq!(build_rich_message(markdown), None);
        }
    }
}
