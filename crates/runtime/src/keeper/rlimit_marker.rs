//! An rlimit value that marks a keeper's process tree, including processes that cleared or hid the environment marker.
//! Keepers outlive upgrades, so its derivation must not change.

use std::path::Path;

use super::keeper_dir::KeeperDir;
use crate::util::path_hash::hash_path;

/// The low bits identify a keeper within its parent directory, and the rest identify that directory.
const KEEPER_BITS: u32 = 40;
const PARENT_BITS: u32 = 22;

pub(super) fn compute_marker(keeper_dir: &KeeperDir) -> u64 {
    compute_prefix(keeper_dir.parent_dir()) << KEEPER_BITS | hash_path(&keeper_dir.0, KEEPER_BITS)
}

pub(super) fn belongs_to_directory(directory: &Path, marker: u64) -> bool {
    marker >> KEEPER_BITS == compute_prefix(directory)
}

/// The leading 1 puts a marker far above any limit that a user would set.
fn compute_prefix(directory: &Path) -> u64 {
    1 << PARENT_BITS | hash_path(directory, PARENT_BITS)
}
