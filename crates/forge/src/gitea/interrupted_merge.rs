//! If the client disconnects during a merge, Gitea can update the base branch and leave the pull request open. It then
//! refuses every further merge, so the pull request is closed with a note that marks it as merged.

use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use threadbound_core::forge::{Mergeability, PullRequest, PullRequestState, Repository};

use crate::forge::Result;
use crate::http::Client;
use crate::rest::requests;

/// Returns `true` if `expected_head` is in the base branch, and the pull request is now closed with the note.
pub(super) async fn finish_merge(
    client: &Client,
    repository: &Repository,
    number: u64,
    expected_head: &str,
) -> Result<bool> {
    let response = requests::get_pull_request(client, repository, number).await?;
    let is_in_base = response.merge_base.as_deref() == Some(expected_head);
    let pull_request = response.into_pull_request(Mergeability::Unknown);
    if pull_request.head_commit != expected_head {
        return Ok(false);
    }
    if pull_request.state != PullRequestState::Open || pull_request.is_draft || !is_in_base {
        return Ok(is_closed_as_merged(&pull_request));
    }
    let body = json!({ "state": "closed", "body": format!("{}\n\n{}", pull_request.body, format_note(&pull_request)) });
    let url = client.build_repository_url(repository, &["pulls", &number.to_string()]);
    client.send::<IgnoredAny>(Method::PATCH, url, Some(body)).await.map(|_| true)
}

pub(super) fn is_closed_as_merged(pull_request: &PullRequest) -> bool {
    pull_request.state == PullRequestState::Closed && pull_request.body.ends_with(&format_note(pull_request))
}

fn format_note(pull_request: &PullRequest) -> String {
    format!("Closed as merged: the base branch contains {}.", pull_request.head_commit)
}
