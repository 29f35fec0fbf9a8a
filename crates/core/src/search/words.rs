//! Splits text into normalized words, and converts a word to its term in the index.

use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use sha2::{Digest, Sha256};

/// With ten million distinct words in a store, one query word in 100,000 collides with another.
const TERM_BYTES: usize = 5;

/// Lowercases `text`, and removes its diacritics.
pub(super) fn normalize_text(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let decomposed = DecomposingNormalizerBorrowed::new_nfkd().normalize_iter(text.chars());
    let without_diacritics = decomposed.filter(|character| !('\u{300}'..='\u{36f}').contains(character));
    let composed = ComposingNormalizerBorrowed::new_nfc().normalize_iter(without_diacritics);
    composed.flat_map(char::to_lowercase).map(|character| if character == 'ς' { 'σ' } else { character }).collect()
}

/// `text` must be normalized. In a script without spaces, each character and each adjacent pair is a word.
pub(super) fn split_words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for mut remaining in text.split(|character: char| !character.is_alphanumeric()) {
        while let Some(first) = remaining.chars().next() {
            let end = match is_unspaced_script(first) {
                true => first.len_utf8(),
                false => remaining.find(is_unspaced_script).unwrap_or(remaining.len()),
            };
            let second =
                remaining[end..].chars().next().filter(|second| [first, *second].map(is_unspaced_script) == [true; 2]);
            words.extend(second.map(|second| &remaining[..end + second.len_utf8()]));
            words.push(strip_plural(&remaining[..end]));
            remaining = &remaining[end..];
        }
    }
    words
}

/// The index holds a hash of each word. A term is therefore never query syntax, and index pages that a database keeps
/// after a deletion contain no text.
pub(super) fn to_term(word: &str) -> String {
    hex::encode(&Sha256::digest(word)[..TERM_BYTES])
}

fn strip_plural(word: &str) -> &str {
    word.strip_suffix('s').filter(|stem| stem.len() >= 3 && !stem.ends_with('s')).unwrap_or(word)
}

/// Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Korean has spaces, but attaches particles to its words.
fn is_unspaced_script(character: char) -> bool {
    matches!(
        character,
        '\u{e00}'..='\u{eff}'
            | '\u{1000}'..='\u{109f}'
            | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{9fff}'
            | '\u{ac00}'..='\u{d7af}'
            | '\u{20000}'..='\u{3ffff}'
    )
}
