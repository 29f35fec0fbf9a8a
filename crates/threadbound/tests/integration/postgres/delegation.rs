//! A race and a review of a session on a node that does not hold the chat account.

use threadbound_testkit::harness::Fleet;
use threadbound_testkit::postgres::Server;

use crate::BINARY;
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::create_repository;

#[test]
fn contenders_and_reviewers_run_on_the_node_of_their_session() {
    let fleet = Fleet::<2>::new(BINARY, &Server::shared());
    let [a, b] = &fleet.nodes;
    create_repository(&b.workspace());
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b");

    fleet.send_message(thread, "/acp race scripted,scripted do: write app.txt raced; think");
    fleet.wait_for_button(thread, "Keep scripted #1");
    fleet.click(thread, "Keep scripted #1");
    fleet.wait_for_bot_text(thread, "Kept the result of");
    let findings =
        fleet.send_and_expect(thread, "/acp review scripted do: shell cat app.txt; say Wrong.; think", "Wrong.");

    assert!(findings.content.contains("raced"), "{}", findings.content);
    assert_eq!((fleet.get_home_node(thread).name.as_str(), a.agents().len()), ("b", 0));
    fleet.assert_invariants();
}
