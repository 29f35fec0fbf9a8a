//! A hash of a path that is the same in every version, since keepers outlive upgrades.

use std::path::Path;

/// FNV-1a, folded to `bits` bits.
pub(crate) fn hash_path(path: &Path, bits: u32) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = path.as_os_str().as_encoded_bytes().iter().fold(0xcbf2_9ce4_8422_2325, step);
    (hash ^ hash >> bits) & ((1 << bits) - 1)
}
