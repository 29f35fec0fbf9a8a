//! Runs Claude Code, Codex, OpenCode and Gemini CLI in threads of the Discord simulator, against a mock model. Run with
//! `.ci/real agents`.

mod agent;
mod approvals;
mod capabilities;
mod coding_workflow;
mod delegation;
mod fixture;
#[path = "../../fixtures/mod.rs"]
mod fixtures;
mod guards;
mod history;
mod limits;
mod model;
mod presets;
mod scenarios;
mod tool_log;
mod unattended;
mod usage;

/// Generates one test per agent for each shared scenario and for each of that agent's own scenarios.
macro_rules! tests {
    (@ $agent:ident [$($file:ident::$scenario:ident,)*]) => {$(
        #[test]
        fn $scenario() {
            crate::$file::$scenario(&crate::fixture::AgentFixture::new(crate::agent::Agent::$agent));
        }
    )*};
    ($shared:tt $($module:ident: $agent:ident $own:tt)*) => {
        $(mod $module { tests!(@ $agent $shared); tests!(@ $agent $own); })*
    };
}

tests! {
    [
        scenarios::streams_an_answer,
        scenarios::edits_a_file_after_a_click,
        scenarios::does_not_write_the_file_after_a_rejection,
        scenarios::is_cancelled_mid_turn_and_answers_the_next,
        scenarios::keeps_context_after_its_process_is_killed,
        scenarios::finishes_its_answer_when_the_gateway_is_killed,
        scenarios::takes_an_approval_that_was_pending_when_the_gateway_was_killed,
        capabilities::keeps_the_chosen_model_and_mode_in_its_next_process,
        capabilities::receives_an_image,
    ]
    claude: Claude [
        usage::is_charged_once_across_a_stop_and_a_kill,
        tool_log::has_a_failing_command_and_its_output_in_the_log,
        capabilities::sends_a_file,
        capabilities::receives_the_path_of_a_non_image_file,
        capabilities::spawns_a_child_session_and_receives_its_result,
        capabilities::is_steered_inside_its_turn,
        capabilities::asks_a_question_with_buttons,
        capabilities::shows_its_plan_and_leaves_plan_mode_once_it_is_approved,
        capabilities::resumes_an_earlier_session_from_its_list,
    ]
    codex: Codex [
        usage::is_charged_once_across_a_stop_and_a_kill,
        tool_log::has_a_failing_command_and_its_output_in_the_log,
        capabilities::sends_a_file,
        capabilities::receives_the_path_of_a_non_image_file,
        capabilities::spawns_a_child_session_and_receives_its_result,
        capabilities::is_steered_inside_its_turn,
        capabilities::asks_a_question_in_plan_mode,
        guards::provider_error_fails_the_turn_and_stops_no_background_process,
        guards::provider_error_leaves_the_background_process_running,
        capabilities::resumes_an_earlier_session_from_its_list,
    ]
    opencode: OpenCode [
        capabilities::sends_a_file,
        capabilities::receives_the_path_of_a_non_image_file,
        capabilities::spawns_a_child_session_and_receives_its_result,
        capabilities::is_steered_by_cancelling_its_turn,
        capabilities::has_no_tool_for_questions,
        capabilities::resumes_an_earlier_session_from_its_list,
        guards::provider_error_fails_the_turn_and_stops_no_background_process,
        guards::provider_error_leaves_the_background_process_running,
    ]
    opencode2: OpenCode2 [
        capabilities::is_steered_by_cancelling_its_turn,
        capabilities::resumes_an_earlier_session_from_its_list,
        guards::provider_error_fails_the_turn_and_stops_no_background_process,
        guards::provider_error_leaves_the_background_process_running,
    ]
    gemini: Gemini [
        capabilities::sends_a_file,
        capabilities::receives_the_path_of_a_non_image_file,
        capabilities::spawns_a_child_session_and_receives_its_result,
        capabilities::is_steered_by_cancelling_its_turn,
        capabilities::has_no_tool_for_questions,
        capabilities::reports_that_session_listing_is_unsupported,
    ]
}
