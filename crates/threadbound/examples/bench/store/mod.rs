//! The same workload on a store of one session, and on one of 10,000 suspended sessions with five million events.

mod calls;
mod reports;
mod seed;

use std::time::Duration;

use threadbound_testkit::discord::{GENERAL, Id, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::api::ApiClient;
use crate::measure::{count_rows, measure_duration, measure_echo, run_checked, wait_until};
use crate::table::{self, build_row, format_ms, median};

/// `BENCH_SESSIONS` overrides it.
const SESSIONS: usize = 10_000;
const TURNS: usize = 10;
/// With the turn's own events, this makes 500 a session.
const TOOL_CALLS: usize = 46;
const ROUNDS: usize = 5;

#[derive(Default)]
struct Measurements(Vec<(String, Vec<Duration>)>);

impl Measurements {
    fn add(&mut self, name: &str, time: Duration) {
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, times)) => times.push(time),
            None => self.0.push((name.to_owned(), vec![time])),
        }
    }
}

pub(crate) fn run() {
    let session_count = std::env::var("BENCH_SESSIONS").map_or(SESSIONS, |count| count.parse().expect("it is a count"));
    let [(small, small_requests, _), (large, large_requests, events)] = [1, session_count].map(measure_store);
    let compare = |((name, small), (_, large)): ((String, Vec<_>), (String, Vec<_>))| {
        build_row(&name, [small, large].map(|times| format_ms(median(times))))
    };
    let requests =
        build_row("Requests to Discord to catch up", [small_requests, large_requests].map(|calls| calls.to_string()));
    table::print_table(
        &format!(
            "Milliseconds, as medians of {ROUNDS}. The large store has {session_count} sessions and {events} events."
        ),
        &["", "Small", "Large"],
        [requests].into_iter().chain(small.0.into_iter().zip(large.0).map(compare)),
    );
}

/// Also returns the number of backfill requests and the number of events.
fn measure_store(session_count: usize) -> (Measurements, usize, usize) {
    let (harness, mut measurements) = (DiscordHarness::new(crate::get_binary_path()), Measurements::default());
    let api = ApiClient::configure(&harness);
    harness.configure("channels.discord.admins", [OWNER]);
    let thread = populate_store(&harness, session_count);
    let events = count_rows(&harness, "acp_events");

    let count_calls = || harness.discord.inspect(|state| state.calls().len());
    let before = count_calls();
    harness.send_message(thread, "missed");
    harness.discord.archive_thread(thread);
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "You said: missed");
    std::thread::sleep(Duration::from_secs(2));
    let backfill_requests = count_calls() - before;
    measurements.add("Indexing the whole history, once", measure_duration(|| reports::wait_for_index(&api)));
    harness.send_and_expect(thread, reports::RARE_WORD, reports::RARE_WORD);

    for _ in 0..ROUNDS {
        measurements.add("An echo in a thread", measure_echo(&harness, thread));
        measurements.add("`/acp sessions`", measure_duration(|| harness.send_and_expect(thread, "/acp sessions", "")));
        reports::measure_reports(&harness, &api, &mut measurements);
        api.measure_calls(&mut measurements);
        calls::measure_commands(&harness, &mut measurements);
        measurements.add("`stop`", measure_duration(|| run_checked(&mut harness.build_command(&["stop"]))));
        harness.wait_for_shutdown();
        let start = || {
            harness.spawn_gateway();
            harness.send_and_expect(thread, "/acp status", "")
        };
        measurements.add("Start to first reply", measure_duration(start));
        measure_echo(&harness, thread);
    }
    let backup = harness.directory().join("backup");
    let backup = backup.to_str().expect("the path is text");
    measurements
        .add("`backup`, once", measure_duration(|| run_checked(&mut harness.build_command(&["backup", backup]))));
    (measurements, backfill_requests, events)
}

/// Leaves no gateway running, and no connection to resume. Returns the thread of the session `old`.
fn populate_store(harness: &DiscordHarness, session_count: usize) -> Id {
    harness.discord.update_settings(|settings| settings.backdate = Duration::from_secs(3600));
    harness.start_gateway();
    let thread = harness.spawn_thread("--label old");
    for turn in 0..TURNS {
        harness.send_and_expect(thread, &format!("do: flood-tools {TOOL_CALLS}; say Done {turn}"), "Done");
    }
    wait_until("all is delivered", || count_rows(harness, "acp_outbox WHERE state = 'pending'") == 0);
    harness.run_cli(&["stop"]);
    harness.wait_for_shutdown();
    harness.discord.invalidate_sessions();
    seed::clone_session(harness, thread, session_count - 1).expect("the store can be written");

    harness.discord.update_settings(|settings| settings.backdate = Duration::ZERO);
    harness.start_gateway();
    let a_minute_ago = harness.send_and_expect(GENERAL, "/acp help", "").id.0 - (60_000 << 22);
    let recent = format!("acp_account_notes WHERE name = 'checkpoint' AND value ->> 'horizon' > '{a_minute_ago}'");
    wait_until("the stored watermark has advanced", || count_rows(harness, &recent) == 1);
    harness.run_cli(&["stop"]);
    harness.wait_for_shutdown();
    harness.discord.invalidate_sessions();
    thread
}
