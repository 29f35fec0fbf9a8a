//! Converts every error to an [`ErrorBody`] response, with an HTTP status derived from its code.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use threadbound_core::error::{Code, UserError};
use threadbound_core::text;
use threadbound_store::StoreError;

use super::wire::ErrorBody;

pub(crate) type ApiResult<T> = Result<Json<T>, ApiError>;

pub(crate) struct ApiError(pub(super) StatusCode, pub(super) UserError);

impl ApiError {
    pub(crate) fn new(status: StatusCode, code: Code, cause: impl Into<String>, fix: &str) -> Self {
        Self(status, UserError::new(code, cause, fix))
    }

    pub(crate) fn malformed(status: StatusCode, reason: impl std::fmt::Display) -> Self {
        let (code, fix) = match status {
            StatusCode::PAYLOAD_TOO_LARGE => {
                (Code::LimitReached, "Put long text in a file, and give its path in the prompt.")
            }
            StatusCode::REQUEST_TIMEOUT => {
                (Code::InvalidCommand, "Send it again, with a body that matches its `Content-Length`.")
            }
            _ => (Code::InvalidCommand, "`GET /openapi.json` describes every request."),
        };
        // The reason may quote the request, so limit its length.
        let reason = text::truncate(&reason.to_string(), 300).into_owned();
        Self::new(status, code, format!("Invalid request: {reason}."), fix)
    }
}

impl From<UserError> for ApiError {
    fn from(error: UserError) -> Self {
        let status = match error.code {
            Code::InvalidCommand | Code::InvalidConfig | Code::InvalidRuntimeOption => StatusCode::BAD_REQUEST,
            Code::PolicyRejected | Code::DispatchDisabled => StatusCode::FORBIDDEN,
            Code::SessionNotFound => StatusCode::NOT_FOUND,
            Code::SessionBusy | Code::StaleBinding | Code::ApprovalExpired => StatusCode::CONFLICT,
            Code::LimitReached => StatusCode::TOO_MANY_REQUESTS,
            Code::BackendMissing
            | Code::SessionInitFailed
            | Code::TurnFailed
            | Code::UnsupportedControl
            | Code::ForgeFailed
            | Code::DeliveryFailed => StatusCode::UNPROCESSABLE_ENTITY,
            Code::BackendUnavailable | Code::StoreUnavailable | Code::GatewayUnavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self(status, error)
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        UserError::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let auth_challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.0, auth_challenge, Json(ErrorBody { error: self.1 })).into_response()
    }
}
