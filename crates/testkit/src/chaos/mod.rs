//! The chaos run: the real binary is killed at random times while its threads are busy and Discord injects faults. Then
//! fault injection stops, every session is closed, and the threads are compared with the agents' output.
//!
//! Start it with `.ci/chaos`. The seed determines the random choices but not the timing, so runs are not exactly
//! reproducible.

mod agent_log;
mod answers;
mod checker;
mod fault_injector;
mod prompts;
mod report;
mod run;
mod workload;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::{fs, io, thread};

use clap::Parser;
use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};

use crate::discord::SimState;
use crate::harness::DiscordHarness;
use run::{AbortReason, ChaosRun};

/// Kills the gateway repeatedly, and checks that no thread is affected.
#[derive(Parser)]
struct Options {
    /// How many times to kill the gateway.
    #[arg(long, default_value_t = 500)]
    kills: usize,
    /// How many threads to keep busy.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    /// Stop killing after this long, even if there are kills left.
    #[arg(long, default_value_t = 15)]
    minutes: u32,
    /// The random seed. By default, a random value.
    #[arg(long)]
    seed: Option<u64>,
}

pub fn main(binary: &Path) -> ExitCode {
    let options = Options::parse();
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("seed {seed}: {} kills across {} threads", options.kills, options.threads);
    let interrupted = watch_for_interrupt().expect("signals can be caught");
    let harness = DiscordHarness::new(binary);
    let mut run = ChaosRun::new(&harness, options.threads.into(), seed, &interrupted);
    let abort_reason =
        run.run_fault_phase(options.kills, options.minutes).and_then(|()| run.run_recovery_phase()).err();
    if abort_reason == Some(AbortReason::Interrupted) {
        println!("interrupted");
        return ExitCode::FAILURE;
    }
    let report = run.finish(abort_reason);
    if !report.is_clean() {
        match save_artifacts(&harness) {
            Ok(directory) => println!("The gateway's log, its store and Discord's transcript are in {directory}"),
            Err(error) => println!("The evidence could not be kept: {error}"),
        }
    }
    println!("{report}");
    if report.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Keepers are detached, so a signal must not end this process before the harness has cleaned up.
fn watch_for_interrupt() -> io::Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = runtime.block_on(async { kinds.map(signal).into_iter().collect::<io::Result<Vec<_>>>() })?;
    let interrupted = Arc::new(AtomicBool::new(false));
    let flag = interrupted.clone();
    thread::spawn(move || {
        runtime.block_on(select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))));
        flag.store(true, SeqCst);
    });
    Ok(interrupted)
}

fn save_artifacts(harness: &DiscordHarness) -> io::Result<String> {
    let directory = tempfile::Builder::new().prefix("chaos-").tempdir()?.keep();
    fs::write(directory.join("gateway.log"), harness.read_log())?;
    fs::write(directory.join("discord.txt"), harness.discord.inspect(SimState::to_string))?;
    for name in ["state", "agent"] {
        fs::rename(harness.directory().join(name), directory.join(name))?;
    }
    Ok(directory.display().to_string())
}
