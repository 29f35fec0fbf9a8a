//! A file that one node stores is sent by the node that has the account.

use std::fs;

use threadbound_testkit::harness::Fleet;
use threadbound_testkit::postgres::Server;
use threadbound_testkit::wait::wait_until;

use crate::BINARY;
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::wait_for_file;

#[test]
fn a_sent_file_and_an_oversized_answer_arrive_through_another_node() {
    let fleet = Fleet::<2>::new(BINARY, &Server::shared());
    let bytes: Vec<u8> = (0..=u8::MAX).cycle().take(1_000_000).collect();
    fs::write(fleet.nodes[1].workspace().join("data.bin"), &bytes).unwrap();
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b");

    fleet.send_message(thread, r#"do: mcp threadbound send_file {"path":"data.bin"}; code 9000"#);

    assert!(wait_for_file(&fleet, thread, "data.bin") == bytes);
    assert!(wait_for_file(&fleet, thread, "answer.md").ends_with(b"compute(9000, \"*not bold*\");\n```\n"));
    wait_until("no blob is left", || fleet.query_column("SELECT blob_id FROM acp_blobs").is_empty());
}
