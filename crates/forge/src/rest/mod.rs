//! The part of the REST API that Gitea shares with GitHub.

pub(crate) mod log;
pub(crate) mod requests;
pub(crate) mod wire;
