//! Runs the real binary in a temporary directory, against a platform and the scripted agent. A [`Harness`] works with
//! any platform; a [`DiscordHarness`] uses the Discord simulator.
//!
//! ```no_run
//! use threadbound_testkit::harness::DiscordHarness;
//!
//! # let binary = "";
//! let harness = DiscordHarness::start(binary); // env!("CARGO_BIN_EXE_threadbound")
//! let thread = harness.spawn_thread("scripted");
//! harness.send_message(thread, r"do: say one\s; gate middle; say two");
//! harness.wait_for_bot_text(thread, "one");
//! harness.kill_gateway();
//! harness.agent.open_gate("middle");
//! harness.start_gateway();
//! harness.wait_for_bot_text(thread, "one two");
//! ```

mod discord_harness;
mod environment;
mod fleet;
mod gateway;
mod process_filter;
mod processes;
mod sandbox;
#[cfg(test)]
mod tests;
mod user;

pub use discord_harness::DiscordHarness;
pub use environment::Harness;
pub use fleet::{Fleet, Node};
pub use gateway::CommandOutput;
pub use processes::Process;
pub use rustix::process::Signal;
pub use sandbox::{MECHANISM_VARIABLE, get_test_mechanism};
