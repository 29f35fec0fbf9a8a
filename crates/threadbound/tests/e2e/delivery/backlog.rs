//! The message budget of a turn, the priority of control messages, and the storage of outgoing files.

use std::fs;
use std::time::Duration;

use serde_json::json;
use threadbound_testkit::agent::code_block;
use threadbound_testkit::discord::{FaultKind, FaultRule, File, Id, Route, TOKEN};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};

/// Including the session's introduction and the status message.
const MAX_MESSAGES: usize = 15;
/// 450 kB of code.
const LINE_COUNT: usize = 9000;

fn get_files(harness: &DiscordHarness, thread: Id) -> Vec<File> {
    harness
        .discord
        .inspect(|state| state.bot_messages(thread).iter().flat_map(|message| message.files.clone()).collect())
}

/// The text of each message, followed by that of its file.
fn read_with_files(harness: &DiscordHarness, thread: Id) -> String {
    harness.discord.inspect(|state| {
        let messages = state.bot_messages(thread).into_iter();
        let parts = messages.flat_map(|message| {
            let files = message.files.iter().map(|file| String::from_utf8_lossy(&file.bytes));
            [message.content.as_str().into()].into_iter().chain(files)
        });
        parts.collect::<Vec<_>>().join("\n")
    })
}

/// The words that are `prefix` followed by a number.
fn find_numbered_words(text: &str, prefix: &str) -> Vec<usize> {
    text.split_whitespace().filter_map(|word| word.strip_prefix(prefix)?.parse().ok()).collect()
}

#[track_caller]
fn assert_code_delivered(harness: &DiscordHarness, thread: Id, line_counts: &[usize]) {
    let actual = find_numbered_words(&read_with_files(harness, thread), "value_");
    let expected: Vec<usize> = line_counts.iter().flat_map(|&line_count| 1..=line_count).collect();
    assert!(actual == expected, "{} lines arrived, expected {} in order", actual.len(), expected.len());
}

#[track_caller]
fn assert_message_count(harness: &DiscordHarness, thread: Id, max_count: usize) {
    let message_count = harness.bot_message_texts(thread).len();
    assert!(message_count <= max_count, "{message_count} messages, expected at most {max_count}");
}

#[track_caller]
fn wait_until_blobs_deleted(harness: &DiscordHarness) {
    wait_until("no blob is left", || harness.query_column("SELECT blob_id FROM acp_blobs").is_empty());
}

fn format_send_file(path: &str) -> String {
    format!("mcp threadbound send_file {}", json!({ "path": path }))
}

fn generate_bytes(byte_count: usize) -> Vec<u8> {
    let mut bytes = vec![0; byte_count];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}

#[test]
fn an_oversized_answer_continues_in_one_file_however_the_turn_ends() {
    for (last_step, state) in [("", "completed"), ("fail", "failed"), ("crash", "failed"), ("hang", "cancelled")] {
        let (harness, thread) = start_harness_with_session();
        harness.send_message(thread, &format!("do: code {LINE_COUNT}; {last_step}"));
        if state == "cancelled" {
            harness.wait_for_bot_text(thread, "value_0001");
            harness.send_and_expect(thread, "/acp cancel", "Cancelled");
        }
        harness.wait_for_run_states(&[state]);
        harness.wait_until_idle();

        assert_message_count(&harness, thread, MAX_MESSAGES);
        assert_code_delivered(&harness, thread, &[LINE_COUNT]);
        let [file] = get_files(&harness, thread).try_into().unwrap();
        let code = String::from_utf8(file.bytes).unwrap();
        assert!(code_block(LINE_COUNT).ends_with(code.strip_prefix("```rust\n").unwrap()));
        wait_until_blobs_deleted(&harness);
    }
}

#[test]
fn an_oversized_answer_is_previewed_and_survives_a_kill_and_a_close() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, &format!("do: code {LINE_COUNT}; gate middle; code 3000; hang"), "value_9000");
    assert_message_count(&harness, thread, MAX_MESSAGES);

    harness.kill_gateway();
    harness.agent.open_gate("middle");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "value_3000");
    harness.send_and_expect(thread, "/acp close", "is closed");
    harness.wait_until_idle();

    assert_code_delivered(&harness, thread, &[LINE_COUNT, 3000]);
    assert_eq!(get_files(&harness, thread).len(), 1);
}

#[test]
fn oversized_text_after_the_end_of_the_turn_continues_in_a_file() {
    let (harness, thread) = start_harness_with_session();
    harness.send_message(thread, &format!("do: say done; end; gate late; say \\n; code {LINE_COUNT}"));
    harness.wait_for_run_states(&["completed"]);
    harness.agent.open_gate("late");
    harness.wait_for_bot_text(thread, "answer.md");
    harness.wait_until_idle();

    assert_message_count(&harness, thread, MAX_MESSAGES);
    assert_code_delivered(&harness, thread, &[LINE_COUNT]);
}

#[test]
fn an_answer_over_the_file_size_limit_continues_in_a_second_file() {
    let (harness, thread) = start_harness_with_session();
    let text = "%".repeat(100_000);
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
    let path = harness.agent.directory().join("updates.json");
    fs::write(&path, format!("{update}\n").repeat(110)).unwrap();

    harness.send_message(thread, &format!("do: updates {}", path.display()));
    // One wait per megabyte, since a debug build on a busy machine needs more than one timeout for all of them.
    for byte_count in (1..=11).map(|megabytes| megabytes * 1_000_000) {
        let query =
            format!("SELECT 'stored' WHERE (SELECT sum(octet_length(payload_json)) FROM acp_events) >= {byte_count}");
        wait_until("more of the answer is stored", || !harness.query_column(&query).is_empty());
    }
    harness.wait_for_bot_text(thread, "answer-2.md");
    harness.wait_until_idle();

    assert_eq!(get_files(&harness, thread).len(), 2);
    assert_eq!(read_with_files(&harness, thread).matches('%').count(), 110 * 100_000);
}

#[test]
fn a_long_agentic_turn_stays_readable_and_its_conclusion_is_a_message() {
    let (harness, thread) = start_harness_with_session();
    let build_step = |index| {
        let text = format!("p{index} {}\n\n", "word ".repeat(60));
        let chunk = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } });
        format!(
            "{chunk}\n{}\n",
            json!({ "sessionUpdate": "tool_call", "toolCallId": format!("{index}"), "title": "Read" })
        )
    };
    let path = harness.agent.directory().join("updates.json");
    fs::write(&path, (1..=400).map(build_step).collect::<String>()).unwrap();

    harness.send_and_expect(
        thread,
        &format!("do: updates {}; gate live; say All tests pass.; tool Plan", path.display()),
        "p400",
    );
    harness.agent.open_gate("live");
    harness.wait_until_idle();

    assert_message_count(&harness, thread, MAX_MESSAGES);
    assert_eq!(find_numbered_words(&read_with_files(&harness, thread), "p"), Vec::from_iter(1..=400));
    assert_eq!(harness.bot_message_texts(thread).last().unwrap().trim(), "All tests pass.");
}

#[test]
fn paragraphs_between_many_approvals_are_messages_in_sequence() {
    let (harness, thread) = start_harness_with_session();
    let steps: String = (1..=14).map(|index| format!(r"say \sp{index}\s; ask command{index};")).collect();
    harness.send_message(thread, &format!("do: {steps}"));
    for index in 1..=14 {
        harness.wait_for_bot_text(thread, &format!("command{index}\n"));
        harness.send_message(thread, "yes");
    }
    harness.wait_until_idle();

    let expected: Vec<usize> = (1..=14).collect();
    assert_eq!(find_numbered_words(&harness.bot_message_texts(thread).join(" "), "p"), expected);
    assert_eq!(get_files(&harness, thread), []);
}

#[test]
fn an_approval_and_a_command_reply_overtake_a_backlog() {
    let (harness, thread) = start_harness_with_session();
    let rate_limit = FaultRule::on(Route::CreateMessage, FaultKind::RateLimit(Duration::from_millis(100)));
    let fault_rule = harness.discord.inject(rate_limit.containing("value_").repeat_until_released());

    harness.send_and_expect(thread, &format!("do: code {LINE_COUNT}; ask make"), "Approval needed");
    harness.send_and_expect(thread, "/acp status", "**Session**");
    harness.send_and_expect(thread, "/acp cancel", "Cancelled");
    assert_eq!(harness.count_occurrences(thread, "value_"), 0);

    harness.discord.release(fault_rule);
    harness.wait_until_idle();
    assert_code_delivered(&harness, thread, &[LINE_COUNT]);
}

#[test]
fn a_flood_of_automatic_denials_is_bounded_and_complete() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "/acp permissions deny", "deny");
    harness.send_message(thread, &format!("do: {}", "ask;".repeat(60)));
    harness.wait_for_run_states(&["completed"]);
    harness.wait_until_idle();

    assert_message_count(&harness, thread, 2 * MAX_MESSAGES);
    let text = read_with_files(&harness, thread);
    assert_eq!((text.matches("Denied by").count(), text.matches("Outcome: reject.").count()), (60, 60));
}

#[test]
fn rejected_upload_is_reported_and_kept() {
    let (harness, thread) = start_harness_with_session();
    harness.discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::Fail(413)).containing("answer.md"));

    let notice = harness.send_and_expect(thread, &format!("do: code {LINE_COUNT}"), "ACP_DELIVERY_FAILED");
    harness.assert_session_responds(thread);

    assert_contains_all(&notice.content, &["`answer.md`", "threadbound transcript"]);
    assert_contains_all(&harness.run_cli(&["transcript", &harness.get_session_key(thread)]).stdout, &["value_9000"]);
    let parked_blobs = "SELECT blob_id FROM acp_blobs JOIN acp_outbox USING (blob_id) WHERE state = 'parked'";
    assert_eq!(harness.query_column(parked_blobs).len(), 1);
}

#[test]
fn a_sent_file_is_stored_outside_the_outbox_survives_a_kill_and_is_freed_after_delivery() {
    let (harness, thread) = start_harness_with_session();
    let bytes = generate_bytes(3 << 20);
    fs::write(harness.workspace().join("data.bin"), &bytes).unwrap();
    let fault_rule =
        harness.discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::Fail(503)).repeat_until_released());

    harness.send_message(thread, &format!("do: {}", format_send_file("data.bin")));
    harness.wait_for_run_states(&["completed"]);
    assert_eq!(harness.query_column("SELECT part_key FROM acp_outbox WHERE length(content_json) > 4000"), [""; 0]);
    harness.kill_gateway();
    harness.discord.release(fault_rule);
    harness.start_gateway();
    harness.wait_until_idle();

    let [file] = get_files(&harness, thread).try_into().unwrap();
    assert!(file.bytes == bytes);
    wait_until_blobs_deleted(&harness);
}

#[test]
fn a_secret_that_spans_two_chunks_of_a_file_is_found_and_nothing_stays_stored() {
    let (harness, thread) = start_harness_with_session();
    let bytes = [generate_bytes((1 << 20) - TOKEN.len() / 2), TOKEN.into(), generate_bytes(1000)].concat();
    fs::write(harness.workspace().join("core.bin"), bytes).unwrap();

    harness.send_and_expect(thread, &format!("do: {}", format_send_file("core.bin")), "contains a secret");

    assert_eq!(harness.query_column("SELECT blob_id FROM acp_blobs"), [""; 0]);
}

#[test]
fn rows_of_store_format_5_are_sent_once_with_their_inline_file_and_their_backlog_is_merged() {
    let (harness, thread) = start_harness_with_session();
    let (key, store) = (harness.get_session_key(thread), harness.open_store());
    let fault_rule =
        harness.discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::HoldResponse).containing("p0"));
    harness.send_and_expect(thread, r"do: say p0\s", "p0");
    harness.wait_for_run_states(&["completed"]);
    harness.kill_gateway();
    harness.discord.release(fault_rule);
    let messages = (1..=1500).map(|index| (format!("{key}.1/{index}"), json!({ "text": format!("p{index} ") })));
    let file = json!({ "text": "Attached", "file": { "name": "old.txt", "bytes": "b2xk" } });
    let sql = "INSERT INTO acp_outbox (part_key, account_id, conversation_id, session_key, run_id, seq, is_final,
             queued_at, content_json, has_inline_file)
         SELECT ?1, account_id, conversation_id, session_key, run_id, seq, 1, queued_at, ?2, ?2 -> 'file' IS NOT NULL
         FROM acp_outbox WHERE part_key = ?3";
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    for (part_key, content) in messages.chain([(format!("{key}/9/file/0"), file)]) {
        assert_eq!(store.execute(sql, [part_key, content.to_string(), format!("{key}.1/0")]).unwrap(), 1);
    }
    store.execute_batch("COMMIT").unwrap();

    harness.start_gateway();
    harness.wait_until_idle();

    assert_message_count(&harness, thread, MAX_MESSAGES);
    assert_eq!(find_numbered_words(&read_with_files(&harness, thread), "p"), Vec::from_iter(0..=1500));
    assert_eq!(get_files(&harness, thread).pop().map(|file| file.bytes), Some("old".into()));
    wait_until_blobs_deleted(&harness);
}
