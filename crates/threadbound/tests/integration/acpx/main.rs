//! Tests the `acpx` backend with the real program. `.ci/real acpx` installs both versions and runs each scenario on
//! each.

mod fixture;
#[path = "../../fixtures/http_mock.rs"]
mod http_mock;
mod network;
mod openclaw;
mod scenarios;

macro_rules! on_each_version {
    ($($scenario:ident,)*) => {
        on_each_version!(v0_1_13, "acpx-events", $($scenario)*);
        on_each_version!(v0_19_1, "acpx-raw", $($scenario)*);
    };
    ($version:ident, $package:literal, $($scenario:ident)*) => {
        mod $version {$(
            #[test]
            fn $scenario() {
                crate::scenarios::$scenario(crate::fixture::AcpxFixture::new($package));
            }
        )*}
    };
}

on_each_version! {
    a_session_keeps_its_context_is_cancelled_and_closes_leaving_nothing,
    a_turn_outlives_a_killed_gateway,
    suspended_session_resumes_with_its_context_and_no_replay,
    close_of_an_agent_that_is_already_stopping_closes_its_record,
            failed_session_load_is_reported_once,
    reset_clears_context_without_a_warning,
    an_agent_that_dies_fails_its_turn_and_the_next_resumes,
    orphans_of_a_killed_keeper_exit_before_the_session_resumes,
    agent_that_ignores_a_cancel_is_killed,
    a_prompt_reaches_the_agent_as_it_was_typed,
    denied_write_names_the_permissions_key,
    a_repository_can_neither_replace_the_agent_nor_allow_writes,
    repository_config_with_mcp_servers_is_rejected,
    model_persists_across_suspension_or_is_rejected_at_startup,
    imported_openclaw_session_keeps_its_context,
    session_without_an_acpx_record_resumes_or_reports_lost_context,
}
