//! Encrypted rooms, with matrix-nio and libolm on the users' side.

use serde_json::{Value, json};
use threadbound_testkit::agent::tokens;
use threadbound_testkit::harness::Harness;
use threadbound_testkit::matrix::{Client, Matrix};
use threadbound_testkit::platform::{File, MessageDraft, Platform, TestUser};

use super::scenarios::{assert_session_responds, start_harness};
use super::{CRYPTO_CLIENT, SHARED_SERVER, start_encrypted_matrix, start_matrix};

fn call_crypto(client: &Client, method: &str) {
    client.call_crypto(method, &json!([]));
}

/// The bot's events that `client` has no key for, or whose message index was used twice.
fn list_undecrypted_events(harness: &Harness<Matrix>, client: &Client) -> Vec<Value> {
    let mut events = client.timeline(&harness.platform.get_test_channel());
    events.retain(|event| event["sender"] == harness.platform.bot.id && event["content"].get("ciphertext").is_some());
    events
}

/// Kills the gateway once the request that `action` causes has taken effect, before it gets the response.
fn kill_after_request(harness: &Harness<Matrix>, path_part: &str, action: impl FnOnce()) {
    let proxy = &harness.platform.proxy;
    proxy.start_outage_after(path_part);
    action();
    harness.wait_until(&format!("the bot requests {path_part}"), || proxy.is_down());
    harness.kill_gateway();
    proxy.end_outage();
}

#[test]
fn kills_during_key_exchange_and_mid_answer_lose_nothing_and_the_server_stores_no_plaintext() {
    let harness = Harness::new(env!("CARGO_BIN_EXE_threadbound"), start_encrypted_matrix());
    let (Matrix { bot, owner, .. }, room) = (&*harness.platform, harness.platform.get_test_channel());
    for path_part in ["/keys/upload", "/keys/device_signing/upload", "/keys/signatures/upload"] {
        kill_after_request(&harness, path_part, || harness.spawn_gateway());
    }
    assert_eq!(owner.call_crypto("verify_cross_signing", &json!([bot.id])), 1);
    harness.start_gateway();

    let file = File { name: "secretname.txt".into(), media_type: "text/plain".into(), bytes: b"secretupload".into() };
    let draft = MessageDraft { mentions_bot: true, file: Some(file), ..MessageDraft::text("secretprompt") };
    let mut root = String::new();
    // The bot needs the stranger's one-time key. The prompt's own key has been received by then.
    kill_after_request(&harness, "/keys/claim", || root = harness.platform.send(TestUser::Owner, &room, &draft));
    for path_part in ["/sendToDevice/", "/sendToDevice/", "/send/m.room.encrypted/"] {
        kill_after_request(&harness, path_part, || harness.spawn_gateway());
    }
    harness.start_gateway();
    let thread = format!("{room}/{root}");
    harness.wait_for_bot_text(&thread, "secretupload");

    harness.send_and_expect(&thread, r"do: say secretanswer\s; gate middle; stream 200 5", "secretanswer");
    kill_after_request(&harness, "/send/m.room.encrypted/", || harness.agent.open_gate("middle"));
    harness.start_gateway();
    harness.wait_for_bot_text(&thread, tokens(200).trim_end());
    std::fs::write(harness.workspace().join("secretfile.txt"), "secretdownload").unwrap();
    harness.send_message(&thread, r#"do: mcp threadbound send_file {"path":"secretfile.txt"}"#);
    let sent = harness.wait_for_message(&thread, "has a file", |message| !message.files.is_empty());

    assert_eq!(sent.files[0].bytes, b"secretdownload");
    assert_eq!(["secretupload", "secretanswer", "t0100"].map(|text| harness.count_occurrences(&thread, text)), [1; 3]);
    assert_eq!((harness.agent.prompts().len(), harness.platform.list_violations()), (3, vec![]));
    assert_eq!(list_undecrypted_events(&harness, owner), [Value::Null; 0]);
    let secrets = ["prompt", "answer", "name", "upload", "file.txt", "download"].map(|kind| format!("secret{kind}"));
    let stored = SHARED_SERVER.read_all_files();
    assert!(stored.contains(&root), "the search must cover the database");
    assert_eq!(secrets.iter().find(|secret| stored.contains(*secret)), None);
}

#[test]
fn an_undecryptable_message_gets_one_notice_blocks_nothing_and_runs_when_its_key_arrives() {
    let harness = start_harness(start_encrypted_matrix());
    let (owner, room) = (&harness.platform.owner, harness.platform.get_test_channel());
    let thread = harness.spawn_thread("");
    let discard_room_key = || drop(owner.call_crypto("discard_room_key", &json!([room])));
    let notice = "has not received the key";
    discard_room_key();
    call_crypto(owner, "hold_room_keys");
    let mut withdrawn = String::new();
    harness.run_and_expect(&thread, notice, || withdrawn = harness.send_message(&thread, "withdrawn"));
    harness.platform.delete(&thread, &withdrawn);
    harness.send_and_expect(&thread, "late", notice);
    harness.kill_and_restart();
    owner.send(&room, "m.room.encrypted", &json!({ "algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgAEnAC" }));
    harness.wait_for_bot_text(&room, "its ciphertext is invalid");
    let relation = json!({ "rel_type": "m.thread", "event_id": thread.split_once('/').unwrap().1 });
    let content = json!({ "msgtype": "m.text", "body": "early", "m.relates_to": relation });
    owner.log_in_again().with_crypto(&CRYPTO_CLIENT).send(&room, "m.room.message", &content);
    harness.wait_for_bot_text(&thread, "You said: early");

    call_crypto(owner, "release_room_keys");

    harness.wait_for_bot_text(&thread, "You said: late");
    harness.kill_and_restart();
    assert_session_responds(&harness, &thread);
    assert_eq!(harness.agent.prompts(), ["early", "late", "carry on"]);
    assert_eq!(harness.count_occurrences(&thread, notice), 2);
    assert_eq!(harness.count_occurrences(&room, "its ciphertext is invalid"), 1);
}

#[test]
fn a_room_that_is_encrypted_during_a_turn_continues_with_its_approval_in_ciphertext() {
    let harness = start_harness(start_matrix().with_crypto(&CRYPTO_CLIENT));
    let thread = harness.spawn_thread("");
    let steps = r"do: say begun\s; gate encrypted; shell echo midturn | tr a-z A-Z; ask";
    harness.send_and_expect(&thread, steps, "begun");
    harness.platform.owner.enable_encryption(&harness.platform.get_test_channel());

    harness.agent.open_gate("encrypted");

    harness.wait_for_bot_text(&thread, "Approval needed");
    harness.click_button(TestUser::Owner, &thread, "Allow");
    harness.wait_for_bot_text(&thread, "Outcome: allow.");
    assert_eq!(["begun", "MIDTURN"].map(|text| harness.count_occurrences(&thread, text)), [1, 1]);
    assert!(!SHARED_SERVER.read_all_files().contains("MIDTURN"));
}

#[test]
fn a_device_that_its_user_has_not_cross_signed_neither_prompts_nor_reads_until_it_is() {
    let harness = start_harness(start_encrypted_matrix());
    let (owner, room) = (&harness.platform.owner, harness.platform.get_test_channel());
    let sign = |client: &Client| owner.call_crypto("sign_device", &json!([client.get("account/whoami")["device_id"]]));
    call_crypto(owner, "create_identity");
    sign(owner);
    let new_device = owner.log_in_again().with_crypto(&CRYPTO_CLIENT);

    new_device.send(&room, "m.room.message", &json!({ "msgtype": "m.text", "body": "!acp sessions" }));

    harness.wait_for_bot_text(&room, "has not verified");
    assert_eq!(list_undecrypted_events(&harness, &new_device).len(), 1);
    sign(&new_device);
    harness.wait_for_bot_text(&room, "No open sessions");
    harness.wait_until("the new device reads the reply", || {
        json!(new_device.timeline(&room)).to_string().contains("No open sessions")
    });
}

#[test]
fn the_room_key_rotates_when_a_member_leaves_and_reaches_a_new_member() {
    let harness = start_harness(start_encrypted_matrix());
    let (Matrix { owner, stranger, .. }, room) = (&*harness.platform, harness.platform.get_test_channel());
    let fetch_reply_session_id = || {
        let reply = harness.send_and_expect(&room, "!acp sessions", "No open sessions");
        owner.get(&format!("rooms/{room}/event/{}", reply.id))["content"]["session_id"].take()
    };
    let first_session_id = fetch_reply_session_id();
    assert_eq!(fetch_reply_session_id(), first_session_id);

    owner.post(&format!("rooms/{room}/kick"), &json!({ "user_id": stranger.id }));

    assert_ne!(fetch_reply_session_id(), first_session_id);
    owner.post(&format!("rooms/{room}/invite"), &json!({ "user_id": stranger.id }));
    stranger.join(&room);
    harness.send_and_expect(&room, "!acp help", "!acp cancel");
    harness.wait_until("the new member reads the reply", || {
        json!(stranger.timeline(&room)).to_string().contains("!acp cancel")
    });
}

#[test]
fn a_restored_store_and_a_new_device_continue_without_a_duplicate_or_a_reused_ratchet() {
    let harness = start_harness(start_encrypted_matrix());
    let (Matrix { bot, owner, .. }, room) = (&*harness.platform, harness.platform.get_test_channel());
    let thread = harness.spawn_thread("");
    let backup = harness.directory().join("backup.sqlite").display().to_string();
    assert!(harness.run_cli(&["backup", &backup]).status.success());
    harness.kill_and_restart();
    harness.send_and_expect(&thread, "after the backup", "You said: after the backup");
    assert!(harness.run_cli(&["stop"]).status.success());
    harness.wait_for_shutdown();
    assert!(harness.run_cli(&["restore", &backup]).status.success());
    harness.start_gateway();
    harness.send_and_expect(&thread, "restored", "You said: restored");
    owner.call_crypto("discard_room_key", &json!([room]));
    harness.send_and_expect(&thread, "rotated", "You said: rotated");

    harness.platform.proxy.start_outage_after_next_post();
    harness.send_and_expect(&thread, "!acp help", "!acp spawn");
    harness.wait_until("the response is lost", || !harness.platform.has_pending_fault());
    harness.kill_gateway();
    harness.platform.proxy.end_outage();
    harness.configure("channels.matrix.token", bot.log_in_again().token).start_gateway();

    assert_session_responds(&harness, &thread);
    let messages = harness.platform.read_bot_messages(&thread);
    assert_eq!(messages.iter().filter(|message| message.text.contains("!acp spawn")).count(), 1);
    assert_eq!(owner.call_crypto("verify_cross_signing", &json!([bot.id])), 2);
    assert_eq!(list_undecrypted_events(&harness, owner), [Value::Null; 0]);
    assert_eq!(harness.agent.prompts().len(), 4);
}
