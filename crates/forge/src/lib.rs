//! The [`Forge`] trait, and its implementations for GitHub and for Gitea and Forgejo.

mod forge;
mod gitea;
mod github;
mod http;
mod rest;

use std::sync::Arc;

use threadbound_core::config::ForgeKind;
use threadbound_core::forge::Endpoint;

pub use self::forge::{Forge, Result};

/// `http_client` must neither follow redirects nor retry.
pub fn build_forge(endpoint: Endpoint, http_client: reqwest::Client) -> Arc<dyn Forge> {
    let kind = endpoint.kind;
    let client = http::Client::new(endpoint, http_client);
    match kind {
        ForgeKind::GitHub => Arc::new(github::GitHub::new(client)),
        ForgeKind::Gitea => Arc::new(gitea::Gitea::new(client)),
    }
}
