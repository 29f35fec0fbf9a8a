//! Measures the binary that was built beside this, against the simulators and the scripted agent. `.ci/bench` builds both
//! and starts it. It reads `/proc`, so it needs Linux.

mod acpx;
mod api;
mod concurrent_streams;
mod fleet;
mod flood;
mod git;
mod handoff;
mod isolation;
mod live;
mod measure;
mod platforms;
mod store;
mod table;
mod warm_pool;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

const SECTIONS: [(&str, fn()); 12] = [
    ("platforms", platforms::run),
    ("warm-pool", warm_pool::run),
    ("worktrees", warm_pool::run_with_worktrees),
    ("streams", concurrent_streams::run),
    ("live", live::run),
    ("store", store::run),
    ("handoff", handoff::run),
    ("flood", flood::run),
    ("isolation", isolation::run),
    ("git", git::run),
    ("fleet", fleet::run),
    ("acpx", acpx::run),
];

fn main() -> ExitCode {
    let requested: Vec<String> = std::env::args().skip(1).collect();
    if let [argument] = &requested[..]
        && let Some(workload_id) = argument.strip_prefix("isolation:")
    {
        return isolation::run_one(workload_id);
    }
    if let Some(unknown) = requested.iter().find(|name| SECTIONS.iter().all(|(known, _)| known != name)) {
        eprintln!("There is no section `{unknown}`. Choose from {}.", SECTIONS.map(|(name, _)| name).join(", "));
        return ExitCode::FAILURE;
    }
    for (name, run) in SECTIONS
        .iter()
        .filter(|(name, _)| requested.is_empty() || requested.iter().any(|requested_name| requested_name == name))
    {
        let started_at = Instant::now();
        println!("## {name}\n");
        run();
        eprintln!("({name} took {} s)", started_at.elapsed().as_secs());
    }
    ExitCode::SUCCESS
}

fn get_binary_path() -> PathBuf {
    let program = std::env::current_exe().expect("a program can find itself");
    program.ancestors().nth(2).expect("examples are in a directory next to the binary").join("threadbound")
}
