//! Transcribes a voice note through an OpenAI-compatible endpoint.

use std::time::Duration;

use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use threadbound_channels::net;
use threadbound_core::chat::attachment::{attachment_rejected_error, sanitize_file_name};
use threadbound_core::chat::conversation::Attachment;
use threadbound_core::config::Transcription;
use threadbound_core::error::{Code, UserError};
use threadbound_core::session::MAX_PROMPT_BYTES;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Transcript {
    text: String,
}

pub(crate) async fn transcribe(
    config: &Transcription,
    voice_note: &Attachment,
    audio: Vec<u8>,
) -> Result<String, UserError> {
    let Some(url) = &config.url else {
        let fix = "Type the message, or ask the operator to set `acp.transcription.url`.";
        return Err(attachment_rejected_error(
            voice_note,
            Code::UnsupportedControl,
            "Transcription of voice notes is not configured.",
            fix,
        ));
    };
    let transcription_error = |reason: &str| {
        let fix = "Type the message, or ask the operator to check `acp.transcription`.";
        attachment_rejected_error(voice_note, Code::BackendUnavailable, "It could not be transcribed.", fix)
            .with_detail(reason)
    };
    // Endpoints detect the format by file extension, and not all recognize `.oga`.
    let name = sanitize_file_name(&voice_note.name).replace(".oga", ".ogg");
    let form = Form::new().text("model", config.model.clone()).part("file", Part::bytes(audio).file_name(name));
    let mut request = net::build_client(net::USER_AGENT)?.post(url).timeout(REQUEST_TIMEOUT).multipart(form);
    if let Some(key) = &config.api_key {
        request = request.bearer_auth(key.expose());
    }
    let body =
        async { net::read_body(request.send().await.map_err(net::to_send_error)?, MAX_PROMPT_BYTES).await }.await;
    let Transcript { text } = serde_json::from_slice(&body.map_err(|error| transcription_error(&error.to_string()))?)
        .map_err(|error| transcription_error(&error.to_string()))?;
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty())
        .ok_or_else(|| transcription_error("The transcript is empty."))
}
