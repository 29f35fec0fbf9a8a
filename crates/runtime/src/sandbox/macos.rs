//! Seatbelt enforces the whole policy, so the init stage has nothing to add.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use threadbound_core::sandbox::{Access, Mechanism};

use super::spec::Support;

pub(super) const MECHANISMS: &[Mechanism] = &[Mechanism::Seatbelt];

pub(super) fn get_landlock_abi() -> u8 {
    0
}

pub(super) fn can_create_namespaces() -> bool {
    false
}

pub(super) fn open_exact_path(path: &Path) -> io::Result<OwnedFd> {
    File::open(path).map(OwnedFd::from)
}

pub(super) fn restrict_self(_support: Support, _rules: &BTreeMap<PathBuf, Access>) -> io::Result<()> {
    Ok(())
}
