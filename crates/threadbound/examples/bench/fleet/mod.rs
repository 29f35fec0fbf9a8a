//! Gateways on PostgreSQL, compared with one on SQLite. The database runs on this machine, and syncs every commit.

mod failover;
mod throughput;

use threadbound_testkit::harness::{DiscordHarness, Fleet};
use threadbound_testkit::postgres::Server;

use crate::measure::measure_echo;
use crate::table::{self, build_row, format_median_and_max};

const ECHO_COUNT: usize = 25;

pub(crate) fn run() {
    measure_echoes();
    throughput::run();
    failover::run();
}

fn measure_echoes() {
    let (standalone, fleet) =
        (DiscordHarness::new(crate::get_binary_path()), Fleet::<3>::new(crate::get_binary_path(), &Server::start()));
    standalone.discord.update_settings(|settings| settings.rate_limits = false);
    standalone.start_gateway();
    fleet.start();
    let scenarios = [
        ("SQLite", &standalone, ""),
        ("PostgreSQL, on the node that holds Discord", &*fleet, "--node a"),
        ("PostgreSQL, through another node", &*fleet, "--node b"),
    ];
    let mut scenarios =
        scenarios.map(|(name, harness, flags)| (name, harness, harness.spawn_thread(flags), Vec::new()));
    // Interleaved, so that all scenarios run under the same machine load. The first round waits for the agents.
    for _ in 0..=ECHO_COUNT {
        scenarios.iter_mut().for_each(|(_, harness, thread, times)| times.push(measure_echo(harness, *thread)));
    }
    table::print_table(
        &format!("Milliseconds from a message to its answer, as median (worst) of {ECHO_COUNT}."),
        &["Session", "Echo"],
        scenarios.map(|(name, _, _, times)| build_row(name, [format_median_and_max(times.into_iter().skip(1))])),
    );
}
