//! The REST and GraphQL routes.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use threadbound_gateway::core::forge::{Permission, Repository};

use super::bodies::{self, Bodies};
use super::state::{Check, CheckKind, Comment, CommentKind, Issue, PullRequest, RepositoryState, State};
use crate::forge::controls::STRANGER;

pub(super) struct ApiRequest<'a> {
    pub login: &'a str,
    pub method: &'a str,
    pub query: &'a BTreeMap<String, String>,
    pub body: &'a Value,
}

pub(super) enum ApiResponse {
    Json(u16, Value),
    Redirect(u16, String),
}

impl ApiRequest<'_> {
    fn select_page<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let parse = |name: &str, default: usize| self.query.get(name).map_or(default, |text| text.parse().unwrap());
        let page_size = parse("per_page", 30).min(100);
        items.into_iter().skip((parse("page", 1) - 1) * page_size).take(page_size).collect()
    }

    fn get_text(&self, field: &str) -> &str {
        self.body[field].as_str().unwrap_or_default()
    }
}

pub(super) fn build_error(status: u16, message: &str) -> ApiResponse {
    ApiResponse::Json(status, bodies::build_error(message))
}

fn build_validation_error(message: &str) -> ApiResponse {
    let mut body = bodies::build_error("Validation Failed");
    body["errors"] = json!([{ "resource": "PullRequest", "code": "custom", "message": message }]);
    ApiResponse::Json(422, body)
}

/// `segments` is the path below `/api`. Returns `None` for a resource that does not exist.
pub(super) fn route_request(state: &mut State, request: &ApiRequest, segments: &[&str]) -> Option<ApiResponse> {
    let (owner, name, rest) = match (request.method, segments) {
        ("GET", ["v3", "user"]) => return Some(ApiResponse::Json(200, bodies::build_profile(request.login))),
        ("POST", ["graphql"]) => return run_mutation(state, request),
        (_, ["v3", "repos", owner, name, rest @ ..]) => (*owner, *name, rest),
        _ => return None,
    };
    let State { base_url, download_url, repositories, .. } = state;
    let requested = Repository::parse(&format!("{owner}/{name}"))?;
    let repository = (repositories.iter_mut())
        .find(|state| state.repository == requested || state.previous_name.as_deref() == Some(name))
        .filter(|state| state.get_permission(request.login) > Permission::None)?;
    if repository.repository != requested {
        let suffix: String = rest.iter().map(|segment| format!("/{segment}")).collect();
        let mut location =
            reqwest::Url::parse(&format!("{base_url}/api/v3/repos/{}{suffix}", repository.repository)).ok()?;
        location.query_pairs_mut().extend_pairs(request.query);
        return Some(ApiResponse::Redirect(if request.method == "GET" { 301 } else { 307 }, location.into()));
    }
    // GitHub requires write access to read a user's permission.
    let needs_write = request.method != "GET" || rest.first() == Some(&"collaborators");
    if needs_write && repository.get_permission(request.login) < Permission::Write {
        return Some(build_error(403, "Resource not accessible by personal access token"));
    }
    match (request.method, rest) {
        ("GET", ["actions", "jobs", id, "logs"]) => {
            Some(ApiResponse::Redirect(302, format!("{download_url}/logs/{requested}/{id}")))
        }
        ("GET", _) => {
            let body = read_resource(&Bodies { base_url, state: repository }, request, rest)?;
            if let ["pulls", number] = rest {
                compute_mergeability(repository, number.parse().ok()?);
            }
            Some(ApiResponse::Json(200, body))
        }
        ("POST", ["pulls"]) => create_pull_request(base_url, repository, request),
        ("PATCH", ["pulls", number]) => {
            let number = number.parse().ok()?;
            let issue = repository.issues.get_mut(&number)?;
            for (field, text) in [("title", &mut issue.title), ("body", &mut issue.body)] {
                if let Some(new_text) = request.body[field].as_str() {
                    *text = new_text.to_owned();
                }
            }
            Some(ApiResponse::Json(200, build_pull_request(&Bodies { base_url, state: repository }, number)?))
        }
        ("PUT", ["pulls", number, "merge"]) => {
            merge_pull_request(repository, number.parse().ok()?, request.body["sha"].as_str())
        }
        ("DELETE", ["git", "refs", "heads", branch @ ..]) => Some(delete_branch(repository, &branch.join("/"))),
        _ => None,
    }
}

fn read_resource(bodies: &Bodies, request: &ApiRequest, segments: &[&str]) -> Option<Value> {
    let state = bodies.state;
    let find_check = |id: &str| state.checks.iter().find(|check| check.id.to_string() == id);
    let list_comments = |number: &str, is_listed: fn(&CommentKind) -> bool| {
        let number = state.issues.get(&number.parse::<u64>().ok()?)?.number;
        let comments = state.comments.iter().filter(|comment| comment.number == number && is_listed(&comment.kind));
        let page: Vec<&Comment> = request.select_page(comments);
        Some(page.into_iter().map(|comment| bodies.build_comment(comment)).collect::<Value>())
    };
    let build_check_page = |field: &str, checks: Vec<&Check>, build: &dyn Fn(&Check) -> Value| {
        let total_count = checks.len();
        let items: Vec<_> = request.select_page(checks).into_iter().map(build).collect();
        json!({ "total_count": total_count, field: items })
    };
    Some(match segments {
        [] => bodies.build_full_repository(request.login),
        ["collaborators", login, "permission"] => {
            let is_known_user = state.permissions.contains_key(*login) || *login == STRANGER;
            is_known_user.then(|| bodies::build_permission(login, state.get_permission(login)))?
        }
        ["issues", number] => bodies.build_issue(state.issues.get(&number.parse::<u64>().ok()?)?),
        ["issues", number, "comments"] => list_comments(number, |kind| matches!(kind, CommentKind::Conversation))?,
        ["pulls"] => {
            let is_listed = |(issue, pull_request): &(&Issue, &PullRequest)| {
                let owner = pull_request.fork_owner.as_ref().unwrap_or(&state.repository.owner);
                let head = format!("{owner}:{}", pull_request.head_branch);
                issue.is_open && request.query.get("head").is_none_or(|filter| *filter == head)
            };
            let all = state.issues.values().filter_map(|issue| Some((issue, issue.pull_request.as_ref()?)));
            let page = request.select_page(all.filter(is_listed));
            page.into_iter()
                .map(|(issue, pull_request)| bodies.build_listed_pull_request(issue, pull_request))
                .collect()
        }
        ["pulls", number] => build_pull_request(bodies, number.parse().ok()?)?,
        ["pulls", number, "reviews"] => list_comments(number, |kind| matches!(kind, CommentKind::Review { .. }))?,
        ["pulls", number, "comments"] => list_comments(number, |kind| matches!(kind, CommentKind::Inline { .. }))?,
        ["commits", commit, "status"] => {
            let statuses = state.list_checks(commit, &[CheckKind::Status]);
            let total_count = statuses.len();
            bodies.build_combined_status(commit, &request.select_page(statuses), total_count)
        }
        ["commits", commit, "check-runs"] => {
            let checks = state.list_checks(commit, &[CheckKind::Job, CheckKind::App]);
            build_check_page("check_runs", checks, &|check| bodies.build_check_run(check))
        }
        ["check-runs", id] => bodies.build_check_run(find_check(id)?),
        ["actions", "runs"] => {
            let jobs = state.list_checks(request.query.get("head_sha")?, &[CheckKind::Job]);
            build_check_page("workflow_runs", jobs, &|job| bodies.build_workflow_run(job))
        }
        ["actions", "runs", id, "jobs"] => {
            build_check_page("jobs", vec![find_check(id)?], &|job| bodies.build_job(job))
        }
        _ => return None,
    })
}

fn build_pull_request(bodies: &Bodies, number: u64) -> Option<Value> {
    let issue = bodies.state.issues.get(&number)?;
    Some(bodies.build_pull_request(issue, issue.pull_request.as_ref()?))
}

fn compute_mergeability(state: &mut RepositoryState, number: u64) -> Option<()> {
    let pull_request = state.issues.get(&number)?.pull_request.as_ref()?;
    let is_mergeable = pull_request.is_mergeable.unwrap_or_else(|| state.merge_trees(pull_request).is_some());
    state.issues.get_mut(&number)?.pull_request.as_mut()?.is_mergeable = Some(is_mergeable);
    Some(())
}

fn create_pull_request(base_url: &str, state: &mut RepositoryState, request: &ApiRequest) -> Option<ApiResponse> {
    let [head_branch, base_branch] = ["head", "base"].map(|field| request.get_text(field).to_owned());
    let (Some(head), Some(base)) = (state.resolve_branch(&head_branch), state.resolve_branch(&base_branch)) else {
        return Some(build_validation_error("The head or the base is invalid"));
    };
    if state.run_git(&["merge-base", "--is-ancestor", &head, &base]).is_some() {
        return Some(build_validation_error(&format!("No commits between {base_branch} and {head_branch}")));
    }
    let mut open_pull_requests =
        state.issues.values().filter(|issue| issue.is_open).flat_map(|issue| &issue.pull_request);
    if open_pull_requests
        .any(|other| other.fork_owner.is_none() && other.head_branch == head_branch && other.base_branch == base_branch)
    {
        let owner = &state.repository.owner;
        return Some(build_validation_error(&format!("A pull request already exists for {owner}:{head_branch}.")));
    }
    let is_draft = request.body["draft"] == true;
    let pull_request = PullRequest { head_branch, base_branch, is_draft, ..PullRequest::default() };
    let number =
        state.add_issue(request.login, request.get_text("title"), request.get_text("body"), Some(pull_request));
    Some(ApiResponse::Json(201, build_pull_request(&Bodies { base_url, state }, number)?))
}

pub(super) fn merge_pull_request(
    state: &mut RepositoryState,
    number: u64,
    expected_head: Option<&str>,
) -> Option<ApiResponse> {
    let issue = state.issues.get(&number)?;
    let pull_request = issue.pull_request.as_ref()?;
    if pull_request.is_draft {
        return Some(build_error(405, "Pull Request is still a draft"));
    }
    let Some(tree) = state.merge_trees(pull_request).filter(|_| issue.is_open) else {
        return Some(build_error(405, "Pull Request is not mergeable"));
    };
    if expected_head.is_some_and(|commit| commit != pull_request.head_commit) {
        return Some(build_error(409, "Head branch was modified. Review and try the merge again."));
    }
    let (base, head) = (&pull_request.base_commit, &pull_request.head_commit);
    let commit = state.run_git(&["commit-tree", &tree, "-p", base, "-p", head, "-m", &issue.title])?;
    state.run_git(&["update-ref", &format!("refs/heads/{}", pull_request.base_branch), &commit])?;
    let issue = state.issues.get_mut(&number)?;
    issue.is_open = false;
    issue.pull_request.as_mut()?.is_merged = true;
    state.refresh_pull_requests();
    Some(ApiResponse::Json(200, json!({ "merged": true, "sha": commit, "message": "Merged" })))
}

fn delete_branch(state: &mut RepositoryState, branch: &str) -> ApiResponse {
    if state.resolve_branch(branch).is_none() {
        return build_error(422, "Reference does not exist");
    }
    if branch == "main" {
        return build_error(422, "Cannot delete the default branch");
    }
    state.run_git(&["update-ref", "-d", &format!("refs/heads/{branch}")]);
    state.refresh_pull_requests();
    ApiResponse::Json(204, Value::Null)
}

fn run_mutation(state: &mut State, request: &ApiRequest) -> Option<ApiResponse> {
    let mutations = [("convertPullRequestToDraft", true), ("markPullRequestReadyForReview", false)];
    let (name, is_draft) = mutations.into_iter().find(|(name, _)| request.get_text("query").contains(name))?;
    let (repository, number) = request.body["variables"]["id"].as_str()?.split_once('#')?;
    let repository = state.get_repository(&Repository::parse(repository)?);
    if repository.get_permission(request.login) < Permission::Write {
        let error = json!({ "type": "FORBIDDEN", "message": "Resource not accessible by personal access token" });
        return Some(ApiResponse::Json(200, json!({ "data": { name: null }, "errors": [error] })));
    }
    repository.issues.get_mut(&number.parse::<u64>().ok()?)?.pull_request.as_mut()?.is_draft = is_draft;
    Some(ApiResponse::Json(200, json!({ "data": { name: { "clientMutationId": null } } })))
}
