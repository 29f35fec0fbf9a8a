//! The code that all adapters share.

pub(crate) mod content;
pub(crate) mod error;
pub mod http;
pub(crate) mod label;
pub(crate) mod rate_limit;
pub(crate) mod recent_clicks;
pub(crate) mod reconnect;
pub(crate) mod retry;
pub(crate) mod state;
pub(crate) mod sync;
pub(crate) mod table;
pub(crate) mod token;
pub(crate) mod watermark;
