//! Parses Markdown into styled characters. Only the markup that Telegram can render is removed. Everything else, such
//! as lists, HTML and unbalanced delimiters, is kept verbatim, so the text never grows.

use std::borrow::Cow;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

const MAX_LANGUAGE_BYTES: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Style {
    pub bold: bool,
    pub italic: bool,
    pub strikethrough: bool,
    pub quoted: bool,
    pub code: Option<Code>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code {
    Inline,
    /// Holds the block's index in the list of languages.
    Block(usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct StyledChar {
    pub ch: char,
    pub style: Style,
}

/// Returns the styled characters, and the language of each code block.
pub(super) fn parse_markdown(markdown: &str) -> (Vec<StyledChar>, Vec<String>) {
    let source: String = outdent_first_block(markdown).chars().filter(|&ch| !is_dropped_by_telegram(ch)).collect();
    let mut buffer =
        StyleBuffer { source: &source, bytes: vec![ByteState::default(); source.len()], languages: Vec::new() };
    // Mask `<`, since the parser would not parse Markdown in and after an HTML tag.
    let masked = source.replace('<', "%");
    let (mut in_block, mut text_end) = (false, 0);
    for (event, range) in Parser::new_ext(&masked, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                buffer.open_block(range, &info);
                in_block = true;
            }
            Event::End(TagEnd::CodeBlock) if in_block => {
                buffer.close_block(range);
                in_block = false;
            }
            Event::Text(_) if in_block => buffer.update_range(range, |byte| byte.hidden = false),
            Event::Text(_) => {
                if range.start > text_end && source[..range.start].ends_with('\\') {
                    buffer.hide(range.start - 1..range.start);
                }
                text_end = range.end;
            }
            Event::Code(_) => buffer.style_inline_code(range),
            Event::Start(tag) => buffer.start_tag(&tag, range),
            _ => {}
        }
    }
    let visible = source.char_indices().map(|(index, ch)| (buffer.bytes[index], ch)).filter(|(byte, _)| !byte.hidden);
    let chars = visible.map(|(byte, ch)| StyledChar { ch: if byte.blank { ' ' } else { ch }, style: byte.style });
    (chars.collect(), buffer.languages)
}

/// These characters are removed first, or one could hide a mention from this code but not from Telegram.
fn is_dropped_by_telegram(ch: char) -> bool {
    matches!(ch, '\r' | '\u{2028}'..='\u{202e}' | '\u{30a}' | '\u{333}' | '\u{33f}')
}

/// A block that began in a list in an earlier message is reopened at the margin, but goes on and closes with the
/// list's indent.
fn outdent_first_block(markdown: &str) -> Cow<'_, str> {
    let Some(fence_char) = markdown.chars().next().filter(|fence_char| "`~".contains(*fence_char)) else {
        return markdown.into();
    };
    let fence = &markdown[..markdown.len() - markdown.trim_start_matches(fence_char).len()];
    let lines: Vec<_> = markdown.split_inclusive('\n').collect();
    let closing = (1..lines.len()).find(|&index| fence.len() >= 3 && lines[index].trim() == fence);
    let Some(closing) = closing else { return markdown.into() };
    let indent = &lines[closing][..lines[closing].len() - lines[closing].trim_start().len()];
    // The first line may be the rest of one that was cut.
    if !lines[..closing].iter().skip(2).all(|line| line.starts_with(indent) || line.trim().is_empty()) {
        return markdown.into();
    }
    let block = lines[..=closing].iter().map(|line| line.strip_prefix(indent).unwrap_or(line));
    block.chain(lines[closing + 1..].iter().copied()).collect::<String>().into()
}

#[derive(Clone, Copy, Default)]
struct ByteState {
    hidden: bool,
    blank: bool,
    style: Style,
}

struct StyleBuffer<'a> {
    source: &'a str,
    bytes: Vec<ByteState>,
    languages: Vec<String>,
}

impl StyleBuffer<'_> {
    fn update_range(&mut self, range: Range<usize>, change: impl Fn(&mut ByteState)) {
        self.bytes[range].iter_mut().for_each(change);
    }

    fn hide(&mut self, range: Range<usize>) {
        self.update_range(range, |byte| byte.hidden = true);
    }

    fn strip_delimiters(&mut self, range: Range<usize>, delimiter_len: usize, change: impl Fn(&mut ByteState)) {
        self.hide(range.start..range.start + delimiter_len);
        self.hide(range.end - delimiter_len..range.end);
        self.update_range(range, change);
    }

    fn start_tag(&mut self, tag: &Tag, range: Range<usize>) {
        let raw = &self.source[range.clone()];
        let is_intraword = self.source[..range.start].ends_with(|c: char| c.is_ascii_alphanumeric())
            && self.source[range.end..].starts_with(|c: char| c.is_ascii_alphanumeric());
        match tag {
            // `2*3*4` and `__init__` are likelier to be meant as written.
            Tag::Emphasis if !is_intraword => self.strip_delimiters(range, 1, |byte| byte.style.italic = true),
            Tag::Strong if !is_intraword && raw.starts_with('*') => {
                self.strip_delimiters(range, 2, |byte| byte.style.bold = true)
            }
            Tag::Strikethrough if raw.starts_with("~~") => {
                self.strip_delimiters(range, 2, |byte| byte.style.strikethrough = true)
            }
            Tag::Heading { .. } if raw.trim_end().lines().count() == 1 => {
                let title = raw.trim_start_matches('#').trim_start_matches(' ');
                if !title.trim().is_empty() {
                    self.hide(range.start..range.end - title.len());
                    self.update_range(range.start..range.start + raw.trim_end().len(), |byte| byte.style.bold = true);
                }
            }
            Tag::BlockQuote(_) if !self.bytes[range.start].style.quoted => self.style_quote(range),
            Tag::Link { link_type: LinkType::Inline, .. } => self.expand_link(range),
            _ => {}
        }
    }

    fn style_inline_code(&mut self, range: Range<usize>) {
        let raw = &self.source[range.clone()];
        let delimiter_len = raw.len() - raw.trim_start_matches('`').len();
        let inside = &raw[delimiter_len..raw.len() - delimiter_len];
        let padded = inside.starts_with(' ') && inside.ends_with(' ') && !inside.trim().is_empty();
        self.strip_delimiters(range, delimiter_len + usize::from(padded), |byte| byte.style.code = Some(Code::Inline));
    }

    /// Hides the whole block. Its lines are unhidden as the parser emits them.
    fn open_block(&mut self, range: Range<usize>, info: &str) {
        let language = info.split([' ', ',', ':']).next().filter(|word| word.len() <= MAX_LANGUAGE_BYTES);
        let code = Some(Code::Block(self.languages.len()));
        self.languages.push(language.unwrap_or_default().to_owned());
        let indent = self.source[..range.start].rsplit('\n').next().filter(|before| before.trim().is_empty());
        self.update_range(range.start - indent.map_or(0, str::len)..range.end, |byte| {
            (byte.hidden, byte.style.code) = (true, code)
        });
    }

    /// The break after its last line is no part of the code.
    fn close_block(&mut self, range: Range<usize>) {
        let last = range
            .rev()
            .find(|&index| !self.bytes[index].hidden)
            .filter(|&index| self.source.as_bytes()[index] == b'\n');
        if let Some(index) = last {
            self.hide(index..index + 1);
        }
    }

    fn style_quote(&mut self, range: Range<usize>) {
        let (raw, mut index) = (self.source[range.clone()].trim_end(), range.start);
        self.update_range(index..index + raw.len(), |byte| byte.style.quoted = true);
        for line in raw.split_inclusive('\n') {
            if let Some(rest) = line.trim_start_matches(' ').strip_prefix('>') {
                self.hide(index..index + line.len() - rest.strip_prefix(' ').unwrap_or(rest).len());
            }
            index += line.len();
        }
    }

    /// `[text](url)` becomes `text (url)`. A hidden URL could mention a user, or be one that makes Telegram reject the
    /// whole message.
    fn expand_link(&mut self, range: Range<usize>) {
        if let Some(middle) = self.source[range.clone()].rfind("](") {
            self.hide(range.start..range.start + 1);
            self.bytes[range.start + middle].blank = true;
        }
    }
}
