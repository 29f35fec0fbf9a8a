//! The console's loopback listener. It starts when a login link is requested. After a restart it binds the same port
//! while any login is valid, so that open pages keep working.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_store::Store;
use threadbound_store::tables::tokens::{self, TokenKind};
use tokio::net::TcpListener;
use tokio::sync::OnceCell;

use super::login;
use crate::api::error::ApiResult;
use crate::api::extract::Body;
use crate::api::listener_set::ListenerSet;
use crate::api::wire::{ConsoleInfo, NewLink, Scope};
use crate::common::clock::Clock;

#[derive(new)]
#[new(visibility = "pub(in crate::api)")]
pub(crate) struct ConsoleListener {
    store: Store,
    clock: Clock,
    listener_set: ListenerSet,
    tcp_router: Router,
    port_file: PathBuf,
    #[new(default)]
    address: OnceCell<SocketAddr>,
}

impl ConsoleListener {
    pub(crate) fn into_router(self) -> Router {
        Router::new().route("/v1/console", post(open_console)).with_state(Arc::new(self))
    }

    /// A failure here does not prevent the gateway from starting.
    pub(crate) async fn reopen(&self) {
        let now = self.clock.now();
        let stored_tokens = self.store.read(move |tx| tokens::list::<Scope>(tx, now)).await.unwrap_or_default();
        if stored_tokens.iter().all(|token| token.kind == TokenKind::Token) {
            return;
        }
        let listen = || async { self.serve(self.bind_previous_port().await?) };
        if let Err(error) = self.address.get_or_try_init(listen).await {
            // Open pages would send their login tokens to whichever process now has the port.
            let revoked = self.store.write(|tx| tokens::revoke(tx, login::LOGIN_NAME.into())).await;
            tracing::warn!(%error, ?revoked, "cannot bind the console's previous port; run `threadbound console` again");
        }
    }

    async fn bind_previous_port(&self) -> io::Result<TcpListener> {
        let port: u16 = std::fs::read_to_string(&self.port_file)?.trim().parse().map_err(io::Error::other)?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
    }

    fn serve(&self, listener: TcpListener) -> io::Result<SocketAddr> {
        let address = listener.local_addr()?;
        std::fs::write(&self.port_file, address.port().to_string())?;
        self.listener_set.serve_tcp(listener, self.tcp_router.clone());
        tracing::info!(%address, "serving the console");
        Ok(address)
    }
}

async fn open_console(
    State(console): State<Arc<ConsoleListener>>,
    Body(link): Body<NewLink>,
) -> ApiResult<ConsoleInfo> {
    let listen = || async { console.serve(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?) };
    let address = *console.address.get_or_try_init(listen).await.map_err(|error| {
        let cause = format!("The console cannot listen on loopback: {error}.");
        UserError::new(
            Code::BackendUnavailable,
            cause,
            "Check that the loopback interface is up and the disk is not full.",
        )
    })?;
    login::add_link(&console.store, console.clock.now(), link.digest).await?;
    Ok(Json(ConsoleInfo { address }))
}
