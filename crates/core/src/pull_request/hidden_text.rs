//! Reduces a forge's text to what its readers see, so that it cannot instruct an agent without their knowledge.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::text::remove_invisible;

/// Rewrites `markdown` from its visible parts. That omits HTML comments and tags, the alternative text of images, link
/// titles, link definitions and invisible characters.
pub(crate) fn remove_hidden_text(markdown: &str) -> String {
    let (mut output, mut html_block) = (String::new(), String::new());
    let (mut link_targets, mut list_numbers, mut image_depth) = (Vec::new(), Vec::new(), 0_usize);
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
        match event {
            Event::Start(Tag::Image { .. }) => image_depth += 1,
            Event::End(TagEnd::Image) => {
                image_depth -= 1;
                output += if image_depth == 0 { "[image]" } else { "" };
            }
            _ if image_depth > 0 => {}
            Event::Text(text) => output += &text,
            Event::Code(_) => output += &markdown[range],
            Event::Html(html) => html_block += &html,
            Event::End(TagEnd::HtmlBlock) => output += &remove_html_tags(&std::mem::take(&mut html_block)),
            // `__init__` parses as emphasis.
            Event::Start(Tag::Emphasis) | Event::End(TagEnd::Emphasis) => output += &markdown[range][..1],
            Event::Start(Tag::Strong) | Event::End(TagEnd::Strong) => output += &markdown[range][..2],
            Event::Start(Tag::Link { dest_url, .. }) => link_targets.push(dest_url),
            Event::End(TagEnd::Link) => {
                let is_shown = |url: &str| url.starts_with("http") && !url.contains(' ') && !output.ends_with(url);
                if let Some(url) = link_targets.pop().filter(|url| is_shown(url)) {
                    output += &format!(" ({url})");
                }
            }
            Event::Start(Tag::CodeBlock(kind)) => {
                let is_suggestion = matches!(kind, CodeBlockKind::Fenced(info) if info.trim() == "suggestion");
                start_line(&mut output);
                output += if is_suggestion { "```suggestion\n" } else { "```\n" };
            }
            Event::End(TagEnd::CodeBlock) => {
                start_line(&mut output);
                output += "```\n";
            }
            Event::Start(Tag::Heading { level, .. }) => output += &format!("{} ", "#".repeat(level as usize)),
            Event::Start(Tag::BlockQuote(_)) => output += "> ",
            Event::Start(Tag::List(first_number)) => list_numbers.push(first_number),
            Event::Start(Tag::Item) => {
                start_line(&mut output);
                output += &"  ".repeat(list_numbers.len().clamp(1, 8) - 1);
                match list_numbers.last_mut() {
                    Some(Some(number)) => {
                        output += &format!("{number}. ");
                        *number += 1;
                    }
                    _ => output += "- ",
                }
            }
            Event::End(TagEnd::List(_)) => {
                list_numbers.pop();
                start_line(&mut output);
            }
            Event::End(TagEnd::TableCell) => output += " | ",
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_)) => output += "\n\n",
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::TableHead | TagEnd::TableRow) => output.push('\n'),
            _ => {}
        }
    }
    remove_invisible(&output).trim().to_owned()
}

fn start_line(output: &mut String) {
    if !output.is_empty() && !output.ends_with('\n') {
        output.push('\n');
    }
}

/// An unterminated comment or tag hides the rest of `html`.
fn remove_html_tags(mut html: &str) -> String {
    let mut output = String::new();
    while let Some((text, rest)) = html.split_once('<') {
        output += text;
        html = match rest.strip_prefix("!--") {
            Some(comment) => comment.split_once("-->").map_or("", |(_, after)| after),
            None if rest.starts_with(|first: char| first.is_ascii_alphabetic() || "/!?".contains(first)) => {
                skip_tag(rest)
            }
            None => {
                output.push('<');
                rest
            }
        };
    }
    output + html
}

/// Returns what follows the first `>` outside an attribute's quotes.
fn skip_tag(tag: &str) -> &str {
    let mut quote = None;
    for (index, character) in tag.char_indices() {
        match (quote, character) {
            (None, '>') => return &tag[index + 1..],
            (None, '"' | '\'') => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => {}
        }
    }
    ""
}

/// Removes a log's terminal escape sequences and invisible characters.
pub(super) fn clean_log(log: &str) -> String {
    let mut segments = log.split("\u{1b}[");
    let mut output = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        let mut rest = segment.trim_start_matches(|character| matches!(character, ' '..='?')).chars();
        rest.next();
        output += rest.as_str();
    }
    remove_invisible(&output)
}
