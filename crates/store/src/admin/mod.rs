//! Operations on a whole store: backup, copy, diagnostics and retention.

pub mod backup;
pub mod copy;
pub mod diagnostics;
pub mod invariants;
pub mod maintenance;
pub mod restore_detection;
