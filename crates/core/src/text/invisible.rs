//! Escapes control and invisible characters, so that text cannot hide or reorder a part of itself.

use std::borrow::Cow;

use icu_properties::props::{
    BinaryProperty, DefaultIgnorableCodePoint, Emoji, EmojiModifier, EnumeratedProperty, ExtendedPictographic,
    GeneralCategory, PrependedConcatenationMark, Script, VariationSelector,
};
use serde::{Deserialize, Serialize};

pub(super) const ZERO_WIDTH_SPACE: char = '\u{200b}';
const ZERO_WIDTH_NON_JOINER: char = '\u{200c}';
const ZERO_WIDTH_JOINER: char = '\u{200d}';
const GRAPHEME_JOINER: char = '\u{34f}';
const DIRECTION_MARKS: [char; 3] = ['\u{200e}', '\u{200f}', '\u{61c}'];
const TEXT_PRESENTATION: char = '\u{fe0e}';
const EMOJI_PRESENTATION: char = '\u{fe0f}';
const KEYCAP: char = '\u{20e3}';
const BRAILLE_BLANK: char = '\u{2800}';
/// England, Scotland and Wales: the only tag sequences that Unicode recommends for emoji.
const TAG_FLAGS: [&str; 3] = [
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "\u{1f3f4}\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];
/// How many preceding characters a rule may read: the length of a flag in [`TAG_FLAGS`].
const CONTEXT_CHARS: usize = 7;

/// For commands, diffs and file names. Escapes every control character except line feed and tab, every invisible
/// character, and every space except U+0020.
pub fn escape_invisible(text: &str) -> Cow<'_, str> {
    let needs_escape =
        |c: char| is_invisible(c) || (!c.is_ascii() && GeneralCategory::for_char(c) == GeneralCategory::SpaceSeparator);
    if is_plain_ascii(text) || !text.contains(needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if needs_escape(c) { push_escaped(&mut escaped, c) } else { escaped.push(c) }
    }
    escaped.into()
}

/// For text that an agent must read as its author's readers saw it.
pub fn remove_invisible(text: &str) -> String {
    text.chars().filter(|&c| !is_invisible(c)).collect()
}

/// A byte scan, which is several times quicker than decoding a diff of many megabytes.
fn is_plain_ascii(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'))
}

/// For prose. As [`escape_invisible`], but keeps spaces, and the joiners, marks and selectors that belong to an emoji
/// or to a script such as Persian. CRLF becomes a line feed.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !is_plain_ascii(text) && text.contains(is_invisible) { escape_prose(text, 0, false).into() } else { text.into() }
}

/// Applies [`printable`] to text that arrives in chunks, which may end inside an emoji or a word.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PrintableStream {
    /// The last [`CONTEXT_CHARS`] characters.
    context: String,
}

impl PrintableStream {
    pub fn escape_chunk(&mut self, chunk: &str) -> String {
        let text = [&self.context, chunk].concat();
        let escaped = escape_prose(&text, self.context.len(), true);
        let context_start = text.char_indices().nth_back(CONTEXT_CHARS - 1).map_or(0, |(index, _)| index);
        self.context = text[context_start..].to_owned();
        escaped
    }
}

/// Escapes `text[start..]`. What precedes `start` is context only.
fn escape_prose(text: &str, start: usize, may_have_continuation: bool) -> String {
    let mut escaped = String::with_capacity(text.len() - start);
    for (offset, c) in text[start..].char_indices() {
        if !is_invisible(c) {
            escaped.push(c);
            continue;
        }
        let (before, rest) = text.split_at(start + offset);
        let next = rest.chars().nth(1);
        let next_matches = |predicate: fn(char) -> bool| next.map_or(may_have_continuation, predicate);
        match c {
            '\r' if next_matches(|next| next == '\n') => {}
            _ if is_part_of_emoji(before, c, next_matches) || is_part_of_word(before, c, next) => escaped.push(c),
            // `quote` separates backticks this way, and its output is escaped again on the way to a terminal.
            ZERO_WIDTH_SPACE if before.ends_with('`') && next == Some('`') => escaped.push(c),
            _ => push_escaped(&mut escaped, c),
        }
    }
    escaped
}

fn is_invisible(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_control() && c != '\n' && c != '\t';
    }
    match GeneralCategory::for_char(c) {
        GeneralCategory::Control | GeneralCategory::LineSeparator | GeneralCategory::ParagraphSeparator => true,
        // These format characters have a glyph, as the Arabic number sign does.
        GeneralCategory::Format => !PrependedConcatenationMark::for_char(c),
        _ => DefaultIgnorableCodePoint::for_char(c) || c == BRAILLE_BLANK,
    }
}

fn is_part_of_emoji(before: &str, c: char, next_matches: impl Fn(fn(char) -> bool) -> bool) -> bool {
    match c {
        TEXT_PRESENTATION | EMOJI_PRESENTATION => before
            .ends_with(|base: char| Emoji::for_char(base) && (!base.is_ascii() || next_matches(|next| next == KEYCAP))),
        ZERO_WIDTH_JOINER => {
            let is_base = |base| ExtendedPictographic::for_char(base) || EmojiModifier::for_char(base);
            before.strip_suffix(EMOJI_PRESENTATION).unwrap_or(before).ends_with(is_base)
                && next_matches(ExtendedPictographic::for_char)
        }
        _ => TAG_FLAGS.iter().any(|flag| flag.match_indices(c).any(|(index, _)| before.ends_with(&flag[..index]))),
    }
}

fn is_part_of_word(before: &str, c: char, next: Option<char>) -> bool {
    // No script needs two in a row, and a run of them could encode a message.
    if before.ends_with(is_invisible) {
        return false;
    }
    let mut scripts = before.chars().rev().take(CONTEXT_CHARS).map(Script::for_char);
    let script = scripts.find(|script| ![Script::Common, Script::Inherited].contains(script));
    match c {
        ZERO_WIDTH_SPACE | ZERO_WIDTH_NON_JOINER | ZERO_WIDTH_JOINER | GRAPHEME_JOINER => {
            script.is_some_and(uses_format_characters)
        }
        _ if DIRECTION_MARKS.contains(&c) => {
            script.into_iter().chain(next.map(Script::for_char)).any(uses_format_characters)
        }
        BRAILLE_BLANK => script == Some(Script::Braille),
        _ => {
            VariationSelector::for_char(c)
                && before.ends_with(|base| [Script::Han, Script::Mongolian].contains(&Script::for_char(base)))
        }
    }
}

/// True of Arabic, Hebrew, the Indic scripts, Thai and others whose spelling includes joiners or direction marks.
fn uses_format_characters(script: Script) -> bool {
    let alphabets = [Script::Latin, Script::Greek, Script::Cyrillic];
    let east_asian = [Script::Han, Script::Hiragana, Script::Katakana, Script::Hangul];
    let unspecified = [Script::Common, Script::Inherited, Script::Unknown];
    !alphabets.iter().chain(&east_asian).chain(&unspecified).any(|excluded| *excluded == script)
}

fn push_escaped(escaped: &mut String, c: char) {
    match c {
        '\0'..='\x1f' => escaped.extend(char::from_u32('␀' as u32 + c as u32)),
        _ => escaped.push_str(&format!("<U+{:04X}>", c as u32)),
    }
}
