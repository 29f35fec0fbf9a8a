//! What the other users of a forge can do.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use threadbound_forge::{Forge, build_forge};
use threadbound_gateway::channels::net;
use threadbound_gateway::core::config::{self, ForgeKind, Secret};
use threadbound_gateway::core::forge::{CheckState, Endpoint, Repository, ReviewVerdict};

/// Owns every repository.
pub const OWNER: &str = "owner";
/// The gateway's user. It has write access, and is no administrator.
pub const BOT: &str = "bot";
pub const WRITER: &str = "writer";
pub const READER: &str = "reader";
/// Has no access beyond that of the public.
pub const STRANGER: &str = "stranger";

#[derive(Clone, Copy)]
pub struct Review<'a> {
    pub author: &'a str,
    /// `None` leaves the review pending.
    pub verdict: Option<ReviewVerdict>,
    pub body: &'a str,
    /// Each is a path, a line number and a body.
    pub inline_comments: &'a [(&'a str, u64, &'a str)],
}

/// Every method panics if it fails.
pub trait TestForge: Sync {
    fn kind(&self) -> ForgeKind;

    fn base_url(&self) -> &str;

    fn get_token(&self, login: &str) -> String;

    /// Creates an empty repository of [`OWNER`], whose default branch is `main`.
    fn create_repository(&self, name: &str, is_public: bool) -> Repository;

    fn rename_repository(&self, repository: &Repository, new_name: &str);

    /// Posts a commit status, which replaces an earlier one of the same name.
    fn set_status(&self, repository: &Repository, commit: &str, name: &str, state: CheckState, summary: &str);

    /// Fails the Actions job `test` of `commit`, which must contain a workflow with that job.
    fn fail_job(&self, repository: &Repository, commit: &str, log: &str);

    /// Returns the issue's number.
    fn create_issue(&self, repository: &Repository, author: &str, title: &str, body: &str) -> u64;

    /// Returns the comment's id.
    fn add_comment(&self, repository: &Repository, number: u64, author: &str, body: &str) -> u64;

    /// Edits a conversation comment or an inline comment.
    fn edit_comment(&self, repository: &Repository, id: u64, body: &str);

    fn add_review(&self, repository: &Repository, number: u64, review: Review<'_>);

    fn close_pull_request(&self, repository: &Repository, number: u64);

    /// Returns the numbers of all pull requests, in any state, in ascending order.
    fn list_pull_requests(&self, repository: &Repository) -> Vec<u64>;

    /// Writes [`BOT`]'s token to a file in `directory`, and returns the table for `acp.forges.NAME`.
    fn write_config(&self, directory: &Path) -> Value {
        let token_file = directory.join("forge-token");
        fs::write(&token_file, self.get_token(BOT) + "\n").expect("the directory is writable");
        json!({ "type": self.kind(), "apiBase": self.base_url(), "tokenFile": token_file })
    }

    /// Builds the product's client.
    fn build_client(&self, token: &str) -> Arc<dyn Forge> {
        let (api_base, token) = (Some(self.base_url().to_owned()), Some(Secret::new(token)));
        let config = config::Forge { kind: Some(self.kind()), api_base, token, token_file: None };
        build_forge(Endpoint::from_config("test", &config).unwrap(), net::build_client(net::USER_AGENT).unwrap())
    }
}

/// The name that both forges use.
pub(super) fn format_status_state(state: CheckState) -> &'static str {
    match state {
        CheckState::Pending => "pending",
        CheckState::Passed => "success",
        CheckState::Failed => "failure",
        CheckState::Skipped => panic!("GitHub has no skipped status"),
    }
}
