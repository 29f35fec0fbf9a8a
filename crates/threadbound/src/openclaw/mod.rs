//! Reads and writes OpenClaw's state directory, for `import` and `export`.

mod binding;
mod database;
mod entry;
pub(crate) mod export_data;
pub(crate) mod importer;
mod keys;
mod options;
pub(crate) mod report;
pub(crate) mod required_config;
pub(crate) mod row;
pub(crate) mod source;
