//! Reads an HTTP request into a [`Call`], and checks its headers as Discord does.

use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{FromRequest, Multipart, Query, Request};
use serde_json::Value;

use crate::discord::model::call::{Call, Route};
use crate::discord::model::error::*;
use crate::discord::model::fixture_ids::TOKEN;
use crate::discord::model::message::File;

/// Returns the call, as far as it could be parsed, and the result of validating it.
pub(super) async fn parse_call(path: String, request: Request) -> (Call, ApiResult<()>) {
    let mut call = Call {
        received_at: Instant::now(),
        route: Route::parse(request.method().as_str(), &path),
        path,
        query: Query::try_from_uri(request.uri()).map(|Query(query)| query).unwrap_or_default(),
        body: Value::Null,
        files: Vec::new(),
        status: None,
        error: None,
    };
    let headers = check_headers(&request, call.route);
    let body = read_body(request, &mut call).await;
    (call, headers.and(body))
}

fn get_header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn check_headers(request: &Request, route: Route) -> ApiResult<()> {
    if !get_header(request, "user-agent").starts_with("DiscordBot (https://") {
        return Err(BAD_USER_AGENT);
    }
    let authorised =
        route.is_interaction_response() || get_header(request, "authorization").strip_prefix("Bot ") == Some(TOKEN);
    if authorised { Ok(()) } else { Err(UNAUTHORIZED) }
}

async fn read_body(request: Request, call: &mut Call) -> ApiResult<()> {
    let content_type = get_header(&request, "content-type").to_owned();
    if content_type.starts_with("multipart/form-data") {
        return read_form(crate::test_server::read_multipart(request).await.ok_or(INVALID_JSON)?, call).await;
    }
    let bytes = Bytes::from_request(request, &()).await.map_err(|_| TOO_LARGE)?;
    if !bytes.is_empty() {
        require(content_type.starts_with("application/json"), "content-type", "Expected application/json.")?;
        call.body = serde_json::from_slice(&bytes).map_err(|_| INVALID_JSON)?;
    }
    Ok(())
}

async fn read_form(mut form: Multipart, call: &mut Call) -> ApiResult<()> {
    while let Some(field) = form.next_field().await.map_err(|_| TOO_LARGE)? {
        let key = field.name().unwrap_or_default().to_owned();
        let name = field.file_name().map(str::to_owned);
        let content_type = field.content_type().unwrap_or("application/octet-stream").to_owned();
        let bytes = field.bytes().await.map_err(|_| TOO_LARGE)?.to_vec();
        match name {
            Some(name) if key.starts_with("files[") => call.files.push(File { name, content_type, bytes }),
            _ if key == "payload_json" => call.body = serde_json::from_slice(&bytes).map_err(|_| INVALID_JSON)?,
            _ => {
                return Err(ApiError::Invalid(
                    "form",
                    format!("`{key}` is neither payload_json nor a named files[n]."),
                ));
            }
        }
    }
    Ok(())
}
