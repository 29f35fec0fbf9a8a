//! Serves the sandbox's connections: `CONNECT` tunnels, plain HTTP requests, and forwarded loopback ports.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::Either;
use hyper::body::{Body, Incoming};
use hyper::ext::ReasonPhrase;
use hyper::header::{CONNECTION, HOST, HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use threadbound_core::network::Endpoint;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::dialer::{CONNECT_TIMEOUT, DialError, Route, dial};
use super::gate::Gate;
use super::upstream::Upstream;

pub(super) const MAX_CONNECTIONS: usize = 256;
pub(super) const MAX_HEADER_BYTES: usize = 64 << 10;
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// After `accept` fails, as it does when no descriptor is free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const OVERLOADED_RESPONSE: &[u8] =
    b"HTTP/1.1 503 The sandbox has too many open connections\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
const HOP_BY_HOP_HEADERS: [&str; 6] =
    ["connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "upgrade"];

type ProxyResponse = Response<Either<Incoming, String>>;
/// One of `MAX_CONNECTIONS`, held until the last task of a connection ends.
type Permit = Arc<OwnedSemaphorePermit>;

pub(super) struct Server {
    gate: Arc<Gate>,
    upstream: Upstream,
    permits: Arc<Semaphore>,
}

impl Server {
    pub(super) fn new(gate: Arc<Gate>, upstream: Upstream) -> Arc<Self> {
        Arc::new(Self { gate, upstream, permits: Arc::new(Semaphore::new(MAX_CONNECTIONS)) })
    }

    /// Forwards each connection to `forward_to`, or serves it as a proxy if that is `None`.
    pub(super) async fn accept_connections(self: Arc<Self>, listener: TcpListener, forward_to: Option<Endpoint>) {
        loop {
            let Ok((mut client, _)) = listener.accept().await else {
                sleep(ACCEPT_RETRY_DELAY).await;
                continue;
            };
            let _ = client.set_nodelay(true);
            match (self.permits.clone().try_acquire_owned().map(Arc::new), forward_to.clone()) {
                (Ok(permit), None) => drop(tokio::spawn(self.clone().serve_http(client, permit))),
                (Ok(permit), Some(endpoint)) => drop(tokio::spawn(self.clone().forward_port(client, endpoint, permit))),
                (Err(_), None) => drop(client.write_all(OVERLOADED_RESPONSE).await),
                (Err(_), Some(_)) => {}
            }
        }
    }

    async fn forward_port(self: Arc<Self>, client: TcpStream, endpoint: Endpoint, _permit: Permit) {
        if let Ok((target, Route::Direct)) = dial(&self.gate, &self.upstream, "https", &endpoint).await {
            self.relay_bytes(client, target, &endpoint).await;
        }
    }

    async fn serve_http(self: Arc<Self>, client: TcpStream, permit: Permit) {
        let service = service_fn(move |request| {
            let response = self.clone().handle_request(request, permit.clone());
            async move { Ok::<_, Infallible>(response.await) }
        });
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_header_size(MAX_HEADER_BYTES);
        builder.preserve_header_case(true).auto_date_header(false);
        // hyper has already answered a malformed request, and any other error means that the client is gone.
        let _ = builder.serve_connection(TokioIo::new(client), service).with_upgrades().await;
    }

    async fn handle_request(self: Arc<Self>, request: Request<Incoming>, permit: Permit) -> ProxyResponse {
        let is_tunnel = request.method() == Method::CONNECT;
        let Some(endpoint) = parse_target(request.uri(), is_tunnel) else {
            let message = "Invalid proxy request: expected CONNECT HOST:PORT, or an absolute http:// URL";
            return build_error_response(StatusCode::BAD_REQUEST, message.into());
        };
        let response = match is_tunnel {
            true => self.open_tunnel(request, endpoint.clone(), permit).await,
            false => self.forward_request(request, endpoint.clone()).await,
        };
        response.unwrap_or_else(|error| match error {
            DialError::Refused(refusal) => {
                build_error_response(StatusCode::FORBIDDEN, format!("The sandbox refused {endpoint}: {refusal}"))
            }
            DialError::Failed(cause) => {
                let message = format!("The sandbox's proxy cannot reach {endpoint}: {cause}");
                build_error_response(StatusCode::BAD_GATEWAY, message)
            }
        })
    }

    async fn open_tunnel(
        self: Arc<Self>,
        request: Request<Incoming>,
        endpoint: Endpoint,
        permit: Permit,
    ) -> Result<ProxyResponse, DialError> {
        let target = match dial(&self.gate, &self.upstream, "https", &endpoint).await? {
            (stream, Route::Direct) => Either::Left(stream),
            (stream, Route::Upstream(credentials)) => {
                let tunnel = timeout(CONNECT_TIMEOUT, self.open_upstream_tunnel(stream, credentials, &endpoint));
                Either::Right(tunnel.await.map_err(DialError::from_cause)??)
            }
        };
        tokio::spawn(async move {
            let _permit = permit;
            match (hyper::upgrade::on(request).await.map(TokioIo::new), target) {
                (Ok(client), Either::Left(target)) => self.relay_bytes(client, target, &endpoint).await,
                (Ok(client), Either::Right(target)) => self.relay_bytes(client, TokioIo::new(target), &endpoint).await,
                (Err(_), _) => {}
            }
        });
        Ok(Response::new(Either::Right(String::new())))
    }

    async fn open_upstream_tunnel(
        &self,
        stream: TcpStream,
        credentials: Option<HeaderValue>,
        endpoint: &Endpoint,
    ) -> Result<hyper::upgrade::Upgraded, DialError> {
        let request = Request::connect(endpoint.to_string()).header(HOST, endpoint.to_string());
        let mut request = request.body(String::new()).map_err(DialError::from_cause)?;
        request.headers_mut().extend(credentials.map(|credentials| (PROXY_AUTHORIZATION, credentials)));
        let response = self.send_request(stream, request, endpoint.clone()).await?;
        if !response.status().is_success() {
            return Err(DialError::Failed(format!("the upstream proxy responded with {}", response.status())));
        }
        hyper::upgrade::on(response).await.map_err(DialError::from_cause)
    }

    /// Each request is checked and gets a connection of its own, since a client reuses one connection for all hosts.
    async fn forward_request(
        &self,
        mut request: Request<Incoming>,
        endpoint: Endpoint,
    ) -> Result<ProxyResponse, DialError> {
        let (stream, route) = dial(&self.gate, &self.upstream, "http", &endpoint).await?;
        // The next hop sees the host that was checked, whatever spelling or `Host` header the client sent.
        let authority = if endpoint.port == 80 { endpoint.host.to_string() } else { endpoint.to_string() };
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        let path = format!("{}{query}", request.uri().path());
        let (target, credentials) = match route {
            Route::Direct => (path, None),
            Route::Upstream(credentials) => (format!("http://{authority}{path}"), credentials),
        };
        *request.uri_mut() = target.parse().map_err(DialError::from_cause)?;
        let headers = request.headers_mut();
        remove_hop_by_hop_headers(headers);
        headers.insert(HOST, authority.parse().map_err(DialError::from_cause)?);
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        headers.extend(credentials.map(|credentials| (PROXY_AUTHORIZATION, credentials)));
        let mut response = self.send_request(stream, request, endpoint).await?;
        remove_hop_by_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    async fn send_request<B>(
        &self,
        stream: TcpStream,
        request: Request<B>,
        endpoint: Endpoint,
    ) -> Result<Response<Incoming>, DialError>
    where
        B: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
    {
        let mut builder = hyper::client::conn::http1::Builder::new();
        let handshake = builder.preserve_header_case(true).handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(DialError::from_cause)?;
        let gate = self.gate.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = connection.with_upgrades() => {}
                () = gate.wait_for_revocation(&endpoint) => {}
            }
        });
        sender.send_request(request).await.map_err(DialError::from_cause)
    }

    /// Returns when both sides have closed, or when `endpoint` is no longer allowed.
    async fn relay_bytes(
        &self,
        mut client: impl AsyncRead + AsyncWrite + Unpin,
        mut target: impl AsyncRead + AsyncWrite + Unpin,
        endpoint: &Endpoint,
    ) {
        tokio::select! {
            biased;
            () = self.gate.wait_for_revocation(endpoint) => {}
            _ = copy_bidirectional(&mut client, &mut target) => {}
        }
    }
}

fn parse_target(uri: &Uri, is_tunnel: bool) -> Option<Endpoint> {
    let is_valid = if is_tunnel { uri.port().is_some() } else { uri.scheme_str() == Some("http") };
    Endpoint::from_url(&format!("http://{}", uri.authority().filter(|_| is_valid)?))
}

fn remove_hop_by_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP_HEADERS {
        headers.remove(name);
    }
}

/// The message is also the reason phrase, which is all that most clients show of a failed `CONNECT`.
fn build_error_response(status: StatusCode, message: String) -> ProxyResponse {
    let mut response = Response::new(Either::Right(format!("{message}\n")));
    *response.status_mut() = status;
    if let Ok(reason) = ReasonPhrase::try_from(message) {
        response.extensions_mut().insert(reason);
    }
    response
}
