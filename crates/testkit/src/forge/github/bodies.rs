//! Response bodies, with every field that GitHub's OpenAPI description requires.

use serde_json::{Value, json};
use threadbound_gateway::core::forge::{CheckState, Permission};

use super::state::{Check, CheckKind, Comment, CommentKind, Issue, PullRequest, RepositoryState};
use crate::forge::controls::format_status_state;

const URL: &str = "https://github.example/resource";
const TIME: &str = "2020-01-01T00:00:00Z";

/// Adds fields that the product does not read. Each group is a value, and the names of the fields that have it.
fn add_fields<const N: usize>(mut object: Value, groups: [(Value, &str); N]) -> Value {
    for (value, names) in groups {
        names.split_whitespace().for_each(|name| object[name] = value.clone());
    }
    object
}

/// `prefixes` are the names of URL fields without `_url`.
fn add_urls(mut object: Value, prefixes: &str) -> Value {
    prefixes.split_whitespace().for_each(|prefix| object[format!("{prefix}_url")] = json!(URL));
    add_fields(object, [(json!(URL), "url")])
}

fn build_links(names: &str) -> Value {
    add_fields(json!({}), [(json!({ "href": URL }), names)])
}

pub(super) fn build_error(message: &str) -> Value {
    json!({ "message": message, "documentation_url": URL })
}

pub(super) fn build_user(login: &str) -> Value {
    let user =
        json!({ "login": login, "id": 1, "node_id": "U", "type": "User", "site_admin": false, "gravatar_id": "" });
    add_urls(
        user,
        "avatar events followers following gists html organizations received_events repos starred subscriptions",
    )
}

pub(super) fn build_profile(login: &str) -> Value {
    add_fields(
        build_user(login),
        [
            (Value::Null, "bio blog company email hireable location name"),
            (json!(0), "followers following public_gists public_repos"),
            (json!(TIME), "created_at updated_at"),
        ],
    )
}

pub(super) fn build_permission(login: &str, permission: Permission) -> Value {
    let name = match permission {
        Permission::None => "none",
        Permission::Read => "read",
        Permission::Write => "write",
    };
    json!({ "permission": name, "role_name": name, "user": add_fields(build_user(login), [(json!(name), "role_name")]) })
}

/// Builds the bodies of one repository.
pub(super) struct Bodies<'a> {
    pub base_url: &'a str,
    pub state: &'a RepositoryState,
}

impl Bodies<'_> {
    fn format_html_url(&self, path: &str) -> String {
        format!("{}/{}/{path}", self.base_url, self.state.repository)
    }

    fn build_minimal_repository(&self, owner: &str) -> Value {
        let name = &self.state.repository.name;
        let repository = json!({
            "id": 1, "node_id": "R", "name": name, "full_name": format!("{owner}/{name}"), "owner": build_user(owner),
            "private": !self.state.is_public, "description": null, "fork": owner != self.state.repository.owner,
        });
        add_urls(
            repository,
            "archive assignees blobs branches collaborators comments commits compare contents contributors deployments \
             downloads events forks git_commits git_refs git_tags hooks html issue_comment issue_events issues keys \
             labels languages merges milestones notifications pulls releases stargazers statuses subscribers \
             subscription tags teams trees",
        )
    }

    fn build_repository(&self, owner: &str) -> Value {
        add_fields(
            add_urls(self.build_minimal_repository(owner), "clone git ssh svn"),
            [
                (json!("main"), "default_branch"),
                (json!(if self.state.is_public { "public" } else { "private" }), "visibility"),
                (json!(true), "allow_merge_commit allow_squash_merge allow_rebase_merge has_issues"),
                (json!(false), "has_downloads has_projects has_wiki has_pages has_discussions archived disabled"),
                (json!(0), "forks forks_count open_issues open_issues_count size stargazers_count"),
                (json!(0), "watchers watchers_count"),
                (json!(TIME), "pushed_at created_at updated_at"),
                (Value::Null, "homepage language mirror_url license"),
            ],
        )
    }

    pub(super) fn build_full_repository(&self, login: &str) -> Value {
        let can_push = self.state.get_permission(login) == Permission::Write;
        let permissions = json!({ "admin": false, "push": can_push, "pull": true });
        let repository = self.build_repository(&self.state.repository.owner);
        add_fields(repository, [(permissions, "permissions"), (json!(0), "network_count subscribers_count")])
    }

    fn build_issue_fields(&self, issue: &Issue) -> Value {
        let kind = if issue.pull_request.is_some() { "pull" } else { "issues" };
        json!({
            "id": issue.number, "node_id": format!("{}#{}", self.state.repository, issue.number), "number": issue.number,
            "html_url": self.format_html_url(&format!("{kind}/{}", issue.number)), "user": build_user(&issue.author),
            "title": issue.title, "body": Some(&issue.body).filter(|body| !body.is_empty()),
            "state": if issue.is_open { "open" } else { "closed" }, "locked": false, "labels": [], "assignee": null,
            "milestone": null, "closed_at": null, "created_at": TIME, "updated_at": TIME, "author_association": "NONE",
        })
    }

    pub(super) fn build_issue(&self, issue: &Issue) -> Value {
        let mut body = add_urls(self.build_issue_fields(issue), "comments events labels repository");
        body["comments"] = json!(0);
        if issue.pull_request.is_some() {
            body["pull_request"] = add_urls(json!({}), "diff html patch");
        }
        body
    }

    pub(super) fn build_listed_pull_request(&self, issue: &Issue, pull_request: &PullRequest) -> Value {
        let build_branch = |owner: &str, name: &str, commit: &str| {
            let (repository, user) = (self.build_repository(owner), build_user(owner));
            json!({ "label": format!("{owner}:{name}"), "ref": name, "sha": commit, "repo": repository, "user": user })
        };
        let owner = self.state.repository.owner.as_str();
        let head_owner = pull_request.fork_owner.as_deref().unwrap_or(owner);
        let prefixes = "comments commits diff issue patch review_comment review_comments statuses";
        add_fields(
            add_urls(self.build_issue_fields(issue), prefixes),
            [
                (build_branch(head_owner, &pull_request.head_branch, &pull_request.head_commit), "head"),
                (build_branch(owner, &pull_request.base_branch, &pull_request.base_commit), "base"),
                (json!(pull_request.is_draft), "draft"),
                (json!(pull_request.is_merged.then_some(TIME)), "merged_at"),
                (build_links("comments commits statuses html issue review_comments review_comment self"), "_links"),
                (Value::Null, "merge_commit_sha auto_merge"),
            ],
        )
    }

    pub(super) fn build_pull_request(&self, issue: &Issue, pull_request: &PullRequest) -> Value {
        let mergeable_state =
            pull_request.is_mergeable.map_or("unknown", |is_clean| if is_clean { "clean" } else { "dirty" });
        add_fields(
            self.build_listed_pull_request(issue, pull_request),
            [
                (json!(pull_request.is_mergeable), "mergeable"),
                (json!(mergeable_state), "mergeable_state"),
                (json!(pull_request.is_merged), "merged"),
                (json!(0), "additions changed_files comments commits deletions review_comments"),
                (json!(false), "maintainer_can_modify"),
                (Value::Null, "merged_by"),
            ],
        )
    }

    pub(super) fn build_comment(&self, comment: &Comment) -> Value {
        let body = json!({
            "id": comment.id, "node_id": "C", "user": build_user(&comment.author), "body": comment.body,
            "html_url": self.format_html_url(&format!("pull/{}#comment-{}", comment.number, comment.id)),
            "author_association": "NONE",
        });
        let add_times = |body| {
            add_fields(body, [(json!(comment.created_at), "created_at"), (json!(comment.updated_at), "updated_at")])
        };
        match &comment.kind {
            CommentKind::Conversation => add_times(add_urls(body, "issue")),
            CommentKind::Review { state } => add_fields(
                body,
                [
                    (json!(state), "state"),
                    (json!(comment.created_at), if *state == "PENDING" { "" } else { "submitted_at" }),
                    (json!(URL), "pull_request_url"),
                    (build_links("html pull_request"), "_links"),
                    (Value::Null, "commit_id"),
                ],
            ),
            CommentKind::Inline { review_id, path, line } => add_fields(
                add_times(add_urls(body, "pull_request")),
                [
                    (json!(review_id), "pull_request_review_id"),
                    (json!(path), "path"),
                    (json!(line), "line original_line"),
                    (json!(format!("@@ -{line} +{line} @@")), "diff_hunk"),
                    (json!("0".repeat(40)), "commit_id original_commit_id"),
                    (build_links("self html pull_request"), "_links"),
                ],
            ),
        }
    }

    pub(super) fn build_combined_status(&self, commit: &str, statuses: &[&Check], total_count: usize) -> Value {
        let build_status = |check: &&Check| {
            json!({
                "id": check.id, "node_id": "S", "context": check.name, "state": format_status_state(check.state),
                "description": check.text, "target_url": null, "avatar_url": null, "url": URL,
                "created_at": TIME, "updated_at": TIME,
            })
        };
        json!({
            "state": "pending", "sha": commit, "total_count": total_count, "commit_url": URL, "url": URL,
            "statuses": statuses.iter().map(build_status).collect::<Vec<_>>(),
            "repository": self.build_minimal_repository(&self.state.repository.owner),
        })
    }

    fn build_check_fields(&self, check: &Check) -> Value {
        let conclusion = match check.state {
            CheckState::Pending => None,
            CheckState::Skipped => Some("skipped"),
            state => Some(format_status_state(state)),
        };
        json!({
            "id": check.id, "node_id": "J", "name": check.name, "head_sha": check.commit, "url": URL,
            "html_url": self.format_html_url(&format!("runs/{}", check.id)),
            "status": if conclusion.is_some() { "completed" } else { "in_progress" }, "conclusion": conclusion,
        })
    }

    pub(super) fn build_check_run(&self, check: &Check) -> Value {
        let is_job = check.kind == CheckKind::Job;
        let app = json!({
            "id": 1, "node_id": "A", "slug": if is_job { "github-actions" } else { "linter" }, "name": "App",
            "owner": build_user("github"), "description": null, "external_url": URL, "html_url": URL,
            "created_at": TIME, "updated_at": TIME, "permissions": {}, "events": [],
        });
        let output = json!({
            "title": (!is_job).then_some("Report"), "summary": null, "text": (!is_job).then_some(&check.text),
            "annotations_count": 0, "annotations_url": URL,
        });
        add_fields(
            self.build_check_fields(check),
            [
                (app, "app"),
                (output, "output"),
                (json!({ "id": check.id }), "check_suite"),
                (json!([]), "pull_requests"),
                (Value::Null, "details_url started_at completed_at external_id"),
            ],
        )
    }

    pub(super) fn build_workflow_run(&self, job: &Check) -> Value {
        add_fields(
            add_urls(self.build_check_fields(job), "jobs logs check_suite cancel rerun artifacts workflow"),
            [
                (json!(job.id), "workflow_id check_suite_id run_number"),
                (json!(1), "run_attempt"),
                (json!("push"), "event display_title path"),
                (json!(TIME), "created_at updated_at"),
                (self.build_minimal_repository(&self.state.repository.owner), "repository head_repository"),
                (Value::Null, "head_branch head_commit pull_requests"),
            ],
        )
    }

    pub(super) fn build_job(&self, job: &Check) -> Value {
        add_fields(
            add_urls(self.build_check_fields(job), "run check_run"),
            [
                (json!(job.id), "run_id"),
                (json!([]), "labels"),
                (json!(TIME), "created_at started_at"),
                (Value::Null, "workflow_name head_branch completed_at runner_id runner_name"),
                (Value::Null, "runner_group_id runner_group_name"),
            ],
        )
    }
}
