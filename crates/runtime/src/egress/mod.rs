//! The only way out of a sandbox that has `network = "allowlist"`: an HTTP proxy that does not intercept TLS.
//!
//! The sandbox has a network namespace with only its own loopback. `init` opens the listening sockets in it and passes
//! them to the keeper, which serves them from outside. So the proxy has no port on the host, and outlives the gateway.

mod dialer;
mod gate;
mod handoff;
mod init;
mod proxy;
mod server;
#[cfg(test)]
mod tests;
mod upstream;

pub(crate) use init::run_if_asked;
pub(crate) use proxy::Proxy;
pub(crate) use upstream::{Upstream, is_proxy_variable};
