//! Every way to start a session.

use std::fs;

use threadbound_testkit::discord::{BOT, BOT_ROLE, GENERAL, OWNER, RANDOM};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, start_harness, start_harness_with_session};

#[test]
fn spawn_in_a_channel_creates_a_thread_and_posts_nothing_in_the_channel() {
    let harness = start_harness();
    let thread = harness.spawn_thread("scripted fix the build");
    harness.wait_for_bot_text(thread, "You said: fix the build");
    harness.assert_session_responds(thread);
    assert_eq!(harness.discord.inspect(|state| state.channel(thread).unwrap().name.clone()), "fix the build");
    assert_eq!(harness.bot_message_texts(GENERAL), [""; 0]);
}

#[test]
fn spawn_in_a_thread_a_forum_post_or_a_dm_binds_that_conversation() {
    let harness = start_harness();
    let thread = harness.discord.start_thread(OWNER, GENERAL, "mine");
    let post = harness.discord.start_forum_post(OWNER, "a bug", "/acp spawn");
    let dm = harness.discord.open_dm(OWNER);
    harness.send_message(thread, "/acp spawn --thread here");
    harness.send_message(dm, "/acp spawn");
    for conversation in [thread, post, dm] {
        harness.assert_session_responds(conversation);
        assert_eq!(harness.count_occurrences(conversation, &harness.get_session_key(conversation)), 1);
    }
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), ["idle"; 3]);
}

#[test]
fn flags_accept_smart_punctuation_and_any_case() {
    let harness = start_harness();
    fs::create_dir(harness.workspace().join("my app")).unwrap();
    let thread =
        harness.send_message(GENERAL, "!ACP Spawn Scripted —cwd “my app” —label Web --mode Persistent do: cwd");
    harness.wait_for_bot_text(thread, &format!("Cwd: {}/my app", harness.workspace().display()));
    assert_contains_all(
        &harness.send_and_expect(RANDOM, "/acp status web", "Session").content,
        &[&harness.get_session_key(thread), "my app"],
    );
}

#[test]
fn a_oneshot_answers_closes_and_leaves_no_process() {
    let harness = start_harness();
    let thread = harness.spawn_thread("scripted --mode oneshot just this");
    harness.wait_for_bot_text(thread, "oneshot session is closed");
    harness.wait_for_agents_to_exit();
    harness.send_and_expect(thread, "and this", "ACP_SESSION_NOT_FOUND");
    assert_eq!(harness.count_occurrences(thread, "You said: just this"), 1);
    assert_eq!(harness.agent.prompts(), ["just this"]);
}

#[test]
fn unbound_session_replies_in_the_requesting_conversation() {
    let harness = start_harness();
    harness.send_and_expect(GENERAL, "/acp spawn scripted --thread off --label loose first", "You said: first");
    harness.wait_until_idle();
    harness.send_and_expect(RANDOM, "/acp steer --session loose second", "You said: second");
    assert_eq!(harness.count_occurrences(GENERAL, "second"), 0);
    assert!(harness.discord.inspect(|state| state.threads_in(GENERAL).is_empty()));
}

#[test]
fn a_slash_command_suggests_agents_and_sessions_and_makes_a_thread() {
    let harness = start_harness();
    assert_eq!(harness.discord.autocomplete(OWNER, GENERAL, "acp spawn", "agent", "scr"), ["scripted"]);
    let options = [("agent", "scripted".into()), ("label", "web".into()), ("prompt", "say \"hi\" --cwd /".into())];
    let command = harness.discord.run_slash_command(OWNER, GENERAL, "acp spawn", &options);
    let thread = harness.discord.wait_until(|state| state.threads_in(GENERAL).first().map(|thread| thread.id));
    harness.wait_for_bot_text(thread, "You said: say \"hi\" --cwd /");
    assert!(harness.discord.inspect(|state| state.interaction(command).callback.is_some()));
    let suggestions = harness.discord.autocomplete(OWNER, GENERAL, "acp close", "session", "we");
    assert_eq!(suggestions.len(), 1);
    let close =
        harness.discord.run_slash_command(OWNER, GENERAL, "acp close", &[("session", suggestions[0].clone().into())]);
    assert_contains_all(&harness.wait_for_interaction_reply(close).content, &["is closed"]);
}

#[test]
fn mentioning_the_bot_or_its_role_or_writing_a_dm_spawns_with_defaults() {
    let harness = start_harness();
    harness.send_message(GENERAL, "people talking");
    for mention in [format!("<@{BOT}>"), format!("<@&{BOT_ROLE}>")] {
        let thread = harness.send_message(GENERAL, &format!("{mention} hello"));
        harness.wait_for_bot_text(thread, "You said: hello");
    }
    harness.send_and_expect(harness.discord.open_dm(OWNER), "hello", "You said: hello");
    assert_eq!(harness.agent.prompts(), ["hello"; 3]);
}

#[test]
fn thread_binds_at_most_one_session() {
    let (harness, thread) = start_harness_with_session();
    assert_contains_all(&harness.send_and_expect(thread, "/acp spawn", "ACP_SESSION_BUSY").content, &["/new"]);
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), ["idle"]);
}

#[test]
fn the_demo_agent_says_that_it_has_no_model() {
    let harness = start_harness();
    let thread = harness.spawn_thread("demo hello");
    harness.wait_for_bot_text(thread, "model");
    harness.wait_for_run_states(&["completed"]);
    assert_eq!(harness.query_column("SELECT agent FROM acp_sessions"), ["demo"]);
}

#[test]
fn words_that_name_no_agent_are_the_prompt_with_or_without_a_separator() {
    let harness = start_harness();

    for arguments in ["fix the build", "-- fix the build"] {
        harness.wait_for_bot_text(harness.spawn_thread(arguments), "You said: fix the build");
    }

    assert_eq!(harness.agent.prompts(), ["fix the build"; 2]);
}
