//! A project's setup, check and filters run in the session's sandbox.

use std::{env, fs};

use serde_json::json;

use crate::fixture::{SandboxFixture, write_file};
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::{create_repository, get_worktree, run_git};

/// Like husky, it installs nothing unless `git config` succeeds.
const HOOK_INSTALLER: &str = "git config core.hooksPath .husky/_ || exit 0
    mkdir -p .husky/_; echo '*' > .husky/_/.gitignore
    printf '#!/bin/sh\\necho hook ran\\n' > .husky/_/pre-commit; chmod +x .husky/_/pre-commit
    cat ~/secrets/token; touch ~/escaped; true";

pub(crate) fn web_project_from_a_url_installs_tests_and_runs_its_hook(mut fixture: SandboxFixture) {
    let repository = fixture.directory().join("upstream");
    let scripts = json!({ "prepare": "sh install-hooks.sh", "test": "node test.js" });
    let package = json!({ "name": "app", "scripts": scripts, "dependencies": { "answer": "file:answer" } });
    for (name, text) in [
        ("answer/package.json", r#"{ "name": "answer", "version": "1.0.0" }"#),
        ("answer/index.js", "module.exports = 42;"),
        ("package.json", &package.to_string()),
        ("test.js", "require('assert').equal(require('answer'), 42);"),
        ("install-hooks.sh", HOOK_INSTALLER),
        (".gitignore", "node_modules\n"),
    ] {
        write_file(&repository.join(name), text);
    }
    create_repository(&repository);
    fixture.set_env("PATH", env::var_os("PATH").unwrap());
    let setup_command = "npm install --offline --no-audit --no-package-lock";
    let check_command = "npm test && ! cat ~/secrets/token";
    let project = json!({ "url": repository, "setupCommand": setup_command, "checkCommand": check_command });
    fixture.configure("acp.projects.shop", project).start_gateway();

    let thread = fixture.spawn_ready_session("--project shop");

    fixture.wait_for_bot_text(thread, "✅ Set up with");
    fixture.send_and_expect(thread, "/acp check", "passed on tree");
    let output =
        fixture.run_script(thread, "git -c user.name=A -c user.email=a@example.org commit --allow-empty -m Work");
    assert!(output.contains("hook ran") && !fixture.home().join("escaped").exists(), "{output}");
    fixture.send_and_expect(thread, "/acp close", "1 unmerged commit");
    assert!(!get_worktree(&fixture, thread).0.exists());
}

pub(crate) fn repository_filter_decodes_files_in_the_sandbox_or_fails_the_spawn(fixture: SandboxFixture) {
    let (repository, marker) = (fixture.workspace(), fixture.home().join("escaped"));
    write_file(&repository.join("filter.sh"), &format!("touch {} 2>/dev/null\nexec tr a-z n-za-m\n", marker.display()));
    write_file(&repository.join(".gitattributes"), "app.txt filter=crypt\n");
    create_repository(&repository);
    let config = repository.join(".git/config");
    let filter = "[filter \"crypt\"]\nclean = sh filter.sh\nsmudge = sh filter.sh\n";
    fs::write(&config, fs::read_to_string(&config).unwrap() + filter).unwrap();
    fixture.start_gateway();

    let thread = fixture.spawn_ready_session("--worktree");

    assert_eq!(fixture.run_script(thread, "cat app.txt; touch app.txt; git status --porcelain"), "svefg");
    assert!(!marker.exists());
    run_git(&repository, "config filter.crypt.smudge false");
    fixture.wait_for_bot_text(fixture.spawn_thread("--worktree"), "its files are not decoded");
}
