//! A connection that authenticates only with the forge's token, and only to the forge's URL.

use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::GitRemote;
use threadbound_core::pull_request::{OperationError, Target};
use threadbound_core::text::format_inline_code;

use crate::remote::connection::RemoteConnection;
use crate::remote::fetch::FETCH_TIMEOUT;
use crate::repository::Repository;
use crate::runner::GitCommand;

const FETCHED_REF: &str = "refs/forge";
/// Parts of the errors of git and Git LFS, in lower case.
const TOKEN_ERRORS: [&str; 5] =
    ["authentication failed", "could not read username", "error: 401", "error: 403", "authorization error"];
const TRANSIENT_ERRORS: [&str; 14] = [
    "could not resolve",
    "failed to connect",
    "connection refused",
    "connection reset",
    "empty reply",
    "timed out",
    "too slow",
    "unexpected disconnect",
    "hung up unexpectedly",
    "error: 429",
    "error: 5",
    "http 5",
    "server error",
    "dial tcp",
];

pub(super) struct ForgeRemote<'a> {
    pub target: &'a Target,
    pub url: &'a str,
    pub repository: &'a Repository<'a>,
    authorization: &'a str,
    connection: RemoteConnection<'a>,
}

impl<'a> ForgeRemote<'a> {
    pub(super) fn open(
        repository: &'a Repository<'a>,
        target: &'a Target,
        remote: &'a GitRemote,
    ) -> Result<Self, UserError> {
        let connection = RemoteConnection::open(repository, None)?;
        Ok(Self { target, url: &remote.url, repository, authorization: remote.authorization.expose(), connection })
    }

    pub(super) fn git(&self, arguments: &[&str]) -> GitCommand<'a> {
        self.git_with_token_for(self.url, arguments)
    }

    /// The token is sent only to the URLs below `url_prefix`.
    pub(super) fn git_with_token_for(&self, url_prefix: &str, arguments: &[&str]) -> GitCommand<'a> {
        let url = self.url;
        // The longest matching `insteadOf` applies, so these keep the operator's rules from rewriting the URL.
        let config = [
            (format!("url.{url}.insteadof"), url.to_owned()),
            (format!("url.{url}.pushinsteadof"), url.to_owned()),
            ("credential.helper".to_owned(), String::new()),
            ("http.followredirects".to_owned(), "false".to_owned()),
            (format!("http.{url_prefix}.extraheader"), format!("Authorization: {}", self.authorization)),
        ];
        self.connection.git(arguments).config(&config).env("GIT_ASKPASS", "")
    }

    /// Returns `None` if the forge has no such branch.
    pub(super) fn fetch_branch(&self, branch: &str) -> Result<Option<String>, OperationError> {
        let refspec = format!("+refs/heads/{branch}:{FETCHED_REF}");
        let fetch = self.git(&["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", self.url, &refspec]);
        let commit = match fetch.timeout(FETCH_TIMEOUT).run() {
            Ok(()) => Some(self.git(&["rev-parse", "--verify", FETCHED_REF]).read_text()?),
            Err(error) if error.detail.as_ref().is_some_and(|detail| detail.contains("couldn't find remote ref")) => {
                None
            }
            Err(error) => return Err(self.classify_error(&format!("fetch {}", format_inline_code(branch)), error)),
        };
        self.set_tracking_branch(branch, commit.as_deref());
        Ok(commit)
    }

    /// A failure is ignored: another session may be writing the same value.
    pub(super) fn set_tracking_branch(&self, branch: &str, commit: Option<&str>) {
        let name = format!("refs/remotes/{}", self.target.format_tracking_branch(branch));
        let _ = match commit {
            Some(commit) => self.repository.git(&["update-ref", "--no-deref", &name, commit]).run(),
            None => self.repository.git(&["update-ref", "--no-deref", "-d", &name]).run(),
        };
    }

    pub(super) fn is_ancestor(&self, ancestor: &str, commit: &str) -> Result<bool, UserError> {
        Ok(self.git(&["rev-list", "--max-count=1", ancestor, "--not", commit, "--"]).read_text()?.is_empty())
    }

    /// `action` completes "Cannot …".
    pub(super) fn classify_error(&self, action: &str, error: UserError) -> OperationError {
        let (Target { forge, repository, .. }, detail) = (self.target, error.detail.unwrap_or(error.cause));
        let output = detail.to_lowercase();
        let has_any = |patterns: &[&str]| patterns.iter().any(|pattern| output.contains(pattern));
        let build_error = |reason: &str, fix: &str| {
            UserError::new(Code::ForgeFailed, format!("Cannot {action}: {reason}."), fix).with_detail(&detail)
        };
        if has_any(&TOKEN_ERRORS) {
            let fix = format!("Give the token of `acp.forges.{forge}` write access to the contents of `{repository}`.");
            OperationError::Permanent(build_error("the forge refused the token", &fix))
        } else if has_any(&TRANSIENT_ERRORS) && !has_any(&["rejected]", "http 413"]) {
            OperationError::Transient(build_error("the forge is unavailable", "Try again later."), None)
        } else {
            let fix =
                "The commits are kept in the worktree. Correct what the output reports, then send the command again.";
            OperationError::Permanent(build_error("the forge rejected the request", fix))
        }
    }
}
