//! Steps that several scenarios share.

use crate::harness::Harness;
use crate::platform::{ConversationId, Platform};

/// Runs one more turn. Messages are posted in order, so all earlier messages are then visible.
#[track_caller]
pub(super) fn assert_session_responds(harness: &Harness<impl Platform>, conversation: &str) {
    harness.send_and_expect(conversation, "carry on", "You said: carry on");
}

/// Returns a thread whose turn has output `begun` and continues with `remaining_script`.
#[track_caller]
pub(super) fn spawn_thread_in_turn(harness: &Harness<impl Platform>, remaining_script: &str) -> ConversationId {
    let thread = harness.spawn_thread("");
    harness.send_and_expect(&thread, &format!(r"do: say begun\s; {remaining_script}"), "begun");
    thread
}

/// Returns the prompts that reached an agent, except scripts.
pub(super) fn list_plain_prompts(harness: &Harness<impl Platform>) -> Vec<String> {
    harness.agent.prompts().into_iter().filter(|prompt| !prompt.starts_with("do:")).collect()
}

/// Returns the streamed tokens that are visible in `thread`, in the format that the scripted agent generates.
pub(super) fn read_tokens(harness: &Harness<impl Platform>, thread: &str) -> String {
    let is_token = |word: &&str| word.strip_prefix('t').is_some_and(|number| number.parse::<u32>().is_ok());
    harness.bot_text(thread).split_whitespace().filter(is_token).flat_map(|token| [token, " "]).collect()
}

/// An answer is visible shortly before its turn ends.
#[track_caller]
pub(super) fn wait_until_idle(harness: &Harness<impl Platform>) {
    harness.wait_until("the session is idle", || harness.run_cli(&["sessions"]).stdout.contains("idle"));
}
