//! Polling processes each update exactly once.

use threadbound_testkit::platform::{Platform, PlatformFault};
use threadbound_testkit::telegram::{FaultKind, FaultRule};

use super::{assert_session_responds, create_harness, get_calls, private_chat_id, start_harness, wait_for_log};

#[test]
fn polling_recovers_from_repeated_conflicts_and_logs_their_cause() {
    let harness = start_harness();
    let conflict = FaultKind::Fail(409, "Conflict: terminated by other getUpdates request".into());
    harness.platform.inject_fault(FaultRule::on("getUpdates", conflict).times(3));
    harness.platform.inject(PlatformFault::DropConnection);

    harness.send_and_expect(&private_chat_id(), "meanwhile", "You said: meanwhile");

    assert!(!harness.platform.has_pending_fault());
    assert!(harness.read_log().contains("Another program is reading this bot's messages"), "{}", harness.read_log());
    assert_eq!(harness.agent.prompts(), ["meanwhile"]);
}

#[test]
fn webhook_is_reported_and_polling_starts_once_the_user_removes_it() {
    let harness = create_harness();
    harness.platform.update(|state| state.webhook = Some("https://hooks.example/bot".into()));
    harness.spawn_gateway();
    wait_for_log(&harness, "A webhook is set");

    assert!(harness.platform.update(|state| state.webhook.take()).is_some());

    assert_session_responds(&harness, &private_chat_id());
}

#[test]
fn an_update_that_was_stored_and_never_confirmed_runs_once() {
    let harness = start_harness();
    harness.platform.inject_fault(FaultRule::on("getUpdates", FaultKind::DropRequest).times(usize::MAX));
    harness.send_and_expect(&private_chat_id(), "only once", "You said: only once");
    harness.kill_gateway();
    assert_eq!(harness.platform.inspect(|state| state.updates.len()), 1);

    harness.platform.update(|state| state.fault_rules.clear());
    harness.start_gateway();
    assert_session_responds(&harness, &private_chat_id());

    assert_eq!(harness.agent.prompts(), ["only once", "do: say carried on"]);
}

#[test]
fn an_update_is_not_confirmed_while_it_cannot_be_stored_and_later_ones_are_still_read() {
    let harness = start_harness();
    assert_session_responds(&harness, &private_chat_id());
    harness.wait_until("the session is idle", || harness.run_cli(&["sessions"]).stdout.contains("idle"));
    let store = rusqlite::Connection::open(harness.store_file()).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();

    harness.send_message(&private_chat_id(), "first");
    let count_deliveries = |text| {
        let responses = get_calls(&harness, "getUpdates").into_iter().filter_map(|call| call.response);
        responses.filter(|response| response.to_string().contains(text)).count()
    };
    harness.wait_until("the first is sent again", || count_deliveries("\"first\"") > 1);
    harness.send_message(&private_chat_id(), "second");
    harness.wait_until("the second is sent again", || count_deliveries("\"second\"") > 1);
    assert_eq!(harness.platform.inspect(|state| state.updates.len()), 2);
    drop(store);

    harness.wait_for_bot_text(&private_chat_id(), "You said: second");
    harness.wait_until("both are confirmed", || harness.platform.inspect(|state| state.updates.is_empty()));
    assert_eq!(harness.agent.prompts()[1..], ["first", "second"]);
}

#[test]
fn updates_beyond_one_response_are_all_read() {
    let harness = create_harness();
    (0..250).for_each(|_| drop(harness.send_message(&harness.platform.get_test_channel(), "chatter")));
    harness.send_message(&private_chat_id(), "at last");

    harness.start_gateway();

    harness.wait_for_bot_text(&private_chat_id(), "You said: at last");
    assert_eq!(harness.agent.prompts(), ["at last"]);
}

#[test]
fn update_ids_may_restart_from_a_lower_value() {
    let harness = start_harness();
    harness.send_and_expect(&private_chat_id(), "before", "You said: before");
    harness.wait_until("it is confirmed", || {
        harness.platform.update(|state| state.updates.is_empty().then(|| state.next_update = 17))
    });

    harness.send_and_expect(&private_chat_id(), "after", "You said: after");

    harness.wait_until("that is confirmed too", || harness.platform.inspect(|state| state.updates.is_empty()));
    assert_eq!(harness.agent.prompts(), ["before", "after"]);
}

#[test]
fn a_revoked_token_ends_the_attempts_and_names_its_key() {
    let harness = start_harness();
    harness.platform.update(|state| state.token_revoked = true);
    harness.platform.inject(PlatformFault::DropConnection);

    wait_for_log(&harness, "failed permanently: Telegram rejected the bot token");

    assert!(harness.read_log().contains("`channels.telegram.token`"));
    let error_responses = get_calls(&harness, "getUpdates")
        .into_iter()
        .filter_map(|call| call.response)
        .filter(|response| response["ok"] == false);
    assert!(error_responses.count() <= 1);
    assert!(!harness.wait_for_shutdown().success());
}

#[test]
fn the_command_menu_is_set_once_however_often_the_bot_connects() {
    let harness = start_harness();
    harness.wait_until("the menu is set", || !get_calls(&harness, "setMyCommands").is_empty());
    harness.send_and_expect(&private_chat_id(), "/start", "/acp spawn");

    harness.kill_and_restart();
    harness.platform.inject(PlatformFault::DropConnection);
    assert_session_responds(&harness, &private_chat_id());

    assert_eq!(get_calls(&harness, "setMyCommands").len(), 1);
}

#[test]
fn outage_longer_than_update_retention_is_reported_once() {
    let harness = start_harness();
    assert_session_responds(&harness, &private_chat_id());
    harness.kill_gateway();
    let backdate_checkpoint_sql =
        "UPDATE acp_account_notes SET value = value - 48 * 3600 * 1000 WHERE name = 'checkpoint'";
    assert_eq!(rusqlite::Connection::open(harness.store_file()).unwrap().execute(backdate_checkpoint_sql, []), Ok(1));
    harness.send_message(&private_chat_id(), "an hour ago");

    harness.start_gateway();
    harness.wait_for_bot_text(&private_chat_id(), "You said: an hour ago");
    harness.kill_and_restart();
    harness.send_and_expect(&private_chat_id(), "and now", "You said: and now");

    assert_eq!(harness.count_occurrences(&private_chat_id(), "last 24 hours"), 1);
}
