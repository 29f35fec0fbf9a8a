//! Starting points that the tests of several features share.

use threadbound_testkit::discord::{COLLEAGUE, GENERAL, Id, Message, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, create_harness};

/// Starts a gateway whose workspace is a git repository.
pub(crate) fn start_harness_in_repository() -> DiscordHarness {
    let harness = create_harness();
    crate::fixtures::repository::create_repository(&harness.workspace());
    harness.start_gateway();
    harness
}

/// Starts a gateway with a session owned by `COLLEAGUE`, who is allowed but is not an admin.
pub(crate) fn start_harness_with_colleague_session() -> (DiscordHarness, Id) {
    let harness = create_harness();
    harness.configure("channels.discord.admins", [OWNER]).start_gateway();
    let thread = harness.discord.send_message(COLLEAGUE, GENERAL, "/acp spawn");
    harness.discord.wait_until(|state| !state.bot_messages(thread).is_empty());
    harness.wait_until_idle();
    (harness, thread)
}

#[track_caller]
pub(crate) fn send_as_colleague_and_expect(
    harness: &DiscordHarness,
    thread: Id,
    text: &str,
    expected: &str,
) -> Message {
    let sent_id = harness.discord.send_message(COLLEAGUE, thread, text);
    harness.wait_for_message(thread, |message| message.id > sent_id && message.content.contains(expected))
}
