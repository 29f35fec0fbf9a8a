//! Runs the crash simulator over many seeds, or traces one.

use std::process::ExitCode;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use clap::Parser;
use threadbound_testkit::sim;

/// The run stops after this many failures.
const MAX_FAILURES: u64 = 10;

#[derive(Parser)]
struct Options {
    /// Run only this seed, and print a full trace.
    #[arg(long)]
    seed: Option<u64>,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many seeds to run.
    #[arg(long, default_value_t = 100_000)]
    seeds: u64,
    /// How many to run at once; by default, one for each core.
    #[arg(long)]
    jobs: Option<usize>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seeds = options.seed.map_or(options.from..options.from + options.seeds, |seed| seed..seed + 1);
    let (next_seed, started_at) = (AtomicU64::new(seeds.start), Instant::now());
    let [passed, failed, crashes, prompts, completed] = [(); 5].map(|()| AtomicU64::new(0));
    let run_seeds = || {
        while let Some(seed) = Some(next_seed.fetch_add(1, Relaxed))
            .filter(|seed| seeds.contains(seed) && failed.load(Relaxed) < MAX_FAILURES)
        {
            match sim::run(seed, options.seed.is_some()) {
                Ok(report) => {
                    passed.fetch_add(1, Relaxed);
                    crashes.fetch_add(report.crashes, Relaxed);
                    prompts.fetch_add(report.prompts as u64, Relaxed);
                    completed.fetch_add(report.completed as u64, Relaxed);
                }
                Err(failure) => {
                    failed.fetch_add(1, Relaxed);
                    println!("{failure}");
                }
            }
        }
    };
    let jobs = options.jobs.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| (0..jobs).for_each(|_| drop(scope.spawn(run_seeds))));
    println!(
        "{crashes:?} gateway crashes, {prompts:?} prompts, {completed:?} answered in full, in {:.0?}",
        started_at.elapsed()
    );
    println!("seeds: {passed:?} passed, {failed:?} failed");
    if failed.load(Relaxed) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
