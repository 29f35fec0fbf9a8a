//! A short run of the crash simulator. `cargo run --release -p threadbound-testkit --bin simulate` is the long one.

use std::collections::BTreeSet;
use std::thread;

use threadbound_testkit::sim::{self, Report};

fn run_seed(seed: u64) -> Report {
    sim::run(seed, false).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn nothing_is_lost_or_duplicated_in_a_hundred_seeds_with_faults() {
    let workers = [0..50, 50..100].map(|seeds| thread::spawn(|| seeds.map(run_seed).collect::<Vec<_>>()));
    let reports: Vec<Report> = workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect();

    let total = |count: fn(&Report) -> usize| reports.iter().map(count).sum::<usize>();
    assert!(total(|report| report.crashes as usize) > 200, "too few crashes were injected");
    assert!(total(|report| report.completed) * 2 > total(|report| report.prompts), "most prompts should be answered");
    assert!(total(|report| report.file_count) > 20, "some answers should overflow into a file");
    let promoted_count = total(|report| report.promoted_count);
    assert!(promoted_count > 20, "only {promoted_count} control messages overtook a backlog");
    for outcome in ["✅ **Allow for this turn**", "✅ **Always for this project**", "🚫 **Deny**"] {
        assert!(
            reports.iter().any(|report| report.transcript.contains(outcome)),
            "no host approval ended in {outcome}"
        );
    }
    let move_count = total(|report| report.transcript.matches("(deleted)").count());
    assert!(move_count > 20, "some control messages should move");
    let platforms: BTreeSet<_> = reports.iter().map(|report| format!("{:?}", report.guarantees)).collect();
    assert_eq!(platforms.len(), 6, "each kind of deduplication should meet each kind of thread");
}

#[test]
fn a_seed_is_deterministic() {
    for seed in 1000..1020 {
        assert_eq!(run_seed(seed), run_seed(seed), "seed {seed}");
    }
}

#[test]
fn a_session_that_expires_as_its_turn_ends_waits_for_trailing_output() {
    let reports = [8333, 8379, 8466, 11007].map(|seed| sim::run_main_scenario(seed).unwrap());

    assert!(reports.iter().any(|report| report.completed > 0));
}

#[test]
fn an_edit_to_a_queued_prompt_is_not_overtaken_by_backfilled_messages() {
    assert!(run_seed(7425).prompts > 0);
}
