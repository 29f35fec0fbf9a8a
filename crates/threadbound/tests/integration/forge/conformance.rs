//! The conformance suite on both forges, and what only one of them needs.

use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};
use threadbound_core::forge::{ForgeErrorKind, MergeMethod, Permission, PullRequestState, Repository};
use threadbound_testkit::forge::{
    BOT, Checkout, GitHubSimulator, OWNER, READER, STRANGER, TestForge, WRITER, run_conformance, run_github_cases,
};
use threadbound_testkit::wait::wait_until;
use tokio::runtime::{Builder, Runtime};

use crate::project::start_gitea;

#[test]
fn gitea_conforms() {
    run_conformance(&start_gitea());
}

#[test]
fn github_simulator_conforms_and_matches_the_openapi_description() {
    let simulator = GitHubSimulator::start();
    run_conformance(&simulator);
    run_github_cases(&simulator);

    let directory = tempfile::tempdir().unwrap();
    let exchanges_file = directory.path().join("exchanges.json");
    fs::write(&exchanges_file, json!(simulator.list_exchanges()).to_string()).unwrap();
    let mut node = Command::new("node");
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/forge/validate_exchanges.cjs"));
    node.arg(exchanges_file).env("NODE_PATH", env::var_os("REAL_OPENAPI_MODULES").unwrap());
    assert!(node.status().unwrap().success());
}

#[test]
fn gitea_teams_grant_write_access_only_with_write_access_to_code() {
    let gitea = start_gitea();
    let call = |request: &str, body| gitea.call(OWNER, request, body);
    call("POST /orgs", json!({ "username": "acme" }));
    call("POST /orgs/acme/repos", json!({ "name": "shop", "private": true }));
    for (access, members) in [("write", [BOT, WRITER].as_slice()), ("read", [READER].as_slice())] {
        let units = json!({ "repo.code": access, "repo.pulls": "write" });
        let team = json!({ "name": access, "includes_all_repositories": true, "units_map": units });
        let team_id = call("POST /orgs/acme/teams", team)["id"].clone();
        for login in members {
            call(&format!("PUT /teams/{team_id}/members/{login}"), Value::Null);
        }
    }
    let runtime = build_runtime();
    let repository = Repository::parse("acme/shop").unwrap();
    let get_access = |token_user: &str, login: &str| {
        let client = gitea.build_client(&gitea.get_token(token_user));
        let permission = runtime.block_on(client.get_permission(&repository, login));
        permission.map(|permission| permission == Permission::Write).map_err(|error| error.kind)
    };
    let logins = [OWNER, WRITER, READER, STRANGER];
    assert_eq!(logins.map(|login| get_access(OWNER, login)), [Ok(true), Ok(true), Ok(false), Ok(false)]);
    // A member can read only their own teams.
    let unknown = Err(ForgeErrorKind::Forbidden);
    assert_eq!(logins.map(|login| get_access(BOT, login)), [unknown, Ok(true), unknown, Ok(false)]);
}

#[test]
fn gitea_merge_that_only_updated_the_base_branch_is_finished() {
    let (gitea, directory, runtime) = (start_gitea(), tempfile::tempdir().unwrap(), build_runtime());
    let repository = gitea.create_repository("shop", false);
    let checkout = Checkout::create(&gitea, &repository, directory.path());
    let head = checkout.push_file("cart", "cart.js", "cart");
    let client = gitea.build_client(&gitea.get_token(BOT));
    wait_until("the first push is processed", || {
        runtime.block_on(client.find_pull_request(&repository, "cart")).is_ok()
    });
    gitea.call(OWNER, "POST /repos/owner/shop/pulls", json!({ "title": "Cart", "head": "cart", "base": "main" }));
    checkout.run_git(&["push", "origin", "HEAD:main"]);

    let merge = || runtime.block_on(client.merge_pull_request(&repository, 1, &head, MergeMethod::Merge));
    wait_until("the merge succeeds", || merge().is_ok());
    assert_eq!(merge(), Ok(()));
    assert_eq!(runtime.block_on(client.get_pull_request(&repository, 1)).unwrap().state, PullRequestState::Merged);
    assert_eq!(checkout.get_remote_commit("main").as_ref(), Some(&head));
}

fn build_runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}
