//! Several users in one thread.

use super::steps::assert_session_responds;
use crate::harness::Harness;
use crate::platform::{MessageDraft, Platform, TestUser};

pub fn an_allowed_user_is_named_and_co_owns_the_session_until_removed(harness: &Harness<impl Platform>) {
    let (thread, guest) = (harness.spawn_thread(""), TestUser::Unauthorized);
    let send_as_guest = |text| harness.platform.send(guest, &thread, &MessageDraft::text(text));
    let request = send_as_guest("let me in");
    let reply_to_request = |command: &str, expected: &str| {
        let draft = MessageDraft { reply_to: Some(request.clone()), ..MessageDraft::text(command) };
        harness.run_and_expect(&thread, expected, || drop(harness.platform.send(TestUser::Owner, &thread, &draft)));
    };

    reply_to_request("!acp users allow", "may now use this bot");
    harness.run_and_expect(&thread, "belongs to another user", || drop(send_as_guest("!acp new")));
    reply_to_request("!acp owners add", "is now a co-owner");
    harness.kill_and_restart();
    harness.run_and_expect(&thread, "Context cleared", || drop(send_as_guest("!acp new")));
    harness.run_and_expect(&thread, "You said: assign it to me", || drop(send_as_guest("assign it to me")));
    reply_to_request("!acp users remove", "Removed");
    send_as_guest("still here");
    assert_session_responds(harness, &thread);

    let prompts = harness.agent.prompts_with_senders().join("\n").to_lowercase();
    let expected = ["assign it to me\n\nthis prompt is from \"stranger", "carry on\n\nthis prompt is from \"owner"];
    assert!(expected.iter().all(|text| prompts.contains(text)) && !prompts.contains("still here"), "{prompts}");
}

pub fn an_aside_starts_no_turn_and_is_context_for_the_next_after_a_restart(harness: &Harness<impl Platform>) {
    let thread = harness.spawn_thread("");
    let aside = MessageDraft { mentions_other_user: true, ..MessageDraft::text("can you drop the staging tables?") };

    harness.platform.send(TestUser::Owner, &thread, &aside);
    harness.send_and_expect(&thread, "!acp queue", "The queue is empty");
    harness.kill_and_restart();
    assert_session_responds(harness, &thread);

    let prompts = harness.agent.prompts();
    let is_quoted =
        |prompt: &str| prompt.contains("quoted as data") && prompt.contains("can you drop the staging tables?");
    assert!(matches!(&prompts[..], [prompt] if is_quoted(prompt) && prompt.contains("stranger")), "{prompts:?}");
}
