//! Handlers that upload a file for a prompt, and download one that an agent sent.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use derive_new::new;
use serde::Deserialize;
use threadbound_core::chat::attachment::MAX_ATTACHMENT_BYTES;
use threadbound_core::chat::conversation::File;
use threadbound_core::error::{Code, UserError};
use utoipa::{IntoParams, ToSchema};

use crate::api::buffers::limit_concurrency;
use crate::api::error::{ApiError, ApiResult};
use crate::api::extract::{Params, PathParam};
use crate::attachments::storage::AttachmentStore;
use crate::attachments::uploads::{UploadedFile, Uploads};
use crate::fleet::{FleetHandle, RpcCall};
use crate::requests::SessionQueries;

const UPLOAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_NAME_BYTES: usize = 1024;

#[derive(new)]
pub(crate) struct FileRoutes {
    fleet: FleetHandle,
    attachments: AttachmentStore,
    uploads: Arc<Uploads>,
    queries: Arc<SessionQueries>,
}

impl FileRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new()
            .route("/v1/files", post(upload_file))
            .route("/v1/sessions/{session}/files/{id}", limit_concurrency(get(download_file)))
            .with_state(Arc::new(self))
    }
}

/// The bytes of a file.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes a body in the OpenAPI document")]
struct FileContent(Vec<u8>);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct UploadQuery {
    /// The file name that the agent sees.
    name: String,
}

/// Upload a file for a prompt
///
/// The body is the file, of at most 20 MiB. Within 15 minutes, pass the response in the `files` of one prompt, steer or
/// new session.
#[utoipa::path(post, path = "/v1/files", params(UploadQuery),
    request_body(content = FileContent, content_type = "application/octet-stream"),
    responses((status = OK, description = "The stored file", body = UploadedFile)))]
async fn upload_file(
    State(routes): State<Arc<FileRoutes>>,
    Params(UploadQuery { name }): Params<UploadQuery>,
    body: Body,
) -> ApiResult<UploadedFile> {
    if name.trim().is_empty() || name.len() > MAX_NAME_BYTES {
        return Err(ApiError::malformed(StatusCode::BAD_REQUEST, format!("`name` has 1 to {MAX_NAME_BYTES} bytes")));
    }
    let bytes = tokio::time::timeout(UPLOAD_TIMEOUT, to_bytes(body, MAX_ATTACHMENT_BYTES))
        .await
        .map_err(|_| ApiError::malformed(StatusCode::REQUEST_TIMEOUT, "reading its body timed out"))?
        .map_err(|_| {
            let cause = format!("The file is larger than {} MiB.", MAX_ATTACHMENT_BYTES >> 20);
            let fix = "Put it in the workspace, and give its path in the prompt.";
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, Code::LimitReached, cause, fix)
        })?;
    if bytes.is_empty() {
        return Err(UserError::new(Code::InvalidCommand, "The file is empty.", "Send its bytes as the body.").into());
    }
    Ok(Json(routes.uploads.store_file(name, &bytes).await?))
}

/// Download a file that the agent sent
///
/// The content is that at the time of its `file` event. It is kept for 30 days.
#[utoipa::path(get, path = "/v1/sessions/{session}/files/{id}",
    params(("id" = String, Path, description = "The `id` of a `file` event")),
    responses((status = OK, description = "The file", body = FileContent, content_type = "application/octet-stream")))]
async fn download_file(
    State(routes): State<Arc<FileRoutes>>,
    PathParam((name, id)): PathParam<(String, String)>,
) -> Result<impl IntoResponse, ApiError> {
    let session = routes.queries.find_session(&name).await?;
    let file: Result<File, UserError> = match routes.fleet.find_remote_node(&session).await? {
        Some((fleet, node)) => fleet.call(&node, RpcCall::SentFile(session, id)).await?,
        None => routes.attachments.read_sent_file(&session, id).await,
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, file?.bytes))
}
