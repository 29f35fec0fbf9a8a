//! A transcription endpoint that blocks its requests until it is released, which stalls a conversation's queue.

use axum::{Json, Router};
use serde_json::json;
use tokio::sync::watch;

use super::{File, MessageDraft};
use crate::test_server::TestServer;
use crate::wait::wait_until;

pub const TRANSCRIPT: &str = "spoken words";
/// The simulators send a file of this type as a voice note.
pub(crate) const VOICE_MEDIA_TYPE: &str = "audio/ogg";

pub struct Transcriber {
    server: TestServer,
    is_released: watch::Sender<bool>,
}

impl Transcriber {
    pub fn start() -> Self {
        let is_released = watch::Sender::new(false);
        let sender = is_released.clone();
        let transcribe = async move |_: axum::body::Bytes| {
            let _ = sender.subscribe().wait_for(|is_released| *is_released).await;
            Json(json!({ "text": TRANSCRIPT }))
        };
        Self {
            server: TestServer::start(|_| Router::new().fallback(move |body| async move { transcribe(body).await })),
            is_released,
        }
    }

    /// The value for `acp.transcription.url`.
    pub fn get_url(&self) -> &str {
        &self.server.base_url
    }

    #[track_caller]
    pub fn wait_for_request(&self) {
        wait_until("a transcription is requested", || self.is_released.receiver_count() > 0);
    }

    pub fn release(&self) {
        self.is_released.send_replace(true);
    }
}

pub fn build_voice_note(caption: &str) -> MessageDraft {
    let file = File { name: "voice.ogg".into(), media_type: VOICE_MEDIA_TYPE.into(), bytes: b"OggS\0sound".to_vec() };
    MessageDraft { file: Some(file), ..MessageDraft::text(caption) }
}
