//! Applies the result of a task's operation.

use std::time::Duration;

use crate::error::{Code, UserError};
use crate::forge::PullRequest;
use crate::pull_request::{
    CheckCounts, Fix, Operation, OperationError, OperationResult, Publish, PublishStep, RequestProgress,
    RunningOperation, Target, TaskKind, TrackedPullRequest, TrackedState, WatchStatus, format_commit,
};
use crate::session::context::Context;
use crate::session::state::Session;
use crate::text;
use crate::time::backoff;

const MAX_INITIAL_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);

impl Session {
    pub(in crate::session) fn finish_operation(
        &mut self,
        result: Result<OperationResult, OperationError>,
        cx: &mut Context,
    ) {
        let Some(RunningOperation { operation, is_periodic_poll }) = self.data.publication.running.take() else {
            return;
        };
        if is_periodic_poll {
            return self.finish_poll(result, matches!(operation, Operation::Poll { needs_logs: true, .. }), cx);
        }
        cx.effects.commit_now = true;
        let result = match result {
            Ok(result) => result,
            Err(OperationError::Transient(error, min_delay)) => return self.retry_task(error, min_delay, cx),
            Err(OperationError::Permanent(error)) => return self.fail_task(error, cx),
        };
        let Some(task) = self.data.publication.tasks.front_mut() else { return };
        task.failure_count = 0;
        let outcome = match (task.kind.clone(), result) {
            (TaskKind::Publish(publish), result) => return self.advance_publish(*publish, result, cx),
            (_, OperationResult::Deleted) => {
                let error = self.mark_pull_request_deleted(cx);
                return self.fail_task(error, cx);
            }
            (TaskKind::Merge { expected_head }, _) => {
                if let Some(tracked) = &mut self.profile.pull_request {
                    (tracked.state, tracked.head_commit) = (TrackedState::Merged, expected_head);
                }
                return self.handle_merge(cx);
            }
            (TaskKind::MarkReady, _) => self.profile.pull_request.as_mut().map(|tracked| {
                tracked.state = TrackedState::Open;
                format!("Pull request #{} is ready for review.", tracked.number)
            }),
            (TaskKind::Refresh, result) => {
                if let OperationResult::Observed(observation) = result
                    && self.apply_observation(&observation, false, cx)
                {
                    return;
                }
                Some(self.format_pull_request_state())
            }
            (TaskKind::DeleteBranch { .. }, _) => None,
        };
        if let Some(outcome) = &outcome {
            self.post_pull_request_notice(outcome, cx);
            self.post_pull_request_state(cx);
        }
        self.complete_task(outcome.unwrap_or_default());
    }

    fn advance_publish(&mut self, mut publish: Publish, result: OperationResult, cx: &mut Context) {
        publish.step = match (publish.step.clone(), result) {
            (PublishStep::Prepare, OperationResult::Prepared { target, remote_head, default_title }) => {
                let title = publish.title.take().unwrap_or_else(|| self.choose_title(default_title));
                publish.title = Some(cx.redact(&title));
                self.set_target(target, remote_head.as_deref());
                PublishStep::Commit { command_number: self.allocate_command_number(), remote_head }
            }
            (PublishStep::Commit { remote_head, .. }, OperationResult::Committed { commit, tree }) => {
                if remote_head.is_none() && self.worktree().is_some_and(|worktree| worktree.base == commit) {
                    let cause = "There is nothing to push: the session's branch has no changes.";
                    return self
                        .fail_task(UserError::new(Code::InvalidCommand, cause, "Ask the agent for a change."), cx);
                }
                let last_check = self.profile.checkout.as_ref().and_then(|checkout| checkout.check.as_ref());
                if last_check.is_none_or(|check| check.tree != tree) {
                    // This fails if the project has no `checkCommand`, and the record then says that none ran.
                    let _ = self.queue_check(cx);
                }
                PublishStep::Push { commit, tree, remote_head }
            }
            (PublishStep::Push { commit, tree, remote_head }, _) => {
                self.record_push(&commit, cx);
                PublishStep::Describe { has_pushed: remote_head.as_ref() != Some(&commit), commit, tree }
            }
            (PublishStep::Describe { commit, has_pushed, .. }, OperationResult::Described(pull_request)) => {
                return self.finish_publish(publish, &commit, has_pushed, pull_request.as_deref(), cx);
            }
            (step, _) => step,
        };
        if let Some(task) = self.data.publication.tasks.front_mut() {
            task.kind = TaskKind::Publish(Box::new(publish));
        }
    }

    fn choose_title(&self, default_title: String) -> String {
        let publication = &self.data.publication;
        match (self.require_open_pull_request(), &publication.issue) {
            (Ok(tracked), _) => format!("Update: {}", tracked.title),
            (Err(_), Some((_, issue_title))) => issue_title.clone(),
            (Err(_), None) => default_title,
        }
    }

    /// A head that the session did not push is stored before the push, so that no later push can discard it.
    fn set_target(&mut self, target: Target, remote_head: Option<&str>) {
        let publication = &mut self.data.publication;
        publication.target = Some(target);
        if !remote_head.is_some_and(|head| publication.watch.is_own_head(head)) {
            publication.foreign_head = remote_head.map(str::to_owned);
        }
    }

    fn record_push(&mut self, commit: &str, cx: &mut Context) {
        self.data.publication.watch.set_own_head(commit);
        self.data.publication.poll_at = None;
        let Some(tracked) = self.profile.pull_request.as_mut().filter(|tracked| tracked.is_open()) else { return };
        if tracked.head_commit != commit {
            (tracked.head_commit, tracked.checks, tracked.has_conflict) =
                (commit.into(), CheckCounts::default(), false);
        }
        if tracked.is_watched() {
            tracked.watch = WatchStatus::On;
        }
        self.post_pull_request_state(cx);
    }

    fn finish_publish(
        &mut self,
        publish: Publish,
        commit: &str,
        has_pushed: bool,
        pull_request: Option<&PullRequest>,
        cx: &mut Context,
    ) {
        let branch = self.data.publication.target.as_ref().map(|target| text::format_inline_code(&target.branch));
        let (branch, short_commit) = (branch.unwrap_or_default(), format_commit(commit));
        let pushed = match has_pushed {
            true => format!("⬆️ Pushed {short_commit} to {branch}."),
            false => format!("Nothing new to push: {branch} is at {short_commit}."),
        };
        let tracked_number = self.require_open_pull_request().ok().map(|tracked| tracked.number);
        let Some(pull_request) = pull_request.filter(|pull_request| Some(pull_request.number) != tracked_number) else {
            self.post_pull_request_notice(&pushed, cx);
            return self.complete_task(pushed);
        };
        // The forge may still report the previous head.
        let tracked = TrackedPullRequest::new(pull_request, WatchStatus::On, cx.redactor);
        let tracked = TrackedPullRequest { head_commit: commit.into(), ..tracked };
        let outcome = tracked.format_heading();
        self.profile.pull_request = Some(tracked);
        self.data.publication.requester = Some(publish.requester);
        self.record_pull_request_notice(&outcome, cx);
        self.post_pull_request_state(cx);
        self.complete_task(outcome);
    }

    pub(super) fn complete_task(&mut self, outcome: String) {
        if self.data.publication.tasks.pop_front().is_some_and(|task| !task.is_automatic) {
            self.finish_request_progress(RequestProgress::Succeeded(outcome));
        }
    }

    pub(super) fn fail_task(&mut self, error: UserError, cx: &mut Context) {
        let Some(task) = self.data.publication.tasks.pop_front() else { return };
        let error = self.sanitize_error(error, cx);
        if let Some(publish) = task.as_publish().filter(|_| task.is_automatic && error.code == Code::TurnFailed)
            && matches!(publish.step, PublishStep::Commit { .. })
            && self.is_watching()
            && self.can_prompt_fix(cx)
            && self.data.publication.watch.try_count_fix()
        {
            return self.start_fix(Fix::from_commit_error(&error, publish.title.clone().unwrap_or_default()), cx);
        }
        self.post_pull_request_error(&error, cx);
        if !task.is_automatic {
            self.finish_request_progress(RequestProgress::Failed(error));
        }
    }

    fn retry_task(&mut self, error: UserError, min_delay: Option<Duration>, cx: &mut Context) {
        let Some(task) = self.data.publication.tasks.front_mut() else { return };
        task.failure_count += 1;
        let initial_delay = cx.config.pull_requests.poll_interval().min(MAX_INITIAL_RETRY_DELAY);
        let delay = backoff(task.failure_count, initial_delay, MAX_RETRY_DELAY).max(min_delay.unwrap_or_default());
        task.retry_at = Some(cx.now + delay);
        if task.failure_count == 1 {
            let fix =
                "The gateway repeats the request until it succeeds, or until `/acp cancel`. No work is lost.".into();
            let error = self.sanitize_error(UserError { fix, ..error }, cx);
            self.post_pull_request_error(&error, cx);
            if self.profile.pull_request_progress == Some(RequestProgress::Pending) {
                self.profile.pull_request_progress = Some(RequestProgress::Retrying(error));
            }
        }
    }
}
