//! The lifecycle of forum topics.

use threadbound_testkit::platform::Platform;
use threadbound_testkit::telegram::{FORUM, FaultKind, FaultRule};

use super::{TelegramHarness, assert_session_responds, get_calls, start_harness};

fn count_topics(harness: &TelegramHarness) -> usize {
    harness.platform.inspect(|state| state.chats[&FORUM].topics.len())
}

/// Returns a topic whose turn has output `begun`, and outputs `ended` once the gate `middle` opens.
fn start_gated_turn(harness: &TelegramHarness) -> String {
    let topic = harness.spawn_thread("");
    harness.send_and_expect(&topic, r"do: say begun\s; gate middle; say ended", "begun");
    topic
}

#[test]
fn topic_creation_with_a_lost_response_is_not_repeated() {
    let harness = start_harness();
    let earlier = harness.spawn_thread("--label same");
    harness.send_and_expect(&earlier, "!acp close", "is closed");
    harness.platform.inject_fault(FaultRule::on("createForumTopic", FaultKind::DropResponse));

    let topic = harness.spawn_thread("--label same");

    assert_session_responds(&harness, &topic);
    assert_eq!((count_topics(&harness), get_calls(&harness, "createForumTopic").len()), (2, 2));
}

#[test]
fn a_kill_during_topic_creation_leaves_one_topic() {
    let harness = start_harness();
    harness.platform.inject_fault(FaultRule::on("createForumTopic", FaultKind::WithholdResponse));
    let request = harness.send_message(&harness.platform.get_test_channel(), "/acp spawn");
    harness.wait_until("the topic exists", || count_topics(&harness) == 1);

    harness.kill_and_restart();

    assert_session_responds(&harness, &harness.wait_for_thread(&request));
    assert_eq!(count_topics(&harness), 1);
}

#[test]
fn topic_creation_with_a_lost_request_is_retried() {
    let harness = start_harness();
    harness.platform.inject_fault(FaultRule::on("createForumTopic", FaultKind::DropRequest));

    harness.spawn_thread("");

    assert_eq!((count_topics(&harness), get_calls(&harness, "createForumTopic").len()), (1, 2));
}

#[test]
fn spawn_without_the_manage_topics_permission_is_rejected_and_leaves_no_session() {
    let harness = start_harness();
    harness.platform.update(|state| state.chat_mut(FORUM).bot_is_admin = false);
    let general = harness.platform.get_test_channel();

    harness.send_and_expect(&general, "/acp@threadbound_bot spawn", "Make it an admin with Manage Topics");

    harness.send_and_expect(&general, "/acp_sessions@threadbound_bot", "No open sessions");
}

#[test]
fn a_spawn_in_a_user_created_topic_binds_that_topic() {
    let harness = start_harness();
    let topic = harness.platform.create_topic(FORUM, "mine");

    harness.send_and_expect(&topic, "/acp_spawn", "scripted");

    assert_session_responds(&harness, &topic);
    assert_eq!(count_topics(&harness), 1);
}

#[test]
fn a_topic_closed_mid_turn_gets_its_answer() {
    let harness = start_harness();
    let topic = start_gated_turn(&harness);

    harness.platform.set_topic_closed(&topic, true);
    harness.agent.open_gate("middle");

    harness.wait_for_bot_text(&topic, "begun ended");
    assert_eq!(harness.count_occurrences(&topic, "begun"), 1);
}

#[test]
fn session_is_suspended_when_its_topic_closes_and_resumes_when_it_reopens() {
    let harness = start_harness();
    let topic = harness.spawn_thread("");
    harness.send_and_expect(&topic, "do: remember plum; say noted", "noted");
    harness.wait_until("the session is idle", || harness.run_cli(&["sessions"]).stdout.contains("idle"));

    harness.platform.set_topic_closed(&topic, true);
    harness.wait_until("the session sleeps", || harness.keepers().is_empty());
    harness.platform.set_topic_closed(&topic, false);

    harness.send_and_expect(&topic, "do: recall", "I remember: plum.");
}

#[test]
fn a_topic_deleted_mid_turn_closes_its_session_and_nothing_reaches_the_group() {
    let harness = start_harness();
    let topic = start_gated_turn(&harness);

    harness.platform.delete_topic(&topic);
    harness.agent.open_gate("middle");

    harness.wait_until("the session has ended", || harness.keepers().is_empty());
    let general = harness.platform.get_test_channel();
    harness.send_and_expect(&general, "/acp sessions", "No open sessions");
    assert_eq!(harness.platform.read_bot_messages(&general).len(), 1);
}

#[test]
fn when_topics_are_turned_off_no_answer_is_posted_in_the_group() {
    let harness = start_harness();
    let topic = harness.spawn_thread("");
    harness.send_message(&topic, "do: gate middle; say secret");
    harness.agent.wait_for_gate("middle");

    harness.platform.update(|state| state.chat_mut(FORUM).is_forum = false);
    harness.agent.open_gate("middle");

    harness.wait_until("the session has ended", || harness.keepers().is_empty());
    assert_eq!(harness.bot_text(&harness.platform.get_test_channel()), "");
}
