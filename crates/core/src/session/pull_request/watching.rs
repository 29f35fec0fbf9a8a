//! Applies the result of a poll, and runs the automatic fixes that it calls for.

use std::time::Duration;

use crate::error::{Code, UserError};
use crate::event::Outcome;
use crate::id::RunId;
use crate::pull_request::{
    Fix, Observation, OperationError, OperationResult, PendingFix, Publish, RequestProgress, TaskKind, TrackedState,
    WatchStatus,
};
use crate::request::{IdempotencyKey, Principal, RequestContext};
use crate::run::Prompt;
use crate::session::context::Context;
use crate::session::participants::PULL_REQUEST_SCOPE;
use crate::session::state::Session;
use crate::time::backoff;

const MAX_POLL_BACKOFF: Duration = Duration::from_secs(300);
/// An outage of fewer polls is not reported.
const REPORTED_FAILURE_COUNT: u32 = 3;

impl Session {
    /// A poll that finds nothing new causes no commit.
    pub(super) fn finish_poll(
        &mut self,
        result: Result<OperationResult, OperationError>,
        has_logs: bool,
        cx: &mut Context,
    ) {
        let interval = cx.config.pull_requests.poll_interval();
        let publication = &mut self.data.publication;
        publication.poll_failure_count = if result.is_ok() { 0 } else { publication.poll_failure_count + 1 };
        let failure_count = publication.poll_failure_count;
        let mut delay = backoff(failure_count, interval, MAX_POLL_BACKOFF.max(interval));
        match result {
            Ok(OperationResult::Observed(observation)) => {
                self.set_poll_error(observation.find_error().cloned().map(UserError::from), cx);
                self.apply_observation(&observation, has_logs && self.can_prompt_fix(cx), cx);
            }
            Ok(OperationResult::Deleted) => {
                let error = self.mark_pull_request_deleted(cx);
                self.post_pull_request_error(&error, cx);
            }
            Ok(_) => {}
            Err(OperationError::Transient(_, None)) if failure_count < REPORTED_FAILURE_COUNT => {}
            Err(OperationError::Transient(error, min_delay)) => {
                delay = delay.max(min_delay.unwrap_or_default());
                let fix = "The watch resumes automatically, and misses no check or comment.".into();
                self.set_poll_error(Some(UserError { fix, ..error }), cx);
            }
            Err(OperationError::Permanent(error)) => self.set_poll_error(Some(error), cx),
        }
        self.data.publication.poll_at = Some(cx.now + delay);
    }

    /// Only the first of consecutive errors is posted.
    fn set_poll_error(&mut self, error: Option<UserError>, cx: &mut Context) {
        let was_reported = std::mem::replace(&mut self.data.publication.is_poll_error_reported, error.is_some());
        cx.effects.commit_now |= was_reported != error.is_some();
        if let Some(error) = error.filter(|_| !was_reported) {
            let error = self.sanitize_error(error, cx);
            self.post_pull_request_error(&error, cx);
        }
    }

    /// Returns `true` if it found the pull request merged, which ends every task.
    pub(super) fn apply_observation(&mut self, observation: &Observation, can_prompt: bool, cx: &mut Context) -> bool {
        let publication = &mut self.data.publication;
        let (Some(tracked), Some(target)) = (&mut self.profile.pull_request, &publication.target) else { return false };
        let (previous, previous_watch) = (tracked.clone(), publication.watch.clone());
        let fix = publication.watch.observe(tracked, target, observation, can_prompt, cx.redactor);
        cx.effects.commit_now |= *tracked != previous || !publication.watch.has_same_cursor(&previous_watch);
        let number = tracked.number;
        let notice = match (tracked.state, tracked.watch) {
            (TrackedState::Merged, _) if previous.state != TrackedState::Merged => {
                self.handle_merge(cx);
                return true;
            }
            (TrackedState::Closed, _) if previous.is_open() => Some(format!(
                "Pull request #{number} was closed without a merge. The session and its branch are kept, and `/acp pr` \
                 opens a new one."
            )),
            (_, WatchStatus::FixLimit | WatchStatus::ForeignPush) if tracked.watch != previous.watch => {
                Some(format!("⏸️ The watch of pull request #{number} is {}", tracked.format_watch(target)))
            }
            _ => None,
        };
        if *tracked != previous {
            self.post_pull_request_state(cx);
        }
        if let Some(notice) = notice {
            self.post_pull_request_notice(&notice, cx);
        }
        if let Some(fix) = fix {
            self.start_fix(fix, cx);
        }
        false
    }

    pub(super) fn start_fix(&mut self, Fix { reason, prompt, commit_subject }: Fix, cx: &mut Context) {
        // The prompt is not an admin's own, so it lifts no restriction.
        let requester = Principal { admin: false, ..self.get_watch_requester() };
        let key = IdempotencyKey { scope: PULL_REQUEST_SCOPE.into(), key: format!("{}/{}", self.key, self.seq.0) };
        let prompt = RequestContext::new(key, requester, None).build_prompt(cx.redact(&prompt));
        let prompt = Prompt { reply_to: self.data.publication.reply_to.clone(), ..prompt };
        self.post_pull_request_notice(&format!("🔁 {} Asking the agent for a fix.", cx.redact(&reason)), cx);
        let run = self.enqueue(prompt, false, false, cx);
        self.data.publication.fix = Some(PendingFix { run, commit_subject });
    }

    fn get_watch_requester(&self) -> Principal {
        self.data.publication.requester.clone().unwrap_or_else(Principal::operator)
    }

    /// Pushes an automatic fix that completed. Any other run was a user's, which renews the limit on fixes.
    pub(in crate::session) fn finish_fix(&mut self, run: &RunId, outcome: &Outcome) {
        match self.data.publication.fix.take_if(|fix| fix.run == *run) {
            Some(fix) if *outcome == Outcome::Completed && self.is_watching() => {
                let publish = Publish::new(self.get_watch_requester(), Some(fix.commit_subject));
                self.data.publication.push_task(TaskKind::Publish(Box::new(publish)), true);
            }
            Some(_) => {}
            None => self.data.publication.watch.fix_count = 0,
        }
    }

    /// The session closes after its remaining turns. Whatever they leave unpushed keeps the worktree.
    pub(super) fn handle_merge(&mut self, cx: &mut Context) {
        let Some(tracked) = &self.profile.pull_request else { return };
        let (merged_head, outcome) =
            (tracked.head_commit.clone(), format!("✅ Pull request #{} is merged.", tracked.number));
        if let Some(worktree) = self.profile.checkout.as_mut().and_then(|checkout| checkout.worktree.as_mut()) {
            worktree.merged_commit = Some(merged_head.clone());
        }
        let publication = &mut self.data.publication;
        let has_user_task = publication.tasks.iter().any(|task| !task.is_automatic);
        publication.tasks.clear();
        (publication.fix, publication.should_close) = (None, true);
        if publication.target.as_ref().is_some_and(|target| target.owns_branch) {
            publication.push_task(TaskKind::DeleteBranch { merged_head }, true);
        }
        self.post_pull_request_notice(&outcome, cx);
        self.post_pull_request_state(cx);
        if has_user_task {
            self.finish_request_progress(RequestProgress::Succeeded(outcome));
        }
    }

    /// Returns the error to report.
    pub(super) fn mark_pull_request_deleted(&mut self, cx: &mut Context) -> UserError {
        let number = self.profile.pull_request.as_mut().map(|tracked| {
            tracked.state = TrackedState::Deleted;
            tracked.number
        });
        self.post_pull_request_state(cx);
        let cause = format!("Pull request #{} was deleted on the forge.", number.unwrap_or_default());
        UserError::new(Code::ForgeFailed, cause, "The session and its branch are kept. `/acp pr` opens a new one.")
    }
}
