//! The requests that are the same on both forges.

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use threadbound_core::forge::{
    Check, ForgeError, ForgeErrorKind, Issue, Mergeability, PullRequestState, PullRequestUpdate, Repository,
    RepositoryInfo,
};

use super::wire;
use crate::forge::Result;
use crate::http::Client;

pub(crate) async fn get_current_user(client: &Client) -> Result<String> {
    Ok(client.get::<wire::User>(client.build_url(&["user"])).await?.login)
}

pub(crate) async fn get_repository(client: &Client, repository: &Repository) -> Result<RepositoryInfo> {
    let response = client.get::<wire::Repository>(client.build_repository_url(repository, &[])).await;
    let response = response.map_err(|error| describe_missing(client, error, &format!("Repository `{repository}`")))?;
    Ok(response.into_info(repository))
}

pub(crate) async fn get_issue(client: &Client, repository: &Repository, number: u64) -> Result<Issue> {
    let url = client.build_repository_url(repository, &["issues", &number.to_string()]);
    let response = client.get::<wire::Issue>(url).await;
    response
        .map(Issue::from)
        .map_err(|error| describe_missing(client, error, &format!("Issue #{number} of `{repository}`")))
}

pub(crate) async fn get_pull_request(
    client: &Client,
    repository: &Repository,
    number: u64,
) -> Result<wire::PullRequest> {
    let response = client.get(client.build_repository_url(repository, &["pulls", &number.to_string()])).await;
    response.map_err(|error| describe_missing(client, error, &format!("Pull request #{number} of `{repository}`")))
}

pub(crate) async fn create_pull_request(
    client: &Client,
    repository: &Repository,
    body: Value,
) -> Result<wire::PullRequest> {
    let response = client.send(Method::POST, client.build_repository_url(repository, &["pulls"]), Some(body)).await;
    response.map_err(|error| match error.kind {
        ForgeErrorKind::Rejected if error.cause.contains("pull request already exists") => {
            ForgeError::new(ForgeErrorKind::AlreadyExists, error.cause, "Use the existing pull request.")
        }
        _ => error,
    })
}

pub(crate) async fn update_pull_request(
    client: &Client,
    repository: &Repository,
    number: u64,
    update: &PullRequestUpdate,
) -> Result<()> {
    let fields = [("title", update.title.as_deref()), ("body", update.body.as_deref())];
    let body: Map<_, _> = fields.into_iter().filter_map(|(key, text)| Some((key.to_owned(), text?.into()))).collect();
    let url = client.build_repository_url(repository, &["pulls", &number.to_string()]);
    client.send::<IgnoredAny>(Method::PATCH, url, Some(body.into())).await.map(drop)
}

/// The forges use one status for several refusals, so the pull request's state decides what a refusal means.
pub(crate) async fn merge_pull_request(
    client: &Client,
    repository: &Repository,
    number: u64,
    expected_head: &str,
    (method, body): (Method, Value),
) -> Result<()> {
    let head_changed_error = || {
        let cause = format!("Pull request #{number} was not merged: its head is not the commit `{expected_head}`.");
        ForgeError::new(ForgeErrorKind::HeadChanged, cause, "Review the new commits, and merge again.")
    };
    // Gitea skips the comparison for an empty commit id.
    if expected_head.is_empty() {
        return Err(head_changed_error());
    }
    let url = client.build_repository_url(repository, &["pulls", &number.to_string(), "merge"]);
    let error = match client.send::<IgnoredAny>(method, url, Some(body)).await {
        // Gitea returns status 404 for a closed pull request.
        Err(error) if matches!(error.kind, ForgeErrorKind::Rejected | ForgeErrorKind::NotFound) => error,
        result => return result.map(drop),
    };
    let pull_request = get_pull_request(client, repository, number).await?.into_pull_request(Mergeability::Unknown);
    let fix = match pull_request.state {
        _ if pull_request.head_commit != expected_head => return Err(head_changed_error()),
        PullRequestState::Merged => return Ok(()),
        PullRequestState::Closed => "The pull request is closed. Reopen it on the forge.",
        PullRequestState::Open if pull_request.is_draft => "The pull request is a draft. Mark it as ready.",
        PullRequestState::Open => {
            "Check the pull request for conflicts, required checks, required reviews and the permission to merge."
        }
    };
    Err(ForgeError::new(ForgeErrorKind::Rejected, error.cause, fix))
}

/// Returns the latest status of each context.
pub(crate) async fn list_statuses(client: &Client, repository: &Repository, commit: &str) -> Result<Vec<Check>> {
    let url = client.build_repository_url(repository, &["commits", commit, "status"]);
    let statuses = client.list(url, |page: wire::CombinedStatus| page.statuses.unwrap_or_default()).await?;
    Ok(statuses.into_iter().map(|status| status.into_check(commit)).collect())
}

pub(crate) async fn list_workflow_runs(
    client: &Client,
    repository: &Repository,
    commit: &str,
) -> Result<Vec<wire::WorkflowRun>> {
    let mut url = client.build_repository_url(repository, &["actions", "runs"]);
    url.query_pairs_mut().append_pair("head_sha", commit);
    client.list(url, |page: wire::WorkflowRuns| page.workflow_runs).await
}

pub(crate) async fn list_jobs(client: &Client, repository: &Repository, run_id: u64) -> Result<Vec<wire::Job>> {
    let url = client.build_repository_url(repository, &["actions", "runs", &run_id.to_string(), "jobs"]);
    client.list(url, |page: wire::Jobs| page.jobs).await
}

/// Converts the error for a resource that is absent, or that the token may not read, to `None`.
pub(crate) fn ignore_inaccessible<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind, ForgeErrorKind::Forbidden | ForgeErrorKind::NotFound) => Ok(None),
        result => result.map(Some),
    }
}

fn describe_missing(client: &Client, error: ForgeError, subject: &str) -> ForgeError {
    if error.kind != ForgeErrorKind::NotFound {
        return error;
    }
    ForgeError { cause: format!("{subject} was not found on the forge `{}`.", client.endpoint.name), ..error }
}
