//! Names of threads, buttons and menu entries. Platforms reject one that is blank or too long.

use threadbound_core::text::truncate;

/// Returns `text` as one line of at most `max_len` UTF-16 units, or `fallback` if it is blank.
pub(crate) fn normalize_label(text: &str, max_len: usize, fallback: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    truncate(if line.is_empty() { fallback } else { &line }, max_len).into_owned()
}

pub(crate) fn normalize_title(title: &str, max_len: usize) -> String {
    normalize_label(title, max_len, "Agent session")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_title_becomes_one_nonempty_line_within_the_limit() {
        assert_eq!(normalize_title(" \n", 100), "Agent session");
        assert_eq!(normalize_title("fix\nthe  test", 100), "fix the test");
        assert_eq!(normalize_title(&"🦀".repeat(60), 100), "🦀".repeat(49) + "…");
    }
}
