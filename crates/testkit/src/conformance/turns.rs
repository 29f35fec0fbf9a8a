//! Prompts and their answers.

use std::fs;

use super::steps::{assert_session_responds, read_tokens, spawn_thread_in_turn};
use crate::agent::{code_block, table, tokens};
use crate::harness::Harness;
use crate::platform::{ConversationId, MessageDraft, Platform, TestUser};

/// Syntax that is special on at least one platform. No item contains whitespace.
const CONTROL_SYNTAX: &[&str] = &[
    "@everyone",
    "@here",
    "@room",
    "@channel",
    "<!channel>",
    "<!here>",
    "<!subteam^S012345>",
    "<@U012345>",
    "@someone",
    "@someone:example.org",
    "<b>bold</b>",
    "<script>alert(1)</script>",
    "AT&T",
    "1<2>0",
];

pub fn a_mention_opens_a_thread_for_the_conversation(harness: &Harness<impl Platform>) {
    let channel = harness.platform.get_test_channel();
    harness.send_message(&channel, "not meant for the bot");
    let mention = MessageDraft { mentions_bot: true, ..MessageDraft::text("first question") };

    let thread = harness.wait_for_thread(&harness.platform.send(TestUser::Owner, &channel, &mention));
    harness.wait_for_bot_text(&thread, "You said: first question");
    assert_session_responds(harness, &thread);

    assert_eq!(harness.agent.prompts(), ["first question", "carry on"]);
    assert_eq!(
        (harness.count_occurrences(&thread, "You said"), harness.count_occurrences(&channel, "You said")),
        (2, 0)
    );
}

pub fn a_direct_chat_needs_no_mention_and_no_thread(harness: &Harness<impl Platform>) {
    let direct = harness.platform.open_direct_chat(TestUser::Owner);
    harness.send_and_expect(&direct, "do: remember plum; say noted", "noted");
    harness.send_and_expect(&direct, "do: recall", "I remember: plum.");
}

pub fn two_threads_are_isolated(harness: &Harness<impl Platform>) {
    let first = spawn_thread_in_turn(harness, "gate middle; say apples");
    let second = harness.spawn_thread("");

    harness.send_and_expect(&second, "do: say pears", "pears");
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(&first, "apples");

    assert_eq!((harness.count_occurrences(&first, "pears"), harness.count_occurrences(&second, "apples")), (0, 0));
}

pub fn an_answer_is_streamed_by_editing_one_message(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_in_turn(harness, "gate middle; say ended");
    let preview = harness.wait_for_bot_text(&thread, "begun");

    harness.agent.open_gate("middle");

    assert_eq!(harness.wait_for_bot_text(&thread, "begun ended").id, preview.id);
}

pub fn a_long_answer_arrives_complete_and_in_order(harness: &Harness<impl Platform>) {
    let thread = spawn_thread_with_answer(harness, &tokens(2100));
    assert_eq!(read_tokens(harness, &thread), tokens(2100));
}

pub fn long_code_and_tables_keep_every_line_and_cell(harness: &Harness<impl Platform>) {
    let text = harness.bot_text(&spawn_thread_with_answer(harness, &format!("{}\n{}", code_block(100), table(60))));
    // The intro message contains the session's random key, which may match a cell.
    let text = &text[text.find("let value_0001").expect("the answer begins with its code")..];

    let lines = (1..=100).map(|line| format!("let value_{line:04} = compute({line:04}, \"*not bold*\");"));
    for expected in lines.chain((1..=60).flat_map(|row| [format!("a{row:03}"), format!("b{row:03}")])) {
        assert_eq!(text.matches(&expected).count(), 1, "{expected} in {text}");
    }
}

pub fn wide_characters_survive_splitting(harness: &Harness<impl Platform>) {
    let (family, escaped) = ("👩‍👩‍👧", "語&");
    let thread = spawn_thread_with_answer(harness, &format!("{}{}", family.repeat(600), escaped.repeat(1500)));
    assert_eq!(
        (
            harness.count_occurrences(&thread, family),
            harness.count_occurrences(&thread, "語"),
            harness.count_occurrences(&thread, "&")
        ),
        (600, 1500, 1500)
    );
}

pub fn control_syntax_stays_text_and_pings_nobody(harness: &Harness<impl Platform>) {
    let mut words = harness.platform.list_mention_syntax();
    words.extend(CONTROL_SYNTAX.iter().map(|word| (*word).to_owned()));
    let line = words.join(" ");
    let unbalanced = "**open _half [link](https://example.com/a https://example.com/b ||veiled ~~struck `tick";

    let thread = spawn_thread_with_answer(
        harness,
        &format!("Plain {line}\n\n> **Bold {line}**\n\n```\n{line}\n```\n\n{unbalanced}"),
    );

    let text = harness.bot_text(&thread).replace(['\u{200b}', '\u{200d}', '\u{2060}'], "");
    for word in &words {
        assert!(text.matches(word.as_str()).count() >= 3, "{word} in {text}");
    }
    assert!(["open", "half", "link", "veiled", "struck", "tick"].iter().all(|word| text.contains(word)), "{text}");
    for message in
        harness.platform.read_bot_messages(&thread).iter().filter(|message| message.text.contains("example."))
    {
        assert!(message.pings.is_empty() && !message.has_link_preview, "{message:?}");
    }
}

pub fn user_text_reaches_the_agent_unchanged(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    let prompt = "why is a < b && c > d in `main.rs`?\n  é 🦀 &amp; end";

    harness.send_and_expect(&thread, prompt, "You said");

    assert_eq!(harness.agent.prompts(), [prompt]);
}

/// Returns a thread in which the agent has output `answer` in one chunk.
#[track_caller]
fn spawn_thread_with_answer(harness: &Harness<impl Platform>, answer: &str) -> ConversationId {
    fs::write(harness.workspace().join("answer"), answer).expect("the workspace is writable");
    let thread = harness.spawn_thread("");
    harness.send_message(&thread, "do: shell cat answer");
    assert_session_responds(harness, &thread);
    thread
}
