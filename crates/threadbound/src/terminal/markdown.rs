//! Renders the gateway's Markdown for a terminal. Code, bold text and escapes are converted. All other source text is
//! copied, so lists and indentation keep their layout.

use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use threadbound_gateway::core::text::format_inline_code;

use super::style::{Palette, Style};

pub(crate) fn format_path(path: &Path) -> String {
    format_inline_code(&path.to_string_lossy())
}

pub(super) fn render(markdown: &str, base: Style, palette: Palette) -> String {
    // Leading indentation is layout, not an indented code block.
    let (indentation, source) = markdown.split_at(markdown.len() - markdown.trim_start_matches(' ').len());
    let source = source.strip_suffix('\n').unwrap_or(source);
    let (mut spans, mut style, mut copied_len) = (vec![(base, indentation.to_owned())], base, 0);
    let mut push = |style, text: &str| match spans.last_mut() {
        Some((last_style, last_text)) if *last_style == style => last_text.push_str(text),
        _ if text.is_empty() => {}
        _ => spans.push((style, text.to_owned())),
    };
    let mut events = Parser::new(source).into_offset_iter();
    while let Some((event, range)) = events.next() {
        let gap = source.get(copied_len..range.start).unwrap_or_default();
        match event {
            Event::Start(Tag::Strong) => {
                push(style, gap);
                (style, copied_len) = (Style::Bold, range.start + "**".len());
            }
            Event::End(TagEnd::Strong) => {
                push(style, source.get(copied_len..range.end - "**".len()).unwrap_or_default());
                (style, copied_len) = (base, range.end);
            }
            // The range of an escaped character excludes its backslash.
            Event::Text(_) => {
                push(style, gap.strip_suffix('\\').unwrap_or(gap));
                push(style, &source[range.clone()]);
                copied_len = range.end;
            }
            Event::Code(code) => {
                push(style, gap);
                match palette {
                    Palette::Colour => push(Style::Cyan, &code),
                    Palette::Monochrome => push(style, &format!("`{code}`")),
                }
                copied_len = range.end;
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                let chunks = events.by_ref().map_while(|(event, _)| match event {
                    Event::Text(chunk) => Some(chunk.into_string()),
                    _ => None,
                });
                let lines: Vec<_> = chunks.collect::<String>().lines().map(|line| format!("  {line}")).collect();
                push(style, gap);
                push(base, &lines.join("\n"));
                copied_len = range.end;
            }
            _ => {}
        }
    }
    push(style, &source[copied_len..]);
    spans.iter().filter(|(_, text)| !text.is_empty()).map(|(style, text)| palette.apply_style(*style, text)).collect()
}

#[cfg(test)]
mod tests {
    use threadbound_gateway::core::text::{escape_markdown, format_code_block, format_inline_code};

    use super::*;

    fn render_plain(markdown: &str) -> String {
        render(markdown, Style::Plain, Palette::Monochrome)
    }

    #[test]
    fn escaped_text_renders_as_the_original() {
        let name = r"**my_app** \ [x] @ https://a.b";
        assert_eq!(render_plain(&format!("**Label:** {}", escape_markdown(name))), format!("Label: {name}"));
        assert_eq!(render_plain(&format_inline_code(name)), format!("`{name}`"));
        assert_eq!(render_plain(&format_inline_code("a`b")), "`a`b`");
        assert_eq!(render_plain(&format_code_block("", name)), format!("  {name}"));
    }

    #[test]
    fn unmatched_markers_are_kept_and_escape_codes_are_neutralized() {
        assert_eq!(render_plain("2 ** 3, a ` b \\ \x1b[2J"), "2 ** 3, a ` b \\ ␛[2J");
    }

    #[test]
    fn layout_is_preserved() {
        assert_eq!(render_plain("        Fix: run `a\\_b` in a\\_b"), "        Fix: run `a\\_b` in a_b");
        assert_eq!(render_plain("**List**\n- a\n- <id> *b*\n\n1. c"), "List\n- a\n- <id> *b*\n\n1. c");
        assert_eq!(render_plain("a\n````sh\nb\n```\n````\nc"), "a\n  b\n  ```\nc");
    }

    #[test]
    fn code_and_bold_text_are_styled() {
        assert_eq!(render("**a** `b`", Style::Plain, Palette::Colour), "\x1b[1ma\x1b[0m \x1b[36mb\x1b[0m");
    }
}
