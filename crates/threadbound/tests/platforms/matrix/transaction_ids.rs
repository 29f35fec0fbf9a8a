//! A homeserver that, unlike Synapse, loses its transaction ids when it restarts.

use threadbound_testkit::platform::Platform;

use super::scenarios::{assert_session_responds, start_harness};

#[test]
fn an_unconfirmed_post_is_not_duplicated_when_the_gateway_and_the_homeserver_restart() {
    let harness = start_harness(super::start_matrix());
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "first", "You said: first");
    harness.platform.proxy.start_outage_after_next_post();
    harness.send_and_expect(&thread, "!acp help", "!acp spawn");
    harness.wait_until("the response is lost", || !harness.platform.has_pending_fault());
    harness.kill_gateway();
    harness.platform.forget_transaction_ids();
    harness.platform.proxy.end_outage();

    harness.start_gateway();

    assert_session_responds(&harness, &thread);
    let messages = harness.platform.read_bot_messages(&thread);
    assert_eq!(messages.iter().filter(|message| message.text.contains("!acp spawn")).count(), 1);
}
