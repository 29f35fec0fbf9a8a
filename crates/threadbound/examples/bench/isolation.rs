//! One session gets an oversized workload while another is prompted through the API.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use reqwest::Method;
use serde_json::{Value, json};
use threadbound_testkit::harness::DiscordHarness;

use crate::api::ApiClient;
use crate::measure::{QUIET_PERIOD, count_rows, measure_duration, read_kilobytes, wait_until};
use crate::table::{self, build_row, format_median_and_max, format_megabytes, format_ms};

const MEBIBYTE: usize = 1 << 20;
const CHUNK_BYTES: usize = 100 << 10;
const FILES_PER_TURN: usize = 20;

/// Prepares its input, which is not measured, and returns the measured part.
type Workload = for<'a> fn(&'a Fixture, usize) -> Box<dyn FnOnce() + 'a>;

struct Fixture {
    harness: DiscordHarness,
    api: ApiClient,
}

/// Each has an id for the command line, a description with its size in place of `N`, and that size.
const WORKLOADS: [(&str, &str, usize, Workload); 6] = [
    ("approval", "An approval for N rewritten files", 100, rewrite_files),
    ("streams", "N streams that nobody reads, with 0.5 MB of history for each", 40, stall_streams),
    ("tool-input", "An open tool call with an input of N MB, then 300 chunks", 1, hold_tool_call),
    ("files", "N files of 10 MiB through `send_file`", 20, send_files),
    ("delete", "N MB written behind a long reader, then deleted", 20, delete_history),
    ("answer", "An answer of N MB", 3, send_long_answer),
];

pub(crate) fn run() {
    print_measurements(&WORKLOADS);
}

pub(crate) fn run_one(workload_id: &str) -> ExitCode {
    let Some(workload) = WORKLOADS.into_iter().find(|(id, ..)| *id == workload_id) else {
        eprintln!("There is no workload `{workload_id}`. Choose from {}.", WORKLOADS.map(|(id, ..)| id).join(", "));
        return ExitCode::FAILURE;
    };
    print_measurements(&[workload]);
    ExitCode::SUCCESS
}

fn print_measurements(workloads: &[(&str, &str, usize, Workload)]) {
    let rows = workloads.iter().flat_map(|&(_, name, size, workload)| {
        [size, size * 10].map(|size| measure_workload(&name.replace('N', &size.to_string()), size, workload))
    });
    table::print_table(
        "Milliseconds. Acknowledgements and syncs are given as median (worst).",
        &[
            "Workload",
            "Duration",
            "Another session's prompt is acknowledged",
            "A bare write and sync",
            "Gateway's peak RSS, MB",
        ],
        rows,
    );
}

fn measure_workload(name: &str, size: usize, workload: Workload) -> Vec<String> {
    let harness = DiscordHarness::new(crate::get_binary_path());
    let fixture = Fixture { api: ApiClient::configure(&harness), harness };
    fixture.harness.start_gateway();
    let other_session = fixture.spawn_session();
    fixture.run_prompt(&other_session, "hello");
    let (run_workload, is_finished) = (workload(&fixture, size), AtomicBool::new(false));
    let (duration, latencies, sync_latencies) = thread::scope(|scope| {
        let control = scope.spawn(|| measure_syncs(fixture.harness.directory(), &is_finished));
        let prober = scope.spawn(|| {
            let mut latencies = Vec::new();
            while latencies.is_empty() || !is_finished.load(Ordering::Relaxed) {
                // Too frequent for a stall to fall between two probes. A queued prompt is acknowledged like any other.
                thread::sleep(QUIET_PERIOD / 5);
                latencies.push(measure_duration(|| fixture.send_prompt(&other_session, "hello")));
                fixture.api.call(Method::POST, &format!("/v1/sessions/{other_session}/cancel"), &Value::Null);
            }
            latencies
        });
        let duration = measure_duration(run_workload);
        is_finished.store(true, Ordering::Relaxed);
        (duration, prober.join().expect("the other session is answered"), control.join().expect("the file is writable"))
    });
    let peak_kilobytes =
        read_kilobytes(fixture.harness.pid().as_raw_pid(), "status", "VmHWM").expect("the gateway is running");
    let [latencies, sync_latencies] = [latencies, sync_latencies].map(format_median_and_max);
    build_row(name, [format_ms(duration), latencies, sync_latencies, format_megabytes(peak_kilobytes)])
}

/// An acknowledgement needs a sync, so it cannot be quicker than the disk is for another process at that time.
fn measure_syncs(directory: &Path, is_finished: &AtomicBool) -> Vec<Duration> {
    let (file, mut latencies) = (fs::File::create(directory.join("control")).expect("it is writable"), Vec::new());
    while latencies.is_empty() || !is_finished.load(Ordering::Relaxed) {
        thread::sleep(QUIET_PERIOD / 5);
        let write_page =
            || file.write_all_at(&[0; 4096], 0).and_then(|()| file.sync_data()).expect("the disk has space");
        latencies.push(measure_duration(write_page));
    }
    latencies
}

impl Fixture {
    fn spawn_session(&self) -> String {
        let request_result = self.api.call(Method::POST, "/v1/sessions", &json!({}));
        request_result["session"].as_str().expect("the receipt names the session").to_owned()
    }

    /// Returns the run's id.
    fn send_prompt(&self, session: &str, text: &str) -> String {
        let request_result =
            self.api.call(Method::POST, &format!("/v1/sessions/{session}/prompt"), &json!({ "text": text }));
        request_result["run"].as_str().expect("the receipt names the run").to_owned()
    }

    fn run_prompt(&self, session: &str, text: &str) {
        self.wait_for_run(&format!("run_id = '{}'", self.send_prompt(session, text)));
    }

    fn wait_for_run(&self, condition: &str) {
        let completed_runs = format!("acp_runs WHERE {condition} AND state = 'completed'");
        wait_until("the run is completed", || count_rows(&self.harness, &completed_runs) == 1);
    }

    fn wait_for_empty_outbox(&self) {
        wait_until("the outbox is empty", || count_rows(&self.harness, "acp_outbox WHERE state = 'pending'") == 0);
        assert_eq!(count_rows(&self.harness, "acp_outbox WHERE state = 'parked'"), 0);
    }

    /// Returns the file's path.
    fn write_input(&self, contents: &str) -> String {
        let path = self.harness.directory().join("input.json");
        fs::write(&path, contents).expect("the directory is writable");
        path.display().to_string()
    }

    /// Returns a prompt that makes the agent answer with `byte_count` bytes.
    fn prepare_answer(&self, byte_count: usize) -> String {
        let text = generate_text("answer", CHUNK_BYTES);
        let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
        format!("do: updates {}", self.write_input(&format!("{update}\n").repeat(byte_count / CHUNK_BYTES)))
    }

    fn get_store_bytes(&self) -> u64 {
        let get_size =
            |suffix| fs::metadata(format!("{}{suffix}", self.harness.store_file().display())).map(|file| file.len());
        ["", "-wal"].into_iter().flat_map(get_size).sum()
    }
}

fn generate_text(word: &str, byte_count: usize) -> String {
    let lines = (0..).flat_map(|index| format!("Line {index} of the {word} is here.\n").into_bytes());
    lines.take(byte_count).map(char::from).collect()
}

fn rewrite_files(fixture: &Fixture, file_count: usize) -> Box<dyn FnOnce() + '_> {
    let (old_text, new_text) = (generate_text("old file", 7000), generate_text("new file", 7000));
    let build_diff =
        |index| json!({ "type": "diff", "path": format!("/src/{index}.rs"), "oldText": old_text, "newText": new_text });
    let call =
        json!({ "title": "Rewrite", "kind": "edit", "content": (0..file_count).map(build_diff).collect::<Value>() });
    let (path, thread) = (fixture.write_input(&call.to_string()), fixture.harness.spawn_thread(""));
    Box::new(move || {
        fixture.harness.send_message(thread, &format!("do: ask-call {path}"));
        fixture.harness.approve(thread);
        fixture.harness.wait_for_bot_text(thread, "Outcome: allow.");
    })
}

fn stall_streams(fixture: &Fixture, client_count: usize) -> Box<dyn FnOnce() + '_> {
    let session = fixture.spawn_session();
    fixture.run_prompt(&session, &fixture.prepare_answer(client_count * MEBIBYTE / 2));
    Box::new(move || {
        let open_stream = |_| fixture.api.send_without_reading(&format!("/v1/sessions/{session}/stream"));
        let _streams: Vec<TcpStream> = (0..client_count).map(open_stream).collect();
        thread::sleep(Duration::from_secs(5));
    })
}

fn hold_tool_call(fixture: &Fixture, megabyte_count: usize) -> Box<dyn FnOnce() + '_> {
    let input = json!({ "content": generate_text("input", megabyte_count * MEBIBYTE) });
    let update = json!({ "sessionUpdate": "tool_call", "toolCallId": "open", "title": "Write", "status": "pending", "rawInput": input });
    let (path, session) = (fixture.write_input(&update.to_string()), fixture.spawn_session());
    Box::new(move || fixture.run_prompt(&session, &format!("do: updates {path}; stream 300 10")))
}

fn send_files(fixture: &Fixture, file_count: usize) -> Box<dyn FnOnce() + '_> {
    let contents: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(10 * MEBIBYTE - 8).collect();
    // Each file differs, so that none can share storage with another.
    for index in 0..file_count {
        let mut file =
            fs::File::create(fixture.harness.workspace().join(format!("{index}.bin"))).expect("it is writable");
        file.write_all(&index.to_le_bytes()).and_then(|()| file.write_all(&contents)).expect("the disk has space");
        file.sync_all().expect("the disk has space");
    }
    let threads: Vec<_> = (0..file_count / FILES_PER_TURN).map(|_| fixture.harness.spawn_thread("")).collect();
    Box::new(move || {
        let send_prompt = |(thread_index, &thread)| {
            let indexes = thread_index * FILES_PER_TURN..(thread_index + 1) * FILES_PER_TURN;
            let steps: String =
                indexes.map(|index| format!(r#"mcp threadbound send_file {{"path":"{index}.bin"}};"#)).collect();
            fixture.harness.send_message(thread, &format!("do: {steps}"))
        };
        for message in threads.iter().enumerate().map(send_prompt).collect::<Vec<_>>() {
            fixture.wait_for_run(&format!("requester_message_id = '{message}'"));
        }
        fixture.wait_for_empty_outbox();
        assert_eq!(
            threads.iter().map(|&thread| fixture.harness.count_occurrences(thread, "📎")).sum::<usize>(),
            file_count
        );
    })
}

fn delete_history(fixture: &Fixture, megabyte_count: usize) -> Box<dyn FnOnce() + '_> {
    let (session, prompt) = (fixture.spawn_session(), fixture.prepare_answer(megabyte_count * MEBIBYTE));
    Box::new(move || {
        let reader = rusqlite::Connection::open(fixture.harness.store_file()).expect("the store opens");
        reader
            .execute_batch("BEGIN")
            .and_then(|()| reader.query_row("SELECT 1 FROM acp_events", [], |_| Ok(())))
            .expect("it is readable");
        fixture.run_prompt(&session, &prompt);
        drop(reader);
        fixture.api.call(Method::POST, &format!("/v1/sessions/{session}/delete"), &Value::Null);
        wait_until("the store has shrunk", || fixture.get_store_bytes() < 10 * MEBIBYTE as u64);
    })
}

fn send_long_answer(fixture: &Fixture, megabyte_count: usize) -> Box<dyn FnOnce() + '_> {
    let (thread, prompt) = (fixture.harness.spawn_thread(""), fixture.prepare_answer(megabyte_count * MEBIBYTE));
    Box::new(move || {
        fixture.wait_for_run(&format!("requester_message_id = '{}'", fixture.harness.send_message(thread, &prompt)));
        fixture.wait_for_empty_outbox();
    })
}
