//! Drops the pending tasks. A repeat of their commands finds whatever they had already done.

use crate::access::policy::not_owner_error;
use crate::error::{Code, UserError};
use crate::pull_request::{Operation, RequestProgress, WatchStatus};
use crate::request::{Reply, RequestContext};
use crate::session::context::Context;
use crate::session::state::Session;
use crate::session::stored::BackgroundJob;

impl Session {
    /// Whether `/acp cancel` applies to the tasks, since no turn is running or about to start.
    pub(in crate::session) fn has_only_tasks_to_cancel(&self) -> bool {
        self.data.turn.is_none()
            && !self.data.publication.tasks.is_empty()
            && (self.queue.is_empty() || self.is_commit_due())
    }

    pub(in crate::session) fn handle_task_cancel(
        &mut self,
        request: &RequestContext,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        if !self.is_owner_or_admin(&request.requester) {
            return Err(not_owner_error("session"));
        }
        self.stop_commit();
        self.clear_pull_request_tasks();
        // The caller drops the running operation only if no other starts in this transition.
        self.data.publication.poll_at = Some(cx.now + cx.config.pull_requests.poll_interval());
        Ok(Reply::from_text(
            "⏹️ Cancelled the pending pull request commands. The forge keeps any request that it had received.",
        ))
    }

    /// Returns the error to report, if a push or a user's command was pending.
    pub(in crate::session) fn clear_pull_request_tasks(&mut self) -> Option<UserError> {
        let publication = &mut self.data.publication;
        let has_user_task = publication.tasks.iter().any(|task| !task.is_automatic);
        let has_unfinished_task = has_user_task || publication.list_publishes().next().is_some();
        publication.tasks.clear();
        publication.running = None;
        let cause = "A pull request command was cancelled before it finished.";
        let error = UserError::new(Code::SessionBusy, cause, "The work is kept. Check the branch on the forge.");
        if has_user_task {
            self.finish_request_progress(RequestProgress::Failed(error.clone()));
        }
        has_unfinished_task.then_some(error)
    }

    /// Call it before a closing session's thread is unbound.
    pub(in crate::session) fn close_pull_request(&mut self, is_silent: bool, cx: &mut Context) {
        self.stop_commit();
        let error = self.clear_pull_request_tasks();
        (self.data.publication.fix, self.data.publication.should_close) = (None, false);
        if let Some(error) = error.filter(|_| !is_silent) {
            self.post_pull_request_error(&error, cx);
        }
        let Some(tracked) = self.profile.pull_request.as_mut().filter(|tracked| tracked.is_open()) else { return };
        tracked.watch = WatchStatus::Off;
        if !is_silent {
            self.post_final_pull_request_state(cx);
        }
    }

    /// A commit runs under a keeper, so dropping its operation does not end its hooks.
    fn stop_commit(&mut self) {
        if matches!(self.get_pull_request_operation(), Some(Operation::Commit { .. })) {
            self.data.jobs.push_back(BackgroundJob::StopCommands);
        }
    }
}
