//! What the subcommands share: arguments, requests, logging, signals and exit statuses.

pub(crate) mod args;
pub(crate) mod cancellation;
pub(crate) mod logs;
pub(crate) mod non_interactive;
pub(crate) mod run_status;
pub(crate) mod run_streamer;
pub(crate) mod session_request;
pub(crate) mod signals;
pub(crate) mod store_files;
