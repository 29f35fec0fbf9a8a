//! Tokenizes command text, including the typographic quotes and dashes that phones insert, and quotes values.

const DOUBLE_QUOTES: &[char] = &['"', '“', '”', '„'];
const SINGLE_QUOTES: &[char] = &['\'', '‘', '’', '‚'];
/// Phones turn two hyphens into one long dash.
const DASHES: &[&str] = &["--", "—", "–"];

/// Whitespace, or an invisible character that is common in pasted text.
pub(super) fn is_space(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}')
}

/// What follows a flag's dashes, if `word` starts with them.
pub(super) fn strip_dashes(word: &str) -> Option<&str> {
    DASHES.iter().find_map(|dashes| word.strip_prefix(dashes))
}

/// Returns the token that [`Tokenizer::next_value`] parses back to `value`.
pub(super) fn quote(value: &str) -> String {
    if !value.contains(is_space) && find_opening_quotes(value).is_none() && strip_dashes(value).is_none() {
        return value.to_owned();
    }
    let mut word = String::from('"');
    for c in value.chars() {
        word.extend(DOUBLE_QUOTES.contains(&c).then_some(c));
        word.push(c);
    }
    word + "\""
}

fn find_opening_quotes(text: &str) -> Option<&'static [char]> {
    [DOUBLE_QUOTES, SINGLE_QUOTES].into_iter().find(|quotes| text.starts_with(*quotes))
}

/// The unparsed remainder of a command. It neither starts nor ends with a space.
pub(super) struct Tokenizer<'a>(&'a str);

impl<'a> Tokenizer<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self(text.trim_matches(is_space))
    }

    /// Up to the next space, whatever the quotes. Empty at the end.
    pub(super) fn peek(&self) -> &'a str {
        self.0.split(is_space).next().unwrap_or_default()
    }

    pub(super) fn skip(&mut self, bytes: usize) {
        self.0 = self.0[bytes..].trim_start_matches(is_space);
    }

    pub(super) fn next_word(&mut self) -> &'a str {
        let word = self.peek();
        self.skip(word.len());
        word
    }

    pub(super) fn take_rest(&mut self) -> &'a str {
        std::mem::take(&mut self.0)
    }

    /// Returns the next word or quoted string, or `None` if the quote is never closed. A quote closes only at the end
    /// of a word, so `‘Ann’s fix’` is one value, and a doubled quote is a literal one. Backslashes are literal, as in a
    /// Windows path.
    pub(super) fn next_value(&mut self) -> Option<String> {
        let Some(quotes) = find_opening_quotes(self.0) else { return Some(self.next_word().to_owned()) };
        let mut value = String::new();
        let mut chars = self.0.char_indices().skip(1).peekable();
        while let Some((offset, c)) = chars.next() {
            let is_single_quote_char = quotes.contains(&c) && chars.next_if(|&(_, next)| next == c).is_none();
            if is_single_quote_char && chars.peek().is_none_or(|&(_, next)| is_space(next)) {
                self.skip(offset + c.len_utf8());
                return Some(value);
            }
            value.push(c);
        }
        None
    }
}
