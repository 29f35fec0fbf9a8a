//! From a turn to a merged pull request.

use crate::forge::{ForgeProject, TestForge, WRITER};
use crate::harness::Harness;
use crate::platform::{Platform, TestUser};

pub fn a_pull_request_is_opened_by_a_button_fixed_and_merged(harness: &Harness<impl Platform>) {
    let project = ForgeProject::configure(harness, false);
    harness.kill_and_restart();
    // The loop has more messages than a Telegram group allows in a minute.
    let chat = harness.platform.open_direct_chat(TestUser::Owner);
    harness.send_message(&chat, "!acp spawn --project shop -- do: write app.txt first");

    harness.click_button(TestUser::Owner, &chat, "Open pull request");
    let state_message = harness.wait_for_bot_text(&chat, "is a draft");
    project.forge.add_comment(&project.repository, 1, WRITER, "do: write app.txt second; say");
    harness.wait_for_bot_text(&chat, "Pushed");
    harness.send_message(&chat, "!acp pr ready");
    harness.send_message(&chat, "!acp pr merge");

    harness.wait_for_bot_text(&chat, "because its pull request is merged");
    harness.wait_for_message(&chat, "shows the merge in place", |message| {
        message.id == state_message.id && message.text.contains("is merged")
    });
    assert_eq!(project.run_git(&["show", "main:app.txt"]), "second");
}
