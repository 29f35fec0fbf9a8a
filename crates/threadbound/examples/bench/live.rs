//! Five hundred live sessions, each with its keeper and its agent, compared with a single one.

use threadbound_testkit::harness::DiscordHarness;

use crate::measure::{count_rows, measure_duration, measure_echo, open_threads, read_kilobytes, wait_until};
use crate::table::{self, build_row, format_megabytes, format_ms, median};

const ECHO_COUNT: usize = 15;

pub(crate) fn run() {
    let heading = ["Live sessions", "Echo", "`sessions`", "Kill to next answer", "Gateway, MB", "A keeper, MB"];
    let caption = "Milliseconds, as medians. Memory is the gateway's RSS, and a keeper's PSS.";
    table::print_table(caption, &heading, [1, 500].map(measure_sessions));
}

fn measure_sessions(session_count: usize) -> Vec<String> {
    let harness = DiscordHarness::new(crate::get_binary_path());
    harness.configure("acp.maxConcurrentSessions", session_count).start_gateway();
    let threads = open_threads(&harness, session_count);
    // The account's rate limit for this second may be exhausted.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    let echo_time = median((0..ECHO_COUNT).map(|index| measure_echo(&harness, threads[index % session_count])));
    let list_time = median((0..5).map(|_| measure_duration(|| harness.build_command(&["sessions"]).output())));
    let keeper_kilobytes: u64 =
        harness.keepers().iter().filter_map(|keeper| read_kilobytes(keeper.pid, "smaps_rollup", "Pss")).sum();
    let gateway_kilobytes = read_kilobytes(harness.pid().as_raw_pid(), "status", "VmRSS").unwrap_or_default();

    wait_until("the checkpoint is stored", || count_rows(&harness, "acp_account_notes WHERE name = 'checkpoint'") > 0);
    harness.kill_gateway();
    let restart_time = measure_duration(|| {
        harness.spawn_gateway();
        harness.send_and_expect(threads[0], "again", "You said: again")
    });
    assert_eq!(harness.keepers().len(), session_count, "every agent outlives the gateway");
    build_row(
        &session_count.to_string(),
        [
            format_ms(echo_time),
            format_ms(list_time),
            format_ms(restart_time),
            format_megabytes(gateway_kilobytes),
            format_megabytes(keeper_kilobytes / session_count as u64),
        ],
    )
}
