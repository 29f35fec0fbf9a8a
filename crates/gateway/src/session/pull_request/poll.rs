//! Reads a pull request, and as much of its checks and comments as the watch needs.

use std::collections::BTreeMap;

use threadbound_core::forge::{Check, Mergeability, PullRequest, PullRequestState};
use threadbound_core::pull_request::{MAX_LOG_BYTES, Observation, OperationError, OperationResult, Watch};

use super::remote::Remote;
use crate::common::forge_access::{Authors, look_up_authors};

pub(super) async fn observe(
    remote: &Remote<'_>,
    number: u64,
    known_head: &str,
    watch: &Watch,
    needs_logs: bool,
) -> Result<OperationResult, OperationError> {
    let (forge, target) = (&*remote.forge, remote.branch.target);
    let Some(pull_request) = remote.find_pull_request(number).await? else { return Ok(OperationResult::Deleted) };
    if pull_request.state != PullRequestState::Open {
        return Ok(OperationResult::Observed(Box::new(Observation::new(pull_request))));
    }
    let head = pull_request.head_commit.clone();
    // After a push, a forge reports the previous head for a moment. The branch itself is current.
    if head != known_head && !target.is_fork {
        let branch_head = remote.branches.fetch(&remote.branch, &target.branch).await?;
        if branch_head.is_some_and(|branch_head| branch_head != head) {
            return Ok(OperationResult::Done);
        }
    }
    let checks = match forge.list_checks(&target.repository, &head).await {
        Err(error) if error.is_transient() => return Err(error.into()),
        checks => checks,
    };
    let logs = match &checks {
        Ok(checks) if needs_logs => read_logs(remote, &head, watch.list_new_failures(&head, checks)).await?,
        _ => BTreeMap::new(),
    };
    let comments = forge.list_comments(&target.repository, number).await?;
    let Authors { trusted: trusted_authors, unverified: unverified_authors } =
        look_up_authors(forge, &target.repository, &watch.list_new_comments(&comments)).await?;
    let has_conflict = detect_conflict(remote, &pull_request, watch).await?;
    let observation =
        Observation { pull_request, checks, logs, comments, trusted_authors, unverified_authors, has_conflict };
    Ok(OperationResult::Observed(Box::new(observation)))
}

/// A log that has expired, or that the token may not read, is replaced by that reason.
async fn read_logs(
    remote: &Remote<'_>,
    commit: &str,
    checks: Vec<&Check>,
) -> Result<BTreeMap<String, String>, OperationError> {
    let mut logs = BTreeMap::new();
    for check in checks {
        let log = match remote.forge.get_check_log(&remote.branch.target.repository, commit, check, MAX_LOG_BYTES).await
        {
            Ok(log) => log,
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(error) => Some(format!("The log cannot be read. {}", error.cause)),
        };
        logs.extend(log.map(|log| (check.id.clone(), log)));
    }
    Ok(logs)
}

/// Git confirms a reported conflict, and so also fetches the base branch that the agent must merge.
async fn detect_conflict(
    remote: &Remote<'_>,
    pull_request: &PullRequest,
    watch: &Watch,
) -> Result<Option<bool>, OperationError> {
    let is_reported = match pull_request.mergeability {
        Mergeability::Mergeable => return Ok(Some(false)),
        Mergeability::Unknown => return Ok(None),
        Mergeability::Conflicting => true,
        Mergeability::PossiblyConflicting => false,
    };
    // GitHub's base commit may be unchanged although the branch has moved.
    let known = watch.get_known_conflict(pull_request).filter(|has_conflict| *has_conflict || !is_reported);
    if known.is_some() || remote.branch.target.is_fork {
        return Ok(known.or(is_reported.then_some(true)));
    }
    let PullRequest { head_commit, base_branch, .. } = pull_request;
    let has_conflict = remote.branches.detect_conflict(&remote.branch, head_commit, base_branch).await?;
    Ok(Some(has_conflict.unwrap_or(is_reported)))
}
