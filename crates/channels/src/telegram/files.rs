//! Inbound attachments.

use serde::Deserialize;
use serde_json::json;
use threadbound_core::chat::conversation::{Attachment, SendError};

use super::client::{Api, ApiRequest};
use super::markdown::rich;
use super::wire;

/// A message has one file, unless it is a rich message.
pub(super) fn list_attachments(message: &wire::Message) -> Vec<Attachment> {
    let live_photo = message.live_photo.as_ref().and_then(|live_photo| live_photo.photo.last());
    let kinds = [
        (message.photo.last().or(live_photo), "photo"),
        (message.document.as_ref(), "document"),
        (message.voice.as_ref(), "voice_note"),
        (message.audio.as_ref(), "audio"),
        (message.video.as_ref().or(message.video_note.as_ref()).or(message.animation.as_ref()), "video"),
    ];
    let own = kinds.into_iter().find_map(|(file, kind)| Some(build_attachment(file?, kind)));
    let in_blocks = message.rich_message.iter().flat_map(rich::list_media);
    let in_blocks =
        in_blocks.filter_map(|(kind, file)| Some(build_attachment(&wire::File::deserialize(file).ok()?, kind)));
    own.into_iter().chain(in_blocks).collect()
}

/// `kind` is one of the media types of a rich message.
fn build_attachment(file: &wire::File, kind: &str) -> Attachment {
    let (name, media_type) = match kind {
        "photo" => ("photo.jpg", Some("image/jpeg")),
        "voice_note" => ("voice.ogg", Some("audio/ogg")),
        "audio" => ("audio", None),
        "video" | "animation" => ("video.mp4", Some("video/mp4")),
        _ => ("file", None),
    };
    Attachment {
        name: file.file_name.clone().unwrap_or_else(|| name.into()),
        media_type: file.mime_type.clone().or_else(|| media_type.map(Into::into)),
        size: file.file_size,
        is_voice_note: kind == "voice_note",
        source: file.file_id.clone(),
    }
}

pub(super) async fn download(api: &Api, attachment: &Attachment, max_bytes: usize) -> Result<Vec<u8>, SendError> {
    let file: wire::File = api.send(&ApiRequest::new("getFile", json!({ "file_id": attachment.source }))).await?;
    let path = file.file_path.ok_or_else(|| SendError::Rejected("Telegram no longer stores the file.".into()))?;
    api.download(&path, max_bytes).await
}
