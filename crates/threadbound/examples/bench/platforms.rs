//! One short turn at a time on each platform, compared with the minimum cost of three synced commits on this disk.

use std::thread;
use std::time::{Duration, SystemTime};

use threadbound_testkit::discord::Discord;
use threadbound_testkit::harness::Harness;
use threadbound_testkit::matrix::Matrix;
use threadbound_testkit::platform::Platform;
use threadbound_testkit::slack::Slack;
use threadbound_testkit::telegram::Telegram;

use crate::measure::{QUIET_PERIOD, duration_between, list_gateway_pids, measure_duration, read_cpu_time, wait_until};
use crate::table::{self, build_row, format_ms, median};

const TURNS: u32 = 7;
/// Telegram allows a group one message in three seconds.
const TURN_INTERVAL: Duration = Duration::from_millis(3200);
/// The prompt, the answer, and the platform's acknowledgement of it.
const COMMITS_PER_TURN: usize = 3;

pub(crate) fn run() {
    let platforms: [fn() -> Vec<String>; 4] = [
        || measure_platform(Discord::start()),
        || measure_platform(Slack::start()),
        || measure_platform(Telegram::start()),
        || measure_platform(Matrix::start()),
    ];
    // Staggered, so that none is measured while another is working.
    let handles = platforms.map(|measure| (thread::spawn(measure), thread::sleep(TURN_INTERVAL / 4)).0);
    table::print_table(
        &format!("Milliseconds, as medians of {TURNS} turns. CPU is the mean for the gateway and its keeper."),
        &["Platform", "Message to agent", "Answer to thread", "CPU a turn"],
        handles.map(|handle| handle.join().expect("the turns are answered")),
    );
    let (time, cpu) = measure_bare_commits();
    println!(
        "{COMMITS_PER_TURN} synced commits of one row to a bare SQLite file take {} ms here, and {:.2} ms of CPU.\n",
        format_ms(time),
        cpu * 1000.0
    );
}

fn measure_platform<P: Platform>(platform: P) -> Vec<String> {
    let harness = Harness::new(crate::get_binary_path(), platform);
    harness.start_gateway();
    let conversation = harness.spawn_thread("");
    thread::sleep(TURN_INTERVAL);
    let (pids, mut times) = (list_gateway_pids(&harness), Vec::new());
    let before = read_cpu_time(&pids);
    for turn_index in 0..TURNS {
        let (sent_at, answer) = (SystemTime::now(), format!("Answer {turn_index}"));
        harness.send_message(&conversation, &format!("do: stamp; say {answer}"));
        wait_until("it is answered", || harness.bot_text(&conversation).contains(&answer));
        let (shown_at, prompted_at) =
            (SystemTime::now(), *harness.agent.timestamps().last().expect("the script recorded a timestamp"));
        times.push([duration_between(sent_at, prompted_at), duration_between(prompted_at, shown_at)]);
        thread::sleep(TURN_INTERVAL);
    }
    let [to_agent, to_thread] =
        [0, 1].map(|interval_index| format_ms(median(times.iter().map(|turn| turn[interval_index]))));
    build_row(harness.platform.name(), [to_agent, to_thread, format_ms((read_cpu_time(&pids) - before) / TURNS)])
}

/// The median time, and the mean CPU in seconds.
fn measure_bare_commits() -> (Duration, f64) {
    const ROUNDS: u32 = 20;
    let (directory, own_pids) =
        (tempfile::tempdir().expect("a temporary directory can be created"), [std::process::id().cast_signed()]);
    let store = rusqlite::Connection::open(directory.path().join("bare.db")).expect("the directory is writable");
    let run = |sql| store.execute_batch(sql).expect("the store is writable");
    run("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (value)");
    let before = read_cpu_time(&own_pids);
    let round = |_| {
        thread::sleep(QUIET_PERIOD);
        measure_duration(|| (0..COMMITS_PER_TURN).for_each(|_| run("INSERT INTO rows VALUES (1)")))
    };
    (median((0..ROUNDS).map(round)), ((read_cpu_time(&own_pids) - before) / ROUNDS).as_secs_f64())
}
