//! Commands that reach a remote. They run as the gateway, with its credentials and without the repository's config.

pub(crate) mod connection;
pub(crate) mod fetch;
