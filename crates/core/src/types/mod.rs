//! Ids, time, errors and format versions, which every other module uses.

pub mod error;
pub mod format_version;
pub mod id;
pub mod time;
