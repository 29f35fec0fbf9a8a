//! Groups without topics, their upgrade to supergroups, and private chats.

use threadbound_testkit::platform::Platform;
use threadbound_testkit::telegram::{GROUP, OWNER};

use super::{TelegramHarness, assert_session_responds, create_harness, get_calls, private_chat_id, start_harness};

/// Starts a gateway that allows only one basic group, with a session whose agent has stored the word `plum`.
fn start_with_bound_group() -> (TelegramHarness, String) {
    let (harness, group) = (create_harness(), GROUP.to_string());
    harness.configure("channels.telegram.allowChannels", [GROUP]).start_gateway();
    harness.send_and_expect(&group, "@threadbound_bot do: remember plum; say noted", "noted");
    (harness, group)
}

#[test]
fn a_group_without_topics_is_one_thread() {
    let (harness, group) = start_with_bound_group();

    harness.send_message(&group, "/acp@another_bot close");
    harness.send_and_expect(&group, "do: recall", "I remember: plum.");

    assert_eq!((harness.agent.prompts().len(), get_calls(&harness, "createForumTopic").len()), (2, 0));
}

#[test]
fn an_upgraded_group_keeps_its_session_and_its_access_though_its_message_numbers_repeat() {
    let (harness, _) = start_with_bound_group();
    let supergroup = harness.platform.upgrade_group(GROUP, false).to_string();
    harness.send_and_expect(&supergroup, "do: recall", "I remember: plum.");

    harness.kill_and_restart();

    assert_session_responds(&harness, &supergroup);
    assert_eq!(harness.agent.calls("session/new").len(), 1);
}

#[test]
fn answer_interrupted_by_an_upgrade_is_completed_in_the_supergroup() {
    let (harness, group) = start_with_bound_group();
    harness.send_and_expect(&group, r"do: say begun\s; gate middle; say ended", "begun");

    let supergroup = harness.platform.upgrade_group(GROUP, false).to_string();
    harness.agent.open_gate("middle");

    harness.wait_for_bot_text(&supergroup, "begun ended");
    assert_session_responds(&harness, &supergroup);
    assert_eq!(
        (harness.count_occurrences(&supergroup, "ended"), harness.count_occurrences(&supergroup, "ACP_")),
        (1, 0)
    );
}

#[test]
fn upgrade_with_an_expired_update_is_detected_on_the_next_send() {
    let (harness, group) = start_with_bound_group();
    harness.send_message(&group, "do: gate away; say back");
    harness.agent.wait_for_gate("away");
    harness.kill_gateway();

    let supergroup = harness.platform.upgrade_group(GROUP, false).to_string();
    harness.platform.update(|state| state.updates.clear());
    harness.agent.open_gate("away");
    harness.start_gateway();

    harness.wait_for_bot_text(&supergroup, "back");
    harness.send_and_expect(&supergroup, "do: recall", "I remember: plum.");
}

#[test]
fn a_group_that_got_topics_may_be_allowed_under_its_new_id() {
    let harness = create_harness();
    let forum = harness.platform.upgrade_group(GROUP, true);
    harness.configure("channels.telegram.allowChannels", [forum]).start_gateway();

    let request: i64 = harness.send_message(&forum.to_string(), "/acp spawn").parse().unwrap();

    let topic = format!("{forum}:{}", request + 1);
    harness.wait_for_bot_text(&topic, "scripted");
    assert_session_responds(&harness, &topic);
}

#[test]
fn each_topic_of_a_private_chat_has_a_session_of_its_own() {
    let harness = start_harness();
    let [first, second] = ["one", "two"].map(|name| harness.platform.create_topic(OWNER, name));

    harness.send_and_expect(&first, "do: remember plum; say noted", "noted");

    harness.send_and_expect(&second, "do: recall", "I remember: nothing.");
    assert_eq!(harness.platform.read_bot_messages(&private_chat_id()), []);
}

#[test]
fn code_reaches_the_agent_with_its_fences() {
    let harness = start_harness();
    let prompt = "🦀 why does `main` fail?\n```rust\nfn main() {\n    @threadbound_bot\n}\n```\nthanks";

    harness.send_and_expect(&private_chat_id(), prompt, "You said");

    assert_eq!(harness.agent.prompts(), [prompt]);
}
