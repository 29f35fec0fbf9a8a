//! A session's snapshots, in a private git directory that needs nothing from the user's repository.
//!
//! A snapshot is a manifest file. File contents are blobs, byte for byte as they were on disk.

pub(super) mod history;
pub(super) mod legacy;
pub(super) mod manifest;
pub(super) mod turn;

mod capture;
mod fork;
mod open;
mod seed;
mod store;
mod walk;

pub use self::capture::FILE_LIMIT;
pub(super) use self::seed::save_initial_index;
pub(super) use self::store::{SnapshotStore, remove_snapshots};
