//! The rows of OpenClaw's state, from its JSON files or its database.

use std::path::PathBuf;

/// The value stays unparsed, so that one invalid row does not affect the others.
pub(crate) struct Row {
    pub key: String,
    pub json: String,
}

#[derive(Default)]
pub(crate) struct SourceData {
    pub sessions: Vec<Row>,
    pub bindings: Vec<Row>,
    /// The files that the database has replaced.
    pub superseded: Vec<PathBuf>,
}
