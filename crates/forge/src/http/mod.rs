//! Authenticated requests to a forge's API.

mod cache;
mod client;
mod error;

pub(crate) use self::client::Client;
