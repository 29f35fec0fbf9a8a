//! A message's text with its entities. Telegram finds `@names` and `/commands` in any text but code, and cannot be told
//! not to, so they are made code.

use std::ops::Range;

use super::styled_chars::{Code, Style, StyledChar, parse_markdown};
use crate::telegram::wire::{Entity, User};

/// Telegram ignores entities past the hundredth, which would turn a name in code back into a mention. This leaves room
/// for the links that it adds.
const MAX_ENTITIES: usize = 90;
/// Telegram rejects a blank message.
const BLANK_PLACEHOLDER: char = '…';
const TRUNCATION_MARKER: &str = "\n…\n";

#[derive(Debug, PartialEq)]
pub(in crate::telegram) struct StyledText {
    pub text: String,
    pub entities: Vec<Entity>,
}

impl StyledText {
    /// The result is at most `max_units` UTF-16 units long. Longer text is truncated in the middle, since its end shows
    /// the current status.
    pub(in crate::telegram) fn new(markdown: &str, notify: impl IntoIterator<Item = User>, max_units: usize) -> Self {
        let (mut chars, languages) = parse_markdown(markdown);
        trim(&mut chars);
        let mut text = String::new();
        let mut entities = Vec::new();
        for user in notify {
            let starts_a_block = chars[0].style.quoted || matches!(chars[0].style.code, Some(Code::Block(_)));
            let offset = text.encode_utf16().count();
            text += &format!("{}{}", user.first_name, if starts_a_block { '\n' } else { ' ' });
            let length = user.first_name.encode_utf16().count();
            entities.push(Entity {
                kind: "text_mention".into(),
                offset,
                length,
                user: Some(user),
                ..Entity::default()
            });
        }
        let start = text.encode_utf16().count();
        truncate_middle(&mut chars, max_units - start);
        let active_ranges = find_mentions_and_commands(&chars);
        for index in active_ranges.iter().cloned().flatten() {
            chars[index].style.code.get_or_insert(Code::Inline);
        }
        entities.extend(build_limited_entities(&mut chars, &active_ranges, &languages, start));
        text.extend(chars.iter().map(|styled_char| styled_char.ch));
        Self { text, entities }
    }
}

fn unstyled_char(ch: char) -> StyledChar {
    StyledChar { ch, style: Style::default() }
}

fn trim(chars: &mut Vec<StyledChar>) {
    let is_visible = |styled_char: &StyledChar| {
        !styled_char.ch.is_whitespace() && !matches!(styled_char.ch, '\0'..' ' | '\u{200b}'..='\u{200f}' | '\u{feff}')
    };
    chars.truncate(chars.iter().rposition(is_visible).map_or(0, |last| last + 1));
    chars.drain(
        ..chars
            .iter()
            .take_while(|styled_char| styled_char.ch.is_whitespace() && styled_char.style.code.is_none())
            .count(),
    );
    if chars.is_empty() {
        chars.push(unstyled_char(BLANK_PLACEHOLDER));
    }
}

fn truncate_middle(chars: &mut Vec<StyledChar>, max_units: usize) {
    let count_fitting = |chars: &mut dyn Iterator<Item = &StyledChar>, unit_limit: usize| {
        let mut units = 0;
        chars
            .take_while(|styled_char| {
                units += styled_char.ch.len_utf16();
                units <= unit_limit
            })
            .count()
    };
    if count_fitting(&mut chars.iter(), max_units) < chars.len() {
        let head = count_fitting(&mut chars.iter(), max_units - max_units / 4 - TRUNCATION_MARKER.chars().count());
        let tail = count_fitting(&mut chars.iter().rev(), max_units / 4);
        chars.splice(head..chars.len() - tail, TRUNCATION_MARKER.chars().map(unstyled_char));
    }
}

/// Returns a superset of the ranges that Telegram would parse as a mention or a command.
fn find_mentions_and_commands(chars: &[StyledChar]) -> Vec<Range<usize>> {
    let is_name = |ch: char| ch.is_ascii_alphanumeric() || ch == '_';
    let (mut active_ranges, mut start) = (Vec::new(), 0);
    for word in chars.chunk_by(|previous, next| !previous.ch.is_whitespace() && !next.ch.is_whitespace()) {
        let is_link = word.windows(3).any(|window| window.iter().map(|styled_char| styled_char.ch).eq("://".chars()));
        for (index, styled_char) in
            word.iter().enumerate().filter(|(_, styled_char)| matches!(styled_char.ch, '@' | '/'))
        {
            let end = index + 1 + word[index + 1..].iter().take_while(|styled_char| is_name(styled_char.ch)).count();
            let before = index.checked_sub(1).map_or(' ', |before| word[before].ch);
            let after = word.get(end).map_or(' ', |styled_char| styled_char.ch);
            match styled_char.ch {
                _ if end == index + 1 || is_name(before) => {}
                // Code in the middle of a URL would leave a link to the wrong target.
                '@' if is_link => active_ranges.push(start..start + word.len()),
                '/' if is_link || before.is_alphabetic() || "/<>".contains(before) || "/<>".contains(after) => {}
                _ => active_ranges.push(start + index..start + end),
            }
        }
        start += word.len();
    }
    active_ranges.dedup();
    active_ranges
}

/// Removes formatting, the least important first, until there are at most `MAX_ENTITIES` entities.
fn build_limited_entities(
    chars: &mut [StyledChar],
    active_ranges: &[Range<usize>],
    languages: &[String],
    start: usize,
) -> Vec<Entity> {
    let mut is_active = vec![false; chars.len()];
    active_ranges.iter().for_each(|word| is_active[word.clone()].fill(true));
    let simplifications: [&dyn Fn(Style, bool) -> Option<Code>; 3] = [
        &|style, _| style.code,
        &|style, is_active| style.code.filter(|code| is_active || *code != Code::Inline),
        &|_, _| Some(Code::Block(languages.len())),
    ];
    let mut found = build_entities(chars, languages, start);
    for simplify in simplifications {
        if found.len() > MAX_ENTITIES {
            for (styled_char, &is_active) in chars.iter_mut().zip(&is_active) {
                styled_char.style = Style { code: simplify(styled_char.style, is_active), ..Style::default() };
            }
            found = build_entities(chars, languages, start);
        }
    }
    found
}

fn build_entities(chars: &[StyledChar], languages: &[String], start: usize) -> Vec<Entity> {
    type Layer = fn(Style) -> Option<(&'static str, Option<usize>)>;
    // Code can be part of a quote, and of nothing else.
    let layers: [Layer; 5] = [
        |style| style.quoted.then_some(("blockquote", None)),
        |style| (style.bold && style.code.is_none()).then_some(("bold", None)),
        |style| (style.italic && style.code.is_none()).then_some(("italic", None)),
        |style| (style.strikethrough && style.code.is_none()).then_some(("strikethrough", None)),
        |style| match style.code? {
            Code::Inline => Some(("code", None)),
            Code::Block(block) => Some(("pre", Some(block))),
        },
    ];
    let mut entities = Vec::new();
    for layer in layers {
        let mut offset = start;
        for run in chars.chunk_by(|previous, next| layer(previous.style) == layer(next.style)) {
            let length = run.iter().map(|styled_char| styled_char.ch.len_utf16()).sum();
            if let Some((kind, block)) = layer(run[0].style) {
                let language = block.and_then(|block| languages.get(block)).filter(|name| !name.is_empty()).cloned();
                entities.push(Entity { kind: kind.into(), offset, length, language, ..Entity::default() });
            }
            offset += length;
        }
    }
    entities.sort_by_key(|entity| (entity.offset, usize::MAX - entity.length));
    entities
}

#[cfg(test)]
mod tests;
