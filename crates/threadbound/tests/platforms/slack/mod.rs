//! Slack-specific tests beyond the conformance suite, with the real binary against the Slack simulator.

mod backfill;
mod backfill_scan;
mod deleted_threads;
mod input;
mod lookup_failures;
mod native;
mod private_replies;
mod sending;
mod setup;
mod socket_mode;

use threadbound_testkit::harness::Harness;
use threadbound_testkit::slack::Slack;

fn create_harness() -> Harness<Slack> {
    Harness::new(env!("CARGO_BIN_EXE_threadbound"), Slack::start())
}

fn start_harness() -> Harness<Slack> {
    let harness = create_harness();
    harness.start_gateway();
    harness
}

/// Returns the number of the agent's prompts that contain `text`.
fn count_prompts_containing(harness: &Harness<Slack>, text: &str) -> usize {
    harness.agent.prompts().iter().filter(|prompt| prompt.contains(text)).count()
}
