//! A request to the homeserver, and its error response.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::http::Method;

pub(super) type Parameters = BTreeMap<String, String>;

/// The HTTP status, the error code and the error message.
pub(super) struct ApiError(pub(super) u16, pub(super) &'static str, pub(super) &'static str);

pub(super) struct Request {
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) query: Parameters,
    pub(super) token: String,
    pub(super) body: Bytes,
}
