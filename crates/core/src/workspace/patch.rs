//! Selects the files under one path from a unified diff that has no renames.

use super::changes::{Changes, NAME_LIMIT};
use crate::error::{Code, UserError};
use crate::text;

/// Starts the last line of a patch that exceeded its size limit. That line says where all of it is.
pub const TRUNCATION_PREFIX: &str = "[The diff exceeds ";
const FILE_HEADER: &str = "diff --git ";

/// `path` is a file or a directory, relative to the root of the checkout or else to `subdirectory`.
pub fn filter_patch(
    changes: &Changes,
    patch: &str,
    path: &str,
    subdirectory: &str,
) -> Result<(Changes, String), UserError> {
    let notice = patch.split_inclusive('\n').next_back().filter(|line| line.starts_with(TRUNCATION_PREFIX));
    let candidates = [path.to_owned(), format!("{subdirectory}/{path}")].map(|path| normalize_path(&path));
    let mut selections = candidates.iter().map(|path| select_files(changes, patch, path));
    if let Some((changes, mut patch)) = selections.find(|(changes, _)| changes.files > 0) {
        let missing_notice = notice.filter(|notice| !patch.ends_with(*notice));
        patch.extend(missing_notice);
        return Ok((changes, patch));
    }
    let path = text::format_inline_code(&text::truncate(path, 200));
    Err(if let Some(notice) = notice {
        let cause = format!("The diff is too large, and {path} is not in the part that was read.");
        UserError::new(Code::LimitReached, cause, "Use `git diff` in the session's directory.").with_detail(notice)
    } else {
        let fix = "Give a path relative to the repository's root, or one of `turn`, `session` and `base`.";
        UserError::new(Code::InvalidCommand, format!("No changed file is at or under {path}."), fix)
    })
}

/// Also removes the backticks of a path that was copied from a message.
fn normalize_path(path: &str) -> String {
    path.trim_matches('`').split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
}

fn select_files(all_changes: &Changes, patch: &str, path: &str) -> (Changes, String) {
    let mut changes = Changes { files: 0, added: 0, removed: 0, paths: Vec::new(), ..all_changes.clone() };
    let (mut selected_text, mut is_selected, mut is_in_hunk) = (String::new(), false, false);
    for line in patch.split_inclusive('\n') {
        if let Some(header) = line.strip_prefix(FILE_HEADER) {
            let file = parse_file_name(header.trim_end_matches('\n'));
            let rest = file.strip_prefix(path);
            is_selected = path.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
            is_in_hunk = false;
            changes.files += usize::from(is_selected);
            changes.paths.extend((is_selected && changes.files <= NAME_LIMIT).then_some(file));
        }
        if is_selected {
            is_in_hunk |= line.starts_with("@@");
            changes.added += u64::from(is_in_hunk && line.starts_with('+'));
            changes.removed += u64::from(is_in_hunk && line.starts_with('-'));
            selected_text.push_str(line);
        }
    }
    (changes, selected_text)
}

/// `header` is `a/NAME b/NAME`. Git quotes both halves if the name has a quote, a backslash or a control character.
fn parse_file_name(header: &str) -> String {
    let first_half = header.get(..header.len() / 2).unwrap_or_default();
    match first_half.strip_prefix("\"a/").and_then(|name| name.strip_suffix('"')) {
        Some(name) => name.split("\\\\").map(|part| part.replace("\\\"", "\"")).collect::<Vec<_>>().join("\\"),
        None => first_half.strip_prefix("a/").unwrap_or_default().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::changes::Snapshot;

    fn filter(path: &str) -> Result<(Changes, String), UserError> {
        let headers =
            ["a/web/a b.js b/web/a b.js", "a/web/lib/c b/web/lib/c", "a/website b/website", r#""a/q\"" "b/q\"""#];
        let format_file =
            |header| format!("diff --git {header}\n--- a\n+++ b\n@@ -1 +1,2 @@\n--- old\n+new\n+++ new\n");
        let (before, after) = (Snapshot("1".into()), Snapshot("2".into()));
        let changes = Changes { before, after, files: 4, added: 8, removed: 4, paths: Vec::new() };
        filter_patch(&changes, &headers.map(format_file).concat(), path, "web")
    }

    #[test]
    fn path_selects_a_file_or_a_directory() {
        for (path, expected) in [
            ("web", &["web/a b.js", "web/lib/c"][..]),
            ("`./web/lib/`", &["web/lib/c"]),
            ("a b.js", &["web/a b.js"]),
            ("q\"", &["q\""]),
        ] {
            let (changes, patch) = filter(path).unwrap();
            let count = expected.len();
            assert_eq!(changes.paths, expected, "{path}");
            assert_eq!((changes.added, changes.removed), (2 * count as u64, count as u64), "{path}");
            assert_eq!(patch.matches(FILE_HEADER).count(), count, "{path}");
        }
        assert_eq!(filter("we").unwrap_err().cause, "No changed file is at or under `we`.");
    }
}
