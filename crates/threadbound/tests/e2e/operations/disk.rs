//! Disk failures while a gateway is running.

use threadbound_gateway::core::view::Severity;

use crate::fixtures::harness::{HarnessExt, create_harness, start_harness_with_session};
use crate::operations::operator::{OperatorExt, corrupt_database};

#[test]
#[cfg(target_os = "linux")]
fn full_disk_rejects_requests_with_an_error_and_acknowledges_none() {
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
    use threadbound_testkit::wait::wait_until;

    let mut harness = create_harness();
    // Ignore SIGXFSZ: the file size limit sends it, but a full disk only fails the write.
    harness.set_shell_prelude("trap '' XFSZ");
    let (thread, original_limit) = (harness.start_with_session(), getrlimit(Resource::Fsize));
    let set_file_size_limit = |current| {
        prlimit(Some(harness.pid()), Resource::Fsize, Rlimit { current, ..original_limit }).map(drop).unwrap()
    };
    let key = harness.get_session_key(thread);
    let prompt_args = ["prompt", &key, "by the API", "--idempotency-key", "once"];
    harness.assert_session_responds(thread);

    set_file_size_limit(Some(0));
    harness.assert_cli_fails(&prompt_args, &["ACP_STORE_UNAVAILABLE"]);
    harness.assert_cli_fails(&["spawn"], &["ACP_STORE_UNAVAILABLE"]);
    harness.send_and_expect(thread, "in the thread", "ACP_STORE_UNAVAILABLE");
    harness.run_doctor(&[]).assert_diagnostic(Severity::Error, "store", &["disk"]);
    assert_eq!((harness.agent.prompts().len(), harness.keepers().len()), (1, 1));

    // The message was not acknowledged to the platform, so the next gateway receives it.
    harness.kill_and_restart();
    harness.wait_for_bot_text(thread, "You said: in the thread");
    set_file_size_limit(Some(0));
    harness.assert_cli_fails(&prompt_args, &["ACP_STORE_UNAVAILABLE"]);
    set_file_size_limit(original_limit.current);
    wait_until("the prompt is accepted", || harness.run_cli(&prompt_args).status.success());
    assert_eq!(harness.agent.prompts(), ["carry on", "in the thread", "by the API"]);
    harness.run_doctor(&[]).assert_diagnostic(Severity::Ok, "store", &["1 open session"]);
}

#[test]
fn the_doctor_finds_a_disk_that_is_nearly_full() {
    let mut harness = create_harness();
    harness.set_shell_prelude("trap '' XFSZ; ulimit -f 100");
    harness.run_doctor(&[]).assert_diagnostic(Severity::Error, "disk", &["Free disk space"]);
}

#[test]
fn store_corrupted_at_runtime_runs_no_prompt_until_restored() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: remember plum; say noted", "noted");
    harness.wait_until_idle();
    let backup = harness.create_backup();
    let lock = harness.open_store();
    lock.execute_batch("PRAGMA wal_checkpoint(TRUNCATE); BEGIN IMMEDIATE").unwrap();
    corrupt_database(harness.store_file());
    drop(lock);

    harness.send_and_expect(thread, "meanwhile", "corrupt");
    harness.run_doctor(&[]).assert_diagnostic(Severity::Error, "store", &["corrupt"]);
    harness.terminate_gateway();
    harness.assert_cli_succeeds(&["restore", &backup]);
    harness.start_gateway();
    harness.send_and_expect(thread, "do: recall", "I remember: plum.");
    assert_eq!(harness.agent.prompts().len(), 2);
}
