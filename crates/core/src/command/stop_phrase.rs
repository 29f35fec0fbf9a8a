//! Recognizes a message that only asks the agent to stop.

use super::tokenizer::is_space;

const VERBS: [&str; 4] = ["stop", "cancel", "abort", "halt"];
/// Words that add no object. "stop it" and "cancel that" may refer to a server or a deployment, so they are prompts.
const FILLERS: [&str; 3] = ["please", "pls", "now"];
const MAX_PHRASE_BYTES: usize = 64;

/// Returns `true` for `stop`, `Stop!`, `/stop` or `please cancel`, and `false` for `stop using tabs`.
pub fn is_stop_phrase(text: &str) -> bool {
    let text = text.trim_matches(is_space);
    if text.len() > MAX_PHRASE_BYTES {
        return false;
    }
    let text = text.strip_prefix('/').unwrap_or(text).to_lowercase();
    let is_separator = |character| is_space(character) || ".,!*_…！。🛑✋\u{fe0f}".contains(character);
    let mut words = text.split(is_separator).filter(|word| !word.is_empty() && !FILLERS.contains(word)).peekable();
    words.peek().is_some() && words.all(|word| VERBS.contains(&word))
}
