//! Chat platforms behind one trait. An adapter only translates: it does not split text, retry a send or authorize
//! users.

pub mod discord;

mod channel;
mod common;
mod live_check;
mod matrix;
mod post_gate;
mod slack;
mod telegram;

use std::sync::Arc;

pub use post_gate::{PostGate, PostGateOpener};
use threadbound_core::config::Account;
use threadbound_core::error::{Code, UserError};

pub use self::channel::{Channel, Gap, Inbound, Inbox, KeyStore, Page, StoreUnavailable, Suggestion};
pub use self::common::http as net;
pub use self::live_check::LiveCheck;

/// Creates the adapter for an account's platform. It validates the account's config, and sends no request.
pub fn adapter(account: &Account) -> Result<Arc<dyn Channel>, UserError> {
    match account.id.platform() {
        "discord" => discord::adapter(account),
        "slack" => slack::adapter(account),
        "telegram" => telegram::adapter(account),
        "matrix" => matrix::adapter(account),
        other => {
            let fix = "Use `discord`, `slack`, `telegram` or `matrix`.";
            Err(UserError::new(Code::InvalidConfig, format!("Unknown platform `{other}`."), fix))
        }
    }
}
