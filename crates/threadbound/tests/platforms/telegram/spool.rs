//! A message that is slow to process blocks no cancel, however many updates follow it.

use threadbound_testkit::platform::Platform;
use threadbound_testkit::telegram::{FaultKind, FaultRule};

use super::{build_photo, get_calls, private_chat_id, start_harness};

#[test]
fn a_cancel_overtakes_250_unprocessed_updates_which_survive_a_crash_and_are_then_erased() {
    let (harness, chat) = (start_harness(), private_chat_id());
    harness.send_and_expect(&chat, "do: say begun; hang", "begun");
    harness.platform.inject_fault(FaultRule::on("download", FaultKind::WithholdResponse));
    harness.platform.send_post(&chat, build_photo("look", 1));
    harness.wait_until("the download hangs", || !get_calls(&harness, "download").is_empty());
    for _ in 0..250 {
        harness.send_message(&harness.platform.get_test_channel(), "chatter");
    }

    harness.send_message(&chat, "/acp cancel");
    harness.wait_for_bot_text(&chat, "Cancelled");

    harness.kill_gateway();
    assert!(harness.platform.inspect(|state| state.updates.len()) < 100);
    assert_eq!(harness.agent.prompts().len(), 1);
    harness.start_gateway();
    harness.wait_for_bot_text(&chat, "You said: look");
    let store = rusqlite::Connection::open(harness.store_file()).unwrap();
    let query = "SELECT count(*) FROM acp_account_notes WHERE instr(value, 'chatter')";
    harness.wait_until("the spool is erased", || store.query_row(query, [], |row| row.get(0)) == Ok(0));
    assert_eq!(harness.agent.prompts().len(), 2);
}

#[test]
fn a_message_behind_over_a_thousand_others_in_its_conversation_runs() {
    let harness = start_harness();
    let group = harness.platform.get_test_channel();
    harness.platform.inject_fault(FaultRule::on("download", FaultKind::WithholdResponse));
    harness.platform.send_post(&group, build_photo("/acp spawn scripted look", 1));
    harness.wait_until("the download hangs", || !get_calls(&harness, "download").is_empty());
    for index in 0..1150 {
        harness.send_message(&group, if index == 1050 { "/acp schedule" } else { "chatter" });
    }
    harness.wait_until("the updates are spooled", || harness.platform.inspect(|state| state.updates.len()) < 100);

    harness.kill_gateway();
    harness.start_gateway();

    harness.wait_for_bot_text(&group, "No schedules");
    assert_eq!(harness.count_occurrences(&group, "ACP_"), 0);
}
