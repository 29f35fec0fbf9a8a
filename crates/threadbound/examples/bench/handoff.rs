//! Builds the hand-off of a session with 3,000 turns, from a store on disk.

use std::time::Instant;

use threadbound_gateway::core::command::Mode;
use threadbound_gateway::core::effects::Write;
use threadbound_gateway::core::event::{
    Event, EventRecord, LogPosition, Outcome, PlanStep, Progress, Tool, ToolDetails,
};
use threadbound_gateway::core::history::HANDOFF_BYTES;
use threadbound_gateway::core::id::{RunId, Seq, SessionKey};
use threadbound_gateway::core::session::SessionSpec;
use threadbound_gateway::core::time::Timestamp;
use threadbound_gateway::core::workspace::changes::{Changes, Snapshot};
use threadbound_gateway::read_handoff;
use threadbound_gateway::store::tables::sessions;
use threadbound_gateway::store::{Sqlite, Store, apply_writes};

use crate::table::{self, build_row, format_median_and_max};

const TURN_COUNT: u64 = 3_000;
const ROUND_COUNT: usize = 20;

pub(crate) fn run() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can be built");
    let rows = [0, 5, 25].map(|tool_count| runtime.block_on(measure_handoff(tool_count)));
    let caption =
        format!("A hand-off from {TURN_COUNT} turns, {ROUND_COUNT} times. Its budget is {HANDOFF_BYTES} bytes.");
    table::print_table(&caption, &["Tool calls per turn", "Events", "Median (max) ms", "Bytes"], rows);
}

async fn measure_handoff(tool_count: usize) -> Vec<String> {
    let directory = tempfile::tempdir().expect("a temporary directory can be created");
    let store_file = directory.path().join("store.db");
    std::fs::write(&store_file, "").expect("the directory is writable");
    let sqlite = Sqlite::open(&store_file).expect("a store can be created");
    let store = Store::start_on_thread(Box::new(sqlite)).expect("a thread can be started");
    let position = populate_store(&store, tool_count).await;
    let (mut times, mut handoff) = (Vec::new(), String::new());
    for _ in 0..ROUND_COUNT {
        let started_at = Instant::now();
        handoff = read_handoff(&store, position.clone(), true).await.expect("the store can be read");
        times.push(started_at.elapsed());
    }
    let has_both_ends =
        ["Request 1:".to_owned(), format!("Request {TURN_COUNT}:")].iter().all(|text| handoff.contains(text));
    assert!(has_both_ends && handoff.len() <= HANDOFF_BYTES, "{handoff}");
    let cells = [position.seq.0.to_string(), format_median_and_max(times), handoff.len().to_string()];
    build_row(&tool_count.to_string(), cells)
}

/// Returns the end of the session's log.
async fn populate_store(store: &Store, tool_count: usize) -> LogPosition {
    let (key, now) = (SessionKey::from("session"), Timestamp::default());
    let events =
        (1..=TURN_COUNT).flat_map(|turn| build_turn(turn, tool_count).into_iter().map(move |event| (turn, event)));
    let build_write = |((turn, event), seq)| {
        let event = EventRecord { seq: Seq(seq), run: Some(RunId::new(&key, turn)), at: now, event };
        Write::Event { session: key.clone(), event }
    };
    let writes: Vec<_> = events.zip(1..).map(build_write).collect();
    let position = LogPosition::at_seq(&key, Seq(writes.len() as i64));
    let (agent, backend, cwd, owner) = ("agent".into(), "native".into(), "/".into(), "local".into());
    let spec = SessionSpec { agent, backend, mode: Mode::Persistent, cwd, label: None, owner, account: None };
    let write =
        store.write(move |tx| sessions::create(tx, &key, &spec, now).and_then(|()| apply_writes(tx, &writes, now)));
    write.await.expect("the store can be written");
    position
}

fn build_turn(turn: u64, tool_count: usize) -> Vec<Event> {
    let build_tool = |(index, status): (usize, _)| {
        let details = ToolDetails { output: Some("a line of output\n".repeat(30)), ..ToolDetails::default() };
        Event::Tool { tool: Tool { id: index.to_string(), title: format!("Run step {index}"), status, details } }
    };
    let updates = (0..tool_count).flat_map(|index| [(index, Progress::InProgress), (index, Progress::Completed)]);
    let (before, after, paths) =
        (Snapshot("a".into()), Snapshot("b".into()), vec![format!("src/file-{}.rs", turn % 50)]);
    let request =
        Event::RunQueued { text: format!("Request {turn}: fix the next failing test."), requester: "user".into() };
    let ending = [
        Event::Plan { steps: vec![PlanStep { text: format!("Step {turn}"), status: Progress::InProgress }] },
        Event::Text { text: "The test passes now. ".repeat(15) },
        Event::RunEnded { outcome: Outcome::Completed, incomplete: false },
        Event::FilesChanged { changes: Changes { before, after, files: 1, added: 3, removed: 1, paths } },
    ];
    [request, Event::RunStarted].into_iter().chain(updates.map(build_tool)).chain(ending).collect()
}
