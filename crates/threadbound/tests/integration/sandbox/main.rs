//! Runs the scripted agent's shell under each Linux mechanism. Run with `.ci/real sandbox`.

mod fixture;
#[path = "../../fixtures/mod.rs"]
mod fixtures;
mod isolation;
mod network;
mod operation;
mod repositories;
mod setup;
mod toolchains;

/// Generates one test per mechanism for each scenario. `landlock-3` is Landlock as on Linux 6.2.
macro_rules! tests {
    (@ $mechanism:literal [$($file:ident::$scenario:ident,)*]) => {$(
        #[test]
        fn $scenario() {
            crate::$file::$scenario(crate::fixture::SandboxFixture::new($mechanism));
        }
    )*};
    ($shared:tt $($module:ident: $mechanism:literal $own:tt)*) => {
        $(mod $module { tests!(@ $mechanism $shared); tests!(@ $mechanism $own); })*
    };
}

tests! {
    [
        isolation::secrets_are_neither_readable_nor_writable,
        isolation::broad_grants_do_not_expose_the_gateway_files,
        isolation::directory_with_the_gateway_files_is_rejected,
        isolation::attachments_are_visible_only_to_their_session,
        repositories::worktree_session_commits_and_cannot_alter_other_checkouts,
        repositories::plain_checkout_session_commits_with_the_global_identity,
        repositories::planted_links_and_programs_have_no_effect_outside,
        repositories::writes_that_no_mechanism_denies_are_reported_once,
        setup::repository_filter_decodes_files_in_the_sandbox_or_fails_the_spawn,
        operation::tools_work_after_a_gateway_crash,
        operation::close_kills_every_descendant,
        operation::status_and_doctor_name_the_mechanism,
        operation::project_table_applies_by_directory,
        operation::agent_starts_after_the_binary_is_replaced,
    ]
    bubblewrap: "bubblewrap" [
        network::parallel_requests_ask_once_and_continue_after_a_gateway_kill,
        network::always_applies_to_other_sessions_until_it_is_revoked,
        network::proxy_is_the_only_way_out_and_own_servers_work,
        network::upstream_proxy_is_used_and_its_password_is_hidden,
        network::auto_approves_requests_but_no_host_and_ends_with_the_allowlist,
        network::approve_flag_of_the_cli_denies_a_host,
        isolation::agent_settings_are_read_only_and_its_login_is_shared,
        repositories::files_that_run_unconfined_are_read_only,
        repositories::worktree_session_rebases_and_cannot_repack_refs,
        setup::web_project_from_a_url_installs_tests_and_runs_its_hook,
        toolchains::npm_project_installs_tests_and_commits,
        toolchains::cargo_project_installs_tests_and_commits,
        toolchains::pip_project_installs_tests_and_commits,
    ]
    landlock: "landlock" [
        network::allowlist_is_refused_without_a_network_namespace,
        repositories::gateway_does_not_follow_a_rewritten_git_file,
        setup::web_project_from_a_url_installs_tests_and_runs_its_hook,
        toolchains::npm_project_installs_tests_and_commits,
        toolchains::cargo_project_installs_tests_and_commits,
        toolchains::pip_project_installs_tests_and_commits,
    ]
    landlock_3: "landlock-3" []
}
