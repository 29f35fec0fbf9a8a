//! Conversion of user messages to agent prompts.

use serde_json::{Value, json};
use threadbound_testkit::platform::Platform;
use threadbound_testkit::telegram::{FaultKind, FaultRule, Post};

use super::{TelegramHarness, assert_session_responds, build_photo, private_chat_id, start_harness};

/// Returns the number of images in each prompt.
fn count_images_per_prompt(harness: &TelegramHarness) -> Vec<usize> {
    let count_images =
        |prompt: &Value| prompt["prompt"].as_array().unwrap().iter().filter(|block| block["type"] == "image").count();
    harness.agent.calls("session/prompt").iter().map(count_images).collect()
}

#[test]
fn an_album_is_one_prompt_though_its_photos_come_in_different_polls() {
    let harness = start_harness();
    harness.platform.send_post(&private_chat_id(), Post { album: Some("1"), ..build_photo("compare these", 1) });
    harness.wait_until("the first photo is delivered to the bot", || harness.platform.is_bot_online() == Some(false));
    for last_byte in [2, 3] {
        harness.platform.send_post(&private_chat_id(), Post { album: Some("1"), ..build_photo("", last_byte) });
    }

    harness.wait_for_bot_text(&private_chat_id(), "compare these");
    assert_session_responds(&harness, &private_chat_id());

    assert_eq!(count_images_per_prompt(&harness), [3, 0]);
}

#[test]
fn a_paste_that_the_client_split_is_one_prompt() {
    let harness = start_harness();
    let paste: String = (0..700).map(|line| format!("line number {line}\n")).chain(["do: say read".into()]).collect();

    harness.send_and_expect(&private_chat_id(), &paste, "read");

    assert_eq!(harness.agent.prompts(), [paste]);
}

#[test]
fn login_page_returned_for_a_photo_is_not_forwarded_and_the_next_turn_works() {
    let harness = start_harness();
    assert_session_responds(&harness, &private_chat_id());
    harness.platform.inject_fault(FaultRule::on("download", FaultKind::HtmlPage(200)));

    harness.run_and_expect(&private_chat_id(), "photo.jpg", || {
        harness.platform.send_post(&private_chat_id(), build_photo("do: say looked", 1));
    });

    assert_session_responds(&harness, &private_chat_id());
    assert_eq!(count_images_per_prompt(&harness).iter().sum::<usize>(), 0);
}

#[test]
fn a_message_in_a_topic_quotes_only_what_it_really_replies_to() {
    let harness = start_harness();
    let topic = harness.spawn_thread("");
    let answer = harness.send_and_expect(&topic, "do: say the sky is green", "the sky is green");

    harness.platform.send_post(&topic, Post { reply_to: answer.id.parse().ok(), ..Post::text("surely not") });

    let prompts =
        harness.wait_until("the reply has run", || Some(harness.agent.prompts()).filter(|prompts| prompts.len() == 2));
    assert_eq!(prompts[0], "do: say the sky is green");
    assert!(prompts[1].contains("the sky is green") && prompts[1].contains("surely not"), "{prompts:?}");
}

#[test]
fn a_rich_message_is_a_prompt() {
    let harness = start_harness();
    let blocks = json!([{ "type": "paragraph", "text": "why" }, { "type": "pre", "text": "ls" }]);

    harness.run_and_expect(&private_chat_id(), "You said: why", || {
        harness.platform.send_rich_message(&private_chat_id(), &blocks)
    });

    assert_eq!(harness.agent.prompts(), ["why\n```\nls\n```"]);
}
