//! Gitea and Forgejo.

mod checks;
mod interrupted_merge;
mod permission;

use std::convert::identity;

use async_trait::async_trait;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use threadbound_core::forge::{
    Check, Comment, CommentKind, Endpoint, ForgeError, ForgeErrorKind, Issue, MergeMethod, Mergeability,
    NewPullRequest, Permission, PullRequest, PullRequestState, PullRequestUpdate, Repository, RepositoryInfo,
    ReviewVerdict,
};

use crate::forge::{Forge, Result};
use crate::http::Client;
use crate::rest::{requests, wire};

/// A draft is a pull request whose title starts with one of these, in any case. They are the server's defaults.
const DRAFT_PREFIXES: [&str; 2] = ["WIP:", "[WIP]"];

pub(crate) struct Gitea {
    client: Client,
}

impl Gitea {
    pub(crate) fn new(client: Client) -> Self {
        Self { client }
    }
}

#[async_trait]
impl Forge for Gitea {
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
        permission::get_permission(&self.client, repository, login).await
    }

    async fn get_issue(&self, repository: &Repository, number: u64) -> Result<Issue> {
        requests::get_issue(&self.client, repository, number).await
    }

    async fn get_pull_request(&self, repository: &Repository, number: u64) -> Result<PullRequest> {
        requests::get_pull_request(&self.client, repository, number).await.map(convert_pull_request)
    }

    async fn find_pull_request(&self, repository: &Repository, head_branch: &str) -> Result<Option<PullRequest>> {
        let mut url = self.client.build_repository_url(repository, &["pulls"]);
        url.query_pairs_mut().append_pair("state", "open");
        // The list has `null` for a pull request that the server cannot load.
        let candidates: Vec<Option<wire::PullRequest>> = self.client.list(url, identity).await?;
        let found = candidates.into_iter().flatten().find(|candidate| candidate.has_own_head(head_branch));
        Ok(found.map(convert_pull_request))
    }

    async fn create_pull_request(&self, repository: &Repository, request: &NewPullRequest) -> Result<PullRequest> {
        let body = json!({
            "title": format_title(&request.title, request.is_draft),
            "body": request.body,
            "head": request.head_branch,
            "base": request.base_branch,
        });
        requests::create_pull_request(&self.client, repository, body).await.map(convert_pull_request)
    }

    async fn update_pull_request(
        &self,
        repository: &Repository,
        number: u64,
        update: &PullRequestUpdate,
    ) -> Result<()> {
        let mut update = update.clone();
        if let Some(title) = &mut update.title {
            *title = format_title(title, self.get_pull_request(repository, number).await?.is_draft);
        }
        requests::update_pull_request(&self.client, repository, number, &update).await
    }

    async fn set_draft(&self, repository: &Repository, number: u64, is_draft: bool) -> Result<()> {
        let pull_request = self.get_pull_request(repository, number).await?;
        if pull_request.is_draft == is_draft {
            return Ok(());
        }
        let update = PullRequestUpdate { title: Some(format_title(&pull_request.title, is_draft)), body: None };
        requests::update_pull_request(&self.client, repository, number, &update).await?;
        if self.get_pull_request(repository, number).await?.is_draft == is_draft {
            return Ok(());
        }
        let cause = format!("The forge `{}` marks drafts with a title prefix other than `WIP:`.", self.endpoint().name);
        Err(ForgeError::new(ForgeErrorKind::Rejected, cause, "Edit the pull request's title on the forge."))
    }

    async fn merge_pull_request(
        &self,
        repository: &Repository,
        number: u64,
        expected_head: &str,
        method: MergeMethod,
    ) -> Result<()> {
        let merge_style = match method {
            MergeMethod::Merge => "merge",
            MergeMethod::Squash => "squash",
            MergeMethod::Rebase => "rebase",
            MergeMethod::FastForward => "fast-forward-only",
        };
        let request = (Method::POST, json!({ "Do": merge_style, "head_commit_id": expected_head }));
        match requests::merge_pull_request(&self.client, repository, number, expected_head, request).await {
            Err(error) if error.kind == ForgeErrorKind::Rejected => {
                let is_merged =
                    interrupted_merge::finish_merge(&self.client, repository, number, expected_head).await?;
                if is_merged { Ok(()) } else { Err(error) }
            }
            result => result,
        }
    }

    async fn delete_branch(&self, repository: &Repository, branch: &str) -> Result<()> {
        let segments: Vec<_> = ["branches"].into_iter().chain(branch.split('/')).collect();
        let url = self.client.build_repository_url(repository, &segments);
        match self.client.send::<IgnoredAny>(Method::DELETE, url, None).await {
            // The status is the same for a missing branch and a missing repository.
            Err(error) if error.kind == ForgeErrorKind::NotFound => self.get_repository(repository).await.map(drop),
            response => response.map(drop),
        }
    }

    async fn list_checks(&self, repository: &Repository, commit: &str) -> Result<Vec<Check>> {
        checks::list_checks(&self.client, repository, commit).await
    }

    async fn get_check_log(
        &self,
        repository: &Repository,
        commit: &str,
        check: &Check,
        max_bytes: usize,
    ) -> Result<Option<String>> {
        checks::get_check_log(&self.client, repository, commit, check, max_bytes).await
    }

    async fn list_issue_comments(&self, repository: &Repository, number: u64) -> Result<Vec<Comment>> {
        // This list is not paged.
        let url = self.client.build_repository_url(repository, &["issues", &number.to_string(), "comments"]);
        let comments: Vec<wire::Comment> = self.client.get(url).await?;
        Ok(comments.into_iter().map(|comment| comment.into_comment(CommentKind::Conversation)).collect())
    }

    async fn list_review_comments(&self, repository: &Repository, number: u64) -> Result<Vec<Comment>> {
        let number = number.to_string();
        let url = self.client.build_repository_url(repository, &["pulls", &number, "reviews"]);
        let reviews: Vec<Option<wire::Comment>> = self.client.list(url, identity).await?;
        let mut comments = Vec::new();
        for review in reviews.into_iter().flatten() {
            let verdict = match review.review.state.as_str() {
                "APPROVED" | "REQUEST_CHANGES" if review.review.dismissed => ReviewVerdict::Dismissed,
                "APPROVED" => ReviewVerdict::Approved,
                "REQUEST_CHANGES" => ReviewVerdict::ChangesRequested,
                "COMMENT" => ReviewVerdict::Commented,
                // A pending review, or a request for one.
                _ => continue,
            };
            let (review_id, comment_count) = (review.id.to_string(), review.review.comments_count);
            comments.push(review.into_comment(CommentKind::Review(verdict)));
            if comment_count == 0 {
                continue;
            }
            let segments = ["pulls", &number, "reviews", &review_id, "comments"];
            let url = self.client.build_repository_url(repository, &segments);
            for comment in self.client.get::<Vec<wire::Comment>>(url).await? {
                // These are line numbers in the new and the old file. The unused one is 0.
                let line = comment.location.position.max(comment.location.original_position);
                comments.push(comment.into_inline_comment(line.filter(|line| *line > 0)));
            }
        }
        Ok(comments)
    }
}

fn convert_pull_request(mut pull_request: wire::PullRequest) -> PullRequest {
    if pull_request.draft {
        pull_request.title = strip_draft_prefix(&pull_request.title).to_owned();
    }
    // After the branch is deleted, only the label has its name.
    if pull_request.head.name.starts_with("refs/pull/") && !pull_request.head.label.is_empty() {
        pull_request.head.name = pull_request.head.label.clone();
    }
    let is_mergeable = pull_request.mergeable == Some(true);
    let mergeability = if is_mergeable { Mergeability::Mergeable } else { Mergeability::PossiblyConflicting };
    let mut converted = pull_request.into_pull_request(mergeability);
    if interrupted_merge::is_closed_as_merged(&converted) {
        converted.state = PullRequestState::Merged;
    }
    converted
}

fn format_title(title: &str, is_draft: bool) -> String {
    let title = strip_draft_prefix(title);
    if is_draft { format!("{} {title}", DRAFT_PREFIXES[0]) } else { title.to_owned() }
}

fn strip_draft_prefix(title: &str) -> &str {
    let title = title.trim_start();
    let rest = DRAFT_PREFIXES.iter().find_map(|prefix| {
        let (start, rest) = title.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some(rest)
    });
    rest.map_or(title, strip_draft_prefix)
}
