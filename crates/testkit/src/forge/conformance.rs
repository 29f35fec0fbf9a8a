//! The behaviour that every implementation of the `Forge` trait has. Each case has a repository of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;

use tempfile::TempDir;
use threadbound_forge::{Forge, Result};
use threadbound_gateway::core::forge::{
    CheckState, CommentKind, ForgeErrorKind, MergeMethod, Mergeability, NewPullRequest, Permission, PullRequest,
    PullRequestState, PullRequestUpdate, Repository, ReviewVerdict,
};
use tokio::runtime::{Builder, Runtime};

use super::checkout::{Checkout, build_git_command};
use super::controls::{BOT, OWNER, READER, Review, STRANGER, TestForge, WRITER};
use crate::wait::wait_until;

/// Needs percent-encoding in a path and in a query.
const BRANCH: &str = "task/fix-#1+é";
/// More than a page on either forge.
const LONG_LIST_LENGTH: usize = 101;
const WORKFLOW: &str = "on: push\njobs:\n  test:\n    runs-on: host\n    steps:\n      - run: npm test\n";

pub(super) struct Fixture {
    pub forge: Arc<dyn Forge>,
    pub repository: Repository,
    pub checkout: Checkout,
    runtime: Runtime,
    _directory: TempDir,
}

impl Fixture {
    pub(super) fn new(server: &dyn TestForge, name: &str, is_public: bool) -> Self {
        let (repository, directory) = (server.create_repository(name, is_public), tempfile::tempdir().unwrap());
        let fixture = Self {
            forge: server.build_client(&server.get_token(BOT)),
            checkout: Checkout::create(server, &repository, directory.path()),
            repository,
            runtime: Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap(),
            _directory: directory,
        };
        // Gitea has no pull request routes until it has processed a repository's first push.
        wait_until("the repository is not empty", || {
            fixture.run(fixture.forge.find_pull_request(&fixture.repository, "main")).is_ok()
        });
        fixture
    }

    pub(super) fn run<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.runtime.block_on(call)
    }

    #[track_caller]
    pub(super) fn expect_ok<T>(&self, call: impl Future<Output = Result<T>>) -> T {
        self.run(call).unwrap()
    }

    #[track_caller]
    pub(super) fn expect_error<T>(&self, call: impl Future<Output = Result<T>>, kind: ForgeErrorKind) -> String {
        let Err(error) = self.run(call) else { panic!("expected {kind:?}, but the call succeeded") };
        assert_eq!(error.kind, kind, "{error}");
        error.to_string()
    }

    /// Pushes a commit to [`BRANCH`], and opens a pull request for it.
    #[track_caller]
    pub(super) fn open_pull_request(&self, is_draft: bool) -> PullRequest {
        self.checkout.push_file(BRANCH, "README.md", "Shop with a cart\n");
        self.expect_ok(self.forge.create_pull_request(&self.repository, &build_request(is_draft)))
    }

    #[track_caller]
    fn wait_for_pull_request(&self, number: u64, condition: impl Fn(&PullRequest) -> bool) -> PullRequest {
        wait_until("the pull request is in the expected state", || {
            Some(self.expect_ok(self.forge.get_pull_request(&self.repository, number))).filter(&condition)
        })
    }
}

pub(super) fn build_request(is_draft: bool) -> NewPullRequest {
    let [title, body, head_branch, base_branch] =
        ["Add a \"cart\"", "Line 1\n\nLíne 2", BRANCH, "main"].map(String::from);
    NewPullRequest { title, body, head_branch, base_branch, is_draft }
}

/// Runs every case, also after one has failed.
pub fn run_conformance(server: &dyn TestForge) {
    let cases: [fn(&dyn TestForge); 7] = [
        check_access,
        check_pull_request_lifecycle,
        check_conflict_and_close,
        check_statuses_and_logs,
        check_comments,
        check_issues_and_missing_resources,
        check_renamed_repository,
    ];
    let failure_count =
        cases.into_iter().filter(|case| thread::scope(|scope| scope.spawn(|| case(server)).join().is_err())).count();
    assert_eq!(failure_count, 0, "conformance cases failed");
}

fn check_access(server: &dyn TestForge) {
    let fixture = Fixture::new(server, "access", false);
    let Fixture { forge, repository, checkout, .. } = &fixture;
    assert_eq!(fixture.expect_ok(forge.get_current_user()), BOT);
    let info = fixture.expect_ok(forge.get_repository(repository));
    assert_eq!((info.is_public, info.permission, info.merge_method), (false, Permission::Write, MergeMethod::Merge));
    assert_eq!((&info.repository, info.default_branch.as_str()), (repository, "main"));
    let logins = [OWNER, BOT, WRITER, READER, STRANGER, "missing", "", "../writer"];
    let can_write = |login: &&str| fixture.expect_ok(forge.get_permission(repository, login)) == Permission::Write;
    assert_eq!(logins.into_iter().filter(can_write).collect::<Vec<_>>(), [OWNER, BOT, WRITER]);

    let remote_url = checkout.run_git(&["remote", "get-url", "origin"]);
    let remote = forge.endpoint().build_git_remote(&forge.endpoint().parse_remote(&remote_url).unwrap());
    let header = format!("http.extraHeader=Authorization: {}", remote.authorization.expose());
    checkout.run_git(&["-c", &header, "push", &remote.url, "HEAD:refs/heads/pushed"]);
    let anonymous_fetch = build_git_command(&checkout.directory).args(["ls-remote", &remote.url]).output().unwrap();
    assert!(!anonymous_fetch.status.success());

    let invalid_client = server.build_client("invalid-token-1234");
    let error = fixture.expect_error(invalid_client.get_repository(repository), ForgeErrorKind::Unauthorized);
    assert!(error.contains("acp.forges.test.tokenFile") && !error.contains("1234"), "{error}");
    let stranger_client = server.build_client(&server.get_token(STRANGER));
    fixture.expect_error(stranger_client.get_repository(repository), ForgeErrorKind::NotFound);
    fixture.expect_error(stranger_client.get_permission(repository, WRITER), ForgeErrorKind::NotFound);
    let reader_client = server.build_client(&server.get_token(READER));
    assert_eq!(fixture.expect_ok(reader_client.get_repository(repository)).permission, Permission::Read);
    fixture.expect_error(reader_client.delete_branch(repository, "pushed"), ForgeErrorKind::Forbidden);
}

fn check_pull_request_lifecycle(server: &dyn TestForge) {
    let fixture = Fixture::new(server, "lifecycle", false);
    let Fixture { forge, repository, checkout, .. } = &fixture;
    let find_number = |branch| fixture.expect_ok(forge.find_pull_request(repository, branch)).map(|found| found.number);
    assert_eq!(find_number(BRANCH), None);

    let (created, request) = (fixture.open_pull_request(true), build_request(true));
    let number = created.number;
    assert_eq!((&created.title, &created.body, created.author.as_str()), (&request.title, &request.body, BOT));
    assert_eq!(
        (created.state, created.is_draft, created.is_from_fork(repository)),
        (PullRequestState::Open, true, false)
    );
    assert_eq!((created.head_branch.as_str(), created.base_branch.as_str()), (BRANCH, "main"));
    assert_eq!(Some(created.head_commit.clone()), checkout.get_remote_commit(BRANCH));
    assert_eq!(Some(created.base_commit.clone()), checkout.get_remote_commit("main"));
    assert!(created.url.starts_with(server.base_url()), "{}", created.url);
    assert_eq!((find_number(BRANCH), find_number("task")), (Some(number), None));
    fixture.expect_error(forge.create_pull_request(repository, &request), ForgeErrorKind::AlreadyExists);

    for (title, body) in [(Some("New title"), None), (None, Some("New body"))] {
        let update = PullRequestUpdate { title: title.map(String::from), body: body.map(String::from) };
        fixture.expect_ok(forge.update_pull_request(repository, number, &update));
    }
    let merge_at = |commit: &str| fixture.run(forge.merge_pull_request(repository, number, commit, MergeMethod::Merge));
    let error = merge_at(&created.head_commit).unwrap_err();
    assert!(error.kind == ForgeErrorKind::Rejected && error.fix.contains("draft"), "{error:?}");
    for is_draft in [false, true, true, false, false] {
        fixture.expect_ok(forge.set_draft(repository, number, is_draft));
        let current = fixture.expect_ok(forge.get_pull_request(repository, number));
        assert_eq!(
            (current.is_draft, current.title.as_str(), current.body.as_str()),
            (is_draft, "New title", "New body")
        );
    }

    let head = checkout.push_file(BRANCH, "cart.js", "cart\n");
    fixture.wait_for_pull_request(number, |current| {
        current.head_commit == head && current.mergeability == Mergeability::Mergeable
    });
    for stale_head in [created.head_commit.as_str(), ""] {
        assert_eq!(merge_at(stale_head).unwrap_err().kind, ForgeErrorKind::HeadChanged);
    }
    // Gitea rechecks a pull request after a push, and refuses a merge meanwhile.
    wait_until("the merge succeeds", || merge_at(&head).is_ok());
    assert_eq!(merge_at(&head), Ok(()));
    checkout.run_git(&["fetch", "origin", "main"]);
    assert_eq!(checkout.run_git(&["show", "FETCH_HEAD:cart.js"]), "cart");

    for branch in [BRANCH, BRANCH, "never-pushed"] {
        fixture.expect_ok(forge.delete_branch(repository, branch));
    }
    assert_eq!((checkout.get_remote_commit(BRANCH), find_number(BRANCH)), (None, None));
    let merged = fixture.expect_ok(forge.get_pull_request(repository, number));
    assert_eq!(
        (merged.state, merged.head_branch.as_str(), &merged.head_commit),
        (PullRequestState::Merged, BRANCH, &head)
    );
    assert_eq!(server.list_pull_requests(repository), [number]);
}

fn check_conflict_and_close(server: &dyn TestForge) {
    let fixture = Fixture::new(server, "conflict", false);
    let Fixture { forge, repository, checkout, .. } = &fixture;
    let PullRequest { number, head_commit, .. } = fixture.open_pull_request(false);
    checkout.push_file("main", "README.md", "Another shop\n");
    fixture.wait_for_pull_request(number, |current| {
        matches!(current.mergeability, Mergeability::Conflicting | Mergeability::PossiblyConflicting)
    });
    let merge = || forge.merge_pull_request(repository, number, &head_commit, MergeMethod::Merge);
    assert!(fixture.expect_error(merge(), ForgeErrorKind::Rejected).contains("conflicts"));

    server.close_pull_request(repository, number);
    assert_eq!(fixture.expect_ok(forge.get_pull_request(repository, number)).state, PullRequestState::Closed);
    assert_eq!(fixture.expect_ok(forge.find_pull_request(repository, BRANCH)), None);
    assert!(fixture.expect_error(merge(), ForgeErrorKind::Rejected).contains("closed"));
}

fn check_statuses_and_logs(server: &dyn TestForge) {
    let fixture = Fixture::new(server, "checks", true);
    let Fixture { forge, repository, checkout, .. } = &fixture;
    assert!(fixture.expect_ok(forge.get_repository(repository)).is_public);
    let list_checks = |commit: &str| fixture.expect_ok(forge.list_checks(repository, commit));
    let commit = checkout.run_git(&["rev-parse", "HEAD"]);
    assert_eq!(list_checks(&commit), []);

    let mut seen_ids = Vec::new();
    for state in [CheckState::Pending, CheckState::Failed, CheckState::Failed, CheckState::Passed] {
        server.set_status(repository, &commit, "lint", state, "2 warnings");
        let [check] = <[_; 1]>::try_from(list_checks(&commit)).unwrap();
        assert_eq!((check.name.as_str(), check.state, check.summary.as_str()), ("lint", state, "2 warnings"));
        assert_eq!(fixture.expect_ok(forge.get_check_log(repository, &commit, &check, 100)), None);
        assert!(!seen_ids.contains(&check.id), "{check:?}");
        seen_ids.push(check.id);
    }
    for index in 1..LONG_LIST_LENGTH {
        server.set_status(repository, &commit, &format!("shard {index}"), CheckState::Passed, "");
    }
    let names: BTreeSet<_> = list_checks(&commit).into_iter().map(|check| check.name).collect();
    assert_eq!(names.len(), LONG_LIST_LENGTH);

    let commit = checkout.push_file("workflow", ".github/workflows/ci.yml", WORKFLOW);
    server.fail_job(repository, &commit, &format!("{}expected 2, got 3", "installing\n".repeat(500)));
    let check = wait_until("the job fails", || {
        list_checks(&commit).into_iter().find(|check| check.state == CheckState::Failed)
    });
    assert!(check.name.contains("test") && check.url.as_ref().unwrap().starts_with(server.base_url()), "{check:?}");
    // On Gitea, the repository's owner and other users read a log through different routes.
    for client in [forge.clone(), server.build_client(&server.get_token(OWNER))] {
        let log = fixture.expect_ok(client.get_check_log(repository, &commit, &check, 28));
        assert_eq!(log.as_deref(), Some("installing\nexpected 2, got 3"));
    }
}

fn check_comments(server: &dyn TestForge) {
    let fixture = Fixture::new(server, "comments", true);
    let Fixture { forge, repository, .. } = &fixture;
    let number = fixture.open_pull_request(true).number;
    let list_comments = || fixture.expect_ok(forge.list_comments(repository, number));
    assert_eq!(list_comments(), []);

    server.add_comment(repository, number, STRANGER, "A question");
    let verdict = Some(ReviewVerdict::ChangesRequested);
    let review = Review { author: WRITER, verdict, body: "A review", inline_comments: &[("README.md", 1, "A typo")] };
    server.add_review(repository, number, review);
    server.add_review(repository, number, Review { author: OWNER, verdict: None, ..review });
    let comments = list_comments();
    let mut texts: Vec<_> = comments.iter().map(|comment| (comment.body.as_str(), comment.author.as_str())).collect();
    texts.sort();
    assert_eq!(texts, [("A question", STRANGER), ("A review", WRITER), ("A typo", WRITER)]);
    // The author of a pending review can read it.
    assert_eq!(
        fixture.expect_ok(server.build_client(&server.get_token(OWNER)).list_comments(repository, number)),
        comments
    );
    for comment in &comments {
        assert!(comment.created_at.millis() > 0 && comment.url.starts_with(server.base_url()), "{comment:?}");
        match &comment.kind {
            CommentKind::Conversation => assert_eq!(comment.body, "A question"),
            CommentKind::Review(actual_verdict) => {
                assert_eq!((comment.body.as_str(), Some(*actual_verdict)), ("A review", verdict));
                continue;
            }
            CommentKind::Inline { path, line, diff_hunk } => {
                assert_eq!((path.as_str(), *line, diff_hunk.contains("@@")), ("README.md", Some(1), true));
            }
        }
        server.edit_comment(repository, comment.id, "Edited");
        let edited = list_comments().into_iter().find(|other| other.format_key() == comment.format_key()).unwrap();
        assert!(edited.body == "Edited" && edited.hash_body() != comment.hash_body(), "{edited:?}");
        assert!(edited.created_at == comment.created_at && edited.updated_at >= comment.updated_at, "{edited:?}");
    }

    // The list is read when its first page is exactly full, and again after it has grown.
    for index in 2..=LONG_LIST_LENGTH {
        server.add_comment(repository, number, WRITER, &format!("Comment {index}"));
        if index >= LONG_LIST_LENGTH - 1 {
            assert_eq!(fixture.expect_ok(forge.list_issue_comments(repository, number)).len(), index);
        }
    }
}

fn check_issues_and_missing_resources(server: &dyn TestForge) {
    let fixture = Fixture::new(server, "issues", false);
    let Fixture { forge, repository, .. } = &fixture;
    let number = server.create_issue(repository, READER, "Crash", "It crashes.");
    server.add_comment(repository, number, WRITER, "On startup.");
    let issue = fixture.expect_ok(forge.get_issue(repository, number));
    assert_eq!([&issue.title, &issue.body, &issue.author], ["Crash", "It crashes.", READER]);
    assert!(issue.is_open && !issue.is_pull_request && issue.url.ends_with("/issues/1"), "{issue:?}");
    assert_eq!(fixture.expect_ok(forge.list_issue_comments(repository, number))[0].body, "On startup.");
    assert!(fixture.expect_ok(forge.get_issue(repository, fixture.open_pull_request(false).number)).is_pull_request);

    let error = fixture.expect_error(forge.get_pull_request(repository, number), ForgeErrorKind::NotFound);
    assert!(error.starts_with("Pull request #1 of `owner/issues` was not found"), "{error}");
    fixture.expect_error(forge.get_issue(repository, 99), ForgeErrorKind::NotFound);
    let missing_repository = Repository::parse("owner/missing").unwrap();
    fixture.expect_error(forge.find_pull_request(&missing_repository, BRANCH), ForgeErrorKind::NotFound);
    fixture.expect_error(forge.delete_branch(&missing_repository, BRANCH), ForgeErrorKind::NotFound);
}

fn check_renamed_repository(server: &dyn TestForge) {
    let fixture = Fixture::new(server, "old-name", false);
    let Fixture { forge, repository, .. } = &fixture;
    let number = fixture.open_pull_request(false).number;
    server.rename_repository(repository, "new-name");
    assert_eq!(fixture.expect_ok(forge.get_repository(repository)).repository.name, "new-name");
    let update = PullRequestUpdate { title: None, body: Some("After the rename".to_owned()) };
    fixture.expect_ok(forge.update_pull_request(repository, number, &update));
    assert_eq!(fixture.expect_ok(forge.find_pull_request(repository, BRANCH)).map(|found| found.body), update.body);
}
