//! Relays Gateway frames between a WebSocket and the simulator state.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;

use crate::discord::shared_state::SharedState;
use crate::discord::simulation::sockets::Frame;

const NO_STATUS_RECEIVED: u16 = 1005;

pub(super) async fn upgrade(
    State(shared): State<Arc<SharedState>>,
    Query(query): Query<BTreeMap<String, String>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    let has_param = |key: &str, value: &str| query.get(key).is_some_and(|actual| actual == value);
    if !has_param("v", "10") || !has_param("encoding", "json") || query.contains_key("compress") {
        return (StatusCode::BAD_REQUEST, "only ?v=10&encoding=json, uncompressed, is simulated").into_response();
    }
    upgrade.on_upgrade(|stream| relay_frames(shared, stream))
}

async fn relay_frames(shared: Arc<SharedState>, mut stream: WebSocket) {
    let (sender, mut frames) = mpsc::unbounded_channel();
    let socket = shared.update(|state| {
        let socket = state.sockets.accept(sender);
        state.send_hello(socket);
        socket
    });
    loop {
        tokio::select! {
            biased;
            frame = frames.recv() => match frame {
                // A failed write shows as a failed read, after any close frame that the bot sent first.
                Some(Frame::Json(payload)) => drop(stream.send(Message::text(payload.to_string())).await),
                Some(Frame::Close(code)) => {
                    stream.send(Message::Close(Some(CloseFrame { code, reason: "".into() }))).await.ok();
                    break finish_closing(stream).await;
                }
                None => break,
            },
            received = stream.recv() => match received {
                Some(Ok(Message::Close(frame))) => {
                    let code = frame.map_or(NO_STATUS_RECEIVED, |frame| frame.code);
                    shared.update(|state| state.sockets.handle_bot_close(socket, code));
                    break finish_closing(stream).await;
                }
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                Some(Ok(payload)) => shared.update(|state| state.receive(socket, &payload.into_data())),
                Some(Err(_)) | None => break,
            },
        }
    }
    shared.update(|state| state.sockets.disconnect(socket));
}

/// Closing with unread bytes would reset the connection, and could lose the close code.
async fn finish_closing(mut stream: WebSocket) {
    while let Some(Ok(_)) = stream.recv().await {}
}
