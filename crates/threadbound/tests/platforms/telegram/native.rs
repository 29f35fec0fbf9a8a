//! Topics in private chats, silent messages and rich messages, each with its fallback.

use threadbound_testkit::platform::{Platform, TestUser};
use threadbound_testkit::telegram::{FaultKind, FaultRule, OWNER};

use super::{TelegramHarness, assert_session_responds, create_harness, get_calls, private_chat_id, start_harness};

fn start_with_private_topics() -> TelegramHarness {
    let harness = create_harness();
    harness.platform.update(|state| state.has_private_topics = true);
    harness.configure("channels.telegram.allowChannels", [private_chat_id()]).start_gateway();
    harness
}

/// Sends `prompt` outside any topic, and returns the new topic once it has the answer.
#[track_caller]
fn start_private_topic(harness: &TelegramHarness, prompt: &str) -> String {
    let message: i64 = harness.send_message(&private_chat_id(), prompt).parse().unwrap();
    let topic = harness.wait_until("a topic is created", || {
        harness.platform.inspect(|state| state.chats[&OWNER].topics.range(message..).next().map(|(id, _)| *id))
    });
    let topic = format!("{OWNER}:{topic}");
    harness.wait_for_bot_text(&topic, &format!("You said: {prompt}"));
    topic
}

#[test]
fn an_allowed_private_chat_gets_a_topic_per_session_until_topics_are_turned_off() {
    let harness = start_with_private_topics();

    let topics = ["first task", "second task"].map(|prompt| start_private_topic(&harness, prompt));
    assert_eq!(topics.each_ref().map(|topic| harness.platform.get_title(topic)), ["first task", "second task"]);
    assert_session_responds(&harness, &topics[0]);
    assert_session_responds(&harness, &harness.platform.create_topic(OWNER, "created by the user"));
    assert_eq!(harness.platform.read_bot_messages(&private_chat_id()), []);

    harness.platform.update(|state| state.has_private_topics = false);
    assert_session_responds(&harness, &private_chat_id());
    assert_eq!(get_calls(&harness, "createForumTopic").len(), 2);
}

#[test]
fn a_message_in_a_topic_whose_creation_was_interrupted_reaches_that_topics_session() {
    let harness = start_with_private_topics();
    harness.platform.inject_fault(FaultRule::on("createForumTopic", FaultKind::WithholdResponse));
    harness.send_message(&private_chat_id(), "first task");
    let topic = harness.wait_until("the topic exists", || {
        harness.platform.inspect(|state| state.chats[&OWNER].topics.keys().next().map(|id| format!("{OWNER}:{id}")))
    });

    harness.kill_gateway();
    harness.send_message(&topic, "second task");
    harness.start_gateway();

    harness.wait_for_bot_text(&topic, "You said: first task");
    harness.wait_for_bot_text(&topic, "You said: second task");
    assert_eq!(harness.query_column("SELECT session_key FROM acp_sessions").len(), 1);
}

#[test]
fn after_a_rejected_private_topic_the_chat_itself_is_bound() {
    let harness = start_with_private_topics();
    let rejection = FaultKind::Fail(400, "Bad Request: BOT_FORUM_CREATE_FORBIDDEN".into());
    harness.platform.inject_fault(FaultRule::on("createForumTopic", rejection));

    harness.send_and_expect(&private_chat_id(), "first task", "Send the message again");

    assert_session_responds(&harness, &private_chat_id());
}

#[test]
fn only_approvals_and_failures_ring_and_a_table_is_rich_unless_that_is_rejected() {
    let (harness, chat) = (start_harness(), private_chat_id());
    let list_ringing_texts = || -> Vec<String> {
        let calls = get_calls(&harness, "sendMessage").into_iter();
        let ringing = calls.filter(|call| call.params["disable_notification"] != true);
        ringing.map(|call| call.params["text"].as_str().unwrap().to_owned()).collect()
    };
    let script = r"do: say |Name|Time|\n|-|-:|\n|@stranger|12|\nEnd";

    let message = harness.send_and_expect(&chat, script, "End");
    assert_eq!((message.text.as_str(), message.pings.len()), ("Name\tTime\n@stranger\t12\nEnd", 0));
    harness.platform.update(|state| state.has_rich_messages = false);
    let message = harness.send_and_expect(&chat, script, "End");
    assert!(message.text.contains("@stranger |   12") && message.pings.is_empty(), "{message:?}");
    assert_eq!(list_ringing_texts(), [""; 0]);

    harness.send_and_expect(&chat, "do: ask-silent make; fail broken", "Approval needed");
    harness.click_button(TestUser::Owner, &chat, "Allow");
    harness.wait_for_bot_text(&chat, "broken");
    assert_eq!(list_ringing_texts().last().unwrap(), "🔔 There is a new result…");
    assert_eq!(harness.platform.list_violations(), [""; 0]);
}
