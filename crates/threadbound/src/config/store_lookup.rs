//! Finds the store that a config file refers to when the file cannot be loaded, so that its gateway stays reachable.

use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use super::files::{get_default_store_path, get_env_path, get_state_directory, get_xdg_directory, read_text};
use super::settings::Settings;
use super::validation::resolve_path;

const QUOTES: [char; 4] = ['"', '\'', '“', '”'];
const MAX_KEY_TYPOS: usize = 2;

/// Records which store a gateway was started on with this config file. On failure, lookup falls back to scanning the
/// file.
pub(crate) fn record_store_path(settings: &Settings) {
    let Some(record) = settings.file.as_deref().and_then(get_record_path) else { return };
    if let Some(directory) = record.parent() {
        let _ = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    }
    let _ = fs::write(record, settings.store_path.as_os_str().as_bytes());
}

/// The most reliable candidate is first. `explicit_path` is the value of `--config`.
pub(crate) fn list_store_candidates(explicit_path: Option<PathBuf>) -> Vec<PathBuf> {
    let files = match (
        explicit_path.or_else(|| get_env_path("THREADBOUND_CONFIG")),
        get_xdg_directory("XDG_CONFIG_HOME", ".config"),
    ) {
        (Some(file), _) => vec![file],
        (None, Some(directory)) => vec![directory.join("config.toml"), directory.join("config.json5")],
        (None, None) => Vec::new(),
    };
    let mut candidates: Vec<PathBuf> = files.iter().filter_map(|file| read_record(file)).collect();
    let mut has_readable_file = false;
    for file in files.iter().filter_map(|file| path::absolute(file).ok()) {
        let (Ok(text), Some(directory)) = (read_text(&file), file.parent()) else { continue };
        has_readable_file = true;
        candidates.extend(text.lines().filter_map(|line| resolve_path(directory, Path::new(find_store_path(line)?))));
    }
    // The default store may be another gateway's, so it counts only if a file is known to name no other.
    if candidates.is_empty() && has_readable_file {
        candidates.extend(get_default_store_path());
    }
    candidates
}

fn get_record_path(config_file: &Path) -> Option<PathBuf> {
    let name = path::absolute(config_file).ok()?.to_string_lossy().replace('%', "%25").replace('/', "%2F");
    Some(get_state_directory()?.join("store-paths").join(name))
}

fn read_record(config_file: &Path) -> Option<PathBuf> {
    let bytes = fs::read(get_record_path(config_file)?).ok().filter(|bytes| !bytes.is_empty())?;
    Some(OsString::from_vec(bytes).into())
}

/// The value of `storePath` on one line of TOML or JSON5, tolerating a misspelled key and missing punctuation.
fn find_store_path(line: &str) -> Option<&str> {
    let is_key_character = |character: char| character.is_ascii_alphanumeric() || "_-".contains(character);
    let mut rest = line;
    loop {
        rest = rest.trim_start();
        if rest.starts_with('#') || rest.starts_with("//") {
            return None;
        }
        let word_length = rest.find(|character| !is_key_character(character)).unwrap_or(rest.len());
        let word;
        (word, rest) = rest.split_at(word_length.max(rest.chars().next()?.len_utf8()));
        if strsim::osa_distance(&word.to_lowercase(), "storepath") <= MAX_KEY_TYPOS {
            break;
        }
    }
    let value = rest.strip_prefix(QUOTES).unwrap_or(rest).trim_start_matches([' ', '\t', '=', ':']);
    let value = match value.chars().next()? {
        '“' => value.split(QUOTES).nth(1)?,
        quote @ ('"' | '\'') => value.trim_start_matches(quote).split(quote).next()?,
        _ => value.split([' ', '\t', ',', '}', '"', '\'']).next()?,
    };
    Some(value.trim_end()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_store_path_is_found_despite_typos() {
        for line in [
            "storePath = '/a/b.db'",
            "acp.controlPlane.storePath = \"/a/b.db\" # comment",
            "{ acp: { controlPlane: { \"storePath\": \"/a/b.db\", } }",
            "storPath = \"/a/b.db\"",
            "store_path = '/a/b.db",
            "storePath \"/a/b.db\"",
            "storePath = /a/b.db\"",
            "storePath = “/a/b.db”",
        ] {
            assert_eq!(find_store_path(line), Some("/a/b.db"), "{line}");
        }
    }

    #[test]
    fn comments_and_other_keys_name_no_store_path() {
        for line in ["", "é", "# storePath = '/a'", "a = 1 // storePath: '/a'", "store = 'sqlite'", "storePath = ''"] {
            assert_eq!(find_store_path(line), None, "{line}");
        }
    }
}
