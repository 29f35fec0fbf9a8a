//! Inbound attachments. Their URLs are signed and expire, so a `Source` also identifies the message from which to
//! refresh the URL.

use reqwest::{Response, StatusCode, Url};
use serde::{Deserialize, Serialize};
use serde_json::json;
use threadbound_core::chat::conversation::{Attachment, SendError};

use super::bot::Bot;
use super::client::ApiRequest;
use super::ids::Snowflake;
use super::wire;
use crate::common::http;

const TRUSTED_HOSTS: [&str; 2] = ["https://cdn.discordapp.com", "https://media.discordapp.net"];

#[derive(Serialize, Deserialize)]
struct Source {
    channel: Snowflake,
    message: Snowflake,
    id: Snowflake,
    url: String,
}

pub(super) fn list_attachments(message: &wire::Message) -> Vec<Attachment> {
    let to_attachment = |file: &wire::Attachment| {
        let source = Source { channel: message.channel_id, message: message.id, id: file.id, url: file.url.clone() };
        Attachment {
            name: file.filename.clone(),
            media_type: file.content_type.clone(),
            size: file.size,
            is_voice_note: message.is_voice_note(),
            source: json!(source).to_string(),
        }
    };
    message.files().iter().map(to_attachment).collect()
}

pub(super) async fn download(bot: &Bot, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
    let source: Source = serde_json::from_str(&attachment.source).map_err(|_| untrusted_url_error())?;
    let mut response = request_file(bot, &source.url).await?;
    if matches!(response.status(), StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) {
        response = request_file(bot, &refresh_url(bot, &source).await?).await?;
    }
    http::read_body(response, max_bytes).await
}

/// The URL's signature authorizes the request, so the bot token is not sent.
async fn request_file(bot: &Bot, link: &str) -> Result<Response, SendError> {
    let url = Url::parse(link).ok().filter(|url| is_trusted(url, &bot.api_origin)).ok_or_else(untrusted_url_error)?;
    bot.client.get(url).timeout(http::TRANSFER_TIMEOUT).send().await.map_err(http::to_send_error)
}

fn is_trusted(url: &Url, api_origin: &str) -> bool {
    let origin = url.origin().ascii_serialization();
    origin == api_origin || TRUSTED_HOSTS.contains(&origin.as_str())
}

async fn refresh_url(bot: &Bot, source: &Source) -> Result<String, SendError> {
    let request = ApiRequest::get("/channels/{}/messages/{}", &[&source.channel, &source.message]);
    let message = match bot.api.fetch::<wire::Message>(request).await {
        Err(SendError::MessageGone | SendError::ConversationGone) => None,
        result => Some(result?),
    };
    let file = message.iter().flat_map(wire::Message::files).find(|file| file.id == source.id);
    file.map(|file| file.url.clone()).ok_or_else(|| SendError::Rejected("The file was deleted.".into()))
}

fn untrusted_url_error() -> SendError {
    SendError::Rejected("The file's URL is not on a Discord host.".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_discords_own_hosts_and_the_configured_one_are_trusted() {
        let trusted = |link| is_trusted(&Url::parse(link).unwrap(), "http://localhost:8080");
        assert!(
            ["https://cdn.discordapp.com/attachments/1/2/a.png?ex=1", "http://localhost:8080/a"]
                .into_iter()
                .all(trusted)
        );
        let others = [
            "http://cdn.discordapp.com/a",
            "https://cdn.discordapp.com.example.org/a",
            "https://cdn.discordapp.com@example.org/a",
            "http://localhost:8081/a",
            "file:///a",
        ];
        assert!(!others.into_iter().any(trusted));
    }
}
