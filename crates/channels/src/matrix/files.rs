//! Uploads and downloads files, which the homeserver stores under `mxc://` URIs.

use std::io;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Body, Method};
use serde::Deserialize;
use serde_json::{Value, json};
use threadbound_core::chat::conversation::{File, SendError};

use super::client::{Api, fetch, send_request};
use super::crypto::attachments::{decrypt_file, encrypt_file};
use crate::common::http;

/// Returns the fields that make a message show the file. The homeserver learns only the size of an encrypted one.
pub(super) async fn upload(api: &Api, File { name, bytes }: &File, is_encrypted: bool) -> Result<Value, SendError> {
    let media_type = http::guess_media_type(name);
    let is_image = matches!(media_type, "image/png" | "image/jpeg" | "image/gif" | "image/webp");
    let mut fields = json!({
        "msgtype": if is_image { "m.image" } else { "m.file" },
        "filename": name,
        "info": { "mimetype": media_type, "size": bytes.len() },
    });
    let bytes = bytes.clone();
    if is_encrypted {
        let encrypted = run_blocking(move || encrypt_file(&bytes)).await;
        let (ciphertext, mut file) =
            encrypted.map_err(|error| SendError::NotSent(format!("cannot encrypt the file: {error}")))?;
        file["url"] = upload_bytes(api, None, "application/octet-stream", ciphertext.into()).await?.into();
        fields["file"] = file;
    } else {
        fields["url"] = upload_bytes(api, Some(name.as_str()), media_type, bytes.into()).await?.into();
    }
    Ok(fields)
}

async fn upload_bytes(api: &Api, name: Option<&str>, media_type: &str, body: Body) -> Result<String, SendError> {
    #[derive(Deserialize)]
    struct Uploaded {
        content_uri: String,
    }
    let request = api.request(Method::POST, "media/v3/upload", &[]).query(&[("filename", name)]);
    let request = request.header(CONTENT_TYPE, media_type).body(body).timeout(http::TRANSFER_TIMEOUT);
    Ok(fetch::<Uploaded>(request).await?.content_uri)
}

/// Returns what [`download`] needs for the file of a message's `content`: its URI, or as JSON its URI and its key.
pub(super) fn get_source(content: &Value) -> Option<String> {
    let encrypted = content.get("file").filter(|file| file.is_object()).map(Value::to_string);
    encrypted.or_else(|| content["url"].as_str().map(str::to_owned))
}

pub(super) async fn download(api: &Api, source: &str, max_bytes: usize) -> Result<Vec<u8>, SendError> {
    let Ok(file) = serde_json::from_str::<Value>(source) else { return download_bytes(api, source, max_bytes).await };
    let ciphertext = download_bytes(api, file["url"].as_str().unwrap_or_default(), max_bytes).await?;
    // The error's text could quote the key.
    let decrypted = run_blocking(move || decrypt_file(&ciphertext, &file)).await;
    decrypted.map_err(|_| SendError::Rejected("The file cannot be decrypted: its key or its hash is invalid.".into()))
}

async fn download_bytes(api: &Api, uri: &str, max_bytes: usize) -> Result<Vec<u8>, SendError> {
    let ids = parse_mxc_uri(uri).ok_or_else(|| SendError::Rejected("The file has no valid `mxc://` URI.".into()))?;
    let mut response =
        send_request(api.get("client/v1/media/download/{}/{}", &ids).timeout(http::TRANSFER_TIMEOUT)).await?;
    // A homeserver may keep its files with another host, which must not see the token.
    let redirect_url =
        response.headers().get(LOCATION).and_then(|location| response.url().join(location.to_str().ok()?).ok());
    if let Some(url) = redirect_url.filter(|_| response.status().is_redirection()) {
        response = api.client.get(url).timeout(http::TRANSFER_TIMEOUT).send().await.map_err(http::to_send_error)?;
    }
    http::read_body(response, max_bytes).await
}

async fn run_blocking<T: Send + 'static>(task: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(task).await?
}

/// The server's name and the file's id.
fn parse_mxc_uri(source: &str) -> Option<[&str; 2]> {
    let (server, id) = source.strip_prefix("mxc://")?.split_once('/')?;
    let is_id = !id.is_empty() && id.chars().all(|ch| ch.is_ascii_alphanumeric() || "_-".contains(ch));
    (is_id && !server.trim_matches('.').is_empty()).then_some([server, id])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_valid_mxc_uris_are_accepted() {
        assert_eq!(parse_mxc_uri("mxc://example.org:8448/a_B-1"), Some(["example.org:8448", "a_B-1"]));
        for source in ["https://example.org/a", "mxc://example.org/../a", "mxc://../a", "mxc://example.org/", ""] {
            assert_eq!(parse_mxc_uri(source), None);
        }
    }
}
