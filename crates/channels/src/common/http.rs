//! HTTP and WebSocket connections for every platform. Both go through one client, so that proxy variables and the
//! system's trusted roots apply to both, and the roots are loaded once.

use std::error::Error;
use std::time::Duration;

use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Client, Response, StatusCode, Upgraded, Url, redirect, retry};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::config::Account;
use threadbound_core::error::{Code, UserError};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

pub const USER_AGENT: &str = concat!("threadbound/", env!("CARGO_PKG_VERSION"));
/// For a request that carries a file.
pub(crate) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);
/// Shorter than a request's timeout, so that an unresponsive host causes a connect error, which proves that the request
/// was not sent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_BUFFER_BYTES: usize = 16 << 10;
const MAX_FRAME_BYTES: usize = 64 << 20;

pub(crate) type WebSocket = WebSocketStream<Upgraded>;

/// reqwest builds no client before this, even one that needs no TLS.
pub fn install_tls_provider() {
    // This fails only if a provider is installed already, which serves as well.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build than aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Builds a client that neither retries nor follows redirects.
pub fn build_client(user_agent: &str) -> Result<Client, UserError> {
    install_tls_provider();
    Client::builder()
        .user_agent(user_agent)
        .http1_only()
        .tcp_nodelay(true)
        .connect_timeout(CONNECT_TIMEOUT)
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .build()
        .map_err(|error| {
            let cause = format!("Cannot initialize the HTTPS client: {}.", root_cause(&error.without_url()));
            UserError::new(Code::InvalidConfig, cause, "Install the system's CA certificates, or set SSL_CERT_FILE.")
        })
}

/// Distinguishes a request that was definitely not sent from one that may have been. The URL is omitted, as it can
/// contain a secret.
pub fn to_send_error(error: reqwest::Error) -> SendError {
    let is_unsent = error.is_connect() || error.is_builder();
    let cause = root_cause(&error.without_url());
    if is_unsent { SendError::NotSent(cause) } else { SendError::MaybeSent(cause) }
}

/// Reads the body of a successful response. Fails as soon as it is known to exceed `max_bytes`.
pub async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, SendError> {
    let too_large = || SendError::Rejected(format!("The download is larger than {} MiB.", max_bytes.div_ceil(1 << 20)));
    match response.status() {
        status if status.is_server_error() => return Err(SendError::MaybeSent(format!("HTTP {status}"))),
        status if !status.is_success() => {
            return Err(SendError::Rejected(format!("The file server returned HTTP {status}.")));
        }
        _ if response.content_length().is_some_and(|length| length > max_bytes as u64) => return Err(too_large()),
        _ => {}
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(to_send_error)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Guesses a media type, such as `image/png`, from a file name.
pub(crate) fn guess_media_type(name: &str) -> &'static str {
    mime_guess::from_path(name).first_raw().unwrap_or("application/octet-stream")
}

/// Returns the account's `apiBase`, or else `default_base`, without a trailing slash.
pub(crate) fn resolve_api_base(account: &Account, default_base: &str) -> Result<String, UserError> {
    let url = Url::parse(account.api_base.as_deref().unwrap_or(default_base).trim()).ok();
    let is_plain_url = |url: &Url| matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none();
    url.filter(is_plain_url).map(|url| url.as_str().trim_end_matches('/').to_owned()).ok_or_else(|| {
        let cause = format!(
            "Invalid `{}`: expected an http or https URL without a query or fragment.",
            account.format_key("apiBase")
        );
        UserError::new(Code::InvalidConfig, cause, format!("Use a URL such as {default_base}."))
    })
}

pub(crate) async fn connect_websocket(client: &Client, mut url: Url) -> Result<WebSocket, String> {
    let scheme = if url.scheme() == "ws" { "http" } else { "https" };
    url.set_scheme(scheme).map_err(|()| "invalid WebSocket URL")?;
    let key = generate_key();
    let request = client
        .get(url)
        .header(CONNECTION, "Upgrade")
        .header(UPGRADE, "websocket")
        .header(SEC_WEBSOCKET_VERSION, "13")
        .header(SEC_WEBSOCKET_KEY, &key);
    let response = request.send().await.map_err(|error| root_cause(&error.without_url()))?;
    let accept_key = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if response.status() != StatusCode::SWITCHING_PROTOCOLS
        || accept_key.is_none_or(|accept_key| *accept_key != derive_accept_key(key.as_bytes()))
    {
        return Err(format!("the WebSocket upgrade failed with HTTP {}", response.status()));
    }
    let stream = response.upgrade().await.map_err(|error| root_cause(&error.without_url()))?;
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_frame_size(Some(MAX_FRAME_BYTES))
        .max_message_size(Some(MAX_FRAME_BYTES));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
