//! Tests real keepers in edge cases that the chat scenarios do not cover.

mod protocol_client;

use protocol_client::{ACK, CREDIT, FRAME, Keeper, REQUEST_CREDIT, STOP};
use threadbound_testkit::wait::wait_until;

const BINARY: &str = env!("CARGO_BIN_EXE_threadbound");

#[test]
fn a_new_gateway_evicts_the_old_one_and_its_repeated_frames_are_dropped() {
    let keeper = Keeper::start("cat");
    let mut old_gateway = keeper.attach(0);
    old_gateway.send(FRAME, 1, "one ");
    old_gateway.send(FRAME, 2, "two ");
    old_gateway.expect_output("one two ");

    let mut new_gateway = keeper.attach(4);
    old_gateway.expect_disconnect();
    new_gateway.send(FRAME, 2, "two ");
    new_gateway.send(FRAME, 1, "one ");
    new_gateway.send(FRAME, 3, "three");
    new_gateway.expect_output("two three");
}

#[test]
fn client_with_a_protocol_error_does_not_affect_the_attached_gateway() {
    let keeper = Keeper::start("cat");
    let mut gateway = keeper.attach(0);
    for kind in [0x7f, STOP] {
        let mut invalid_client = keeper.connect();
        invalid_client.send(kind, 0, "");
        invalid_client.expect_disconnect();
    }
    gateway.send(FRAME, 1, "still here");
    gateway.expect_output("still here");
}

#[test]
fn agent_inherits_no_fork_server_state_and_has_its_keepers_env_marker() {
    let keeper = Keeper::start("echo ${THREADBOUND_KEEPER##*/} $HOME $(ls /dev/fd)");
    keeper.wait_for_exit_record();
    // The fourth descriptor is the one that `ls` opens to read the directory.
    assert_eq!(keeper.read_spool(), "k 0 1 2 3\n");
}

#[test]
fn full_spool_blocks_the_agent_until_output_is_acknowledged() {
    const MIB: u64 = 1 << 20;
    let keeper = Keeper::start("dd if=/dev/zero bs=1048576 count=70");
    wait_until("the spool is full", || keeper.spool_size() >= 64 * MIB);
    // Each handshake forces an iteration of the keeper's event loop, in which it would read more output if it applied
    // no backpressure.
    (0..100).for_each(|_| drop(keeper.connect()));
    assert!(keeper.spool_size() < 65 * MIB);

    let mut gateway = keeper.attach(0);
    gateway.send(ACK, 60 * MIB, "");
    assert_eq!((&keeper.wait_for_exit_record()["length"], keeper.spool_size()), (&(70 * MIB).into(), 10 * MIB));
}

#[test]
fn an_agent_that_reads_nothing_can_still_be_stopped() {
    let keeper = Keeper::start("trap '' TERM; echo deaf; exec tail -f /dev/null");
    let mut gateway = keeper.attach(0);
    gateway.expect_output("deaf\n");
    gateway.send(REQUEST_CREDIT, 0, "");
    gateway.read_message(CREDIT);
    gateway.send(FRAME, 1, &"x".repeat(1 << 20));
    gateway.send(FRAME, 2, "never written");
    gateway.send(STOP, 0, "");
    let exit = &keeper.wait_for_exit_record()["exit"];
    assert_eq!((&exit["cause"], &exit["written"]), (&"stopped".into(), &1.into()));
}
