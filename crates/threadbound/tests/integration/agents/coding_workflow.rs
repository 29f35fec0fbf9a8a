//! A complete bug fix, from a screenshot to a committed branch, with Claude Code and a real repository.

use std::fs;

use crate::agent::Agent;
use crate::fixture::AgentFixture;
use crate::fixtures::repository::{
    PNG_IMAGE, build_file, create_repository, get_worktree, run_git, send_with_attachments, wait_for_file,
};
use crate::scenarios::{TOOL_RETURNED_REPLY, WRITTEN_CONTENT, format_ticks};

#[test]
fn bug_fix_workflow_succeeds_while_another_thread_edits_the_same_file() {
    let fixture =
        AgentFixture::with_setup(Agent::Claude, "--worktree", |harness| create_repository(&harness.workspace()));
    let (harness, thread) = (&fixture.harness, fixture.thread);
    let (worktree, branch) = get_worktree(harness, thread);
    let fix_path = worktree.join("fix.txt");

    send_with_attachments(harness, thread, "mock:images", &[build_file("shot.png", "image/png", PNG_IMAGE)]);
    harness.wait_for_bot_text(thread, "I see 1 image(s).");

    harness.send_and_expect(thread, &format!("mock:write {}", fix_path.display()), "+written by the mock model");
    harness.approve(thread);
    harness.wait_for_bot_text(thread, "1 file · +1 −0 · `fix.txt`");
    harness.send_and_expect(thread, "/acp diff", "+++ b/fix.txt");

    harness.send_and_expect(thread, "/acp undo", "undid the last turn's changes");
    assert!(!fix_path.exists());
    harness.send_and_expect(thread, "/acp undo", "reapplied");

    let other_thread = harness.spawn_thread("claude --worktree");
    fixture.send_and_approve(other_thread, "mock:shell echo another fix > fix.txt", "`fix.txt`");

    harness.send_and_expect(thread, "mock:slow 8", "tick 1");
    harness.send_message(thread, "/acp steer mock:say turnip");
    harness.kill_and_restart();
    harness.wait_for_bot_text(thread, "You said turnip.");

    fixture.send_and_approve(thread, "mock:send fix.txt", TOOL_RETURNED_REPLY);
    assert_eq!(wait_for_file(harness, thread, "fix.txt"), WRITTEN_CONTENT.as_bytes());

    fixture.send_and_approve(thread, "mock:shell git add . && git commit -qm Fix", TOOL_RETURNED_REPLY);
    fixture.wait_until_session_idle(thread);
    harness.send_and_expect(thread, "/acp close", "is kept, with 1 unmerged commit");

    assert_eq!(run_git(&harness.workspace(), &format!("show {branch}:fix.txt")), WRITTEN_CONTENT.trim());
    assert_eq!(fs::read_to_string(get_worktree(harness, other_thread).0.join("fix.txt")).unwrap(), "another fix\n");
    assert_eq!(run_git(&harness.workspace(), "status --porcelain"), "");
    let thread_text = harness.bot_message_texts(thread).join(" ").split_whitespace().collect::<Vec<_>>().join(" ");
    let tick_numbers: Vec<_> = thread_text.split("tick ").skip(1).filter_map(|rest| rest.split(' ').next()).collect();
    assert_eq!(format!("tick {}", tick_numbers.join(" tick ")), format_ticks(8));
    assert_eq!(harness.count_occurrences(thread, "ACP_"), 0, "{:#?}", harness.bot_message_texts(thread));
}

/// Codex has a sandbox of its own, in which the worktree's git directory is outside the working directory.
#[test]
fn codex_commits_in_a_worktree() {
    let fixture =
        AgentFixture::with_setup(Agent::Codex, "--worktree", |harness| create_repository(&harness.workspace()));
    let (harness, thread) = (&fixture.harness, fixture.thread);
    harness.send_and_expect(thread, "/acp set-mode workspace-write", "is now");

    fixture.send_and_approve(
        thread,
        "mock:shell echo x > fix.txt && git add . && git commit -qm Fix",
        TOOL_RETURNED_REPLY,
    );

    assert_eq!(
        run_git(&harness.workspace(), &format!("log -1 --format=%s {}", get_worktree(harness, thread).1)),
        "Fix"
    );
}
