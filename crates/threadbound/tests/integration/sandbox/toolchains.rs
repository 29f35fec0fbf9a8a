//! A project of each kind installs a dependency from local files, passes its tests and commits, with no grant configured.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use crate::fixture::{SandboxFixture, write_file};
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::{create_repository, get_worktree, run_git};

/// Runs `script` in a worktree that has `files`, with the toolchains on this process's PATH.
fn run_project(mut fixture: SandboxFixture, files: &[(&str, &str)], script: &str) {
    let repository = fixture.workspace();
    files.iter().for_each(|(name, text)| write_file(&repository.join(name), text));
    write_file(&repository.join(".gitignore"), "node_modules\ntarget\n.venv\n__pycache__\n");
    create_repository(&repository);
    fixture.set_env("PATH", env::var_os("PATH").unwrap());
    let real_rustup =
        env::var_os("RUSTUP_HOME").map_or_else(|| env::home_dir().unwrap().join(".rustup"), PathBuf::from);
    symlink(real_rustup, fixture.home().join(".rustup")).unwrap();
    fixture.start_gateway();
    let thread = fixture.spawn_ready_session("--worktree");
    script.lines().for_each(|line| fixture.assert_script_succeeds(thread, line));
    fixture.assert_script_succeeds(thread, "git add .\ngit commit -qm Installed");
    assert_eq!(run_git(&repository, &format!("log -1 --format=%s {}", get_worktree(&fixture, thread).1)), "Installed");
    let mut home_entries: Vec<_> =
        fs::read_dir(fixture.home()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    home_entries.sort();
    assert_eq!(home_entries, [".local", ".rustup", "secrets"], "a cache is in the home directory");
    assert_eq!(fs::read_dir(fixture.home().join(".local")).unwrap().count(), 1, "only the gateway's state is there");
}

pub(crate) fn npm_project_installs_tests_and_commits(fixture: SandboxFixture) {
    let files = [
        ("vendor/package/package.json", r#"{ "name": "answer", "version": "1.0.0" }"#),
        ("vendor/package/index.js", "module.exports = 42;"),
        ("package.json", r#"{ "name": "app", "scripts": { "test": "node test.js" } }"#),
        ("test.js", "require('assert').equal(require('answer'), 42);"),
    ];
    let script = "tar -czf answer.tgz -C vendor package\nnpm install --offline --no-audit ./answer.tgz\nnpm test";
    run_project(fixture, &files, script);
}

pub(crate) fn cargo_project_installs_tests_and_commits(fixture: SandboxFixture) {
    let files = [
        ("vendor/answer/Cargo.toml", "[package]\nname = 'answer'\nversion = '1.0.0'\nedition = '2021'"),
        ("vendor/answer/src/lib.rs", "pub const ANSWER: u8 = 42;"),
        ("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'"),
        ("src/lib.rs", "#[test] fn is_42() { assert_eq!(answer::ANSWER, 42) }"),
    ];
    // A git dependency goes through cargo's cache.
    let script = "cp -r vendor/answer $TMPDIR && cd $TMPDIR/answer && git init -q && git add . && git -c user.name=A -c user.email=a@b commit -qm A\n\
        cargo add answer --git file://$TMPDIR/answer\ncargo test --lib";
    run_project(fixture, &files, script);
}

pub(crate) fn pip_project_installs_tests_and_commits(fixture: SandboxFixture) {
    let files = [
        ("vendor/answer.py", "ANSWER = 42"),
        ("vendor/answer-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n"),
        ("vendor/answer-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("vendor/answer-1.0.dist-info/RECORD", ""),
        ("test_app.py", "import answer, multiprocessing\nmultiprocessing.Lock()\nassert answer.ANSWER == 42"),
    ];
    let script = "cd vendor && python3 -m zipfile -c ../answer-1.0-py3-none-any.whl *\npython3 -m venv .venv\n\
        .venv/bin/pip install --no-index --find-links . answer\n.venv/bin/python test_app.py";
    run_project(fixture, &files, script);
}
