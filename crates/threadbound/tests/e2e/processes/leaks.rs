//! Resource leaks over many suspend and resume cycles.

use std::fs;
use std::path::Path;

use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::start_harness;

fn count_entries(directory: &Path) -> usize {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries
        .map(
            |entry| {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) { 1 + count_entries(&entry.path()) } else { 1 }
            },
        )
        .sum()
}

#[test]
fn fifty_suspend_cycles_leak_no_processes_descriptors_or_files() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let run_cycle = |round: usize| {
        harness.send_and_expect(thread, &format!("round {round}"), &format!("You said: round {round}"));
        let store = rusqlite::Connection::open(harness.store_file()).unwrap();
        let busy_query =
            "SELECT 1 FROM acp_runs WHERE state = 'running' UNION SELECT 1 FROM acp_outbox WHERE state = 'pending'";
        wait_until("the turn is over", || {
            store.prepare(busy_query).and_then(|mut statement| statement.exists([])) == Ok(false)
        });
        harness.discord.archive_thread(thread);
        wait_until("only the gateway is left", || harness.processes().len() == 1);
    };
    let proc_directory = Path::new("/proc").join(harness.pid().to_string());
    let read_child_pids = || {
        let threads = fs::read_dir(proc_directory.join("task")).unwrap().flatten();
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect::<String>()
    };
    // Only root can list the gateway's descriptors. Since Linux 6.2 the size of the `fd` directory is their count. On
    // older kernels the size of the descriptor table approximates it.
    let read_fd_table_size = || {
        let status = fs::read_to_string(proc_directory.join("status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix("FDSize:")?.trim().parse().ok()).unwrap()
    };
    let count_descriptors = || {
        let counts = [
            count_entries(&proc_directory.join("fd")),
            fs::metadata(proc_directory.join("fd")).unwrap().len() as usize,
        ];
        counts.into_iter().find(|count| *count > 0).unwrap_or_else(read_fd_table_size)
    };
    let count_files = || count_entries(&harness.directory().join("state"));
    (0..3).for_each(run_cycle);
    let baseline = (count_descriptors(), count_files());
    (3..50).for_each(run_cycle);
    // The pools of HTTP and store connections may each have grown by a few.
    wait_until("descriptors, files and child processes are released", || {
        count_descriptors() < baseline.0 + 8 && count_files() <= baseline.1 && read_child_pids().is_empty()
    });
    assert_eq!(harness.agent.prompts().len(), 50);
}
