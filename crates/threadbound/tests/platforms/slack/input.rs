//! Messages, slash commands and files from users.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;
use threadbound_testkit::harness::Signal;
use threadbound_testkit::platform::{File, MessageDraft, Platform, TestUser};
use threadbound_testkit::slack::{FaultKind, GENERAL, GROUP, OWNER, STRANGER};

use super::{count_prompts_containing, start_harness};

#[test]
fn the_agent_reads_what_was_typed_and_not_slacks_rendering_of_it() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let input = "in main.rs make a < b && c > d &amp; see https://a.example/?x=1&y=2";
    harness.send_and_expect(&thread, input, "You said");
    harness
        .platform
        .lock_state()
        .send_raw_message(&thread, json!({ "user": OWNER, "text": format!("ask <@{STRANGER}> in <#C1|dev>") }));
    harness.wait_for_bot_text(&thread, "You said: ask");
    assert_eq!(harness.agent.prompts(), [input, "ask @stranger in #dev"]);
}

#[test]
fn a_slash_command_opens_a_thread_on_a_message_of_the_bots() {
    let harness = start_harness();
    harness.platform.lock_state().run_slash_command(OWNER, GENERAL, "spawn scripted is 1 < 2");
    let thread = harness.wait_until("a thread is opened", || {
        harness
            .platform
            .read_bot_messages(GENERAL)
            .iter()
            .find_map(|root_message| harness.platform.find_thread_for(&root_message.id))
    });
    harness.wait_for_bot_text(&thread, "You said: is 1 < 2");
    assert_eq!(harness.agent.prompts(), ["is 1 < 2"]);
}

#[test]
fn slash_command_in_an_unjoined_channel_requests_an_invitation_and_spawns_nothing() {
    let harness = start_harness();
    for unjoined_channel in ["C0ELSEWHERE", "D0TWOPEOPLE"] {
        harness.platform.lock_state().run_slash_command(OWNER, unjoined_channel, "spawn");
        harness.wait_for_bot_text(unjoined_channel, "/invite");
    }
    harness.run_and_expect(GENERAL, "No open sessions", || harness.platform.run_command(GENERAL, "acp sessions"));
    assert_eq!(harness.platform.lock_state().count_calls("chat.postMessage"), 0);
}

#[test]
fn a_thread_in_a_direct_chat_has_a_session_of_its_own() {
    let harness = start_harness();
    let direct_chat = harness.platform.open_direct_chat(TestUser::Owner);
    let answer = harness.send_and_expect(&direct_chat, "do: remember pear; say noted", "noted");
    harness.send_and_expect(&format!("{direct_chat}:{}", answer.id), "do: recall", "I remember: nothing");
    harness.send_and_expect(&direct_chat, "do: recall", "I remember: pear");
}

#[test]
fn user_group_members_are_authorized_after_a_config_reload() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let rejected_message = harness.platform.send(TestUser::Unauthorized, &thread, &MessageDraft::text("too early"));
    harness.wait_until("the message is acknowledged", || {
        harness.platform.lock_state().sockets.is_acknowledged(&rejected_message)
    });
    harness.configure("channels.slack.allowRoles", [GROUP]).signal_gateway(Signal::HUP);
    harness.wait_until("the config is reloaded", || harness.read_log().contains("reloaded"));
    harness.platform.send(TestUser::Unauthorized, &thread, &MessageDraft::text("as a member"));
    harness.wait_for_bot_text(&thread, "as a member");
    assert_eq!(count_prompts_containing(&harness, "too early"), 0);
}

#[test]
fn login_page_returned_for_an_image_is_not_forwarded() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().files_need_login = true;
    let file = File { name: "shot.png".into(), media_type: "image/png".into(), bytes: b"\x89PNG\r\n\x1a\n".into() };
    harness.platform.send(TestUser::Owner, &thread, &MessageDraft { file: Some(file), ..MessageDraft::text("look") });
    harness.wait_for_bot_text(&thread, "login page");
    harness.send_and_expect(&thread, "next", "You said: next");
    assert!(!json!(harness.agent.received_messages()).to_string().contains("Sign in"));
}

#[test]
fn externally_hosted_file_is_not_requested() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    let external_host = TcpListener::bind("127.0.0.1:0").unwrap();
    external_host.set_nonblocking(true).unwrap();
    let url = format!("http://{}/notes.txt", external_host.local_addr().unwrap());
    let files = json!([{ "name": "notes.txt", "mimetype": "text/plain", "size": 5, "url_private": url }]);
    harness
        .platform
        .lock_state()
        .send_raw_message(&thread, json!({ "subtype": "file_share", "user": OWNER, "text": "read", "files": files }));
    harness.wait_for_bot_text(&thread, "not hosted by Slack");
    assert_eq!(external_host.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_file_in_a_channel_that_is_shared_with_another_organisation_is_looked_up() {
    let harness = start_harness();
    let thread = harness.spawn_thread("");
    harness.platform.lock_state().is_externally_shared = true;
    let file = File { name: "trace.txt".into(), media_type: "text/plain".into(), bytes: b"panicked".into() };
    let share_file = |text| {
        drop(harness.platform.send(
            TestUser::Owner,
            &thread,
            &MessageDraft { file: Some(file.clone()), ..MessageDraft::text(text) },
        ))
    };
    harness.run_and_expect(&thread, "You said: look", || share_file("look"));

    harness.platform.lock_state().faults.push(("files.info", FaultKind::Reject("access_denied")));
    harness.run_and_expect(&thread, "The message was not run", || share_file("again"));
    assert_eq!(
        (count_prompts_containing(&harness, "panicked"), harness.count_occurrences(&thread, "has no access to it")),
        (1, 1)
    );
}

#[test]
fn an_apps_alert_a_bare_forward_and_a_pasted_table_reach_the_agent() {
    let harness = start_harness();
    let send = |conversation: &str, message| harness.platform.lock_state().send_raw_message(conversation, message);
    let alert = json!([{ "title": "Build failed", "fields": [{ "title": "Error", "value": "E4471" }] }]);
    let root =
        send(GENERAL, json!({ "subtype": "bot_message", "bot_id": "B1", "username": "ci", "attachments": alert }));
    let thread = format!("{GENERAL}:{root}");

    harness.platform.send(
        TestUser::Owner,
        &thread,
        &MessageDraft { mentions_bot: true, ..MessageDraft::text("fix it") },
    );
    harness.wait_for_bot_text(&thread, "ci: [Attachment]");
    send(
        &thread,
        json!({ "user": OWNER, "attachments": [{ "is_share": true, "author_name": "ci", "attachments": alert }] }),
    );
    harness.wait_for_bot_text(&thread, "by the app");
    let table = json!({ "type": "table", "rows": [[{ "type": "raw_text", "text": "a" }, { "type": "raw_text", "text": "b" }]] });
    send(&thread, json!({ "user": OWNER, "text": "sum", "attachments": [{ "blocks": [table] }] }));
    harness.wait_for_bot_text(&thread, "You said: sum");
    send(&thread, json!({ "user": OWNER, "files": [{ "mode": "hidden_by_limit" }] }));
    harness.wait_for_bot_text(&thread, "The unavailable file was not sent to the agent");

    let prompts = harness.agent.prompts();
    assert!(prompts[..2].iter().all(|prompt| prompt.contains("Error: E4471")), "{prompts:?}");
    assert_eq!(prompts[2..], ["sum\n\nTable, quoted as data:\n```\na | b\n```"]);
}
