//! Chooses the next operation. One runs at a time, beside the session's background jobs.

use crate::access::policy::{self, Operation as PolicyOperation};
use crate::access::users;
use crate::error::{Code, UserError};
use crate::pull_request::{
    Author, Operation, Publish, PublishStep, Push, Record, RunningOperation, Target, Task, TaskKind, TrackedPullRequest,
};
use crate::session::context::Context;
use crate::session::lifecycle::CloseNotice;
use crate::session::state::Session;

impl Session {
    /// If there is one, the caller runs it and responds with
    /// [`Input::OperationFinished`](crate::session::Input::OperationFinished).
    pub fn get_pull_request_operation(&self) -> Option<&Operation> {
        self.data.publication.running.as_ref().map(|running| &running.operation)
    }

    pub(in crate::session) fn is_watching(&self) -> bool {
        self.data.publication.target.is_some()
            && !self.is_closed()
            && self.profile.pull_request.as_ref().is_some_and(TrackedPullRequest::is_watched)
    }

    pub(in crate::session) fn has_pull_request_work(&self) -> bool {
        let publication = &self.data.publication;
        !publication.tasks.is_empty() || publication.should_close || self.is_watching()
    }

    /// No turn starts while the worktree is about to be committed, unless the forge is unavailable.
    pub(in crate::session) fn is_commit_due(&self) -> bool {
        let task = self.data.publication.tasks.front().filter(|task| task.retry_at.is_none());
        task.and_then(Task::as_publish).is_some_and(|publish| {
            matches!(publish.step, PublishStep::Prepare | PublishStep::Commit { .. }) && !self.has_earlier_runs(publish)
        })
    }

    fn has_earlier_runs(&self, publish: &Publish) -> bool {
        self.queue.iter().any(|run| run.number <= publish.last_run_number)
    }

    pub(in crate::session) fn advance_pull_request(&mut self, cx: &mut Context) {
        while self.data.publication.running.is_none() && !cx.is_stopping && self.is_first_task_due(cx) {
            match self.build_task_operation(cx) {
                Ok(operation) => {
                    self.data.publication.running = Some(RunningOperation { operation, is_periodic_poll: false })
                }
                Err(error) => self.fail_task(error, cx),
            }
        }
        if self.data.publication.should_close && self.is_quiescent(cx) {
            let text = format!("Session `{}` is closed, because its pull request is merged.", self.key);
            self.close(CloseNotice::Text(text), cx);
        }
        let publication = &self.data.publication;
        // After a push whose result is unknown, a poll could mistake the new head for someone else's.
        let can_poll = publication.running.is_none() && publication.tasks.iter().all(|task| task.failure_count == 0);
        if can_poll && self.is_watching() && publication.poll_at.is_none_or(|poll_at| cx.check_deadline(poll_at)) {
            let operation = self.build_poll(self.can_prompt_fix(cx));
            self.data.publication.running =
                operation.map(|operation| RunningOperation { operation, is_periodic_poll: true });
        }
    }

    fn is_first_task_due(&mut self, cx: &mut Context) -> bool {
        let Some(task) = self.data.publication.tasks.front_mut() else { return false };
        task.retry_at.take_if(|retry_at| cx.check_deadline(*retry_at));
        if task.retry_at.is_some() {
            return false;
        }
        let Some(publish) = self.data.publication.tasks.front().and_then(Task::as_publish) else { return true };
        match publish.step {
            PublishStep::Prepare | PublishStep::Commit { .. } => {
                self.data.turn.is_none()
                    && !self.has_earlier_runs(publish)
                    && self.data.jobs.is_empty()
                    && !self.is_worktree_pending()
            }
            PublishStep::Push { .. } => true,
            // The record needs the result of `checkCommand`, which is a job.
            PublishStep::Describe { .. } => self.data.jobs.is_empty(),
        }
    }

    fn build_task_operation(&self, cx: &Context) -> Result<Operation, UserError> {
        let get_number = || self.require_open_pull_request().map(|tracked| tracked.number);
        Ok(match self.data.publication.tasks.front().map(|task| task.kind.clone()) {
            Some(TaskKind::Publish(publish)) => self.build_publish_operation(*publish, cx)?,
            Some(TaskKind::MarkReady) => Operation::MarkReady { number: get_number()?, target: self.require_target()? },
            Some(TaskKind::Merge { expected_head }) => {
                Operation::Merge { number: get_number()?, target: self.require_target()?, expected_head }
            }
            Some(TaskKind::DeleteBranch { merged_head }) => {
                Operation::DeleteBranch { target: self.require_target()?, merged_head }
            }
            Some(TaskKind::Refresh) | None => self.build_poll(false).ok_or_else(build_no_target_error)?,
        })
    }

    fn build_publish_operation(&self, publish: Publish, cx: &Context) -> Result<Operation, UserError> {
        let Publish { step, requester, opens_pull_request, title, summary, last_run_number: _ } = publish;
        let publication = &self.data.publication;
        Ok(match step {
            PublishStep::Prepare => Operation::Prepare { target: publication.target.clone() },
            PublishStep::Commit { command_number, .. } => Operation::Commit {
                command_number,
                subject: title.unwrap_or_default(),
                author: Author::from_principal(cx.config, &requester),
            },
            PublishStep::Push { commit, remote_head, .. } => Operation::Push(Push {
                target: self.require_target()?,
                commit,
                expected_head: remote_head,
                foreign_head: publication.foreign_head.clone(),
            }),
            PublishStep::Describe { commit, tree, .. } => {
                let requester = publication
                    .requester
                    .as_ref()
                    .filter(|_| self.require_open_pull_request().is_ok())
                    .unwrap_or(&requester);
                let record = Record {
                    session: self.key.clone(),
                    agent: self.spec.agent.clone(),
                    requester: users::get_display_name(cx.config, requester).to_owned(),
                    commit,
                    tree,
                    check: self.profile.checkout.as_ref().and_then(|checkout| checkout.check.clone()),
                    issue: publication.issue.as_ref().map(|(number, _)| *number),
                };
                Operation::Describe {
                    target: self.require_target()?,
                    title: title.filter(|_| opens_pull_request),
                    summary,
                    record,
                    thread: self.thread_destination().map(|thread| thread.conversation),
                }
            }
        })
    }

    fn build_poll(&self, needs_logs: bool) -> Option<Operation> {
        let (publication, tracked) = (&self.data.publication, self.profile.pull_request.as_ref()?);
        Some(Operation::Poll {
            target: publication.target.clone()?,
            number: tracked.number,
            known_head: tracked.head_commit.clone(),
            watch: Box::new(publication.watch.clone()),
            needs_logs,
        })
    }

    pub(super) fn can_prompt_fix(&self, cx: &Context) -> bool {
        self.data.publication.fix.is_none()
            && self.data.publication.tasks.is_empty()
            && !self.is_oneshot_used()
            && self.check_queue_capacity(cx).is_ok()
            && policy::check_enabled(cx.config, PolicyOperation::Dispatch).is_ok()
    }

    fn require_target(&self) -> Result<Target, UserError> {
        self.data.publication.target.clone().ok_or_else(build_no_target_error)
    }
}

fn build_no_target_error() -> UserError {
    UserError::new(Code::InvalidCommand, "This session has not pushed its branch.", "`/acp pr` pushes it.")
}
