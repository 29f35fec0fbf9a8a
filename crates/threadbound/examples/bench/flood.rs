//! An agent writes as fast as it can, while another thread runs turns.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use threadbound_testkit::harness::DiscordHarness;

use crate::measure::{count_rows, measure_duration, measure_echo, open_threads, read_kilobytes, wait_until};
use crate::table::{self, build_row, format_median_and_max, format_megabytes, format_ms};

pub(crate) fn run() {
    let floods = [
        ("1 MB in one-character chunks", "flood-text 1000000"),
        ("10 MB in one-character chunks", "flood-text 10000000"),
        ("50,000 tool calls", "flood-tools 50000"),
        ("500,000 tool calls", "flood-tools 500000"),
    ];
    table::print_table(
        "Milliseconds. The neighbour's echoes are given as median (worst).",
        &["Flood", "Until all is stored", "Gateway's peak RSS, MB", "A neighbour's echo"],
        floods.map(|(name, step)| measure_flood(name, step)),
    );
}

fn measure_flood(name: &str, step: &str) -> Vec<String> {
    let harness = DiscordHarness::start(crate::get_binary_path());
    let (threads, is_finished) = (open_threads(&harness, 2), AtomicBool::new(false));
    // As on Discord, the thread accepts one message per second, and the rest waits in the outbox.
    harness.discord.update_settings(|settings| settings.rate_limits = true);
    let (elapsed, echoes) = thread::scope(|scope| {
        let prober = scope.spawn(|| {
            let mut echoes = vec![measure_echo(&harness, threads[1])];
            while !is_finished.load(Ordering::Relaxed) {
                thread::sleep(std::time::Duration::from_secs(1));
                echoes.push(measure_echo(&harness, threads[1]));
            }
            echoes
        });
        let message = harness.send_message(threads[0], &format!("do: {step}"));
        let run = format!("acp_runs WHERE requester_message_id = '{message}' AND state = 'completed'");
        let elapsed = measure_duration(|| wait_until("the turn is over", || count_rows(&harness, &run) == 1));
        is_finished.store(true, Ordering::Relaxed);
        (elapsed, prober.join().expect("the neighbour is answered"))
    });
    let peak_kilobytes = read_kilobytes(harness.pid().as_raw_pid(), "status", "VmHWM").unwrap_or_default();
    build_row(name, [format_ms(elapsed), format_megabytes(peak_kilobytes), format_median_and_max(echoes)])
}
