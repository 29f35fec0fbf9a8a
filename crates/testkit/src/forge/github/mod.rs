//! A GitHub Enterprise Server with the routes that the product uses, and real repositories behind git's HTTP protocol.

mod api;
mod bodies;
mod cases;
mod git_http;
mod server;
mod simulator;
mod state;

pub use self::cases::run_github_cases;
pub use self::simulator::GitHubSimulator;
pub use self::state::{Exchange, Fault};
