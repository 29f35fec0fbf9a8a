//! Answers that exceed the message budget of a turn.

use crate::harness::Harness;
use crate::platform::{Platform, TestUser};

const LINE_COUNT: usize = 9000;

/// In a direct chat, where Telegram's rate limit is higher than in a group.
pub fn an_oversized_answer_continues_in_one_file(harness: &Harness<impl Platform>) {
    let direct = harness.platform.open_direct_chat(TestUser::Owner);

    harness.send_and_expect(&direct, &format!("do: code {LINE_COUNT}"), "value_0001");
    // Each wait is for one message, since all of them take longer than one timeout under a rate limit.
    let mut message_count = 0;
    while harness.platform.read_bot_messages(&direct).iter().all(|message| message.files.is_empty()) {
        message_count = harness.wait_until("another message or the file arrives", || {
            let messages = harness.platform.read_bot_messages(&direct);
            let has_file = messages.iter().any(|message| !message.files.is_empty());
            Some(messages.len()).filter(|&count| has_file || count > message_count)
        });
        assert!(message_count <= 13, "{message_count} messages, expected at most 13");
    }

    let messages = harness.platform.read_bot_messages(&direct);
    let files: Vec<_> = messages.iter().flat_map(|message| &message.files).collect();
    assert_eq!(files.iter().map(|file| file.name.as_str()).collect::<Vec<_>>(), ["answer.md"]);
    let text = harness.bot_text(&direct) + &String::from_utf8_lossy(&files[0].bytes);
    let lines = text.split_whitespace().filter_map(|word| word.strip_prefix("value_")?.parse::<usize>().ok());
    assert!(lines.eq(1..=LINE_COUNT), "a line is missing, repeated or out of order");
}
