//! A review and a race, decided with buttons in a chat that has no threads.

use crate::forge::ForgeProject;
use crate::harness::Harness;
use crate::platform::{Platform, TestUser};

pub fn a_race_is_decided_and_its_result_is_reviewed(harness: &Harness<impl Platform>) {
    let _project = ForgeProject::configure(harness, false);
    harness.kill_and_restart();
    // The two have more messages than a Telegram group allows in a minute.
    let chat = harness.platform.open_direct_chat(TestUser::Owner);
    harness.send_message(&chat, "!acp race --project shop scripted, scripted do: write app.txt raced; think");

    harness.click_button(TestUser::Owner, &chat, "Keep scripted #2");
    harness.wait_for_bot_text(&chat, "Kept the result of");
    harness.send_message(&chat, "!acp review scripted do: shell cat app.txt; say It lacks a test.; think");
    harness.click_button(TestUser::Owner, &chat, "Apply");

    let answer = harness.wait_for_bot_text(&chat, "reviewed your changes");
    assert!(answer.text.contains("raced") && answer.text.contains("It lacks a test."), "{}", answer.text);
}
