//! File uploads and downloads. The token is sent only to the API's host and its subdomains.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::{Attachment, File, SendError};
use tokio::time::sleep;

use super::client::{Api, LIVE_LOOKUP_TIMEOUT, get_retry_after};
use super::ids::Address;
use super::wire;
use crate::common::http;

/// Precedes the file id in the source of an attachment whose URL is not known yet.
const FILE_ID_PREFIX: &str = "id:";
const MAX_UPLOAD_RESPONSE_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 5;
/// These serve files from signed URLs, which need no token.
const CDN_DOMAINS: [&str; 2] = ["slack-files.com", "slack-edge.com"];
/// Slack shares a file asynchronously, so its state is read after each of these delays.
const SHARE_POLL_DELAYS: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(500), Duration::from_secs(1), Duration::from_secs(2)];
const LOGIN_PAGE_ERROR: &str =
    "Slack returned its login page instead of the file. The app may lack the scope `files:read`.";

#[derive(Deserialize)]
struct UploadTarget {
    upload_url: String,
    file_id: String,
}

#[derive(Deserialize)]
struct FileInfo {
    file: wire::File,
}

/// Returns the id of a file that nobody can see yet, so a failure at any step has changed nothing.
pub(super) async fn upload(api: &Api, file: &File) -> Result<String, SendError> {
    upload_to(api, file, None)
        .await
        .map_err(|error| if let SendError::MaybeSent(reason) = error { SendError::NotSent(reason) } else { error })
}

/// With `share_to`, Slack posts the file there in a message of its own.
pub(super) async fn upload_to(api: &Api, file: &File, share_to: Option<&Address>) -> Result<String, SendError> {
    let bytes = if file.bytes.is_empty() { "\n".into() } else { file.bytes.clone() };
    let arguments = json!({ "filename": file.name, "length": get_uploaded_size(file) });
    let UploadTarget { upload_url, file_id } = api.call("files.getUploadURLExternal", arguments).await?;
    let url = api.parse_trusted_url(&upload_url).ok_or_else(untrusted_url_error)?;
    let request = api.client.post(url).header(CONTENT_TYPE, "application/octet-stream").body(bytes);
    http::read_body(send_transfer(request).await?, MAX_UPLOAD_RESPONSE_BYTES).await?;
    let arguments = json!({
        "files": [{ "id": file_id, "title": file.name }],
        "channel_id": share_to.map(|to| &to.channel),
        "thread_ts": share_to.and_then(|to| to.thread),
    });
    api.call::<Value>("files.completeUploadExternal", arguments).await?;
    Ok(file_id)
}

/// Slack rejects an empty file, so that is uploaded as a newline.
pub(super) fn get_uploaded_size(file: &File) -> u64 {
    file.bytes.len().max(1) as u64
}

/// Returns `false` only if Slack reports that the members of `channel` have no access to the file.
pub(super) async fn is_shared(api: &Api, file_id: &str, channel: &str) -> Result<bool, SendError> {
    for delay in SHARE_POLL_DELAYS {
        sleep(delay).await;
        let info: Value = match api.call("files.info", json!({ "file": file_id })).await.map_err(SendError::from) {
            Err(SendError::Rejected(_)) => return Ok(true),
            result => result?,
        };
        // By visibility, and then by channel.
        let shares = info["file"]["shares"].as_object();
        if shares.is_none_or(|shares| shares.values().any(|channels| channels.get(channel).is_some())) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// In a channel that is shared with another organisation, a message names its files by id alone. If their details
/// cannot be fetched at once, the download fetches them, so that no message waits for `files.info`.
pub(super) async fn resolve_attachment(api: &Api, file: &wire::File) -> Attachment {
    if file.file_access.as_deref() != Some("check_file_info") {
        return to_attachment(file);
    }
    match api.look_up("files.info", json!({ "file": file.id }), LIVE_LOOKUP_TIMEOUT).await {
        Ok(FileInfo { file }) => to_attachment(&file),
        Err(SendError::Rejected(_)) => to_attachment(file),
        Err(_) => Attachment { source: format!("{FILE_ID_PREFIX}{}", file.id), ..to_attachment(file) },
    }
}

fn to_attachment(file: &wire::File) -> Attachment {
    Attachment {
        name: file.name.clone().unwrap_or_else(|| "file".into()),
        media_type: file.mimetype.clone(),
        size: file.size,
        is_voice_note: file.subtype.as_deref() == Some("slack_audio"),
        source: file.url_private.clone().unwrap_or_default(),
    }
}

pub(super) async fn download(api: &Api, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
    let attachment = match attachment.source.strip_prefix(FILE_ID_PREFIX) {
        Some(id) => to_attachment(&api.call::<FileInfo>("files.info", json!({ "file": id })).await?.file),
        None => attachment.clone(),
    };
    let url = api.parse_trusted_url(&attachment.source).ok_or_else(untrusted_url_error)?;
    let response = follow_redirects(api, url).await?;
    let is_html = response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|content_type| content_type.as_bytes().starts_with(b"text/html"));
    let bytes = http::read_body(response, max_bytes).await?;
    // A shared HTML file, unlike the login page, has the size that its message reported.
    if is_html && attachment.size != Some(bytes.len() as u64) {
        return Err(SendError::Rejected(LOGIN_PAGE_ERROR.into()));
    }
    Ok(bytes)
}

async fn follow_redirects(api: &Api, mut url: Url) -> Result<Response, SendError> {
    for _ in 0..=MAX_REDIRECTS {
        let request = match api.parse_trusted_url(url.as_str()) {
            Some(url) => api.with_auth(api.client.get(url)),
            None if is_cdn_url(&url) => api.client.get(url.clone()),
            None => return Err(untrusted_url_error()),
        };
        let response = send_transfer(request).await?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        match location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
            Some(next) => url = next,
            None => return Ok(response),
        }
    }
    Err(SendError::Rejected(format!("Slack redirected the download more than {MAX_REDIRECTS} times.")))
}

fn is_cdn_url(url: &Url) -> bool {
    let host = format!(".{}", url.domain().unwrap_or_default());
    url.scheme() == "https"
        && url.port().is_none()
        && CDN_DOMAINS.iter().any(|domain| host.ends_with(&format!(".{domain}")))
}

async fn send_transfer(request: RequestBuilder) -> Result<Response, SendError> {
    let response = request.timeout(http::TRANSFER_TIMEOUT).send().await.map_err(http::to_send_error)?;
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => Err(SendError::RetryAfter(get_retry_after(&response))),
        _ => Ok(response),
    }
}

fn untrusted_url_error() -> SendError {
    SendError::Rejected("The file is not hosted by Slack, or the bot has no access to it.".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slacks_cdn_domains_are_cdn_urls() {
        let is_cdn = |url: &str| is_cdn_url(&url.parse().unwrap());
        assert!(is_cdn("https://slack-files.com/a") && is_cdn("https://a.slack-edge.com/a"));
        for other in ["http://slack-files.com/", "https://notslack-files.com/", "https://slack-edge.com.example/"] {
            assert!(!is_cdn(other), "{other}");
        }
    }
}
