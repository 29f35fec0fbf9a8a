//! Switching agent and forking.

use crate::harness::Harness;
use crate::platform::Platform;

pub fn another_agent_takes_over_and_a_fork_gets_a_new_thread(harness: &Harness<impl Platform>) {
    let other = harness.add_agent("other");
    harness.kill_and_restart();
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, "do: say Noted apple.", "Noted apple.");

    harness.send_and_expect(&thread, "!acp agent other", "has taken over");
    harness.send_and_expect(&thread, "!acp fork 1 do: say Forked.", "a new thread");

    let prompt = harness.wait_until("the fork is prompted", || other.prompts().pop());
    assert!(prompt.contains("Noted apple.") && prompt.contains("do: say Forked."), "{prompt}");
    let query = "SELECT thread_id FROM acp_bindings WHERE thread_id IS NOT NULL ORDER BY bound_at";
    harness.wait_for_bot_text(
        &harness.query_column(query).pop().expect("the fork has a thread"),
        "continues the conversation",
    );
}
