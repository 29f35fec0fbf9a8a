use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use crate::access::roots::CallerKind::{self, Operator, Platform};
use crate::access::roots::WorkspaceRoots;
use crate::error::Code;

const DIRECTORIES: [&str; 5] =
    ["/home/me/code/app", "/home/me/code-private", "/srv/shop/web", "/etc", "/state/db.worktrees/one"];

/// A file system of [`DIRECTORIES`] and their ancestors, in which `/home/me/code/link` is a symlink to `/etc`.
fn resolve_directory(path: &Path) -> Option<PathBuf> {
    let mut canonical = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            canonical.pop();
        } else {
            canonical.push(component);
        }
        if canonical == Path::new("/home/me/code/link") {
            canonical = "/etc".into();
        }
    }
    DIRECTORIES.iter().any(|directory| Path::new(directory).starts_with(&canonical)).then_some(canonical)
}

fn create_roots(config: Value, startup_directory: &str) -> WorkspaceRoots {
    let (acp, home) = (serde_json::from_value(config).unwrap(), Some("/home/me".into()));
    WorkspaceRoots::new(&acp, Path::new(startup_directory), home, Path::new("/state/db.run"), resolve_directory)
}

fn create_code_root() -> WorkspaceRoots {
    create_roots(json!({"workspaceRoots": ["/home/me/code"]}), "/")
}

fn resolve(roots: &WorkspaceRoots, path: Option<&str>, caller_kind: CallerKind) -> Option<String> {
    roots.resolve(None, path, caller_kind).inspect_err(|error| assert_eq!(error.code, Code::PolicyRejected)).ok()
}

#[test]
fn a_path_under_a_root_is_canonicalized() {
    for path in ["app", "./app", "~/code/app", "/home/me/code/app", "../code/app"] {
        assert_eq!(resolve(&create_code_root(), Some(path), Platform).as_deref(), Some("/home/me/code/app"), "{path}");
    }
}

#[test]
fn no_path_leaves_the_roots() {
    for path in ["..", "~", "/etc", "link", "../code-private", "missing"] {
        for caller_kind in [Operator, Platform] {
            assert_eq!(resolve(&create_code_root(), Some(path), caller_kind), None, "{path}");
        }
    }
}

#[test]
fn a_forbidden_directory_is_indistinguishable_from_a_missing_one() {
    let get_error =
        |path| create_code_root().resolve(None, Some(path), Platform).unwrap_err().to_string().replace(path, "");
    assert_eq!(get_error("/etc"), get_error("/missing"));
}

#[test]
fn the_default_directory_is_configured_or_else_the_startup_directory_or_else_the_first_root() {
    for (config, startup_directory, expected) in [
        (json!({}), "/srv/shop", "/srv/shop"),
        (json!({"workspaceRoots": ["/srv"]}), "/srv/shop", "/srv/shop"),
        (json!({"workspaceRoots": ["/srv", "/etc"]}), "/home/me", "/srv"),
        (json!({"projects": {"shop": {"cwd": "/srv/shop"}}}), "/home/me", "/srv/shop"),
        (json!({"defaultCwd": "/etc"}), "/srv", "/etc"),
    ] {
        assert_eq!(resolve(&create_roots(config, startup_directory), None, Platform).as_deref(), Some(expected));
    }
    let outside_roots = create_roots(json!({"defaultCwd": "/etc", "workspaceRoots": ["/srv"]}), "/");
    assert_eq!(resolve(&outside_roots, None, Operator), None);
}

#[test]
fn chat_may_not_use_a_startup_directory_that_contains_the_home_directory() {
    for startup_directory in ["/", "/home", "/home/me"] {
        let roots = create_roots(json!({}), startup_directory);
        assert_eq!([resolve(&roots, None, Platform), resolve(&roots, Some("~/code"), Platform)], [None, None]);
        assert_eq!(resolve(&roots, None, Operator).as_deref(), Some(startup_directory));
    }
    assert!(resolve(&create_roots(json!({"workspaceRoots": ["/home/me"]}), "/"), None, Platform).is_some());
}

#[test]
fn only_a_local_client_without_a_thread_may_bring_a_directory_outside_the_implicit_root() {
    let roots = create_roots(json!({}), "/srv/shop");
    assert_eq!(roots.resolve_caller_cwd("/etc", true, None), Ok(Some("/etc".into())));
    assert_eq!(roots.resolve_caller_cwd("/etc", true, Some(false)), Ok(None));
    assert_eq!(roots.resolve_caller_cwd("/etc", false, None).unwrap_err().code, Code::PolicyRejected);
    assert_eq!(create_code_root().resolve_caller_cwd("/etc", true, None), Ok(None));
}

#[test]
fn the_project_of_a_channel_overrides_the_directory_of_the_client() {
    let resolve_for = |channel_has_project| {
        create_code_root().resolve_caller_cwd("/home/me/code/app", false, channel_has_project).unwrap().is_some()
    };
    assert_eq!([None, Some(false), Some(true)].map(resolve_for), [true, true, false]);
}

#[test]
fn a_stored_session_needs_its_directory_and_in_chat_also_a_root() {
    let check = |cwd, caller_kind| create_code_root().check_session_cwd(cwd, caller_kind).map_err(|error| error.code);
    assert_eq!(
        [check("/home/me/code/app", Platform), check("/state/db.worktrees/one", Platform), check("/etc", Operator)],
        [Ok(()); 3]
    );
    assert_eq!(
        [check("/etc", Platform), check("/missing", Operator), check("/state/db.worktrees/two", Platform)],
        [Err(Code::StaleBinding); 3]
    );
}
