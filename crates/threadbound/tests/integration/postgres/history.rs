//! Switching, rewinding and forking a session that runs on another node than the Discord account.

use std::fs;

use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::harness::Fleet;
use threadbound_testkit::postgres::Server;

use crate::BINARY;
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::{create_repository, get_worktree};

#[test]
fn a_session_on_another_node_is_switched_rewound_and_forked() {
    let fleet = Fleet::<2>::new(BINARY, &Server::shared());
    let [_, b] = &fleet.nodes;
    let other = b.add_agent("other");
    create_repository(&b.workspace());
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b --worktree");
    for word in ["apple", "pear"] {
        fleet.send_and_expect(thread, &format!("do: write app.txt {word}"), "📝");
    }

    fleet.send_and_expect(thread, "/acp agent other", "has taken over");
    fleet.send_and_expect(thread, "/acp rewind 1", "to the end of turn 1");
    fleet.send_and_expect(thread, "/acp fork 2 do: shell echo Found $(cat app.txt)", "Forked into");

    let fork_thread = fleet.discord.wait_until(|state| state.threads_in(GENERAL).get(1).map(|thread| thread.id));
    fleet.wait_for_bot_text(fork_thread, "Found pear");
    assert!(other.prompts()[0].contains("write app.txt pear"), "{:?}", other.prompts());
    assert_eq!(fs::read_to_string(get_worktree(&fleet, thread).0.join("app.txt")).unwrap(), "apple\n");
    fleet.assert_invariants();
}
