//! The scenarios that must pass on every platform. [`conformance!`](macro@crate::conformance) generates a test for each.
//!
//! In a group chat, each scenario makes the bot send fewer than ten messages, since the strictest platform allows
//! twenty calls per minute.
//!
//! A platform's test target is one line:
//!
//! ```text
//! threadbound_testkit::conformance!(env!("CARGO_BIN_EXE_threadbound"), Discord::start());
//! ```
//!
//! Platform-specific scenarios can use `Harness` as the suite does.

pub mod agent_reports;
pub mod approvals;
pub mod attachments;
pub mod authorization;
pub mod backlog;
pub mod commands;
pub mod delegation;
pub mod finding;
pub mod history;
pub mod limits;
pub mod live_check;
pub mod operations;
pub mod options;
pub mod participants;
pub mod platform_faults;
pub mod preemption;
pub mod pull_requests;
pub mod queue;
pub mod refetch;
pub mod restarts;
pub mod spending;
pub mod turns;
pub mod typed_commands;

mod steps;

use crate::harness::Harness;
use crate::platform::Platform;

/// Generates a test for each scenario, given the path of the binary and an expression that starts a [`Platform`].
#[macro_export]
macro_rules! conformance {
    ($binary:expr, $platform:expr $(,)?) => {
        $crate::conformance!(@tests $binary, $platform,
            turns::a_mention_opens_a_thread_for_the_conversation,
            turns::a_direct_chat_needs_no_mention_and_no_thread,
            turns::two_threads_are_isolated,
            turns::an_answer_is_streamed_by_editing_one_message,
            turns::a_long_answer_arrives_complete_and_in_order,
            turns::long_code_and_tables_keep_every_line_and_cell,
            turns::wide_characters_survive_splitting,
            turns::control_syntax_stays_text_and_pings_nobody,
            turns::user_text_reaches_the_agent_unchanged,
            agent_reports::a_failed_command_is_counted_and_its_output_is_in_the_log,
            agent_reports::notices_subagents_and_images_stay_apart_from_the_answer,
            backlog::an_oversized_answer_continues_in_one_file,
            history::another_agent_takes_over_and_a_fork_gets_a_new_thread,
            commands::help_lists_every_command,
            commands::a_command_is_answered_in_the_form_that_the_bot_suggests,
            commands::status_commands_do_not_wait_for_a_turn,
            typed_commands::a_typed_stop_cancels_the_turn_and_a_sentence_with_stop_is_a_prompt,
            typed_commands::spawn_flags_after_a_mention_apply_and_stay_out_of_the_prompt,
            typed_commands::the_first_word_of_a_spawn_is_the_prompt_unless_it_resembles_an_agent,
            commands::a_cancel_keeps_the_queue,
            commands::the_stop_button_ends_the_turn,
            commands::a_steer_interrupts_the_turn,
            commands::closing_a_session_unbinds_its_thread,
            commands::new_and_reset_clear_the_agent_context,
            commands::a_session_keeps_its_context_across_unfocus_and_focus,
            options::a_model_is_picked_from_a_menu_until_the_options_are_reset,
            options::the_mode_and_any_other_option_are_set_by_typing,
            options::permissions_cwd_and_timeout_apply_to_later_turns,
            options::each_timeout_is_set_and_the_shortest_closes_the_session,
            options::unsupported_agent_features_are_reported,
            options::the_agent_sets_the_thread_title_until_a_user_renames_it,
            finding::a_session_is_listed_renamed_and_found_by_its_words,
            limits::a_usage_limit_holds_the_queue_until_the_wait_ends,
            limits::a_login_in_a_direct_chat_resumes_the_held_queue,
            spending::usage_is_reported_and_an_exhausted_budget_refuses_the_queued_prompt,
            queue::a_queued_message_has_a_reaction_until_its_turn,
            queue::an_edited_message_runs_as_edited,
            queue::a_deleted_message_does_not_run_if_deletions_are_reported,
            queue::the_queue_is_listed_and_its_button_drops_a_prompt,
            preemption::a_typed_cancel_overtakes_a_transcription_and_keeps_the_queue,
            preemption::the_stop_button_overtakes_a_transcription,
            preemption::a_typed_denial_overtakes_a_transcription,
            preemption::a_pressed_approval_overtakes_a_transcription,
            preemption::a_cancel_in_an_idle_session_withdraws_the_prompt_that_is_being_transcribed,
            preemption::a_close_overtakes_a_transcription_and_no_earlier_prompt_starts_a_new_session,
            preemption::a_kill_after_an_overtaking_cancel_neither_loses_the_prompt_nor_repeats_the_cancel,
            preemption::an_edit_overtakes_a_transcription,
            refetch::a_prompt_that_was_edited_during_an_outage_runs_as_edited,
            refetch::a_prompt_that_was_deleted_during_an_outage_does_not_run_if_deletions_are_visible,
            attachments::an_image_reaches_the_agent_with_its_caption,
            attachments::a_text_file_alone_is_a_prompt,
            attachments::a_mislabelled_file_is_rejected_and_the_session_continues,
            attachments::a_reply_quotes_the_owner_and_the_bot_but_no_unauthorized_user,
            attachments::a_reply_passes_on_an_image_and_an_oversized_one_goes_by_path,
            participants::an_allowed_user_is_named_and_co_owns_the_session_until_removed,
            participants::an_aside_starts_no_turn_and_is_context_for_the_next_after_a_restart,
            attachments::a_long_diff_is_attached_and_can_be_undone,
            attachments::a_file_that_the_agent_sends_arrives_intact_and_once,
            approvals::approvals_replace_each_other_in_the_last_message,
            approvals::a_typed_yes_allows_and_a_typed_no_passes_on_its_reason,
            approvals::an_approval_of_a_turn_that_a_script_started_mentions_the_admins,
            approvals::listed_commands_and_the_permissions_of_a_spawn_answer_without_a_user,
            authorization::an_unauthorized_user_is_ignored_everywhere,
            authorization::only_the_owners_click_resolves_an_approval,
            authorization::typed_commands_answer_approvals,
            authorization::a_long_command_is_attached_to_its_approval,
            platform_faults::a_post_whose_response_is_lost_appears_once,
            platform_faults::a_rate_limited_post_is_retried_after_the_delay,
            platform_faults::a_dropped_connection_loses_nothing,
            operations::requests_and_events_use_the_proxy_from_the_environment,
            operations::doctor_reports_no_error_for_the_account,
            live_check::the_live_check_passes_with_and_without_a_gateway_and_leaves_no_message,
            operations::a_reload_updates_the_allowlist,
            pull_requests::a_pull_request_is_opened_by_a_button_fixed_and_merged,
            delegation::a_race_is_decided_and_its_result_is_reviewed,
            restarts::a_kill_during_a_turn_does_not_affect_the_thread,
            restarts::an_approval_survives_a_gateway_restart,
            restarts::missed_messages_run_once_and_in_order,
            restarts::undelivered_messages_are_backfilled_if_the_platform_has_history,
            restarts::a_missed_cancel_applies_before_the_prompt_that_it_followed,
        );
    };
    (@tests $binary:expr, $platform:expr, $($topic:ident::$scenario:ident,)*) => {$(
        #[test]
        fn $scenario() {
            use $crate::conformance::{$topic, run_scenario};
            run_scenario($binary, $platform, |harness| $topic::$scenario(harness));
        }
    )*};
}

/// Runs `scenario` on a running gateway, and then checks the postconditions that all scenarios share.
#[track_caller]
pub fn run_scenario<P: Platform>(binary: &str, platform: P, scenario: fn(&mut Harness<P>)) {
    let mut harness = Harness::new(binary, platform);
    harness.start_gateway();
    scenario(&mut harness);
    assert_eq!(harness.platform.list_violations(), [""; 0], "{}", harness.platform.format_transcript());
    let (account, log) = (harness.platform.get_account_config(), harness.read_log());
    for key in ["token", "appToken"] {
        assert!(account[key].as_str().is_none_or(|secret| !log.contains(secret)), "the log holds the {key}");
    }
}
