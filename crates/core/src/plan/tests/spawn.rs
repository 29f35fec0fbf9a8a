use std::path::Path;

use serde_json::json;

use super::{create_api_request, create_channel_request, create_direct_request, create_thread_request};
use crate::access::roots::WorkspaceRoots;
use crate::agent::profile::ParentLink;
use crate::command::{Mode, Spawn, ThreadMode};
use crate::config::{Account, Acp};
use crate::error::{Code, UserError};
use crate::plan::spawn::{SpawnContext, SpawnOptions, check_label, check_thread_is_free, choose_bind_target};
use crate::request::{InputKind, RequestContext};
use crate::session::BindTarget;

fn create_config() -> Acp {
    let config = json!({
        "workspaceRoots": ["/code"],
        "projects": {
            "shop": {"cwd": "/shop", "agent": "codex", "worktree": true, "channels": ["sales"]},
            "wiki": {"cwd": "/wiki", "channels": ["thread"]},
        },
    });
    serde_json::from_value(config).unwrap()
}

fn choose_target(request: &RequestContext, thread_mode: ThreadMode, binds_threads: bool) -> Result<BindTarget, Code> {
    let account = request.origin.as_ref().map(|_| Account { binds_threads, ..Account::new("chat".into()) });
    choose_bind_target(&Acp::default(), account.as_ref(), request, thread_mode, Some("new".into()))
        .map_err(|error| error.code)
}

fn resolve_options(request: &RequestContext, spawn: Spawn) -> SpawnOptions {
    SpawnOptions::resolve(&create_config(), request, spawn, SpawnContext::default()).unwrap()
}

/// Every absolute path is a directory.
fn resolve_cwd(request: &RequestContext, spawn: Spawn, caller_cwd: Option<&str>) -> Result<String, Code> {
    let (acp, context) = (create_config(), SpawnContext { cwd: caller_cwd.map(Into::into), parent_link: None });
    let roots = WorkspaceRoots::new(&acp, Path::new("/"), None, Path::new("/state"), |path| Some(path.into()));
    SpawnOptions::resolve(&acp, request, spawn, context)
        .and_then(|options| options.resolve_cwd(&roots))
        .map_err(|error| error.code)
}

fn name_project(name: &str) -> Spawn {
    Spawn { project: Some(name.into()), ..Spawn::default() }
}

#[test]
fn a_session_binds_its_thread_or_gets_a_new_one() {
    let mut slash_command = create_channel_request("general");
    slash_command.origin.as_mut().unwrap().input_kind = InputKind::Interaction;
    for (request, expected) in [
        (create_thread_request("general"), BindTarget::Here),
        (create_direct_request(), BindTarget::Here),
        (create_channel_request("general"), BindTarget::ThreadOnMessage(Some("new".into()))),
        (slash_command, BindTarget::ThreadOnNewMessage),
        (create_api_request(), BindTarget::Unbound),
    ] {
        assert_eq!(choose_target(&request, ThreadMode::Auto, true), Ok(expected));
        assert_eq!(choose_target(&request, ThreadMode::Off, true), Ok(BindTarget::Unbound));
    }
}

#[test]
fn binding_here_needs_a_thread_or_a_direct_message() {
    assert_eq!(choose_target(&create_thread_request("general"), ThreadMode::Here, true), Ok(BindTarget::Here));
    for request in [create_channel_request("general"), create_api_request()] {
        assert_eq!(choose_target(&request, ThreadMode::Here, true), Err(Code::InvalidCommand));
    }
}

#[test]
fn an_account_that_binds_no_threads_spawns_only_without_one() {
    let request = create_channel_request("general");
    assert_eq!(choose_target(&request, ThreadMode::Auto, false), Err(Code::PolicyRejected));
    assert_eq!(choose_target(&request, ThreadMode::Off, false), Ok(BindTarget::Unbound));
}

#[test]
fn a_bound_thread_takes_no_second_session() {
    let session = Some(&"other".into());
    assert_eq!(check_thread_is_free(&BindTarget::Here, session).unwrap_err().code, Code::SessionBusy);
    assert_eq!(check_thread_is_free(&BindTarget::Unbound, session), Ok(()));
    assert_eq!(check_thread_is_free(&BindTarget::Here, None), Ok(()));
}

#[test]
fn the_project_is_named_or_else_that_of_the_thread_or_else_that_of_its_channel() {
    let mut unlisted_thread = create_thread_request("sales");
    unlisted_thread.origin.as_mut().unwrap().conversation.id = "unlisted".into();
    for (request, spawn, expected) in [
        (create_channel_request("sales"), name_project("WIKI"), "/wiki"),
        (create_api_request(), name_project("shop"), "/shop"),
        (create_thread_request("sales"), Spawn::default(), "/wiki"),
        (unlisted_thread, Spawn::default(), "/shop"),
        (create_channel_request("sales"), Spawn::default(), "/shop"),
        (create_channel_request("general"), Spawn::default(), "/code"),
        (create_api_request(), Spawn::default(), "/code"),
    ] {
        assert_eq!(resolve_cwd(&request, spawn, None).as_deref(), Ok(expected));
    }
}

#[test]
fn an_unknown_project_is_refused_with_the_known_ones() {
    let result =
        SpawnOptions::resolve(&create_config(), &create_api_request(), name_project("blog"), SpawnContext::default());
    let UserError { code, cause, fix, .. } = result.unwrap_err();
    assert!(
        code == Code::InvalidCommand && cause.contains("`blog`") && fix.contains("`shop`, `wiki`"),
        "{cause} {fix}"
    );
}

#[test]
fn the_command_overrides_the_agent_and_the_worktree_of_its_project() {
    let get_choices = |channel, spawn| {
        let options = resolve_options(&create_channel_request(channel), spawn);
        (options.agent, options.uses_worktree)
    };
    let explicit = Spawn { agent: Some("claude".into()), worktree: Some(false), ..Spawn::default() };
    assert_eq!(get_choices("sales", Spawn::default()), (Some("codex".into()), true));
    assert_eq!(get_choices("sales", explicit), (Some("claude".into()), false));
    assert_eq!(get_choices("general", Spawn::default()), (None, false));
}

#[test]
fn a_directory_is_relative_to_the_project_and_must_be_under_a_root() {
    let resolve = |path: &str| {
        resolve_cwd(&create_channel_request("sales"), Spawn { cwd: Some(path.into()), ..Spawn::default() }, None)
    };
    assert_eq!(
        [resolve("web"), resolve("/code/app"), resolve("/etc")],
        [Ok("/shop/web".into()), Ok("/code/app".into()), Err(Code::PolicyRejected)]
    );
}

#[test]
fn the_directory_of_the_caller_applies_unless_the_command_names_a_directory_or_a_project() {
    let resolve = |spawn| resolve_cwd(&create_api_request(), spawn, Some("/caller")).unwrap();
    let spawns = [Spawn::default(), name_project("shop"), Spawn { cwd: Some("app".into()), ..Spawn::default() }];
    assert_eq!(spawns.map(resolve), ["/caller", "/shop", "/code/app"]);
}

#[test]
fn a_label_is_one_line_and_unique_among_open_sessions() {
    assert_eq!(check_label("build", None), Ok(()));
    assert!(check_label("build", Some(&"other".into())).unwrap_err().cause.contains("`other`"));
    for label in ["", " ", "two\nlines", &"x".repeat(1000)] {
        assert_eq!(check_label(label, None).unwrap_err().code, Code::InvalidCommand);
    }
}

#[test]
fn only_an_unknown_agent_before_a_prompt_gets_the_hint_about_the_prompt() {
    let has_hint = |agent: &str, prompt: Option<&str>| {
        let spawn = Spawn { agent: Some(agent.into()), prompt: prompt.map(Into::into), ..Spawn::default() };
        let error = UserError::new(Code::SessionInitFailed, "", "");
        !resolve_options(&create_api_request(), spawn).explain_agent_error(error, |name| name == "codex").fix.is_empty()
    };
    assert_eq!(
        [has_hint("fix", Some("it")), has_hint("fix", None), has_hint("codex", Some("it"))],
        [true, false, false]
    );
}

#[test]
fn the_parameters_record_the_owner_the_account_the_project_and_the_parent() {
    let (request, parent_link) =
        (create_channel_request("sales"), Some(ParentLink { parent: "parent".into(), depth: 1 }));
    let spawn =
        Spawn { mode: Mode::Oneshot, label: Some("build".into()), prompt: Some("go".into()), ..Spawn::default() };
    let context = SpawnContext { cwd: None, parent_link: parent_link.clone() };
    let options = SpawnOptions::resolve(&create_config(), &request, spawn, context).unwrap();

    let params = options.into_params(&request, BindTarget::Here, "codex".into(), "native".into(), "/shop".into(), None);

    assert_eq!((params.spec.owner.as_str(), params.spec.account), ("chat:bob", Some("chat".into())));
    assert_eq!(
        (params.spec.mode, params.spec.label, params.prompt),
        (Mode::Oneshot, Some("build".into()), Some("go".into()))
    );
    assert_eq!((params.profile.project, params.profile.parent_link), (Some("shop".into()), parent_link));
}
