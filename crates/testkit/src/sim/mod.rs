//! The crash simulator: the production gateway core, native backend and store, between a simulated platform and
//! simulated keepers, on simulated time. A seed determines the scenario and every fault, so a failure is exactly
//! reproducible.
//!
//! In the fault injection phase the gateway is killed around commits, sends and keeper writes, calls are lost, delayed
//! or repeated, agents crash and the machine reboots. Then fault injection stops, and the threads must converge to the
//! expected content.

mod account;
mod agent;
mod checker;
mod disk;
mod environment;
mod forge;
mod handoff_scenario;
mod keepers;
mod limit_scenario;
mod platform;
mod pull_request_scenario;
mod review_scenario;
mod scenario;
mod workload;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use threadbound_gateway::store::Engine;

pub use platform::Guarantees;
pub use scenario::Report;

/// Of this many consecutive seeds, one runs each special scenario.
const SCENARIO_PERIOD: u64 = 16;

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub problem: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { seed, problem } = self;
        write!(
            formatter,
            "seed {seed} failed: {problem}\nRun it again: cargo run -p threadbound-testkit --bin simulate -- --seed {seed}"
        )
    }
}

/// With `trace`, prints each event as it happens.
pub fn run(seed: u64, trace: bool) -> Result<Report, Failure> {
    run_on_engine(disk::SQLITE.with(Arc::clone), seed, trace)
}

/// For a seed that once found a fault in the main scenario, and may now select a special one.
pub fn run_main_scenario(seed: u64) -> Result<Report, Failure> {
    run_scenario(disk::SQLITE.with(Arc::clone), 0, seed, false)
}

/// Runs on `engine`, which is emptied first.
pub fn run_on_engine(engine: Arc<Mutex<dyn Engine>>, seed: u64, trace: bool) -> Result<Report, Failure> {
    run_scenario(engine, seed % SCENARIO_PERIOD, seed, trace)
}

fn run_scenario(
    engine: Arc<Mutex<dyn Engine>>,
    scenario_index: u64,
    seed: u64,
    trace: bool,
) -> Result<Report, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.expect("a runtime with no I/O can be built");
    let result = catch_unwind(AssertUnwindSafe(|| match scenario_index {
        9 => runtime.block_on(handoff_scenario::run_scenario(engine, seed, trace)),
        13 => runtime.block_on(review_scenario::run_scenario(engine, seed, trace)),
        7 => runtime.block_on(limit_scenario::run_scenario(engine, seed, trace)),
        5 => runtime.block_on(pull_request_scenario::run_scenario(engine, seed, trace)),
        _ => runtime.block_on(scenario::run_scenario(engine, seed, trace)),
    }));
    result.unwrap_or_else(|_| Err("it panicked".into())).map_err(|problem| Failure { seed, problem })
}
