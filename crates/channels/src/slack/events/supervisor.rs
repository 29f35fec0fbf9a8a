//! Keeps a socket to Slack open, reconnecting as needed.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use threadbound_core::chat::conversation::SendError;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::event::SocketEvent;
use super::socket::{Socket, forward_event};
use crate::common::reconnect::{Connection, ConnectionState, Disconnect};
use crate::common::retry::Backoff;
use crate::slack::bot::Bot;

#[derive(Deserialize)]
struct ConnectionsOpenResponse {
    url: String,
}

pub(super) struct ConnectionSupervisor<'a> {
    pub bot: &'a Bot,
    pub has_connected: bool,
    pub event_sender: mpsc::Sender<SocketEvent>,
}

impl Connection for ConnectionSupervisor<'_> {
    const FAILURE_BACKOFF: Backoff = Backoff::up_to(Duration::from_secs(20));

    async fn serve(&mut self, state: &mut ConnectionState<'_>) -> Result<Infallible, Disconnect> {
        // Slack may not have noticed yet that the previous socket is closed.
        let (mut socket, mut follows_outage) = (self.open(if self.has_connected { 2 } else { 1 }).await?, true);
        self.has_connected = true;
        loop {
            if follows_outage {
                forward_event(&self.event_sender, SocketEvent::Connected)?;
            }
            state.mark_connected();
            socket.serve(&self.event_sender).await?;
            (socket, follows_outage) = self.replace(socket, state.mark_disconnected()).await?;
        }
    }
}

impl ConnectionSupervisor<'_> {
    /// Keeps reading the old socket until the new one is open, since a button press between the two would be lost. Also
    /// returns whether the old socket closed first.
    async fn replace(&self, mut old_socket: Socket, delay: Duration) -> Result<(Socket, bool), Disconnect> {
        let mut opening = pin!(async {
            sleep(delay).await;
            self.open(2).await
        });
        // Slack sends a warning and then a refresh request, and the socket stays open after each.
        let serving = async { while old_socket.serve(&self.event_sender).await.is_ok() {} };
        let new_socket = tokio::select! {
            biased;
            () = serving => return Ok((opening.await?, true)),
            opened = &mut opening => opened?,
        };
        old_socket.drain(&self.event_sender).await;
        Ok((new_socket, false))
    }

    /// `max_own_sockets` is how many of the app's sockets may belong to this gateway.
    async fn open(&self, max_own_sockets: u32) -> Result<Socket, Disconnect> {
        let request = async {
            self.bot.get_user_id().await?;
            Ok(self.bot.app.call("apps.connections.open", json!({})).await?)
        };
        let ConnectionsOpenResponse { url } = match request.await {
            Ok(response) => response,
            Err(SendError::Rejected(reason)) => {
                let fix = "Check that Socket Mode is on and that the app-level token has `connections:write`";
                return Err(Disconnect::Fatal(format!("Cannot open a socket to Slack. {reason} {fix}, then restart.")));
            }
            Err(error) => return Err(error.into()),
        };
        let (socket, socket_count) = Socket::open(&self.bot.app.client, &url).await?;
        if socket_count > max_own_sockets {
            tracing::warn!(
                sockets = socket_count,
                "another program may be using this Slack app, and would receive some of its events"
            );
        }
        Ok(socket)
    }
}
