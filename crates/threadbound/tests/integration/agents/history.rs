//! Forking and rewinding a real agent's session.

use std::fs;

use threadbound_testkit::discord::{GENERAL, Id};

use crate::agent::Agent;
use crate::fixture::AgentFixture;
use crate::fixtures::repository::{create_repository, get_worktree};

/// One test for each agent, since starting one takes most of the time. The flag says whether `session/fork` is used.
macro_rules! tests {
    ($($name:ident: $agent:ident $can_fork:literal,)*) => {$(
        #[test]
        fn $name() {
            fork_and_rewind(Agent::$agent, $can_fork);
        }
    )*};
}

tests! { claude: Claude true, codex: Codex true, opencode: OpenCode false, gemini: Gemini false, }

fn fork_and_rewind(agent: Agent, can_fork: bool) {
    let fixture = AgentFixture::with_setup(agent, "--worktree", |harness| create_repository(&harness.workspace()));
    let (harness, thread) = (&fixture.harness, fixture.thread);
    let worktree = get_worktree(harness, thread).0;
    let run_turn = |thread: Id, prompt: &str, expected: &str| {
        fixture.send_and_approve(thread, prompt, expected);
        fixture.wait_until_session_idle(thread);
    };
    // The mock obeys the last directive of a prompt, and recalls all of them.
    run_turn(thread, "mock:say apple\nmock:shell echo one > app.txt # escalate", "`app.txt`");
    run_turn(thread, "mock:say pear\nmock:shell echo two > app.txt # escalate", "`app.txt`");

    harness.send_and_expect(thread, "/acp fork", "Forked into session");
    let fork_thread = harness.discord.wait_until(|state| state.threads_in(GENERAL).get(1).map(|thread| thread.id));
    harness.wait_for_bot_text(fork_thread, "has a copy of its files");
    run_turn(fork_thread, "mock:recall", "I remember: apple, pear.");
    let has_handoff = fixture.model.read_request_log().contains("Its record follows");
    assert_eq!(has_handoff, !can_fork);
    run_turn(fork_thread, "mock:shell echo fork >> app.txt # escalate", "`app.txt`");
    assert_eq!(fs::read_to_string(get_worktree(harness, fork_thread).0.join("app.txt")).unwrap(), "two\nfork\n");
    assert_eq!(fs::read_to_string(worktree.join("app.txt")).unwrap(), "two\n");
    harness.send_and_expect(fork_thread, "/acp close", "is closed");

    harness.send_and_expect(thread, "/acp rewind 1", "to the end of turn 1");
    assert_eq!(fs::read_to_string(worktree.join("app.txt")).unwrap(), "one\n");
    run_turn(thread, "mock:recall", "I remember: apple.");
}
