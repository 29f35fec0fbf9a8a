//! A user's search text, and the excerpt that shows where it matched.

use super::document::DocumentText;
use super::words::{normalize_text, split_words, to_term};
use crate::error::{Code, UserError};
use crate::text::truncate;

const MAX_WORD_COUNT: usize = 64;
const MAX_EXCERPT_UNITS: usize = 160;
/// How much of the excerpt may precede the match.
const MAX_LEADING_CHARS: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchWord {
    normalized: String,
    /// Its key in the index.
    pub term: String,
}

/// It matches a session that contains all of its words. No character is an operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SearchQuery {
    /// Never empty.
    pub words: Vec<SearchWord>,
}

impl SearchQuery {
    pub fn parse(text: &str) -> Result<Self, UserError> {
        let text = normalize_text(text);
        let mut words = split_words(&text);
        words.sort_unstable();
        words.dedup();
        if words.is_empty() {
            let cause = "The search text has no letter or digit.";
            return Err(UserError::new(Code::InvalidCommand, cause, "Search for at least one word."));
        }
        if words.len() > MAX_WORD_COUNT {
            let cause = format!("The search text has {} words, and the limit is {MAX_WORD_COUNT}.", words.len());
            return Err(UserError::new(Code::InvalidCommand, cause, "Search for fewer words."));
        }
        let to_word = |word: &str| SearchWord { normalized: word.into(), term: to_term(word) };
        Ok(Self { words: words.into_iter().map(to_word).collect() })
    }

    /// Returns part of the first line of `document` that has `word` and the most other words of the query.
    pub fn find_excerpt(&self, word: &SearchWord, document: &DocumentText) -> Option<String> {
        let count_matches = |line: &str| {
            let normalized = Some(normalize_text(line)).filter(|line| line.contains(&word.normalized))?;
            let line_words = split_words(&normalized);
            let is_in_line = |word: &SearchWord| line_words.contains(&word.normalized.as_str());
            is_in_line(word).then(|| self.words.iter().filter(|word| is_in_line(word)).count())
        };
        // `max_by_key` returns the last of equal elements.
        let matching_lines = document.iterate_lines().rev().filter_map(|line| Some((count_matches(line)?, line)));
        let (_, line) = matching_lines.max_by_key(|(match_count, _)| *match_count)?;
        let (before, after) = line.split_at(find_word_offset(line, &word.normalized));
        let (prefix, before) = match before.char_indices().rev().nth(MAX_LEADING_CHARS) {
            Some((start, _)) => ("…", before[start..].split_once(' ').map_or(&before[start..], |(_, rest)| rest)),
            None => ("", before),
        };
        Some(truncate(format!("{prefix}{before}{after}").trim(), MAX_EXCERPT_UNITS).into_owned())
    }
}

/// Returns the byte offset in `line`, which is not normalized, of the first occurrence of `word`.
fn find_word_offset(line: &str, word: &str) -> usize {
    let mut offset = 0;
    for token in line.split_inclusive(|character: char| !character.is_alphanumeric()) {
        if split_words(&normalize_text(token)).contains(&word) {
            return offset + token.find(word).unwrap_or_default();
        }
        offset += token.len();
    }
    0
}
