//! Matrix as a [`Platform`](crate::platform::Platform). Its users need only the client-server API, and faults are
//! injected by a proxy in front of the bot, so it works on both the simulated homeserver and a real one.

mod client;
mod crypto_client;
mod homeserver;
mod platform;
mod proxy;
mod view;

pub use client::Client;
pub use crypto_client::CryptoClient;
pub use platform::Matrix;
pub use proxy::Proxy;
