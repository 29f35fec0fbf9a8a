//! Capabilities that differ between agents. These scenarios verify the table in docs/agents.md.

use std::fs;

use threadbound_testkit::discord::GENERAL;
use threadbound_testkit::wait::wait_until;

use crate::fixture::AgentFixture;
use crate::fixtures::repository::{PNG_IMAGE, build_file, send_with_attachments, wait_for_file};
use crate::scenarios::{TOOL_RETURNED_REPLY, wait_for_turn_end};

pub(crate) fn is_steered_inside_its_turn(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    steer_turn(fixture, "mock:slow 4");

    assert_eq!(harness.count_occurrences(*thread, "Cancelled"), 0, "{:#?}", harness.bot_message_texts(*thread));
}

pub(crate) fn is_steered_by_cancelling_its_turn(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    steer_turn(fixture, "mock:slow 600");

    assert_eq!(harness.count_occurrences(*thread, "Cancelled"), 1, "{:#?}", harness.bot_message_texts(*thread));
}

fn steer_turn(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture, prompt: &str) {
    harness.send_and_expect(*thread, prompt, "tick 1");
    harness.send_and_expect(*thread, "/acp steer mock:say turnip", "You said turnip.");
    wait_for_turn_end(fixture);
}

pub(crate) fn keeps_the_chosen_model_and_mode_in_its_next_process(
    fixture @ AgentFixture { harness, thread, agent, .. }: &AgentFixture,
) {
    let (choice, expected_reply) = agent.alternate_model();
    assert!(!harness.send_and_expect(*thread, "mock:model", "I am ").content.contains(expected_reply));

    harness.send_and_expect(*thread, "/acp model", choice);
    harness.send_and_expect(*thread, &format!("/acp model {choice}"), "is now");
    harness.send_and_expect(*thread, &format!("/acp set-mode {}", agent.alternate_mode()), "is now");
    harness.send_and_expect(*thread, "mock:model", expected_reply);
    fixture.wait_until_session_idle(*thread);
    harness.kill_agents();
    wait_until("the keeper has ended", || harness.keepers().is_empty());

    harness.send_and_expect(*thread, "mock:model", expected_reply);
    let status = harness.send_and_expect(*thread, "/acp status", "**Context**").content;
    assert!(status.contains(&format!("mode `{}`", agent.alternate_mode())), "{status}");
    assert_eq!(
        ["ACP_", "MODE_UPDATE"].map(|text| harness.count_occurrences(*thread, text)),
        [0, 0],
        "{:#?}",
        harness.bot_message_texts(*thread)
    );
}

pub(crate) fn receives_an_image(AgentFixture { harness, thread, .. }: &AgentFixture) {
    send_with_attachments(harness, *thread, "mock:images", &[build_file("shot.png", "image/png", PNG_IMAGE)]);

    harness.wait_for_bot_text(*thread, "I see 1 image(s).");
}

pub(crate) fn sends_a_file(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    fs::write(harness.workspace().join("report.txt"), "all is well").unwrap();

    fixture.send_and_approve(*thread, "mock:send report.txt", TOOL_RETURNED_REPLY);

    assert_eq!(wait_for_file(harness, *thread, "report.txt"), b"all is well");
}

pub(crate) fn receives_the_path_of_a_non_image_file(
    fixture @ AgentFixture { harness, thread, model, .. }: &AgentFixture,
) {
    fixture.approve_and_expect(
        *thread,
        send_with_attachments(harness, *thread, "mock:say fig", &[build_file("dump.bin", "", b"\0\x01")]),
        "You said fig",
    );

    assert!(model.read_request_log().contains("1-dump.bin"));
}

pub(crate) fn spawns_a_child_session_and_receives_its_result(
    fixture @ AgentFixture { harness, thread, .. }: &AgentFixture,
) {
    fixture.send_and_approve(*thread, "mock:spawn quince", TOOL_RETURNED_REPLY);

    let child = harness.discord.wait_until(|state| state.threads_in(GENERAL).get(1).map(|child| child.id));
    harness.wait_for_bot_text(child, "You said quince.");
    harness.wait_for_bot_text(*thread, "You said that it said quince.");
}

pub(crate) fn asks_a_question_with_buttons(AgentFixture { harness, thread, .. }: &AgentFixture) {
    harness.send_and_expect(*thread, "mock:ask", "Which fruit?");

    harness.click(*thread, "plum");

    harness.wait_for_bot_text(*thread, "You chose plum.");
}

pub(crate) fn asks_a_question_in_plan_mode(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    wait_for_turn_end(fixture);
    harness.send_and_expect(*thread, "/acp set collaboration_mode plan", "is now");

    asks_a_question_with_buttons(fixture);
}

pub(crate) fn has_no_tool_for_questions(AgentFixture { harness, thread, .. }: &AgentFixture) {
    harness.send_and_expect(*thread, "mock:ask", "No ask tool");
}

pub(crate) fn shows_its_plan_and_leaves_plan_mode_once_it_is_approved(
    AgentFixture { harness, thread, .. }: &AgentFixture,
) {
    harness.send_and_expect(*thread, "/acp set-mode plan", "is now");

    let approval = harness.send_and_expect(*thread, "mock:plan Mend the cart", "Approval needed");
    assert!(approval.content.contains("Mend the cart"), "{approval:?}");
    harness.approve(*thread);

    harness.wait_for_bot_text(*thread, TOOL_RETURNED_REPLY);
    harness.send_and_expect(*thread, "/acp status", "mode `default`");
}

pub(crate) fn resumes_an_earlier_session_from_its_list(fixture @ AgentFixture { harness, thread, .. }: &AgentFixture) {
    harness.send_and_expect(*thread, "mock:say apple", "You said apple.");
    fixture.wait_until_session_idle(*thread);
    harness.send_and_expect(*thread, "/new", "Context cleared");

    let list = harness.send_and_expect(*thread, "/acp resume", "Earlier sessions");
    harness.click(*thread, &list.buttons[0].label);

    harness.send_and_expect(*thread, "mock:recall", "I remember: apple");
}

pub(crate) fn reports_that_session_listing_is_unsupported(AgentFixture { harness, thread, .. }: &AgentFixture) {
    harness.send_and_expect(*thread, "/acp resume", "cannot access its earlier sessions");
}
