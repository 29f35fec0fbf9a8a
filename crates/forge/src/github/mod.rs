//! GitHub and GitHub Enterprise.

mod checks;

use std::convert::identity;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use threadbound_core::forge::{
    Check, Comment, CommentKind, Endpoint, ForgeErrorKind, Issue, MergeMethod, Mergeability, NewPullRequest,
    Permission, PullRequest, PullRequestUpdate, Repository, RepositoryInfo, ReviewVerdict,
};

use crate::forge::{Forge, Result};
use crate::http::Client;
use crate::rest::{requests, wire};

pub(crate) struct GitHub {
    client: Client,
}

impl GitHub {
    pub(crate) fn new(client: Client) -> Self {
        Self { client }
    }

    async fn list_wire_comments(&self, repository: &Repository, segments: &[&str]) -> Result<Vec<wire::Comment>> {
        self.client.list(self.client.build_repository_url(repository, segments), identity).await
    }
}

#[async_trait]
impl Forge for GitHub {
    fn endpoint(&self) -> &Endpoint {
        &self.client.endpoint
    }

    async fn get_current_user(&self) -> Result<String> {
        requests::get_current_user(&self.client).await
    }

    async fn get_repository(&self, repository: &Repository) -> Result<RepositoryInfo> {
        requests::get_repository(&self.client, repository).await
    }

    async fn get_permission(&self, repository: &Repository, login: &str) -> Result<Permission> {
        if login.is_empty() {
            return Ok(Permission::None);
        }
        let url = self.client.build_repository_url(repository, &["collaborators", login, "permission"]);
        match self.client.get::<wire::CollaboratorPermission>(url).await {
            // The status is the same for a missing user and a missing repository.
            Err(error) if error.kind == ForgeErrorKind::NotFound => {
                self.get_repository(repository).await.map(|_| Permission::None)
            }
            response => Ok(response?.to_permission()),
        }
    }

    async fn get_issue(&self, repository: &Repository, number: u64) -> Result<Issue> {
        requests::get_issue(&self.client, repository, number).await
    }

    async fn get_pull_request(&self, repository: &Repository, number: u64) -> Result<PullRequest> {
        requests::get_pull_request(&self.client, repository, number).await.map(convert_pull_request)
    }

    async fn find_pull_request(&self, repository: &Repository, head_branch: &str) -> Result<Option<PullRequest>> {
        // The filter needs the current owner, which a transfer changes.
        let repository = self.get_repository(repository).await?.repository;
        let mut url = self.client.build_repository_url(&repository, &["pulls"]);
        let head = format!("{}:{head_branch}", repository.owner);
        url.query_pairs_mut().append_pair("state", "open").append_pair("head", &head);
        let candidates: Vec<wire::PullRequest> = self.client.list(url, identity).await?;
        Ok(candidates.into_iter().find(|candidate| candidate.has_own_head(head_branch)).map(convert_pull_request))
    }

    async fn create_pull_request(&self, repository: &Repository, request: &NewPullRequest) -> Result<PullRequest> {
        let create = |is_draft: bool| {
            let body = json!({
                "title": request.title,
                "body": request.body,
                "head": request.head_branch,
                "base": request.base_branch,
                "draft": is_draft,
            });
            requests::create_pull_request(&self.client, repository, body)
        };
        let response = match create(request.is_draft).await {
            Err(error) if error.cause.contains("Draft pull requests are not supported") => create(false).await,
            response => response,
        };
        response.map(convert_pull_request)
    }

    async fn update_pull_request(
        &self,
        repository: &Repository,
        number: u64,
        update: &PullRequestUpdate,
    ) -> Result<()> {
        requests::update_pull_request(&self.client, repository, number, update).await
    }

    /// The REST API cannot change it.
    async fn set_draft(&self, repository: &Repository, number: u64, is_draft: bool) -> Result<()> {
        let pull_request = requests::get_pull_request(&self.client, repository, number).await?;
        if pull_request.draft == is_draft {
            return Ok(());
        }
        let mutation = if is_draft { "convertPullRequestToDraft" } else { "markPullRequestReadyForReview" };
        let query = format!("mutation($id:ID!){{{mutation}(input:{{pullRequestId:$id}}){{clientMutationId}}}}");
        let body = json!({ "query": query, "variables": { "id": pull_request.node_id } });
        // GitHub Enterprise Server has `/api/v3` and `/api/graphql`.
        let url = self.client.endpoint.api_url.join("graphql").expect("a relative path is valid");
        let response: Value = self.client.send(Method::POST, url, Some(body)).await?;
        let Some(error) = response["errors"].get(0) else { return Ok(()) };
        let status = match error["type"].as_str() {
            Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => StatusCode::FORBIDDEN,
            Some("NOT_FOUND") => StatusCode::NOT_FOUND,
            Some("RATE_LIMITED" | "RATE_LIMIT") => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Err(self.client.to_error(mutation, status, &response))
    }

    async fn merge_pull_request(
        &self,
        repository: &Repository,
        number: u64,
        expected_head: &str,
        method: MergeMethod,
    ) -> Result<()> {
        let merge_method = match method {
            MergeMethod::Merge => "merge",
            MergeMethod::Squash => "squash",
            MergeMethod::Rebase | MergeMethod::FastForward => "rebase",
        };
        let request = (Method::PUT, json!({ "sha": expected_head, "merge_method": merge_method }));
        requests::merge_pull_request(&self.client, repository, number, expected_head, request).await
    }

    async fn delete_branch(&self, repository: &Repository, branch: &str) -> Result<()> {
        let segments: Vec<_> = ["git", "refs", "heads"].into_iter().chain(branch.split('/')).collect();
        let url = self.client.build_repository_url(repository, &segments);
        match self.client.send::<IgnoredAny>(Method::DELETE, url, None).await {
            Err(error) if error.cause.contains("Reference does not exist") => Ok(()),
            response => response.map(drop),
        }
    }

    async fn list_checks(&self, repository: &Repository, commit: &str) -> Result<Vec<Check>> {
        checks::list_checks(&self.client, repository, commit).await
    }

    async fn get_check_log(
        &self,
        repository: &Repository,
        _commit: &str,
        check: &Check,
        max_bytes: usize,
    ) -> Result<Option<String>> {
        checks::get_check_log(&self.client, repository, check, max_bytes).await
    }

    async fn list_issue_comments(&self, repository: &Repository, number: u64) -> Result<Vec<Comment>> {
        let comments = self.list_wire_comments(repository, &["issues", &number.to_string(), "comments"]).await?;
        Ok(comments.into_iter().map(|comment| comment.into_comment(CommentKind::Conversation)).collect())
    }

    async fn list_review_comments(&self, repository: &Repository, number: u64) -> Result<Vec<Comment>> {
        let number = number.to_string();
        let reviews = self.list_wire_comments(repository, &["pulls", &number, "reviews"]).await?;
        let inline_comments = self.list_wire_comments(repository, &["pulls", &number, "comments"]).await?;
        let (mut comments, mut submitted_ids) = (Vec::new(), Vec::new());
        for review in reviews {
            let verdict = match review.review.state.as_str() {
                "APPROVED" => ReviewVerdict::Approved,
                "CHANGES_REQUESTED" => ReviewVerdict::ChangesRequested,
                "COMMENTED" => ReviewVerdict::Commented,
                "DISMISSED" => ReviewVerdict::Dismissed,
                _ => continue,
            };
            submitted_ids.push(review.id);
            comments.push(review.into_comment(CommentKind::Review(verdict)));
        }
        // Omits the comments of a pending review, and of one that was submitted between the two requests.
        for comment in inline_comments {
            if comment.review.pull_request_review_id.is_none_or(|id| submitted_ids.contains(&id)) {
                let line = comment.location.line.or(comment.location.original_line);
                comments.push(comment.into_inline_comment(line));
            }
        }
        Ok(comments)
    }
}

fn convert_pull_request(pull_request: wire::PullRequest) -> PullRequest {
    let mergeability = match pull_request.mergeable {
        Some(true) => Mergeability::Mergeable,
        Some(false) => Mergeability::Conflicting,
        None => Mergeability::Unknown,
    };
    pull_request.into_pull_request(mergeability)
}
