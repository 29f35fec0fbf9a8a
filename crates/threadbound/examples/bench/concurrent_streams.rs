//! A hundred threads stream at once, under Discord's rate limits. Their turns end at different times.

use std::time::{Duration, Instant, UNIX_EPOCH};

use threadbound_testkit::agent::tokens;
use threadbound_testkit::discord::{Call, Id, SimState};
use threadbound_testkit::harness::DiscordHarness;

use crate::measure::{count_rows, open_threads, wait_until};
use crate::table::{self, build_row, format_median_and_max, format_ms};

const THREADS: usize = 100;
const TOKEN_MS: usize = 100;
/// Each further thread's answer is one token longer.
const MIN_TOKENS: usize = 120;

pub(crate) fn run() {
    let harness = DiscordHarness::new(crate::get_binary_path());
    harness.configure("acp.maxConcurrentSessions", THREADS).start_gateway();
    let threads = open_threads(&harness, THREADS);
    std::thread::sleep(Duration::from_secs(2));
    harness.discord.update_settings(|settings| settings.rate_limits = true);
    let (started_at, start_unix_time) = (Instant::now(), UNIX_EPOCH.elapsed().unwrap_or_default());
    for (index, thread) in threads.iter().enumerate() {
        harness.send_message(*thread, &format!("do: stream {} {TOKEN_MS}", MIN_TOKENS + index));
    }
    wait_until("all is delivered", || {
        count_rows(&harness, "acp_runs WHERE state = 'completed'") == THREADS
            && count_rows(&harness, "acp_outbox WHERE state = 'pending'") == 0
    });

    let store = rusqlite::Connection::open(harness.store_file()).expect("there is a store");
    let get_run_end = |thread: Id| {
        let sql = "SELECT ended_at FROM acp_runs JOIN acp_bindings USING (session_key) WHERE thread_id = ?1";
        let ended_at_ms: i64 = store.query_row(sql, [thread.to_string()], |row| row.get(0)).expect("each has a run");
        started_at + Duration::from_millis(ended_at_ms.cast_unsigned()).saturating_sub(start_unix_time)
    };
    harness.discord.inspect(|state| {
        let update_times: Vec<_> =
            threads.iter().enumerate().map(|(index, thread)| list_update_times(state, *thread, index)).collect();
        let calls: Vec<&Call> = state.calls().iter().filter(|call| call.received_at > started_at).collect();
        let seconds = calls.last().map_or(1.0, |last| (last.received_at - started_at).as_secs_f64());
        let update_gaps = update_times.iter().flat_map(|times| times.windows(2).map(|pair| pair[1] - pair[0]));
        let completion_delays =
            update_times.iter().zip(&threads).map(|(times, thread)| times[times.len() - 1] - get_run_end(*thread));
        let min_update_count = update_times.iter().map(Vec::len).min().unwrap_or_default();
        let rows = [
            build_row("429s", [calls.iter().filter(|call| call.status == Some(429)).count().to_string()]),
            build_row("Requests a second", [format!("{:.0}", calls.len() as f64 / seconds)]),
            build_row(
                "Message to first text",
                [format_median_and_max(update_times.iter().map(|times| times[0] - started_at))],
            ),
            build_row("Between two updates of an answer", [format_median_and_max(update_gaps)]),
            build_row("Turn end to complete text", [format_median_and_max(completion_delays)]),
            build_row("Fewest updates of any answer", [min_update_count.to_string()]),
        ];
        let min_duration = format_ms(Duration::from_millis((MIN_TOKENS * TOKEN_MS) as u64));
        let caption = format!("{THREADS} answers of {min_duration} ms or more. Milliseconds, as median (worst).");
        table::print_table(&caption, &["", ""], rows);
    });
}

/// Returns the times at which the answer was posted and edited, up to the call that completed it.
fn list_update_times(state: &SimState, thread: Id, index: usize) -> Vec<Instant> {
    let full_text = tokens(MIN_TOKENS + index);
    let text = |call: &Call| call.body["content"].as_str().unwrap_or_default().to_owned();
    let is_update =
        |call: &&Call| call.channel() == Some(thread) && call.status == Some(200) && text(call).starts_with("t0001");
    let calls: Vec<_> = state.calls().iter().filter(is_update).collect();
    let last = calls
        .iter()
        .position(|call| text(call).trim() == full_text.trim())
        .expect("an update contains the full answer");
    calls[..=last].iter().map(|call| call.received_at).collect()
}
