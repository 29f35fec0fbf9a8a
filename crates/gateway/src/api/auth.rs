//! Authentication and authorization middleware. Every listener rejects agent processes, since an agent with API access
//! could approve its own requests.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use derive_new::new;
use threadbound_core::config::Secret;
use threadbound_core::error::Code;
use threadbound_core::time::Timestamp;
use threadbound_runtime::keeper;
use threadbound_store::Store;
use threadbound_store::tables::tokens::{self, TokenKind};
use tokio::net::{TcpStream, UnixStream, unix};
use tokio::sync::{OnceCell, watch};

use super::agent_lookup::AgentLookup;
use super::error::ApiError;
use super::wire::Scope;
use super::{access, credential};
use crate::common::clock::Clock;

/// Bounds the kernel memory of a client that does not read, and the output that is produced for it.
const SEND_BUFFER_BYTES: usize = 128 << 10;

#[derive(new)]
pub(super) struct AuthState {
    store: Store,
    clock: Clock,
    revocations: watch::Sender<()>,
    keepers_directory: PathBuf,
    /// `gateway.token`, or the generated token if that is unset. It has every scope.
    token: Option<Secret>,
    #[new(default)]
    agent_lookup: AgentLookup,
}

/// The holder of a scoped token or a login.
#[derive(Clone)]
pub(super) struct Caller {
    /// The display name.
    pub(super) name: String,
    pub(super) is_admin: bool,
    /// The digest of its token.
    pub(super) digest: String,
    pub(super) expires_at: Option<Timestamp>,
    /// Subscribed before the token was looked up, so no later revocation is missed.
    pub(super) revocations: watch::Receiver<()>,
}

/// The pid of the Unix socket's peer. Only this user can access the socket's directory.
#[derive(Clone)]
pub(super) struct UnixPeer(Option<u32>);

impl UnixPeer {
    pub(super) fn new(stream: &UnixStream, _: unix::SocketAddr) -> Self {
        Self(stream.peer_cred().ok().and_then(|peer| peer.pid()?.try_into().ok()))
    }
}

/// A TCP connection. Its owning process is looked up once.
#[derive(Clone)]
pub(super) struct TcpPeer {
    peer_address: SocketAddr,
    local_address: Option<SocketAddr>,
    is_agent: Arc<OnceCell<bool>>,
}

impl TcpPeer {
    pub(super) fn new(stream: &TcpStream, peer_address: SocketAddr) -> Self {
        // If this fails, events are only slightly delayed.
        let _ = stream.set_nodelay(true);
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(stream, SEND_BUFFER_BYTES);
        Self { peer_address, local_address: stream.local_addr().ok(), is_agent: Arc::default() }
    }
}

pub(super) async fn reject_agent_unix_peers(
    State(auth): State<Arc<AuthState>>,
    ConnectInfo(UnixPeer(pid)): ConnectInfo<UnixPeer>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if pid.is_some_and(|pid| keeper::is_agent_process(&auth.keepers_directory, pid)) {
        return Err(agent_peer_error());
    }
    Ok(next.run(request).await)
}

/// An agent may be able to read a token from a file, or a link from a browser's command line.
pub(super) async fn reject_agent_tcp_peers(
    State(auth): State<Arc<AuthState>>,
    ConnectInfo(TcpPeer { peer_address, local_address, is_agent }): ConnectInfo<TcpPeer>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let look_up = || async {
        let Some(local_address) = local_address else { return true };
        auth.agent_lookup.is_agent_connection(auth.keepers_directory.clone(), (peer_address, local_address)).await
    };
    if *is_agent.get_or_init(look_up).await {
        return Err(agent_peer_error());
    }
    Ok(next.run(request).await)
}

fn agent_peer_error() -> ApiError {
    // The peer lookup also fails if no file descriptor is available.
    let fix = "Run the command from your own shell. If you did, raise the gateway's limit on open files.";
    forbidden_error("An agent's own processes may not control its gateway.", fix)
}

pub(super) async fn require_same_origin(request: Request, next: Next) -> Result<Response, ApiError> {
    let host = get_header(request.headers(), header::HOST).unwrap_or_default();
    // Other host names could be used for DNS rebinding.
    if !host.parse().is_ok_and(|authority| is_address_or_localhost(&authority)) {
        return Err(forbidden_error("The Host header is not accepted.", "Use an IP address, or `localhost`."));
    }
    let origin = get_header(request.headers(), header::ORIGIN);
    if origin.is_some_and(|origin| origin.split_once("://").is_none_or(|(_, origin_host)| origin_host != host)) {
        return Err(forbidden_error("The request comes from another origin.", "Call the API directly."));
    }
    Ok(next.run(request).await)
}

pub(super) async fn require_token(
    State(auth): State<Arc<AuthState>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let presented_token = get_header(request.headers(), header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let (_, presented_token) =
        presented_token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(invalid_token_error)?;
    // This token needs no store lookup, so a monitor can still learn that the store is down.
    if auth.token.as_ref().is_some_and(|token| matches_token(presented_token.trim(), token)) {
        return Ok(next.run(request).await);
    }

    let (digest, now) = (credential::compute_digest(presented_token.trim()), auth.clock.now());
    let revocations = auth.revocations.subscribe();
    let queried_digest = digest.clone();
    let token = auth.store.read(move |tx| tokens::find::<Scope>(tx, queried_digest, now)).await?;
    let token = token.filter(|token| token.kind != TokenKind::Link).ok_or_else(invalid_token_error)?;
    let required_scope = access::get_required_scope(request.method(), request.uri().path());
    if let Some(missing_scope) =
        required_scope.filter(|&required_scope| !token.scopes.iter().any(|scope| scope.covers(required_scope)))
    {
        let cause = format!("The request requires the scope `{}`, which this token lacks.", missing_scope.as_str());
        return Err(forbidden_error(&cause, "Create a token with that scope, using `threadbound token create`."));
    }
    let name = if token.kind == TokenKind::Login { "the console".into() } else { format!("token {}", token.name) };
    let is_admin = token.scopes.contains(&Scope::Admin);
    request.extensions_mut().insert(Caller { name, is_admin, digest, expires_at: token.expires_at, revocations });
    Ok(next.run(request).await)
}

fn invalid_token_error() -> ApiError {
    let fix = "Send `Authorization: Bearer` with `gateway.token`, or with one from `threadbound token create`.";
    ApiError::new(StatusCode::UNAUTHORIZED, Code::PolicyRejected, "The token is missing, invalid or revoked.", fix)
}

fn forbidden_error(cause: &str, fix: &str) -> ApiError {
    ApiError::new(StatusCode::FORBIDDEN, Code::PolicyRejected, cause, fix)
}

fn get_header(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_address_or_localhost(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

fn matches_token(presented_token: &str, token: &Secret) -> bool {
    subtle::ConstantTimeEq::ct_eq(presented_token.as_bytes(), token.expose().as_bytes()).into()
}
