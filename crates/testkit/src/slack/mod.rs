//! A Slack workspace with one app in it: the Web API, Socket Mode and the file host, on a loopback port.
//!
//! Where Slack's documentation is silent, it assumes the worst case: Markdown blocks trigger mentions and are unescaped
//! even inside code, and a reply to a deleted message is posted in the channel.

mod agent_sessions;
mod blocks;
mod call;
mod chat;
mod fixture_ids;
mod handle;
mod limits;
mod listing;
mod methods;
mod net;
mod platform;
mod sockets;
mod state;
mod user_actions;

pub use call::Call;
pub use fixture_ids::{APP_TOKEN, BOT, BOT_TOKEN, GENERAL, GROUP, OWNER, STRANGER};
pub use handle::Slack;
pub use state::{FaultKind, MANIFEST, SimState};
