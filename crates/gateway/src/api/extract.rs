//! Request extractors that reject malformed input with an [`ApiError`].

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use threadbound_core::id::SessionKey;
use threadbound_core::request::{IdempotencyKey, Principal, RequestContext};
use threadbound_core::session::MAX_PROMPT_BYTES;

use super::auth::Caller;
use super::error::ApiError;
use crate::attachments::uploads::UploadedFile;
use crate::requests::SessionQueries;
use crate::state_dir::generate_random_hex;

/// The longest prompt, with every character escaped.
pub(super) const MAX_BODY_BYTES: usize = 6 * MAX_PROMPT_BYTES + 65_536;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_KEY_LENGTH: usize = 255;
const DEFAULT_PAGE_SIZE: usize = 200;
const MAX_PAGE_SIZE: usize = 1000;

/// A JSON object, whatever the content type says. No body at all reads as `{}`.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let declared_length = request.headers().get(header::CONTENT_LENGTH);
        let declared_length = declared_length.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if declared_length.is_some_and(|length| length > MAX_BODY_BYTES as u64) {
            let reason = format!("its body has more than {MAX_BODY_BYTES} bytes");
            return Err(ApiError::malformed(StatusCode::PAYLOAD_TOO_LARGE, reason));
        }
        let bytes = tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, state))
            .await
            .map_err(|_| ApiError::malformed(StatusCode::REQUEST_TIMEOUT, "reading its body timed out"))?
            .map_err(|rejection| ApiError::malformed(rejection.status(), rejection.body_text()))?;
        let json = match bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => b"{}",
            object @ [b'{', ..] => object,
            _ => return Err(ApiError::malformed(StatusCode::BAD_REQUEST, "its body is not a JSON object")),
        };
        serde_json::from_slice(json).map(Self).map_err(|error| ApiError::malformed(StatusCode::BAD_REQUEST, error))
    }
}

/// Returns the number of entries in a page with the requested `limit`.
pub(super) fn clamp_page_size(limit: Option<usize>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE)
}

pub(super) struct Params<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = Query::try_from_uri(&parts.uri)
            .map_err(|rejection| ApiError::malformed(rejection.status(), rejection.body_text()))?;
        Ok(Self(query.0))
    }
}

/// A path parameter.
pub(super) struct PathParam<T = String>(pub(super) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for PathParam<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = Path::from_request_parts(parts, state)
            .await
            .map_err(|rejection| ApiError::malformed(rejection.status(), rejection.body_text()))?;
        Ok(Self(path.0))
    }
}

/// The session that the path names.
pub(super) struct SessionPath(pub(super) SessionKey);

impl<S: AsRef<SessionQueries> + Send + Sync> FromRequestParts<Arc<S>> for SessionPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<S>) -> Result<Self, ApiError> {
        let PathParam(name) = PathParam::<String>::from_request_parts(parts, state).await?;
        Ok(Self(S::as_ref(state).find_session(&name).await?))
    }
}

/// The `Idempotency-Key` header, or a random key if it is absent, and the caller.
pub(super) struct RequestIdentity {
    key: String,
    caller: Option<Caller>,
    digest: Option<String>,
    /// Attached to the request's prompt.
    pub(super) files: Vec<UploadedFile>,
}

impl RequestIdentity {
    /// `parameters` are those of the request that its scope does not name. A repeat of the key must have the same ones.
    pub(super) fn with_parameters(self, parameters: &impl Serialize) -> Self {
        let mut json = serde_json::json!(parameters);
        // Otherwise a version that adds an optional field would change every digest.
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        json.sort_all_objects();
        Self { digest: Some(hex::encode(Sha256::digest(json.to_string()))), ..self }
    }

    /// Call this after [`Self::with_parameters`].
    pub(super) fn with_files(self, files: Vec<UploadedFile>) -> Self {
        if files.is_empty() {
            return self;
        }
        let parameters = (self.digest.clone(), &files);
        let identity = self.with_parameters(&parameters);
        Self { files, ..identity }
    }

    /// Keys are scoped per token, so that two clients that use the same key do not collide.
    pub(super) fn into_request_context(self, scope: String) -> RequestContext {
        let (scope, requester) = match self.caller {
            Some(Caller { name, is_admin, .. }) => {
                (format!("{scope} by {name}"), Principal { identity: None, name, admin: is_admin })
            }
            None => (scope, Principal::operator()),
        };
        RequestContext {
            digest: self.digest,
            ..RequestContext::new(IdempotencyKey { scope, key: self.key }, requester, None)
        }
    }
}

impl<S: Send + Sync> FromRequestParts<S> for RequestIdentity {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let key = match parts.headers.get("idempotency-key").map(|header| header.to_str()) {
            None => {
                generate_random_hex().map_err(|error| ApiError::malformed(StatusCode::SERVICE_UNAVAILABLE, error))?
            }
            Some(Ok(key)) if (1..=MAX_KEY_LENGTH).contains(&key.len()) => key.to_owned(),
            Some(_) => {
                let reason = format!("an Idempotency-Key has 1 to {MAX_KEY_LENGTH} ASCII characters");
                return Err(ApiError::malformed(StatusCode::BAD_REQUEST, reason));
            }
        };
        Ok(Self { key, caller: parts.extensions.get().cloned(), digest: None, files: Vec::new() })
    }
}
