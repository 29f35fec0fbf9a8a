//! How a thread is presented: its name, and the messages of a turn with many tool calls.

use threadbound_testkit::discord::{Id, OWNER};
use threadbound_testkit::harness::DiscordHarness;

use crate::fixtures::harness::{HarnessExt, start_harness_with_session};
use crate::scenarios::start_harness_in_repository;

fn get_thread_name(harness: &DiscordHarness, thread: Id) -> String {
    harness.discord.inspect(|state| state.channel(thread).unwrap().name.clone())
}

#[test]
fn turn_with_fifty_tool_calls_posts_one_status_the_answer_and_one_summary() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--worktree");
    let read_steps: String = (1..=49).map(|number| format!("tool Read src/part{number}.rs; tool-done; ")).collect();
    let script = format!(
        "do: say I'll look at how the cart is loaded.; plan Find the cause, Fix it; {read_steps} tool Edit app.txt; gate edit;
         write app.txt second; tool-done; say The cart was read before the login had finished. It now waits for it."
    );

    harness.send_message(thread, &script);
    let status = harness.wait_for_bot_text(thread, "Running `Edit app.txt`");
    harness.agent.open_gate("edit");
    harness.wait_for_bot_text(thread, "📝");
    harness.wait_until_idle();

    assert!(status.content.ends_with("s\n> ▸ Find the cause\n> ○ Fix it"), "{status:?}");
    let messages = harness.bot_message_texts(thread);
    let [_intro, opening, status, answer, summary] = &messages[..] else { panic!("{messages:#?}") };
    assert_eq!(opening, "I'll look at how the cart is loaded.");
    assert!(status.starts_with("Worked for ") && status.ends_with(" · 50 tool calls"), "{status}");
    assert_eq!(answer, "The cart was read before the login had finished. It now waits for it.");
    assert_eq!(summary, "📝 1 file · +1 −1 · `app.txt`");
}

#[test]
fn thread_uses_the_agents_title_until_a_user_renames_it() {
    let (harness, thread) = start_harness_with_session();

    harness.send_message(thread, "do: title Fix the cart");
    harness.discord.wait_until(|state| state.channel(thread).unwrap().name == "Fix the cart");
    harness.wait_until_idle();
    harness.discord.rename_thread(OWNER, thread, "Urgent");
    harness.assert_session_responds(thread);
    harness.kill_and_restart();
    harness.send_and_expect(thread, "do: title Something else; say Done.", "Done.");

    harness.wait_until_idle();
    assert_eq!(get_thread_name(&harness, thread), "Urgent");
}

#[test]
fn label_takes_precedence_over_the_agents_title() {
    let harness = start_harness_in_repository();
    let thread = harness.spawn_ready_session("--label cart");

    harness.send_and_expect(thread, "do: title Something else; say Done.", "Done.");

    harness.wait_until_idle();
    assert_eq!(get_thread_name(&harness, thread), "cart");
}
