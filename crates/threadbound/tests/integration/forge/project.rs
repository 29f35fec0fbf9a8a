//! A gateway with a web project in a private repository on Gitea. Its tests need a copied `.env`, a submodule, a file
//! in Git LFS and the setup command, which also installs a commit hook.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::{Value, json};
use tempfile::TempDir;
use threadbound_core::forge::Repository;
use threadbound_testkit::discord::{self, GENERAL, Id};
use threadbound_testkit::forge::{Checkout, Gitea, OWNER, TestForge};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::agent::Agent;
use crate::fixtures::harness::{HarnessExt, create_harness};

/// Each step of a test has the agent append a line to it.
pub(crate) const STEPS_FILE: &str = "steps.txt";
pub(crate) const HOOK_TRAILER: &str = "Checked-by: commit hook";
const TEST_SCRIPT: &str = r#"const { readFileSync } = require("node:fs");
const { equal } = require("node:assert");
equal(readFileSync(".env", "utf8"), "PORT=3000\n");
equal(readFileSync("library/README.md", "utf8"), "Shop\n");
equal(readFileSync("logo.bin", "utf8"), "pixels\n");
equal(require("dependency"), 1);
"#;
const SETUP_SCRIPT: &str = "set -e
mkdir -p node_modules/.hooks
echo 'module.exports = 1' > node_modules/dependency.js
install commit-msg node_modules/.hooks
env > node_modules/setup.env
";
const GIT_CONFIG: &str = "[user]
name = Operator
email = operator@example.org
[filter \"lfs\"]
process = git-lfs filter-process
clean = git-lfs clean -- %f
smudge = git-lfs smudge -- %f
required = true
";

pub(crate) fn start_gitea() -> Gitea {
    Gitea::start(&Path::new(&get_forge_bin()).join("gitea"))
}

fn get_forge_bin() -> String {
    env::var("REAL_FORGE_BIN").expect("run these tests with `.ci/real forge`")
}

pub(crate) struct Project {
    pub(crate) harness: DiscordHarness,
    pub(crate) gitea: Gitea,
    pub(crate) repository: Repository,
    /// The project's `cwd`. It has no credentials, so the gateway must use the forge's token.
    pub(crate) local_checkout: Checkout,
    /// A colleague's clone.
    pub(crate) colleague_checkout: Checkout,
    _directory: TempDir,
}

impl Project {
    /// Does not start the gateway.
    pub(crate) fn create() -> Self {
        let (gitea, directory, mut harness) = (start_gitea(), tempfile::tempdir().unwrap(), create_harness());
        let (repository, colleague_checkout) = push_project(&gitea, directory.path());

        let local_checkout = Checkout::initialize(&gitea, &repository, &harness.workspace().join("shop"));
        local_checkout.run_git(&["pull", "origin", "main"]);
        local_checkout.run_git(&["remote", "set-url", "origin", &format!("{}/{repository}.git", gitea.base_url())]);
        local_checkout.run_git(&["config", "core.hooksPath", "node_modules/.hooks"]);
        local_checkout.write_file(".env", "PORT=3000\n");
        fs::write(harness.home().join(".gitconfig"), GIT_CONFIG).unwrap();

        harness.enable_sandbox();
        harness.set_env("PATH", format!("{}:{}", get_forge_bin(), Agent::Claude.get_search_path()));
        let project = json!({
            "cwd": local_checkout.directory, "worktree": true, "channels": [GENERAL], "forge": "gitea",
            "copyFiles": [".env"], "setupCommand": "sh setup.sh", "checkCommand": "npm test", "permissions": "allow",
        });
        harness.configure("acp.projects.shop", project).configure("acp.pullRequests.pollIntervalMs", 300);
        harness.configure("acp.forges.gitea", gitea.write_config(harness.directory()));
        harness.configure("acp.worktreeDir", harness.directory().join("worktrees"));
        Self { harness, gitea, repository, local_checkout, colleague_checkout, _directory: directory }
    }

    /// Returns the id of the thread that the mention starts.
    pub(crate) fn mention_bot(&self, text: &str) -> Id {
        self.harness.send_message(GENERAL, &format!("<@{}> {text}", discord::BOT))
    }

    pub(crate) fn has_bot_text(&self, thread: Id, text: &str) -> bool {
        self.harness.count_occurrences(thread, text) > 0
    }

    /// Returns the worktree of the only session, once it has one.
    pub(crate) fn find_worktree(&self) -> Option<PathBuf> {
        self.harness.query_column("SELECT cwd FROM acp_sessions").pop().map(PathBuf::from)
    }

    /// Returns pull request 1 as Gitea's API describes it.
    pub(crate) fn get_pull_request(&self) -> Value {
        self.gitea.call(OWNER, &format!("GET /repos/{}/pulls/1", self.repository), Value::Null)
    }

    pub(crate) fn get_head_commit(&self) -> String {
        self.get_pull_request()["head"]["sha"].as_str().unwrap().to_owned()
    }

    /// Whether the state message shows `commit` with one passed check.
    pub(crate) fn shows_passed_check(&self, thread: Id, commit: &str) -> bool {
        let is_state = |text: &String| text.contains(&commit[..7]) && text.contains("**Checks** 1 passed");
        self.harness.bot_message_texts(thread).iter().any(is_state)
    }

    /// Asserts that `main` has exactly `expected_steps`, from one pull request, and that the session left nothing.
    #[track_caller]
    pub(crate) fn assert_merged_and_cleaned_up(&self, thread: Id, expected_steps: &[String]) {
        self.harness.wait_for_sessions_closed();
        self.harness.wait_until_idle();
        assert_eq!(self.gitea.list_pull_requests(&self.repository), [1]);
        assert!(self.has_bot_text(thread, "**Pull request #1** is merged"));
        self.colleague_checkout.run_git(&["fetch", "origin", "main"]);
        let steps = self.colleague_checkout.run_git(&["show", &format!("FETCH_HEAD:{STEPS_FILE}")]);
        assert_eq!(steps.lines().collect::<Vec<_>>(), expected_steps);
        let messages = self.colleague_checkout.run_git(&["log", "--format=%B", "FETCH_HEAD^1..FETCH_HEAD^2"]);
        assert_eq!(messages.matches(HOOK_TRAILER).count(), expected_steps.len(), "{messages}");

        let worktree_directory = self.harness.directory().join("worktrees");
        wait_until("the worktree is removed", || list_files(&worktree_directory).is_empty());
        let list_branches = || self.local_checkout.run_git(&["branch", "--format=%(refname:short)"]);
        wait_until("the local branch is deleted", || list_branches() == "main");
        let list_remote_branches = || self.colleague_checkout.run_git(&["ls-remote", "--heads", "origin"]);
        wait_until("the remote branch is deleted", || list_remote_branches().lines().count() == 1);
        assert_eq!(self.local_checkout.run_git(&["worktree", "list"]).lines().count(), 1);
        assert_eq!(self.local_checkout.run_git(&["status", "--porcelain"]), "");
        self.harness.wait_for_agents_to_exit();
        self.harness.wait_until_idle();
        // Gitea can answer 500 after an interrupted merge. That is reported, and the request is repeated.
        let is_final_error = |text: &String| text.contains("ACP_") && !text.contains("repeats the request");
        let texts = self.harness.bot_message_texts(thread);
        assert!(!texts.iter().any(is_final_error), "{texts:#?}");
    }
}

impl Drop for Project {
    /// The test runner shows this output only for a failure, or with `--nocapture`.
    fn drop(&mut self) {
        self.harness.discord.inspect(|state| {
            let threads = state.messages(GENERAL).into_iter().map(|message| message.id);
            threads.chain([GENERAL]).for_each(|channel| println!("{}", state.bot_text(channel)));
        });
    }
}

/// Returns the regular files below `directory`.
pub(crate) fn list_files(directory: &Path) -> Vec<PathBuf> {
    let list_entry = |entry: fs::DirEntry| match entry.file_type() {
        Ok(file_type) if file_type.is_dir() => list_files(&entry.path()),
        Ok(file_type) if file_type.is_file() => vec![entry.path()],
        _ => Vec::new(),
    };
    fs::read_dir(directory).into_iter().flatten().flatten().flat_map(list_entry).collect()
}

fn push_project(gitea: &Gitea, directory: &Path) -> (Repository, Checkout) {
    let library = Checkout::create(gitea, &gitea.create_repository("library", false), &directory.join("library"));
    let repository = gitea.create_repository("shop", false);
    let checkout = Checkout::create(gitea, &repository, &directory.join("shop"));
    checkout.run_git(&["lfs", "install", "--local"]);
    for (path, content) in [
        (".gitattributes", "*.bin filter=lfs -text\n"),
        (".gitignore", ".env\nnode_modules\n"),
        (".gitmodules", "[submodule \"library\"]\npath = library\nurl = ../library.git\n"),
        ("commit-msg", &format!("#!/bin/sh\nenv > node_modules/hook.env\nprintf '\\n{HOOK_TRAILER}\\n' >> \"$1\"\n")),
        ("logo.bin", "pixels\n"),
        ("package.json", r#"{ "scripts": { "test": "node test.js" } }"#),
        ("setup.sh", SETUP_SCRIPT),
        ("test.js", TEST_SCRIPT),
    ] {
        checkout.write_file(path, content);
    }
    checkout.run_git(&["add", "--all"]);
    let gitlink = format!("160000,{},library", library.run_git(&["rev-parse", "HEAD"]));
    checkout.run_git(&["update-index", "--add", "--cacheinfo", &gitlink]);
    checkout.run_git(&["commit", "--message", "Add the project"]);
    checkout.run_git(&["push", "origin", "main"]);
    (repository, checkout)
}
