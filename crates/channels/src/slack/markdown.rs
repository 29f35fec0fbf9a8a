//! Converts Markdown to blocks. Slack cannot disable mentions, so no Markdown block may contain their syntax: in prose
//! it is broken by a zero-width space, and code that contains it becomes rich text, which Slack never parses.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::table::build_table_block;
use crate::common::table::{convert_tables_to_code, find_tables};

/// Slack allows 50 blocks, and a mention and buttons need some.
const MAX_BLOCKS: usize = 45;
const MENTIONS: [&str; 6] = ["<!", "<@", "<#", "@here", "@channel", "@everyone"];
const ESCAPES: [&str; 3] = ["&lt;", "&gt;", "&amp;"];
/// The limit of a message's Markdown blocks is 12,000, and mentions may still be escaped.
const MAX_MARKDOWN: usize = 8000;

pub(super) fn build_blocks(text: &str) -> Vec<Value> {
    let (mut blocks, mut consumed) = (Vec::new(), 0);
    for table in find_tables(text) {
        blocks.extend(build_text_blocks(&text[consumed..table.range.start]));
        match build_table_block(&table) {
            Some(block) => blocks.push(block),
            None => blocks.extend(build_text_blocks(&replace_tables(&text[table.range.clone()]))),
        }
        consumed = table.range.end;
    }
    blocks.extend(build_text_blocks(&text[consumed..]));
    if blocks.len() > MAX_BLOCKS { build_literal_blocks(text) } else { blocks }
}

/// Returns `text` with its tables as code blocks.
pub(super) fn replace_tables(text: &str) -> Cow<'_, str> {
    convert_tables_to_code(text, MAX_MARKDOWN)
}

fn build_text_blocks(text: &str) -> Vec<Value> {
    let (mut blocks, mut consumed) = (Vec::new(), 0);
    for (range, block) in extract_code_blocks(text) {
        blocks.extend(build_markdown_block(&text[consumed..range.start]).into_iter().chain([block]));
        consumed = range.end;
    }
    blocks.extend(build_markdown_block(&text[consumed..]));
    blocks
}

/// Renders `text` verbatim, including its markup.
pub(super) fn build_literal_blocks(text: &str) -> Vec<Value> {
    build_text_run(text, false).map(|run| build_rich_text("rich_text_section", vec![run])).into_iter().collect()
}

pub(super) fn build_rich_text(kind: &str, elements: Vec<Value>) -> Value {
    json!({ "type": "rich_text", "elements": [{ "type": kind, "elements": elements }] })
}

pub(super) fn escape_mentions(text: &str) -> String {
    let break_mention =
        |text: String, mention: &&str| text.replace(mention, &format!("{}\u{200b}{}", &mention[..1], &mention[1..]));
    MENTIONS.iter().fold(text.to_owned(), break_mention)
}

fn build_markdown_block(text: &str) -> Option<Value> {
    let block = || json!({ "type": "markdown", "text": escape_mentions(text.trim_matches('\n')) });
    (!text.trim().is_empty()).then(block)
}

fn build_text_run(text: &str, code: bool) -> Option<Value> {
    (!text.is_empty()).then(|| json!({ "type": "text", "text": text, "style": { "code": code } }))
}

fn has_special_syntax(code: &str) -> bool {
    MENTIONS.iter().chain(&ESCAPES).any(|syntax| code.contains(syntax))
}

/// Returns, in order, the code blocks and the lines with inline code that a Markdown block could not carry unchanged.
fn extract_code_blocks(text: &str) -> Vec<(Range<usize>, Value)> {
    let (mut extracted, mut spans) = (Vec::new(), Vec::new());
    let mut events = Parser::new(text).into_offset_iter();
    while let Some((event, range)) = events.next() {
        match event {
            Event::Code(code) => spans.push((range, code)),
            Event::Start(Tag::CodeBlock(kind)) => {
                let inside = events.by_ref().take_while(|(event, _)| *event != Event::End(TagEnd::CodeBlock));
                let code: String = inside
                    .filter_map(
                        |(inner, _)| if let Event::Text(inner) = inner { Some(inner.into_string()) } else { None },
                    )
                    .collect();
                // Slack documents no fence but three backticks.
                let has_unsupported_fence = ["~~~", "````"].iter().any(|fence| text[range.clone()].starts_with(fence));
                extracted.extend(
                    (has_special_syntax(&code) || has_unsupported_fence && !code.trim().is_empty())
                        .then(|| (range, build_preformatted_block(&kind, &code))),
                );
            }
            _ => {}
        }
    }
    let mut consumed = 0;
    for (first, (range, _)) in spans.iter().enumerate().filter(|(_, (_, code))| has_special_syntax(code)) {
        if range.start < consumed {
            continue;
        }
        let line_end = |from: usize| text[from..].find('\n').map_or(text.len(), |length| from + length);
        let line_start = text[..range.start].rfind('\n').map_or(0, |offset| offset + 1);
        // A span can run on from the line before, or into the next.
        let first = spans[..first].partition_point(|(span, _)| span.end <= line_start);
        let start = line_start.min(spans[first].0.start);
        let (mut runs, mut offset) = (Vec::new(), start);
        consumed = line_end(range.end);
        for (span, code) in &spans[first..] {
            if span.start >= consumed {
                break;
            }
            runs.extend(build_text_run(&text[offset..span.start], false).into_iter().chain(build_text_run(code, true)));
            (offset, consumed) = (span.end, consumed.max(line_end(span.end)));
        }
        runs.extend(build_text_run(&text[offset..consumed], false));
        extracted.push((start..consumed, build_rich_text("rich_text_section", runs)));
    }
    extracted.sort_by_key(|(range, _)| range.start);
    extracted.dedup_by(|(later, _), (earlier, _)| later.start < earlier.end);
    extracted
}

fn build_preformatted_block(kind: &CodeBlockKind, code: &str) -> Value {
    let code = json!({ "type": "text", "text": code.strip_suffix('\n').unwrap_or(code) });
    let mut block = build_rich_text("rich_text_preformatted", vec![code]);
    if let CodeBlockKind::Fenced(info) = kind
        && let Some(language) = info.split_whitespace().next().filter(|word| word.chars().all(char::is_alphanumeric))
    {
        block["elements"][0]["language"] = language.into();
    }
    block
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_markdown_is_one_unchanged_block() {
        let text = "# Done\n- `a < b && c`\n```rust\nfn f() -> Vec<u8> {}\n```";
        assert_eq!(build_blocks(text), [json!({ "type": "markdown", "text": text })]);
    }

    #[test]
    fn code_in_an_unsupported_fence_is_rich_text() {
        for fence in ["~~~", "````"] {
            let code = &build_blocks(&format!("{fence}md\n```\n{fence}"))[0]["elements"][0];
            assert_eq!((&code["language"], &code["elements"][0]["text"]), (&json!("md"), &json!("```")));
        }
    }

    #[test]
    fn code_that_looks_like_a_mention_or_an_escape_arrives_unchanged() {
        let blocks = build_blocks("Hi <!here>\n```html\n<!DOCTYPE html>&amp;\n```\nuse `<@U1>` or `b`.\nBye");
        assert_eq!(blocks[0]["text"], "Hi <\u{200b}!here>");
        assert_eq!(blocks[1]["elements"][0]["elements"][0]["text"], "<!DOCTYPE html>&amp;");
        let runs = [("use ", false), ("<@U1>", true), (" or ", false), ("b", true), (".", false)];
        assert_eq!(
            blocks[2],
            build_rich_text("rich_text_section", runs.map(|(text, code)| build_text_run(text, code).unwrap()).into())
        );
        assert_eq!(blocks[3]["text"], "Bye");
    }

    #[test]
    fn random_markup_yields_no_mentions_and_loses_no_text() {
        let pieces =
            ["`", "```", "\n", "\n\n", "<!here>", "<@U1>", "@channel", "&lt;", "    ", "> ", "- ", "é", "\\", "\r"];
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..3000 {
            let pick =
                |_| if random.bool() { pieces[random.usize(..pieces.len())] } else { ["`", "\nW"][random.usize(..2)] };
            let text: String = (0..40).map(pick).collect();
            let blocks = build_blocks(&text);
            for markdown in blocks.iter().filter_map(|block| block["text"].as_str()) {
                assert!(!MENTIONS.iter().any(|mention| markdown.contains(mention)), "{text:?}");
            }
            assert_eq!(json!(blocks).to_string().matches('W').count(), text.matches('W').count(), "{text:?}");
        }
    }
}
