//! Agent output reaches its thread complete, once and in order.

use std::time::Duration;

use threadbound_testkit::agent::{code_block, tokens};
use threadbound_testkit::discord::{FaultKind, FaultRule, GENERAL, Mentions, OWNER, Route};

use crate::fixtures::harness::{HarnessExt, assert_contains_all, get_posted_tokens, start_harness_with_session};

#[test]
fn a_table_that_outgrows_the_limit_when_padded_keeps_every_cell() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, "do: table 150", "b150");
    harness.wait_until_idle();
    let answer = harness.bot_message_texts(thread)[1..].concat();
    let mut cells = (1..=150).flat_map(|row| [format!("a{row:03}"), format!("b{row:03}")]);
    assert!(cells.all(|cell| answer.matches(&cell).count() == 1), "{answer}");
    assert!(harness.discord.inspect(|state| state.calls().iter().all(|call| call.status != Some(400))));
}

#[test]
fn each_part_of_a_long_code_block_in_a_list_renders_as_code() {
    let (harness, thread) = start_harness_with_session();
    let indented: String = code_block(100).lines().map(|line| format!("   {line}\n")).collect();
    std::fs::write(harness.workspace().join("answer"), format!("1. Like so:\n\n{indented}2. Done")).unwrap();
    harness.send_and_expect(thread, "do: shell cat answer", "2. Done");
    harness.wait_until_idle();
    for part in harness.bot_message_texts(thread).iter().filter(|part| part.contains("```") || part.contains("value_"))
    {
        let segments: Vec<_> = part.split("```").collect();
        assert!(segments.len() == 3 && segments[1].contains("value_") && !segments[2].contains("value_"), "{part}");
    }
    assert!(
        (1..=100)
            .all(|line| harness.count_occurrences(thread, &format!("let value_{line:04} = compute({line:04}")) == 1)
    );
}

#[test]
fn tiny_chunks_join_exactly_and_mention_nobody() {
    let (harness, thread) = start_harness_with_session();
    let text = format!("a      b  é👩‍👩‍👧 @everyone <@{OWNER}> https://example.com end");
    // Two steps, since a whole mention would reach the agent as a name.
    let script = format!("do: tiny {}", text.replace("<@", "<; tiny @"));
    let answer = harness.send_and_expect(thread, &script, "example.com end");
    assert_eq!(answer.content, text);
    assert!(answer.mentions == Mentions::default() && !answer.has_link_preview());
}

#[test]
fn message_blocked_by_automod_is_reported_and_later_ones_are_delivered() {
    let (harness, thread) = start_harness_with_session();
    harness.discord.update_settings(|settings| settings.blocked_words.push("forbidden".into()));
    harness.send_and_expect(thread, "do: say forbidden", "ACP_DELIVERY_FAILED");
    harness.assert_session_responds(thread);
    harness.send_and_expect(thread, "/acp status", "Undelivered");
}

#[test]
fn an_answer_that_ends_during_an_outage_arrives_afterwards() {
    let (harness, thread) = start_harness_with_session();
    harness.send_message(thread, "do: gate outage; stream 900");
    harness.agent.wait_for_gate("outage");
    harness.discord.stop_listening();
    harness.agent.open_gate("outage");
    harness.wait_for_run_states(&["completed"]);
    harness.discord.start_listening();
    harness.wait_until_idle();
    assert_eq!(get_posted_tokens(&harness, thread), tokens(900));
}

#[test]
fn final_send_respects_retry_after() {
    let (harness, thread) = start_harness_with_session();
    let retry_after = Duration::from_millis(700);
    harness
        .discord
        .inject(FaultRule::on(Route::CreateMessage, FaultKind::RateLimit(retry_after)).containing("carry on"));
    harness.assert_session_responds(thread);
    let send_times: Vec<_> = harness.discord.inspect(|state| {
        let sends = state.calls_to(Route::CreateMessage).into_iter();
        sends.skip_while(|call| call.status != Some(429)).map(|call| call.received_at).collect()
    });
    assert!(send_times[1] - send_times[0] >= retry_after);
    assert_eq!(harness.count_occurrences(thread, "carry on"), 1);
}

#[test]
fn a_thread_archived_mid_turn_still_gets_its_answer() {
    let (harness, thread) = start_harness_with_session();
    harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    harness.discord.archive_thread(thread);
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "one two");
    harness.wait_until_idle();
    assert_eq!(harness.count_occurrences(thread, "one"), 1);
}

#[test]
fn a_thread_deleted_mid_turn_closes_its_session_and_keeps_the_transcript() {
    let (harness, thread) = start_harness_with_session();
    let key = harness.get_session_key(thread);
    harness.send_and_expect(thread, "do: stream 3; hang", "t0003");
    harness.discord.delete_thread(thread);
    harness.wait_for_sessions_closed();
    harness.wait_for_agents_to_exit();
    harness.wait_until_idle();
    assert_contains_all(&harness.run_cli(&["transcript", &key]).stdout, &["t0001 t0002 t0003"]);
    assert_eq!(harness.bot_message_texts(GENERAL), [""; 0]);
}

#[test]
fn deleted_preview_is_reposted() {
    let (harness, thread) = start_harness_with_session();
    let preview = harness.send_and_expect(thread, r"do: say one\s; gate middle; say two", "one");
    harness.kill_gateway();
    harness.discord.delete_message(preview.id);
    harness.agent.open_gate("middle");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "one two");
    harness.wait_until_idle();
    assert_eq!(harness.count_occurrences(thread, "one two"), 1);
}

#[test]
fn unconfirmed_post_at_a_kill_appears_once_inside_and_outside_the_nonce_window() {
    let (harness, thread) = start_harness_with_session();
    for (word, age_ms) in [("inside", 0), ("outside", 600_000)] {
        let fault_rule =
            harness.discord.inject(FaultRule::on(Route::CreateMessage, FaultKind::HoldResponse).containing(word));
        harness.send_and_expect(thread, &format!("do: say {word}"), word);
        harness.kill_gateway();
        harness.discord.release(fault_rule);
        if age_ms > 0 {
            harness.discord.expire_nonces();
            harness.open_store().execute("UPDATE acp_outbox SET queued_at = queued_at - ?1", [age_ms]).unwrap();
        }
        harness.start_gateway();
        harness.assert_session_responds(thread);
        assert_eq!(harness.count_occurrences(thread, word), 1);
    }
}

#[test]
fn preview_edit_interrupted_by_a_kill_is_completed() {
    let (harness, thread) = start_harness_with_session();
    let fault_rule =
        harness.discord.inject(FaultRule::on(Route::EditMessage, FaultKind::HoldResponse).containing("two"));
    harness.send_and_expect(thread, r"do: say one\s; gate a; say two\s; gate b; say three", "one");
    harness.agent.open_gate("a");
    harness.discord.wait_until_triggered(fault_rule);
    harness.kill_gateway();
    harness.discord.release(fault_rule);
    harness.agent.open_gate("b");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "one two three");
    harness.wait_until_idle();
    assert_eq!(harness.count_occurrences(thread, "one two"), 1);
}

#[test]
fn message_to_an_inaccessible_channel_is_reported_and_later_ones_are_delivered() {
    let (harness, thread) = start_harness_with_session();
    harness.send_message(thread, "do: gate hidden; say unseen");
    harness.agent.wait_for_gate("hidden");
    harness.discord.update_settings(|settings| settings.inaccessible.extend([GENERAL]));
    harness.agent.open_gate("hidden");
    harness.wait_until_idle();
    harness.discord.update_settings(|settings| settings.inaccessible.clear());
    harness.assert_session_responds(thread);
    harness.send_and_expect(thread, "/acp status", "Undelivered");
}

#[test]
fn late_stale_edit_is_corrected() {
    let (harness, thread) = start_harness_with_session();
    let fault_rule =
        harness.discord.inject(FaultRule::on(Route::EditMessage, FaultKind::HoldRequest).containing("two"));
    let answer = harness.send_and_expect(thread, r"do: say one\s; gate a; say two\s; gate b; say three", "one");
    harness.agent.open_gate("a");
    harness.discord.wait_until_triggered(fault_rule);
    harness.kill_gateway();
    harness.agent.open_gate("b");
    harness.start_gateway();
    harness.wait_for_bot_text(thread, "one two three");
    harness.discord.release(fault_rule);
    harness
        .discord
        .wait_until(|state| state.message(answer.id).revisions.ends_with(&["one two".into(), "one two three".into()]));
}

#[test]
fn a_prompt_from_the_command_line_is_answered_there_and_in_the_thread() {
    let (harness, thread) = start_harness_with_session();
    let prompt = ["prompt", &harness.get_session_key(thread), "--idempotency-key", "once", "hello"];
    for _ in 0..2 {
        assert_contains_all(&harness.run_cli(&prompt).stdout, &["You said: hello"]);
    }
    harness.wait_until_idle();
    assert_eq!(
        (harness.count_occurrences(thread, "> hello"), harness.count_occurrences(thread, "You said: hello")),
        (1, 1)
    );
}
