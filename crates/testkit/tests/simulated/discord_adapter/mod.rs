//! The real Discord adapter against the simulator.

mod changes;
mod diagnostics;
mod files;
mod harness;
mod interactions;
mod listening;
mod sending;
