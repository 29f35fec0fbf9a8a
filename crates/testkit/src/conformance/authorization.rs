//! Who may send prompts, and who may resolve approvals.

use super::steps::{assert_session_responds, list_plain_prompts};
use crate::harness::Harness;
use crate::platform::{MessageDraft, Platform, TestUser};

pub fn an_unauthorized_user_is_ignored_everywhere(harness: &Harness<impl Platform>) {
    let (channel, direct) =
        (harness.platform.get_test_channel(), harness.platform.open_direct_chat(TestUser::Unauthorized));
    let thread = harness.spawn_thread("");

    for conversation in [&channel, &direct, &thread] {
        for draft in
            [MessageDraft { mentions_bot: true, ..MessageDraft::text("let me in") }, MessageDraft::text("!acp close")]
        {
            harness.platform.send(TestUser::Unauthorized, conversation, &draft);
        }
    }
    assert_session_responds(harness, &thread);

    assert_eq!(list_plain_prompts(harness), ["carry on"]);
    // A new user who is not on the allowlist yet finds their id in the log.
    harness.wait_until("those in the channel and the thread are logged", || {
        harness.read_log().matches("ignored a user").count() >= 4
    });
    assert_eq!((harness.keepers().len(), harness.bot_text(&direct)), (1, String::new()));
}

pub fn only_the_owners_click_resolves_an_approval(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    let approval = harness.send_and_expect(&thread, "do: ask make clean && ls <dir>", "Approval needed");
    assert!(approval.text.contains("make clean && ls <dir>"), "{approval:?}");
    assert_eq!(approval.pings, [], "the requester has only just sent the prompt");

    harness.click_button(TestUser::Unauthorized, &thread, "Allow");
    harness.click_button(TestUser::Owner, &thread, "Reject");

    harness.wait_for_bot_text(&thread, "Outcome: reject.");
    harness.wait_until("no button is left", || {
        harness.platform.read_bot_messages(&thread).iter().all(|message| message.buttons.is_empty())
    });
}

pub fn typed_commands_answer_approvals(harness: &Harness<impl Platform>) {
    let direct = harness.platform.open_direct_chat(TestUser::Owner);
    for (command, outcome) in [("!acp approve", "Outcome: allow."), ("!acp deny", "Outcome: reject.")] {
        harness.send_and_expect(&direct, "do: ask-edit a.txt", "+new line");
        harness.send_and_expect(&direct, command, outcome);
    }
}

pub fn a_long_command_is_attached_to_its_approval(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    let command = format!("echo {} the-end", "y".repeat(3500));

    harness.send_and_expect(&thread, &format!("do: ask {command}"), "Approval needed");

    harness.wait_for_message(&thread, "has the whole command, as text or as a file", |message| {
        message.text.contains(&command) || message.files.iter().any(|file| file.bytes == command.as_bytes())
    });
    assert_eq!(harness.count_occurrences(&thread, "Approval needed"), 1);
}
