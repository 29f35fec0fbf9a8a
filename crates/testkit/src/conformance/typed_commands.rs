//! Commands as users type them without reading the help: a bare `stop`, and flags after a mention.

use super::steps::{assert_session_responds, list_plain_prompts, spawn_thread_in_turn};
use crate::harness::Harness;
use crate::platform::{MessageDraft, Platform, TestUser};

pub fn a_typed_stop_cancels_the_turn_and_a_sentence_with_stop_is_a_prompt(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "hang");
    harness.send_message(&thread, "stop using tabs");

    harness.send_and_expect(&thread, "Stop!", "You said: stop using tabs");

    assert_session_responds(harness, &thread);
    assert_eq!(harness.count_occurrences(&thread, "Cancelled"), 1);
    assert_eq!(list_plain_prompts(harness), ["stop using tabs", "carry on"]);
}

pub fn spawn_flags_after_a_mention_apply_and_stay_out_of_the_prompt(harness: &Harness<impl Platform>) {
    let channel = harness.platform.get_test_channel();
    let mention = MessageDraft { mentions_bot: true, ..MessageDraft::text("--label flagged fix the bug") };

    let thread = harness.wait_for_thread(&harness.platform.send(TestUser::Owner, &channel, &mention));

    harness.wait_for_bot_text(&thread, "You said: fix the bug");
    harness.send_and_expect(&channel, "!acp sessions", "flagged");
    assert_eq!(harness.agent.prompts(), ["fix the bug"]);
}

pub fn the_first_word_of_a_spawn_is_the_prompt_unless_it_resembles_an_agent(harness: &Harness<impl Platform>) {
    let channel = harness.platform.get_test_channel();
    harness.send_and_expect(&channel, "!acp spawn scripetd fix the bug", "ACP_SESSION_INIT_FAILED");

    let thread = harness.spawn_thread("--label first Fix the bug");

    harness.wait_for_bot_text(&thread, "You said: Fix the bug");
    assert_eq!(harness.agent.prompts(), ["Fix the bug"]);
}
