//! Throughput per second. Prompts are sent through the API, since platform rate limits are far lower.

use std::thread;

use reqwest::Method;
use serde_json::{Value, json};
use threadbound_gateway::store::{Engine, Sqlite};
use threadbound_testkit::harness::{DiscordHarness, Fleet};
use threadbound_testkit::postgres::Server;

use crate::api::ApiClient;
use crate::measure::{measure_duration, wait_until};
use crate::table::{self, build_row};

/// A session waits 200 ms between turns, so this many allow up to 1,500 turns per second.
const SESSIONS: usize = 300;
const TURNS_PER_SESSION: usize = 8;
const CLIENT_COUNT: usize = 30;
const FLOODING_SESSIONS: usize = 30;
const EVENTS_PER_SESSION: usize = 2000;

pub(super) fn run() {
    let heading = ["Store", "Turns a second", "Events a second"];
    let caption = format!(
        "{SESSIONS} sessions have {TURNS_PER_SESSION} short turns each. Then {FLOODING_SESSIONS} report {EVENTS_PER_SESSION} tool calls each, at full speed."
    );
    table::print_table(
        &caption,
        &heading,
        [
            measure_standalone(),
            measure_fleet::<1>("PostgreSQL, one node"),
            measure_fleet::<3>("PostgreSQL, three nodes"),
        ],
    );
}

fn measure_standalone() -> Vec<String> {
    let harness = DiscordHarness::new(crate::get_binary_path());
    let api = configure_harness(&harness);
    harness.start_gateway();
    build_row("SQLite", measure_throughput(&api, &mut Sqlite::open_unmigrated(&harness.store_file())))
}

/// Every prompt goes to the first node.
fn measure_fleet<const N: usize>(name: &str) -> Vec<String> {
    let fleet = Fleet::<N>::new(crate::get_binary_path(), &Server::start());
    let apis = fleet.nodes.each_ref().map(|node| configure_harness(node));
    fleet.start();
    build_row(name, measure_throughput(&apis[0], &mut fleet.database.open()))
}

fn configure_harness(harness: &DiscordHarness) -> ApiClient {
    harness.configure("acp.maxConcurrentSessions", SESSIONS).configure("acp.runtime.maxInflightRuns", SESSIONS);
    ApiClient::configure(harness)
}

fn measure_throughput(api: &ApiClient, store: &mut dyn Engine) -> [String; 2] {
    let post = |path: &str, body: Value| api.call(Method::POST, &format!("/v1/sessions{path}"), &body);
    let mut count = |rows: &str| -> usize {
        let row_count =
            store.query(&format!("SELECT count(*) FROM {rows}"), &[]).and_then(|mut result_rows| result_rows[0].take());
        row_count.expect("the store can be read")
    };
    let spawn = |_| post("", json!({}))["session"].as_str().expect("it names the session").to_owned();
    let sessions: Vec<String> = (0..SESSIONS).map(spawn).collect();
    wait_until("every agent is ready", || count("acp_sessions WHERE state = 'idle'") == SESSIONS);

    // Returns the turns and events per second.
    let mut run_prompts = |sessions: &[String], turns: usize, text: &str| {
        let count_stored =
            |count: &mut dyn FnMut(&str) -> usize| [count("acp_runs WHERE state = 'completed'"), count("acp_events")];
        let before = count_stored(&mut count);
        let elapsed = measure_duration(|| {
            thread::scope(|scope| {
                for batch in sessions.chunks(sessions.len().div_ceil(CLIENT_COUNT)) {
                    let prompts = batch.iter().cycle().take(batch.len() * turns);
                    scope.spawn(|| {
                        prompts.for_each(|key| drop(post(&format!("/{key}/prompt"), json!({ "text": text }))))
                    });
                }
            });
            wait_until("every turn is over", || count("acp_runs WHERE ended_at IS NULL") == 0);
        });
        let after = count_stored(&mut count);
        assert_eq!(after[0] - before[0], sessions.len() * turns, "every turn is completed");
        [0, 1].map(|index| format!("{:.0}", (after[index] - before[index]) as f64 / elapsed.as_secs_f64()))
    };
    let [turns, _] = run_prompts(&sessions, TURNS_PER_SESSION, "hello");
    let [_, events] = run_prompts(&sessions[..FLOODING_SESSIONS], 1, &format!("do: flood-tools {EVENTS_PER_SESSION}"));
    [turns, events]
}
