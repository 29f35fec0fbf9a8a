//! A harness's project `shop`, whose repository is on the GitHub simulator.

use serde_json::json;
use threadbound_gateway::core::forge::Repository;

use super::checkout::Checkout;
use super::controls::TestForge;
use super::github::GitHubSimulator;
use crate::harness::Harness;
use crate::platform::Platform;

pub struct ForgeProject {
    pub forge: GitHubSimulator,
    pub repository: Repository,
    /// The project's `cwd`.
    pub checkout: Checkout,
    /// Another user's clone.
    pub other_checkout: Checkout,
}

impl ForgeProject {
    /// Takes effect when the gateway next starts.
    pub fn configure(harness: &Harness<impl Platform>, is_public: bool) -> Self {
        let forge = GitHubSimulator::start();
        let repository = forge.create_repository("shop", is_public);
        let checkout = Checkout::create(&forge, &repository, &harness.workspace().join("shop"));
        let other_checkout = Checkout::initialize(&forge, &repository, &harness.directory().join("other"));
        // The gateway has only its own token.
        checkout.run_git(&["remote", "set-url", "origin", &format!("{}/{repository}.git", forge.base_url())]);
        harness
            .configure("acp.forges.github", forge.write_config(harness.directory()))
            .configure("acp.projects.shop", json!({ "cwd": checkout.directory, "worktree": true, "forge": "github" }))
            .configure("acp.pullRequests.pollIntervalMs", 150);
        Self { forge, repository, checkout, other_checkout }
    }

    /// Runs git in the forge's own repository.
    #[track_caller]
    pub fn run_git(&self, arguments: &[&str]) -> String {
        Checkout { directory: self.forge.get_git_directory(&self.repository) }.run_git(arguments)
    }

    /// The forge's branches other than `main`.
    pub fn list_branches(&self) -> Vec<String> {
        let branches = self.run_git(&["branch", "--format=%(refname:short)"]);
        branches.lines().filter(|name| *name != "main").map(str::to_owned).collect()
    }
}
