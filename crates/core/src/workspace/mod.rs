//! A session's working directory, and the changes that turns make in it.

pub mod changes;
pub mod check;
pub mod history;
pub mod patch;
pub mod setup;
pub mod source;
pub mod usage;
