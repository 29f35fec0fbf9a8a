//! Suggestions for a mistyped word.

/// No suggestion is made below this similarity.
const MIN_SIMILARITY: f64 = 0.65;
/// Commands, flags and values that discard work or grant a permission. Users follow a suggestion without checking it.
const DESTRUCTIVE_WORDS: &[&str] = &[
    "allow",
    "approve",
    "cancel",
    "clear",
    "close",
    "delete",
    "discard",
    "drain",
    "drop",
    "force",
    "forget",
    "new",
    "reset",
    "reset-options",
    "restore",
    "revoke",
    "stop",
    "undo",
    "unfocus",
    "uninstall",
];

/// Returns `true` if `word`, a command or a flag, must never be suggested for a typo.
pub fn is_destructive(word: &str) -> bool {
    DESTRUCTIVE_WORDS.contains(&word.trim_start_matches('-'))
}

/// Returns the most similar of `known`, unless it is dissimilar or destructive. `input` is lowercase.
pub(super) fn find_suggestion<'a>(input: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.map(|word| (strsim::normalized_damerau_levenshtein(input, word), word));
    let (similarity, word) = scored.max_by(|first, second| first.0.total_cmp(&second.0))?;
    (similarity >= MIN_SIMILARITY && !is_destructive(word)).then_some(word)
}

/// Returns `true` if `word` is one of `agents`, or probably a misspelling of one, such as `cluade` or `claude-code`.
pub fn resembles_agent_name(word: &str, agents: &[impl AsRef<str>]) -> bool {
    let word = word.trim_matches(|character: char| !character.is_alphanumeric()).to_lowercase();
    agents.iter().map(|name| name.as_ref().to_lowercase()).any(|name| {
        // A short name is one edit away from too many ordinary words.
        let max_edits = match name.chars().count() {
            ..4 => 0,
            4..8 => 1,
            _ => 2,
        };
        word.strip_prefix(&name).is_some_and(|suffix| suffix.starts_with(['-', '_']))
            || (word.len() <= 2 * name.len() && strsim::osa_distance(&word, &name) <= max_edits)
    })
}
