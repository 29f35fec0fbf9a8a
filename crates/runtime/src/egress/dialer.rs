//! Opens a connection that the policy allows. A name is resolved once, and only the checked addresses are used.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{fmt, io};

use futures_util::future::select_ok;
use hyper::header::HeaderValue;
use threadbound_core::network::{Endpoint, Refusal};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::gate::Gate;
use super::upstream::Upstream;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A network with an upstream proxy often has no working DNS.
const PROXIED_LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
/// The delay before the next address is also tried (RFC 8305).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 8;

pub(super) enum DialError {
    Refused(Refusal),
    Failed(String),
}

impl DialError {
    pub(super) fn from_cause(cause: impl fmt::Display) -> Self {
        Self::Failed(cause.to_string())
    }
}

pub(super) enum Route {
    Direct,
    /// The stream leads to the upstream proxy, which requires this `Proxy-Authorization`.
    Upstream(Option<HeaderValue>),
}

pub(super) async fn dial(
    gate: &Gate,
    upstream: &Upstream,
    scheme: &str,
    endpoint: &Endpoint,
) -> Result<(TcpStream, Route), DialError> {
    let policy = gate.admit(endpoint).await.map_err(DialError::Refused)?;
    let proxy = upstream.select_proxy(scheme, endpoint);
    let lookup_timeout = if proxy.is_some() { PROXIED_LOOKUP_TIMEOUT } else { CONNECT_TIMEOUT };
    let addresses = match endpoint.host.resolve_statically() {
        Some(addresses) => Ok(addresses),
        None => resolve_name(&endpoint.host.to_string(), lookup_timeout).await,
    };
    let mut addresses = match addresses {
        Ok(addresses) => addresses,
        Err(_) if proxy.is_some() => Vec::new(),
        Err(error) => return Err(DialError::from_cause(error)),
    };
    let resolved_count = addresses.len();
    addresses.retain(|address| policy.allows_address(endpoint, *address));
    if addresses.is_empty() && resolved_count > 0 {
        return Err(DialError::Refused(Refusal::PrivateAddress));
    }
    let Some(proxy) = proxy.filter(|_| !addresses.iter().any(IpAddr::is_loopback)) else {
        let stream = connect_to_any(&addresses, endpoint.port).await.map_err(DialError::from_cause)?;
        return Ok((stream, Route::Direct));
    };
    let connect_to_proxy = async {
        let host = proxy.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        connect_to_any(&resolve_name(host, CONNECT_TIMEOUT).await?, proxy.uri().port_u16().unwrap_or(80)).await
    };
    let stream = connect_to_proxy.await.map_err(|error| DialError::Failed(format!("upstream proxy: {error}")))?;
    Ok((stream, Route::Upstream(proxy.basic_auth().cloned())))
}

async fn resolve_name(name: &str, lookup_timeout: Duration) -> io::Result<Vec<IpAddr>> {
    Ok(timeout(lookup_timeout, lookup_host((name, 0))).await??.map(|address| address.ip()).collect())
}

async fn connect_to_any(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let attempts = addresses.iter().take(MAX_ADDRESSES).zip(0..).map(|(&address, index)| {
        Box::pin(async move {
            if index > 0 && !address.is_loopback() {
                sleep(ATTEMPT_DELAY * index).await;
            }
            TcpStream::connect(SocketAddr::new(address, port)).await
        })
    });
    let (stream, _) = timeout(CONNECT_TIMEOUT, select_ok(attempts.collect::<Vec<_>>())).await??;
    stream.set_nodelay(true)?;
    Ok(stream)
}
