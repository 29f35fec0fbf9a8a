//! An unwritable store reports an error, and loses no work.

use std::fs;

use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness_with_session};

/// Asserts that no work is lost when `break_store` runs mid-turn. `break_store` returns a closure that repairs the
/// store.
fn assert_survives_store_failure<Repair: FnOnce()>(
    harness: &DiscordHarness,
    thread: Id,
    break_store: impl FnOnce() -> Repair,
) {
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    let repair = break_store();
    harness.agent.open_gate("middle");
    harness.send_and_expect(thread, "meanwhile", "ACP_STORE_UNAVAILABLE");
    assert_eq!((harness.agent.prompts().len(), harness.count_occurrences(thread, "one two")), (1, 0));
    repair();
    harness.assert_session_responds(thread);
    assert_eq!(harness.agent.prompts()[1..], ["meanwhile", "carry on"]);
    assert_eq!(["one two", "meanwhile", "⚠️"].map(|text| harness.count_occurrences(thread, text)), [1; 3]);
}

#[test]
fn locked_store_defers_work_until_it_is_unlocked() {
    let (harness, thread) = start_harness_with_session();
    assert_survives_store_failure(&harness, thread, || {
        let lock = harness.open_store();
        lock.execute_batch("BEGIN IMMEDIATE").unwrap();
        move || drop(lock)
    });
}

#[test]
#[cfg(target_os = "linux")]
fn full_disk_defers_work_until_space_is_available() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let mut harness = crate::fixtures::harness::create_harness();
    // Ignore SIGXFSZ: the file size limit sends it, but a full disk only fails the write.
    harness.set_shell_prelude("trap '' XFSZ");
    let (thread, original_limit) = (harness.start_with_session(), getrlimit(Resource::Fsize));
    let set_file_size_limit = |current| {
        prlimit(Some(harness.pid()), Resource::Fsize, Rlimit { current, ..original_limit }).map(drop).unwrap()
    };
    assert_survives_store_failure(&harness, thread, || {
        set_file_size_limit(Some(0));
        || set_file_size_limit(original_limit.current)
    });
}

#[test]
fn corrupt_store_is_reported_and_not_modified() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    harness.terminate_gateway();
    harness.open_store().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let original_bytes = fs::read(harness.store_file()).unwrap();
    for intact_length in [0, 4096] {
        let mut corrupt_bytes = original_bytes.clone();
        corrupt_bytes[intact_length..].fill(b'?');
        fs::write(harness.store_file(), &corrupt_bytes).unwrap();
        let output = harness.run_cli(&["serve"]);
        assert!(!output.status.success());
        assert_contains_all(&output.stderr, &["ACP_STORE_UNAVAILABLE"]);
        assert!(fs::read(harness.store_file()).unwrap() == corrupt_bytes);
    }
    fs::write(harness.store_file(), original_bytes).unwrap();
    harness.agent.open_gate("middle");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "one two");
}
