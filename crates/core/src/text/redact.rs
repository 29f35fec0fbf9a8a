//! Redacts known secrets from text, even text that streams one character at a time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::excerpt::OMISSION_MARKER;

const PLACEHOLDER: &str = "[redacted]";
/// A shorter value would match ordinary words.
const MIN_SECRET_BYTES: usize = 8;
const MAX_SHOWN_BYTES: usize = 15;
/// A shorter end of a secret would match ordinary text.
const MIN_SUFFIX_BYTES: usize = 4;

#[derive(Clone, Default)]
pub struct Redactor {
    /// Sorted, so that the indexes in a stored `RedactorState` are valid after a restart.
    secrets: Arc<[String]>,
}

/// A stream's partial matches of secrets. It holds counts and no text, so it is safe to store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RedactorState {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "begun")]
    partial_matches: Vec<PartialMatch>,
    /// The output so far ends in a placeholder.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "marked")]
    ends_in_placeholder: bool,
}

/// The stream ends in the first `bytes` of a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct PartialMatch {
    secret: usize,
    bytes: usize,
}

impl Redactor {
    pub fn new(secrets: impl IntoIterator<Item = String>) -> Self {
        let secrets = secrets.into_iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES);
        // A tool's input is shown as JSON, which escapes a secret's quotes, backslashes and line breaks.
        let escape = |secret: &str| secret.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let secrets: BTreeSet<_> = secrets.flat_map(|secret| [escape(&secret), secret]).collect();
        Self { secrets: secrets.into_iter().collect() }
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spans = self.find_full_matches(text);
        if spans.is_empty() { text.into() } else { mask(text, spans, 0).into() }
    }

    /// As [`Self::redact`], for text that [`truncate`](super::truncate) may have cut inside a secret.
    pub fn redact_truncated<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match text.strip_suffix('…') {
            Some(start) => (self.redact_stream(&mut RedactorState::default(), start) + "…").into(),
            None => self.redact(text),
        }
    }

    /// As [`Self::redact`], for text that [`build_excerpt`](super::build_excerpt) may have cut inside a secret.
    pub fn redact_excerpt(&self, text: &str) -> String {
        let last_index = text.matches(OMISSION_MARKER).count();
        let redact_piece = |(index, piece): (usize, &str)| {
            let suffix_bytes = if index == 0 { 0 } else { self.measure_secret_suffix(piece) };
            let (placeholder, rest) = (if suffix_bytes > 0 { PLACEHOLDER } else { "" }, &piece[suffix_bytes..]);
            match index == last_index {
                true => format!("{placeholder}{}", self.redact(rest)),
                false => format!("{placeholder}{}", self.redact_stream(&mut RedactorState::default(), rest)),
            }
        };
        text.split(OMISSION_MARKER).enumerate().map(redact_piece).collect::<Vec<_>>().join(OMISSION_MARKER)
    }

    /// The length of the longest end of a secret that `text` starts with, or 0.
    fn measure_secret_suffix(&self, text: &str) -> usize {
        let suffixes =
            self.secrets.iter().flat_map(|secret| secret.char_indices().map(|(offset, _)| &secret[offset..]));
        let matching = suffixes.filter(|suffix| suffix.len() >= MIN_SUFFIX_BYTES && text.starts_with(suffix));
        matching.map(str::len).max().unwrap_or(0)
    }

    /// Buffers nothing, so a prefix of a secret may be visible: at most 15 bytes, and at most half. A longer partial
    /// match at the end of `chunk` is redacted as if it were the secret, since passing it would reveal too much.
    pub fn redact_stream(&self, state: &mut RedactorState, chunk: &str) -> String {
        if chunk.is_empty() {
            return String::new();
        }
        let mut spans = self.find_full_matches(chunk);
        let mut partial_matches = Vec::new();
        let mut continued = 0;
        for earlier in &state.partial_matches {
            let Some(rest) = self.secrets.get(earlier.secret).and_then(|secret| secret.get(earlier.bytes..)) else {
                continue;
            };
            if chunk.starts_with(rest) {
                continued = continued.max(rest.len());
            } else if rest.starts_with(chunk) {
                let longer = PartialMatch { bytes: earlier.bytes + chunk.len(), ..*earlier };
                continued = if self.exceeds_visible_prefix(longer) { chunk.len() } else { continued };
                partial_matches.push(longer);
            }
        }
        for new_match in self.find_partial_matches(chunk) {
            spans.extend(self.exceeds_visible_prefix(new_match).then(|| chunk.len() - new_match.bytes..chunk.len()));
            partial_matches.push(new_match);
        }
        spans.extend((continued > 0).then_some(0..continued));
        let masked_bytes = if state.ends_in_placeholder { continued } else { 0 };
        *state = RedactorState {
            ends_in_placeholder: !partial_matches.is_empty() && spans.iter().any(|span| span.end == chunk.len()),
            partial_matches,
        };
        mask(chunk, spans, masked_bytes)
    }

    fn find_full_matches(&self, text: &str) -> Vec<Range<usize>> {
        // `contains` is vectorized for a short needle, and almost no text has a secret.
        let present = self.secrets.iter().filter(|secret| text.contains(&secret[..secret.floor_char_boundary(32)]));
        let found = present.flat_map(|secret| text.match_indices(secret.as_str()));
        found.map(|(offset, secret)| offset..offset + secret.len()).collect()
    }

    fn find_partial_matches(&self, chunk: &str) -> impl Iterator<Item = PartialMatch> {
        self.secrets.iter().enumerate().flat_map(move |(secret, text)| {
            (1..text.len().min(chunk.len() + 1))
                .filter(move |&bytes| chunk.as_bytes().ends_with(&text.as_bytes()[..bytes]))
                .map(move |bytes| PartialMatch { secret, bytes })
        })
    }

    fn exceeds_visible_prefix(&self, partial_match: PartialMatch) -> bool {
        partial_match.bytes > MAX_SHOWN_BYTES.min(self.secrets[partial_match.secret].len() / 2)
    }
}

/// Reversible redaction, for identifiers that users see and that must return to an agent unchanged. It holds the
/// SHA-256 of each secret that it has concealed, so it is safe to store and can restore no other secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct SecretAliases {
    digests: Vec<String>,
}

impl SecretAliases {
    /// Replaces each secret in `identifier` with an alias such as `[redacted-1]`.
    pub fn conceal(&mut self, redactor: &Redactor, identifier: &mut String) {
        let mut found: Vec<_> = redactor.secrets.iter().filter(|secret| identifier.contains(*secret)).collect();
        // Longest first, since one secret may contain another.
        found.sort_by_key(|secret| Reverse(secret.len()));
        for secret in found {
            let digest = hash_secret(secret);
            let index = self.digests.iter().position(|known| *known == digest).unwrap_or_else(|| {
                self.digests.push(digest);
                self.digests.len() - 1
            });
            *identifier = identifier.replace(secret, &format_alias(index));
        }
    }

    pub fn restore(&self, redactor: &Redactor, identifier: &mut String) {
        for (index, digest) in self.digests.iter().enumerate() {
            if let Some(secret) = redactor.secrets.iter().find(|secret| hash_secret(secret) == *digest) {
                *identifier = identifier.replace(&format_alias(index), secret);
            }
        }
    }
}

fn hash_secret(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn format_alias(index: usize) -> String {
    format!("[redacted-{}]", index + 1)
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Redactor").finish_non_exhaustive()
    }
}

/// Writes one placeholder for each run of overlapping `spans`. The first `masked_bytes` bytes already have one.
fn mask(text: &str, mut spans: Vec<Range<usize>>, mut masked_bytes: usize) -> String {
    spans.sort_by_key(|span| span.start);
    let mut output = String::with_capacity(text.len());
    for span in spans {
        if span.start >= masked_bytes {
            output.extend([&text[masked_bytes..span.start], PLACEHOLDER]);
        }
        masked_bytes = masked_bytes.max(span.end);
    }
    output + &text[masked_bytes..]
}
