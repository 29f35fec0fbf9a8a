//! Listens on the control socket, and on TCP if that is configured or the console is open.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use threadbound_core::config::{self, Secret};
use threadbound_core::error::{Code, UserError};
use threadbound_runtime::os::socket::SocketPath;
use threadbound_store::Store;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::watch;

use super::auth::{self, AuthState};
use super::console::{ConsoleListener, LoginRoutes, build_page_router, render_markdown};
use super::error::ApiError;
use super::extract::MAX_BODY_BYTES;
use super::listener_set::{CloseSignal, ListenerSet};
use super::openapi;
use crate::common::clock::Clock;
use crate::common::tasks::Tasks;
use crate::state_dir::{StateDir, create_private_directory};

const MIN_TOKEN_LENGTH: usize = 16;

/// Bound before anything else starts, so that a port conflict leaves no partial startup.
pub(crate) struct Listeners {
    unix: UnixListener,
    tools: UnixListener,
    socket_paths: SocketPaths,
    keepers_directory: PathBuf,
    console_port_file: PathBuf,
    tcp: Option<(TcpListener, Secret)>,
}

#[derive(Clone)]
struct SocketPaths {
    control: PathBuf,
    tools: PathBuf,
}

impl Listeners {
    pub(crate) async fn bind(socket: &Path, config: &config::Gateway, state: &StateDir) -> Result<Self, UserError> {
        let tcp = match config.listen {
            Some(address) => {
                let to_config_error = |error| {
                    let cause = format!("The gateway cannot listen on {address}: {error}.");
                    UserError::new(Code::InvalidConfig, cause, "Change `gateway.listen`, or remove it.")
                };
                let token = config.token.clone().map_or_else(|| state.load_token(), Ok).map_err(to_config_error)?;
                if token.expose().trim().len() < MIN_TOKEN_LENGTH {
                    let cause = format!("The API's token has fewer than {MIN_TOKEN_LENGTH} characters.");
                    return Err(UserError::new(
                        Code::InvalidConfig,
                        cause,
                        "Use a longer `gateway.token`, or remove it so that one is generated.",
                    ));
                }
                let token_file = config.token.is_none().then(|| state.token_path().display().to_string());
                let listener = TcpListener::bind(address).await.map_err(to_config_error)?;
                let address = listener.local_addr().map_err(to_config_error)?;
                tracing::info!(%address, token_file, "serving the API on TCP");
                Some((listener, token))
            }
            None => None,
        };
        let tools_socket = state.tools_socket().map_err(|error| bind_error(socket, &error))?;
        let bind = |path| bind_socket(path).map_err(|error| bind_error(path, &error));
        let (tools, unix) = (bind(&tools_socket)?, bind(socket)?);
        let socket_paths = SocketPaths { control: socket.to_owned(), tools: tools_socket };
        let console_port_file = state.console_port_path();
        Ok(Self { unix, tools, socket_paths, keepers_directory: state.keepers_directory(), console_port_file, tcp })
    }

    pub(crate) fn token(&self) -> Option<Secret> {
        self.tcp.as_ref().map(|(_, token)| token.clone())
    }
}

fn bind_socket(socket: &Path) -> io::Result<UnixListener> {
    // This process holds the store's lock, so any existing socket file is stale.
    let _ = std::fs::remove_file(socket);
    UnixListener::bind(&SocketPath::new(socket)?)
}

fn bind_error(socket: &Path, error: &std::io::Error) -> UserError {
    let cause = format!("The gateway cannot listen on `{}`: {error}.", socket.display());
    UserError::new(Code::GatewayUnavailable, cause, "Put `acp.controlPlane.storePath` on a local disk.")
}

/// The routes of each listener, without their middleware.
pub(crate) struct Routers {
    pub(crate) control: Router,
    pub(crate) tcp: Router,
    pub(crate) tools: Router,
}

#[derive(Clone)]
pub(crate) struct Server {
    listener_set: ListenerSet,
    control_router: Router,
    tools_router: Router,
    socket_paths: SocketPaths,
}

impl Server {
    pub(crate) async fn start(
        listeners: Listeners,
        routers: Routers,
        store: Store,
        clock: Clock,
        revocations: watch::Sender<()>,
        tasks: Tasks,
        closing: CloseSignal,
    ) -> Self {
        let Listeners { unix, tools, socket_paths, keepers_directory, console_port_file, tcp } = listeners;
        let ((tcp, token), listener_set) = (tcp.unzip(), ListenerSet::new(tasks, closing));
        let auth = Arc::new(AuthState::new(store.clone(), clock.clone(), revocations, keepers_directory, token));
        let tcp_router = build_tcp_router(routers.tcp, LoginRoutes::new(store.clone(), clock.clone()), &auth);
        let console = ConsoleListener::new(store, clock, listener_set.clone(), tcp_router.clone(), console_port_file);
        console.reopen().await;
        // Login links are created only on this socket, so a token cannot create one that outlives its revocation.
        let control_router = add_common_routes(routers.control.merge(console.into_router()))
            .layer(from_fn_with_state(auth, auth::reject_agent_unix_peers));
        listener_set.serve_unix(tools, routers.tools.clone());
        listener_set.serve_unix(unix, control_router.clone());
        if let Some(listener) = tcp {
            listener_set.serve_tcp(listener, tcp_router);
        }
        Self { listener_set, control_router, tools_router: routers.tools, socket_paths }
    }

    /// Listens again on each Unix socket whose file was deleted.
    pub(crate) fn bind_missing_sockets(&self) -> io::Result<()> {
        let SocketPaths { control, tools } = &self.socket_paths;
        if !control.exists() {
            self.listener_set.serve_unix(bind_socket(control)?, self.control_router.clone());
        }
        if !tools.exists() {
            tools.parent().map_or(Ok(()), create_private_directory)?;
            self.listener_set.serve_unix(bind_socket(tools)?, self.tools_router.clone());
        }
        Ok(())
    }

    pub(crate) async fn close(&self) {
        self.listener_set.close().await;
    }
}

fn build_tcp_router(routes: Router, login: LoginRoutes, auth: &Arc<AuthState>) -> Router {
    let reject_agents = from_fn_with_state(auth.clone(), auth::reject_agent_tcp_peers);
    let authenticated_routes = add_common_routes(routes.route("/console/markdown", post(render_markdown)))
        .layer(reject_agents.clone())
        .layer(from_fn_with_state(auth.clone(), auth::require_token));
    let public_routes = build_page_router().route("/console/login", login.into_route().layer(reject_agents));
    let public_routes = public_routes.method_not_allowed_fallback(reject_method).layer(DefaultBodyLimit::max(1024));
    authenticated_routes.merge(public_routes).layer(from_fn(auth::require_same_origin))
}

fn add_common_routes(routes: Router) -> Router {
    routes
        .route("/openapi.json", get(openapi::get_document))
        .fallback(async || ApiError::malformed(StatusCode::NOT_FOUND, "there is no such path"))
        .method_not_allowed_fallback(reject_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

async fn reject_method() -> ApiError {
    ApiError::malformed(StatusCode::METHOD_NOT_ALLOWED, "the path does not support this method")
}
