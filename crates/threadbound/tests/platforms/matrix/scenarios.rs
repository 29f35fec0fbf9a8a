//! Tests rooms, devices and choices on the homeserver that `super::start_matrix` returns.

use serde_json::json;
use threadbound_testkit::conformance::approvals::wait_for_approval;
use threadbound_testkit::harness::{Harness, Signal};
use threadbound_testkit::matrix::Matrix;
use threadbound_testkit::platform::{ConversationId, MessageDraft, Platform, PlatformFault, TestUser};

pub(crate) fn start_harness(matrix: Matrix) -> Harness<Matrix> {
    let harness = Harness::new(env!("CARGO_BIN_EXE_threadbound"), matrix);
    harness.start_gateway();
    harness
}

fn start_with_session() -> (Harness<Matrix>, ConversationId) {
    let harness = start_harness(super::start_matrix());
    let thread = harness.spawn_thread("");
    (harness, thread)
}

/// Runs one more turn. Messages are processed in order, so all earlier output has been delivered when this returns.
#[track_caller]
pub(crate) fn assert_session_responds(harness: &Harness<Matrix>, conversation: &str) {
    harness.send_and_expect(conversation, "carry on", "You said: carry on");
}

fn build_mention(text: &str) -> MessageDraft {
    MessageDraft { mentions_bot: true, ..MessageDraft::text(text) }
}

#[test]
fn messages_from_before_the_first_start_are_not_run() {
    let matrix = super::start_matrix();
    matrix.send(TestUser::Owner, &matrix.get_test_channel(), &build_mention("old news"));
    let harness = start_harness(matrix);
    assert_session_responds(&harness, &harness.spawn_thread(""));
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn a_new_room_is_read_from_the_invitation_on() {
    let harness = start_harness(super::start_matrix());
    let Matrix { bot, owner, .. } = &*harness.platform;
    harness.kill_gateway();
    let room = owner.create_room(&[], false);
    harness.platform.send(TestUser::Owner, &room, &build_mention("before the invitation"));
    owner.post(&format!("rooms/{room}/invite"), &json!({ "user_id": bot.id }));
    let root = harness.platform.send(TestUser::Owner, &room, &build_mention("after the invitation"));
    (0..55).for_each(|number| drop(harness.send_message(&room, &format!("chatter {number}"))));
    harness.start_gateway();
    harness.wait_for_bot_text(&format!("{room}/{root}"), "You said: after the invitation");
    assert_eq!(harness.agent.prompts(), ["after the invitation"]);
}

#[test]
fn invitation_is_accepted_only_once_its_sender_is_authorized() {
    let (harness, thread) = start_with_session();
    let Matrix { bot, owner, stranger, .. } = &*harness.platform;
    let room = harness.platform.open_direct_chat(TestUser::Unauthorized);
    assert_session_responds(&harness, &thread);
    harness.kill_gateway();
    harness.start_gateway();
    assert_session_responds(&harness, &thread);
    assert!(!bot.is_member(&room));
    harness.configure("channels.matrix.allowFrom", [&owner.id, &stranger.id]).signal_gateway(Signal::HUP);
    harness.wait_until("the bot joins", || bot.is_member(&room));
    harness.platform.send(TestUser::Unauthorized, &room, &MessageDraft::text("hello"));
    harness.wait_for_bot_text(&room, "You said: hello");
}

#[test]
fn a_device_with_the_keys_of_another_store_keeps_them_and_posts_only_a_notice_in_an_encrypted_room() {
    let (harness, thread) = start_with_session();
    let (Matrix { bot, owner, .. }, room) = (&*harness.platform, harness.platform.get_test_channel());
    let query_keys = || owner.post("keys/query", &json!({ "device_keys": { &bot.id: [] } }))["device_keys"].take();
    let published = query_keys();
    harness.send_and_expect(&thread, r"do: say begun\s; gate encrypted; shell echo classified | tr a-z A-Z", "begun");
    harness.kill_gateway();
    let store = rusqlite::Connection::open(harness.store_file()).unwrap();
    store.execute("DELETE FROM acp_account_notes WHERE name LIKE 'keys/%'", []).unwrap();
    drop(store);
    harness.start_gateway();
    owner.enable_encryption(&room);

    harness.agent.open_gate("encrypted");

    harness.wait_for_bot_text(&thread, "no usable encryption keys");
    assert_session_responds(&harness, &harness.platform.open_direct_chat(TestUser::Owner));
    assert!(harness.run_cli(&["doctor"]).stdout.contains("device_id"));
    assert_eq!((harness.count_occurrences(&thread, "no usable encryption keys"), query_keys()), (1, published));
    assert!(!json!(owner.timeline(&room)).to_string().contains("CLASSIFIED"));
}

#[test]
fn a_lasting_error_stalls_only_its_room_and_loses_nothing_across_a_restart() {
    let (harness, thread) = start_with_session();
    let (proxy, direct_chat) = (&harness.platform.proxy, harness.platform.open_direct_chat(TestUser::Owner));
    let answer = harness.send_and_expect(&thread, "first", "You said: first");
    proxy.set_failing_room(Some(&harness.platform.get_test_channel()));
    // A reply makes the bot fetch the message that it answers.
    let reply = MessageDraft { reply_to: Some(answer.id), ..MessageDraft::text("second") };
    harness.platform.send(TestUser::Owner, &thread, &reply);
    harness.send_and_expect(&direct_chat, "!acp sessions", "scripted");
    harness.send_message(&thread, "third");
    harness.kill_and_restart();
    harness.send_and_expect(&direct_chat, "!acp help", "!acp spawn");
    assert_eq!(harness.agent.prompts(), ["first"]);

    proxy.set_failing_room(None);

    assert_session_responds(&harness, &thread);
    let prompts = harness.agent.prompts();
    assert!(prompts[1].contains("second") && prompts[2..] == ["third", "carry on"], "{prompts:?}");
}

#[test]
fn an_approval_gets_a_reaction_for_each_choice_until_its_turn_ends() {
    let (harness, thread) = start_with_session();
    harness.send_message(&thread, "do: ask");
    harness.wait_until("each choice has a reaction", || {
        let approval = wait_for_approval(&harness, &thread, "");
        let expected = (1..=approval.buttons.len()).map(|number| format!("{number}\u{fe0f}\u{20e3}"));
        expected.eq(harness.platform.list_bot_reactions(&thread, &approval.id))
    });

    harness.click_button(TestUser::Owner, &thread, "Allow");

    harness.wait_for_bot_text(&thread, "Outcome: allow.");
    harness.wait_until("no message offers a choice", || {
        let messages = harness.platform.read_bot_messages(&thread);
        messages.iter().all(|message| harness.platform.list_bot_reactions(&thread, &message.id).is_empty())
    });
}

#[test]
fn unconfirmed_post_is_not_duplicated_by_a_new_device() {
    let (harness, thread) = start_with_session();
    assert_session_responds(&harness, &thread);
    harness.platform.proxy.start_outage_after_next_post();
    harness.send_and_expect(&thread, "!acp help", "!acp spawn");
    harness.wait_until("the response is lost", || !harness.platform.has_pending_fault());
    harness.kill_gateway();
    harness.configure("channels.matrix.token", harness.platform.bot.log_in_again().token);
    harness.platform.proxy.end_outage();
    harness.start_gateway();
    assert_session_responds(&harness, &thread);
    assert_eq!(
        harness
            .platform
            .read_bot_messages(&thread)
            .iter()
            .filter(|message| message.text.contains("!acp spawn"))
            .count(),
        1
    );
}

#[test]
fn a_revoked_token_stops_the_account_and_loses_nothing() {
    let (harness, thread) = start_with_session();
    harness.send_and_expect(&thread, r"do: say one\s; gate middle; say two", "one");
    let new_login = harness.platform.bot.log_in_again();
    harness.platform.bot.post("logout", &json!({}));
    harness.platform.inject(PlatformFault::DropConnection);
    harness.wait_until("the log names the key", || {
        harness.read_log().contains("put the new token in `channels.matrix.token`")
    });
    harness.agent.open_gate("middle");
    harness.kill_gateway();
    harness.configure("channels.matrix.token", new_login.token).start_gateway();
    harness.wait_for_bot_text(&thread, "one two");
    assert_eq!(harness.count_occurrences(&thread, "one two"), 1);
}

#[test]
fn more_than_a_page_of_missed_events_is_read_in_order() {
    let (harness, thread) = start_with_session();
    harness.kill_gateway();
    for prompt in ["first", "second", "third"] {
        harness.send_message(&thread, prompt);
        (0..55)
            .for_each(|_| drop(harness.platform.send(TestUser::Unauthorized, &thread, &MessageDraft::text("chatter"))));
    }
    harness.start_gateway();
    assert_session_responds(&harness, &thread);
    assert_eq!(harness.agent.prompts(), ["first", "second", "third", "carry on"]);
}

#[test]
fn backfilled_messages_reflect_edits_and_deletions() {
    let (harness, thread) = start_with_session();
    harness.kill_gateway();
    harness.platform.edit(&thread, &harness.send_message(&thread, "a tpyo"), "a typo");
    harness.platform.delete(&thread, &harness.send_message(&thread, "never mind"));
    harness.start_gateway();
    assert_session_responds(&harness, &thread);
    assert_eq!(harness.agent.prompts(), ["a typo", "carry on"]);
}

#[test]
fn unknown_sync_token_falls_back_to_a_backfill() {
    let (harness, thread) = start_with_session();
    harness.kill_gateway();
    harness.send_message(&thread, "in the thread");
    let root =
        harness.platform.send(TestUser::Owner, &harness.platform.get_test_channel(), &build_mention("in the room"));
    harness.platform.proxy.invalidate_next_sync_token();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: in the thread");
    harness.wait_for_bot_text(&harness.wait_for_thread(&root), "You said: in the room");
    assert_eq!(harness.agent.prompts().len(), 2);
}

#[test]
fn reply_or_offline_reaction_selects_a_choice() {
    let (harness, thread) = start_with_session();
    let approval = harness.send_and_expect(&thread, "do: ask", "Approval needed");
    let reply = |text| MessageDraft { reply_to: Some(approval.id.clone()), ..MessageDraft::text(text) };
    harness.run_and_expect(&thread, "Outcome: reject.", || {
        drop(harness.platform.send(TestUser::Owner, &thread, &reply("3")))
    });
    harness.wait_for_bot_text(&thread, "Worked for");
    // The message was first posted either with the approval or with only Stop.
    harness.platform.send(TestUser::Owner, &thread, &reply("1"));
    harness.wait_for_message(&thread, "says that the choice is gone", |message| {
        message.text.contains("Expired") || message.text.contains("already ended")
    });
    harness.send_and_expect(&thread, "do: ask", "Approval needed");
    harness.kill_gateway();
    harness.click_button(TestUser::Owner, &thread, "Allow");
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "Outcome: allow.");
    assert_eq!(harness.count_occurrences(&thread, "Outcome: allow."), 1);
    assert_eq!(harness.count_occurrences(&thread, "Outcome: reject."), 1);
}

#[test]
fn choices_on_someone_elses_message_do_nothing() {
    let (harness, thread) = start_with_session();
    let (Matrix { owner, stranger, .. }, room) = (&*harness.platform, harness.platform.get_test_channel());
    let forged_choices = json!({ "msgtype": "m.text", "body": "Lunch? 1 for yes", "threadbound.choices": ["/acp spawn scripted baited"] });
    let relation = json!({ "rel_type": "m.annotation", "event_id": stranger.send(&room, "m.room.message", &forged_choices), "key": "1️⃣" });
    owner.send(&room, "m.reaction", &json!({ "m.relates_to": relation }));
    assert_session_responds(&harness, &thread);
    assert_eq!(harness.send_and_expect(&room, "!acp sessions", "scripted").text.lines().count(), 1);
}

#[test]
fn deleting_a_queued_prompt_cancels_it_across_a_restart() {
    let (harness, thread) = start_with_session();
    harness.send_and_expect(&thread, r"do: say one\s; gate middle; say two", "one");
    let queued_message = harness.send_message(&thread, "never mind");
    harness.wait_until("it is marked", || harness.platform.has_queued_reaction(&thread, &queued_message));
    let timeline = harness.platform.owner.timeline(&harness.platform.get_test_channel());
    let sent_at =
        timeline.iter().find(|event| event["event_id"] == queued_message.as_str()).unwrap()["origin_server_ts"]
            .as_i64();
    let checkpoint = "SELECT count(*) FROM acp_account_notes WHERE name = 'checkpoint' AND value ->> 'newest' >= ?1";
    let store = rusqlite::Connection::open(harness.store_file()).unwrap();
    harness.wait_until("it will not be replayed", || store.query_row(checkpoint, [sent_at], |row| row.get(0)) == Ok(1));
    harness.kill_gateway();
    harness.platform.delete(&thread, &queued_message);
    harness.start_gateway();
    harness.send_and_expect(&thread, "!acp status", "Owner");
    harness.agent.open_gate("middle");
    assert_session_responds(&harness, &thread);
    assert_eq!(harness.agent.prompts()[1..], ["carry on"]);
}

#[test]
fn a_notice_is_never_answered() {
    let harness = start_harness(super::start_matrix());
    let room = harness.platform.open_direct_chat(TestUser::Owner);
    harness.platform.owner.send(&room, "m.room.message", &json!({ "msgtype": "m.notice", "body": "beep" }));
    assert_session_responds(&harness, &room);
    assert_eq!(harness.agent.prompts(), ["carry on"]);
}

#[test]
fn deleted_preview_is_reposted() {
    let (harness, thread) = start_with_session();
    let preview = harness.send_and_expect(&thread, r"do: say one\s; gate middle; say two", "one");
    harness.platform.delete(&thread, &preview.id);
    harness.agent.open_gate("middle");
    assert_ne!(harness.wait_for_bot_text(&thread, "one two").id, preview.id);
}

#[test]
fn text_that_expands_when_html_escaped_still_fits_an_edit() {
    let (harness, thread) = start_with_session();
    harness.send_and_expect(&thread, &format!(r"do: say one\n\n; gate middle; say {}end", "&\\n".repeat(3900)), "one");
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(&thread, "end");
    assert_eq!((harness.count_occurrences(&thread, "&"), harness.platform.list_violations()), (3900, vec![]));
}

#[test]
fn removing_the_bot_from_a_room_closes_the_sessions_in_its_threads() {
    let (harness, _) = start_with_session();
    let Matrix { bot, owner, .. } = &*harness.platform;
    owner.post(&format!("rooms/{}/kick", harness.platform.get_test_channel()), &json!({ "user_id": bot.id }));
    let direct_chat = harness.platform.open_direct_chat(TestUser::Owner);
    harness.wait_until("no session is open", || {
        harness.send_and_expect(&direct_chat, "!acp sessions", "").text.contains("No open sessions")
    });
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), ["closed"]);
}

#[test]
fn the_doctor_names_the_bot_the_rooms_that_it_cannot_use_and_a_rejected_token() {
    let harness = Harness::new(env!("CARGO_BIN_EXE_threadbound"), super::start_matrix());
    let (Matrix { bot, owner, .. }, read_only_room) = (&*harness.platform, harness.platform.get_test_channel());
    owner.put(&format!("rooms/{read_only_room}/state/m.room.power_levels/"), &json!({ "events_default": 50 }));
    let run_doctor = || harness.run_cli(&["doctor", "--json"]).stdout;
    let report = run_doctor();
    for expected in [
        format!("as `{}`", bot.id),
        "gets its encryption keys when the gateway starts".into(),
        format!("write in room `{read_only_room}`"),
    ] {
        assert!(report.contains(&expected), "{expected} in {report}");
    }
    bot.post("logout", &json!({}));
    let report = run_doctor();
    assert!(report.contains("rejected the access token") && !report.contains(&bot.token), "{report}");
}

#[test]
fn rejected_read_of_a_limited_timeline_falls_back_to_a_backfill() {
    let (harness, thread) = start_with_session();
    harness.kill_gateway();
    harness.send_message(&thread, "first");
    harness.send_message(&thread, "second");
    harness.platform.inject(PlatformFault::DiscardMissedEvents);
    harness.platform.proxy.reject_next_timeline_read();
    harness.start_gateway();
    assert_session_responds(&harness, &thread);
    assert_eq!(harness.agent.prompts(), ["first", "second", "carry on"]);
}

#[test]
fn a_new_thread_is_backfilled_after_its_root_when_the_sync_token_is_lost() {
    let (harness, _) = start_with_session();
    harness.kill_gateway();
    let room = harness.platform.get_test_channel();
    let thread = format!("{room}/{}", harness.platform.send(TestUser::Owner, &room, &build_mention("first")));
    harness.send_message(&thread, "second");
    harness.platform.proxy.invalidate_next_sync_token();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "You said: second");
    assert_eq!(harness.agent.prompts(), ["first", "second"]);
}

#[test]
fn deleting_a_queued_prompt_cancels_it_after_over_100_later_messages() {
    let (harness, thread) = start_with_session();
    harness.send_and_expect(&thread, r"do: say one\s; gate middle; say two", "one");
    let queued_message = harness.send_message(&thread, "never mind");
    harness.wait_until("it is marked", || harness.platform.has_queued_reaction(&thread, &queued_message));
    for _ in 0..110 {
        harness.send_message(&harness.platform.get_test_channel(), "chatter");
    }
    harness.platform.delete(&thread, &queued_message);
    harness.send_and_expect(&thread, "!acp status", "Owner");
    harness.agent.open_gate("middle");
    assert_session_responds(&harness, &thread);
    assert_eq!(harness.agent.prompts()[1..], ["carry on"]);
}

#[test]
fn an_offline_reaction_selects_a_choice_when_the_sync_token_is_lost() {
    let (harness, thread) = start_with_session();
    harness.send_and_expect(&thread, "do: ask", "Approval needed");
    harness.kill_gateway();
    harness.click_button(TestUser::Owner, &thread, "Allow");
    harness.platform.proxy.invalidate_next_sync_token();
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, "Outcome: allow.");
}
