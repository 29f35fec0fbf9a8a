//! Where a worktree's branch starts, and how that branch is named.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, UserError};
use crate::text;

/// The prefixes of generated branch names. The second applies if a branch named `threadbound` blocks the first.
pub const BRANCH_PREFIXES: [&str; 2] = ["threadbound/", "threadbound-session/"];
pub const MAX_REF_CHARS: usize = 200;
const MAX_SLUG_WORDS: usize = 6;
const MAX_SLUG_CHARS: usize = 40;
const KEY_SUFFIX_CHARS: usize = 6;

/// The parameters of a spawn that the gateway sets itself, such as for a pull request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct StartPoint {
    /// A full ref on the base's remote, such as `refs/pull/7/head`. The branch starts there instead of at the base.
    pub head_ref: Option<String>,
    /// The code comes from a fork: no file is copied into its worktree, and setup needs approval.
    pub is_untrusted: bool,
    /// Names the branch, instead of the label or the prompt.
    pub topic: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorktreeSource {
    /// The project whose `copyFiles`, `setupCommand` and `checkCommand` apply.
    pub project: Option<String>,
    /// The remote that the base is fetched from. `null` for a local base.
    pub remote: Option<String>,
    /// A branch of `remote`, or else a local revision. `null` for the remote's default branch, or else `HEAD`.
    pub base_ref: Option<String>,
    /// The ref on `remote` at which the branch starts, if that is not the base.
    pub head_ref: Option<String>,
    /// The code comes from a fork: no file is copied into its worktree, and setup needs approval.
    pub is_untrusted: bool,
    /// A user chose the branch, so it is deleted only after its pull request is merged.
    pub is_branch_named: bool,
}

impl WorktreeSource {
    /// The base as a user would type it, such as `origin/main`.
    pub fn format_base(&self) -> Option<String> {
        match (&self.remote, &self.base_ref) {
            (Some(remote), base_ref) => Some(format!("{remote}/{}", base_ref.as_deref().unwrap_or("HEAD"))),
            (None, base_ref) => base_ref.clone(),
        }
    }

    /// The remote-tracking ref of the base.
    pub fn format_tracking_ref(&self) -> Option<String> {
        Some(format!("refs/remotes/{}/{}", self.remote.as_ref()?, self.base_ref.as_ref()?))
    }
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Returns a generated branch name without its prefix: the first words of `topic`, and the start of the session's `key`.
pub fn format_branch_name(topic: &str, key: &str) -> String {
    let first_line = topic.trim().lines().next().unwrap_or_default();
    let is_prose = |word: &&str| !word.starts_with(['<', '@']) && !word.contains("://");
    let words = first_line.split_whitespace().filter(is_prose);
    let words = words.flat_map(|word| word.split(|character: char| !character.is_alphanumeric() && character != '\''));
    let words = words.map(|word| word.replace('\'', "").to_lowercase()).filter(|word| !word.is_empty());
    let mut slug = String::new();
    for word in words.take(MAX_SLUG_WORDS) {
        if slug.chars().count() + word.chars().count() > MAX_SLUG_CHARS {
            break;
        }
        slug += &format!("{word}-");
    }
    if slug.is_empty() { key.into() } else { slug + get_key_suffix(key) }
}

/// Returns the name that the generated `branch` of session `old_key` has for session `new_key`.
pub fn replace_branch_key(branch: &str, old_key: &str, new_key: &str) -> String {
    let suffixes = [(old_key, new_key), (get_key_suffix(old_key), get_key_suffix(new_key))];
    let replace_suffix = |(old, new): (&str, &str)| Some(format!("{}{new}", branch.strip_suffix(old)?));
    suffixes.into_iter().find_map(replace_suffix).unwrap_or_else(|| branch.into())
}

fn get_key_suffix(key: &str) -> &str {
    key.get(..KEY_SUFFIX_CHARS).unwrap_or(key)
}

/// The rules of `git check-ref-format --branch`.
pub fn is_valid_branch_name(name: &str) -> bool {
    let is_valid_component = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    is_valid_revision(name)
        && name.split('/').all(is_valid_component)
        && !name.contains(['~', '^', '?', '*', '[', '\\'])
        && !name.contains("@{")
        && !name.ends_with('.')
        && !matches!(name, "HEAD" | "@")
}

/// Whether `revision` can name one commit, and cannot be read as an option, a range or a refspec.
pub fn is_valid_revision(revision: &str) -> bool {
    (1..=MAX_REF_CHARS).contains(&revision.chars().count())
        && !revision.starts_with(['-', '+'])
        && !revision.contains("..")
        && !revision.contains(|character: char| character.is_whitespace() || character.is_control() || character == ':')
}

/// Validates the values of `--base` and `--branch`.
pub fn validate_refs(base: Option<&str>, branch: Option<&str>) -> Result<(), UserError> {
    let quote = |value: &str| text::format_inline_code(&text::truncate(value, 80));
    if let Some(base) = base.filter(|base| !is_valid_revision(base)) {
        let fix = "Give a branch, a tag or a commit, such as `origin/main`.";
        return Err(UserError::new(Code::InvalidCommand, format!("Invalid `--base` {}.", quote(base)), fix));
    }
    if let Some(branch) = branch.filter(|branch| !is_valid_branch_name(branch) || branch.starts_with("refs/")) {
        let cause = format!("Invalid `--branch` {}: it is not a valid git branch name.", quote(branch));
        return Err(UserError::new(Code::InvalidCommand, cause, "Use a name such as `fix/login`."));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "3f2a9c1d7e4b";

    #[test]
    fn branch_name_has_the_first_words_of_the_topic() {
        for (topic, expected) in [
            ("Fix the flaky cart test", "fix-the-flaky-cart-test-3f2a9c"),
            ("<@123> don't crash on https://example.com/a, please\nmore", "dont-crash-on-please-3f2a9c"),
            ("one two three four five six seven", "one-two-three-four-five-six-3f2a9c"),
            ("../a.lock @{b} `$(c)`", "a-lock-c-3f2a9c"),
            ("修复登录", "修复登录-3f2a9c"),
            (&"x".repeat(MAX_SLUG_CHARS + 1), KEY),
            (" 🎉 ", KEY),
        ] {
            let name = format_branch_name(topic, KEY);
            assert_eq!(name, expected);
            assert!(is_valid_branch_name(&name), "{name}");
            assert_eq!(replace_branch_key(&name, KEY, "0123456789ab"), format_branch_name(topic, "0123456789ab"));
        }
    }

    #[test]
    fn options_ranges_and_refspecs_are_rejected() {
        assert_eq!(validate_refs(Some("origin/main~2"), Some("fix/login")), Ok(()));
        for base in ["", "--upload-pack=x", "a..b", "a:b", "+main", "a\nb"] {
            assert!(validate_refs(Some(base), None).is_err(), "{base}");
        }
        for branch in ["-f", "HEAD", "a b", "a//b", "a/", "a.lock", ".a", "a~1", "a@{1}", "refs/heads/a", "a*"] {
            assert!(validate_refs(None, Some(branch)).is_err(), "{branch}");
        }
    }
}
