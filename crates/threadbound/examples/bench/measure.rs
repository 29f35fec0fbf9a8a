//! Measures time, CPU and memory, with a wait that is precise enough for timing.

use std::process::Command;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use threadbound_testkit::discord::{GENERAL, Id};
use threadbound_testkit::harness::{DiscordHarness, Harness};
use threadbound_testkit::platform::Platform;
use threadbound_testkit::wait::WaitResult;

/// Longer than the gateway's quiet period after a turn, so that the next prompt finds its session idle.
pub(crate) const QUIET_PERIOD: Duration = Duration::from_millis(250);
const WAIT_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) fn measure_duration<T>(work: impl FnOnce() -> T) -> Duration {
    let started_at = Instant::now();
    work();
    started_at.elapsed()
}

pub(crate) fn duration_between(start: SystemTime, end: SystemTime) -> Duration {
    end.duration_since(start).unwrap_or_default()
}

/// Polls less often as time passes, so that it overshoots by at most about 2%.
pub(crate) fn wait_until<F: WaitResult>(description: &str, mut condition: impl FnMut() -> F) -> F::Value {
    let started_at = Instant::now();
    loop {
        if let Some(value) = condition().into_option() {
            return value;
        }
        assert!(started_at.elapsed() < WAIT_TIMEOUT, "timed out waiting until {description}");
        thread::sleep((started_at.elapsed() / 50).max(Duration::from_micros(100)));
    }
}

/// Measures the time from a message to its complete answer.
pub(crate) fn measure_echo(harness: &DiscordHarness, thread: Id) -> Duration {
    thread::sleep(QUIET_PERIOD);
    measure_duration(|| {
        let sent_id = harness.send_message(thread, "hello");
        harness
            .discord
            .wait_until(|state| state.channel(thread).is_some_and(|channel| channel.last_message > Some(sent_id)));
    })
}

/// The gateway, its keepers and their fork server.
pub(crate) fn list_gateway_pids<P: Platform>(harness: &Harness<P>) -> Vec<i32> {
    [harness.keepers(), harness.fork_servers()]
        .concat()
        .iter()
        .map(|process| process.pid)
        .chain([harness.pid().as_raw_pid()])
        .collect()
}

pub(crate) fn read_cpu_time(pids: &[i32]) -> Duration {
    let threads = pids.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task"))).flatten().flatten();
    let parse_nanoseconds = |stat: String| stat.split(' ').next()?.parse::<u64>().ok();
    Duration::from_nanos(
        threads.filter_map(|entry| parse_nanoseconds(fs::read_to_string(entry.path().join("schedstat")).ok()?)).sum(),
    )
}

/// A field of a file such as `status`. The gateway hides `smaps_rollup` from all but root.
pub(crate) fn read_kilobytes(pid: i32, file: &str, field: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().nth(1)?.parse().ok())
}

pub(crate) fn count_rows<P: Platform>(harness: &Harness<P>, rows: &str) -> usize {
    let store = rusqlite::Connection::open(harness.store_file()).expect("there is a store");
    let row_count = store.query_row(&format!("SELECT count(*) FROM {rows}"), [], |row| row.get::<_, u32>(0));
    row_count.expect("the store can be read") as usize
}

/// Opens threads all at once, and returns them when each has its agent and its first message.
pub(crate) fn open_threads(harness: &DiscordHarness, session_count: usize) -> Vec<Id> {
    let threads = (0..session_count).map(|_| harness.send_message(GENERAL, "/acp spawn")).collect();
    wait_until("all are ready", || {
        count_rows(harness, "acp_sessions WHERE state = 'idle'") == session_count
            && count_rows(harness, "acp_conversations WHERE last_sent_id IS NOT NULL") >= session_count
    });
    threads
}

/// Asserts that `command` succeeds, and returns its stdout.
pub(crate) fn run_checked(command: &mut Command) -> String {
    let output = command.output().expect("the program starts");
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
