//! Fetches the commit that a new branch starts from.

use threadbound_core::error::{Code, UserError};
use threadbound_core::text::format_inline_code;
use threadbound_core::workspace::changes::Worktree;
use threadbound_core::workspace::setup::CreatedWorktree;

use crate::remote::connection::{RemoteConnection, RemoteCredentials};
use crate::remote::fetch::{CLONE_TIMEOUT, FETCH_TIMEOUT};
use crate::repository::Repository;

/// Returns `worktree` with its current base. If the remote is unreachable and an older base is known, returns that with
/// a warning.
pub(super) fn fetch_base(
    repository: &Repository,
    worktree: &Worktree,
    credentials: Option<&RemoteCredentials>,
) -> Result<CreatedWorktree, UserError> {
    let mut created = CreatedWorktree { worktree: worktree.clone(), ..CreatedWorktree::default() };
    let Some(remote) = &worktree.source.remote else {
        return match &worktree.source.head_ref {
            Some(head_ref) => Err(build_missing_ref_error(head_ref)),
            None => Ok(created),
        };
    };
    let connection = RemoteConnection::open(repository, credentials)?;
    match fetch_start_commit(&connection, remote, &mut created.worktree) {
        Err(error) if error.code == Code::BackendUnavailable => {
            repository.runner.check_cancelled()?;
            let Some(name) = use_local_base(repository, remote, &mut created.worktree)? else { return Err(error) };
            let cause = format!("{} The worktree starts from {name}, which may be out of date.", error.cause);
            created.warnings.push(UserError { cause, ..error });
        }
        result => result?,
    }
    Ok(created)
}

fn fetch_start_commit(connection: &RemoteConnection, remote: &str, worktree: &mut Worktree) -> Result<(), UserError> {
    let (repository, source) = (connection.repository, &mut worktree.source);
    let timeout = if worktree.base.is_empty() { CLONE_TIMEOUT } else { FETCH_TIMEOUT };
    let is_default_unknown = source.base_ref.is_none();
    if is_default_unknown {
        source.base_ref = connection.query_default_branch(remote)?;
    }
    match source.base_ref.clone().zip(source.format_tracking_ref()) {
        Some((branch, tracking_ref)) => {
            let commit = connection.fetch_ref(remote, &format!("refs/heads/{branch}"), timeout)?;
            // A repository that was cloned one branch at a time lacks the tags.
            let commit = match commit {
                Some(commit) => {
                    // Another session may be writing the same value.
                    let _ = repository.git(&["update-ref", "-m", "fetch", &tracking_ref, &commit]).run();
                    Some(commit)
                }
                None => connection.fetch_ref(remote, &format!("refs/tags/{branch}"), timeout)?,
            };
            worktree.base = commit.ok_or_else(|| build_missing_ref_error(&format!("{remote}/{branch}")))?;
            if is_default_unknown {
                let _ = repository.git(&["symbolic-ref", &format!("refs/remotes/{remote}/HEAD"), &tracking_ref]).run();
            }
        }
        None => {
            let head = repository.resolve_revision("HEAD^{commit}")?;
            worktree.base = head.ok_or_else(|| build_missing_ref_error(&format!("{remote}/HEAD")))?;
            source.remote = None;
        }
    }
    if let Some(head_ref) = source.head_ref.clone() {
        match connection.fetch_ref(remote, &head_ref, CLONE_TIMEOUT)? {
            Some(commit) => worktree.base = commit,
            // The branch is new.
            None if source.is_branch_named && head_ref.starts_with("refs/heads/") => source.head_ref = None,
            None => return Err(build_missing_ref_error(&head_ref)),
        }
    }
    Ok(())
}

/// Returns a description of the base, or `None` if no local commit can replace what was requested.
fn use_local_base(repository: &Repository, remote: &str, worktree: &mut Worktree) -> Result<Option<String>, UserError> {
    let source = &mut worktree.source;
    let mut branches = Vec::new();
    if let Some(head_ref) = &source.head_ref {
        let Some(branch) = head_ref.strip_prefix("refs/heads/").filter(|_| source.is_branch_named) else {
            return Ok(None);
        };
        branches.push(branch);
    }
    for branch in branches.into_iter().chain(source.base_ref.as_deref()) {
        if let Some(commit) = repository.resolve_revision(&format!("refs/remotes/{remote}/{branch}"))? {
            worktree.base = commit;
            return Ok(Some(format!("the last fetched {}", format_inline_code(&format!("{remote}/{branch}")))));
        }
    }
    let head = repository.resolve_revision("HEAD^{commit}")?.filter(|_| source.base_ref.is_none());
    Ok(head.map(|head| {
        (worktree.base, source.remote, source.head_ref) = (head, None, None);
        "the local `HEAD`".into()
    }))
}

fn build_missing_ref_error(name: &str) -> UserError {
    let cause = format!("The remote has no {}, so the worktree has nothing to start from.", format_inline_code(name));
    UserError::new(
        Code::InvalidCommand,
        cause,
        "Name an existing branch with `--base`, or in the project's `baseBranch`.",
    )
}
