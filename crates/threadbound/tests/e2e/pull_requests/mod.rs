//! Pull requests, on the GitHub simulator.

mod failures;
mod fixture;
mod spawning;
mod watch;
