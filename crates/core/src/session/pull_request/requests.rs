//! Turns users' commands and the agent's proposals into tasks.

use crate::chat::conversation::Button;
use crate::error::{Code, UserError};
use crate::event::{ApprovalPayload, Choice, ChoiceKind};
use crate::pull_request::{
    ForgeSource, Proposal, Publish, PublishStep, PullRequestAction, PullRequestCommand, RequestProgress, TaskKind,
    TrackedPullRequest, TrackedState, WatchStatus, escape_summary, find_forge_name, remove_hidden_text,
};
use crate::request::{Principal, Reply, RequestContext};
use crate::session::approvals::NewApproval;
use crate::session::context::Context;
use crate::session::state::{ApprovalKind, Session};
use crate::text;

const MAX_PENDING_TASKS: usize = 8;

impl Session {
    pub(in crate::session) fn apply_forge_source(&mut self, source: ForgeSource) {
        let ForgeSource { number, title, context, pull_request } = source;
        let publication = &mut self.data.publication;
        match pull_request {
            Some((target, tracked, watch)) => {
                publication.foreign_head = Some(tracked.head_commit.clone());
                (publication.target, publication.watch) = (Some(target), watch);
                self.profile.pull_request = Some(tracked);
            }
            None => publication.issue = Some((number, title)),
        }
        publication.context = Some(context);
    }

    pub(in crate::session) fn handle_pull_request_command(
        &mut self,
        request: &RequestContext,
        command: PullRequestCommand,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let text = command.validate_text()?.map(|text| cx.redact(&text));
        let (kind, reply) = match command.action {
            PullRequestAction::Watch => return self.set_watch(request, text.as_deref() != Some("off"), cx),
            PullRequestAction::Open | PullRequestAction::Push => {
                self.check_can_publish(cx)?;
                let publish = Publish {
                    opens_pull_request: command.action == PullRequestAction::Open,
                    last_run_number: self.data.run_count,
                    ..Publish::new(request.requester.clone(), text)
                };
                let reply = match self.has_runs() {
                    true => "The changes will be committed and pushed when the agent has finished.",
                    false => "Committing and pushing the changes.",
                };
                (TaskKind::Publish(Box::new(publish)), reply)
            }
            PullRequestAction::Status => match &self.profile.pull_request {
                Some(tracked) if tracked.is_watched() => {
                    let state = self.format_pull_request_state();
                    self.set_request_progress(RequestProgress::Succeeded(state.clone()));
                    return Ok(Reply::from_text(state));
                }
                Some(_) => (TaskKind::Refresh, "Reading the pull request."),
                None => return Err(self.build_no_pull_request_error()),
            },
            PullRequestAction::Ready => {
                if !self.is_opening_pull_request() {
                    self.require_open_pull_request()?;
                }
                (TaskKind::MarkReady, "Marking the pull request as ready for review.")
            }
            PullRequestAction::Merge => {
                (TaskKind::Merge { expected_head: self.get_expected_head()? }, "Merging the pull request.")
            }
        };
        self.check_task_capacity()?;
        self.set_reply_destination(request);
        // The outcome of any other command follows at once, in the same thread.
        let is_quick = self.data.publication.tasks.is_empty() && !matches!(kind, TaskKind::Publish(_));
        self.queue_user_task(kind);
        Ok(Reply { suppress_reply: is_quick && self.is_request_from_thread(request), ..Reply::from_text(reply) })
    }

    /// A commit that is being pushed counts, since the forge may already show it.
    fn get_expected_head(&self) -> Result<String, UserError> {
        let tracked = self.require_open_pull_request()?;
        let pushing = self.data.publication.list_publishes().find_map(|publish| match &publish.step {
            PublishStep::Push { commit, .. } => Some(commit),
            _ => None,
        });
        Ok(pushing.unwrap_or(&tracked.head_commit).clone())
    }

    fn set_watch(&mut self, request: &RequestContext, is_on: bool, cx: &mut Context) -> Result<Reply, UserError> {
        let (number, own_head) = {
            let tracked = self.require_open_pull_request()?;
            (tracked.number, self.data.publication.watch.is_own_head(&tracked.head_commit))
        };
        if is_on {
            self.check_can_publish(cx)?;
            self.data.publication.requester = Some(request.requester.clone());
        }
        self.set_reply_destination(request);
        let publication = &mut self.data.publication;
        (publication.watch.fix_count, publication.poll_at) = (0, None);
        if !is_on {
            publication.fix = None;
        }
        let mut text = String::new();
        if let (Some(tracked), Some(target)) = (&mut self.profile.pull_request, &publication.target) {
            tracked.watch = match (is_on, own_head) {
                (false, _) => WatchStatus::Off,
                (true, true) => WatchStatus::On,
                (true, false) => WatchStatus::ForeignPush,
            };
            text = format!("The watch of pull request #{number} is {}", tracked.format_watch(target));
        }
        self.set_request_progress(RequestProgress::Succeeded(text.clone()));
        self.post_pull_request_state(cx);
        Ok(Reply::from_text(text))
    }

    /// No `permissions` rule answers this approval, since a push leaves the sandbox.
    pub(in crate::session) fn propose_pull_request(
        &mut self,
        proposal: Proposal,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        self.check_can_publish(cx)?;
        self.check_task_capacity()?;
        let Proposal { title, summary } = proposal.validate()?;
        let (title, summary) =
            (cx.redact(&text::remove_invisible(&title)), cx.redact(&escape_summary(&remove_hidden_text(&summary))));
        let mut pending_kinds = self.data.pending_approvals.iter().map(|pending| &pending.kind);
        if pending_kinds.any(|kind| matches!(kind, ApprovalKind::PullRequest { .. })) {
            let cause = "An earlier request for a pull request is still waiting for approval.";
            return Err(UserError::new(Code::SessionBusy, cause, "End your turn."));
        }
        let target = self.get_approval_target().filter(|_| self.data.turn.is_some()).ok_or_else(|| {
            let cause = "No user can be asked to approve the pull request now.";
            UserError::new(Code::PolicyRejected, cause, "Tell the user to send `/acp pr`.")
        })?;
        let build_choice = |label: &str, kind| Choice { id: label.into(), label: label.into(), kind };
        let question = match self.require_open_pull_request() {
            Ok(tracked) => format!("Commit the agent's changes and push them to pull request #{}?", tracked.number),
            Err(_) => "Commit the agent's changes, push them and open a draft pull request?".into(),
        };
        let new_approval = NewApproval {
            title: question,
            payload: Some(ApprovalPayload::Input(format!("{title}\n\n{summary}").trim_end().into())),
            choices: vec![build_choice("Allow", ChoiceKind::AllowOnce), build_choice("Deny", ChoiceKind::RejectOnce)],
            hint: None,
            kind: ApprovalKind::PullRequest {
                proposal: Proposal { title, summary },
                requester: target.requester.clone(),
            },
            target,
        };
        self.end_answer_message(cx);
        self.open_approval(new_approval, cx);
        Ok(Reply::from_text(
            "The user has been asked. If they approve, your changes are committed and pushed after your turn ends. \
             Do not wait for that: finish your work and end your turn.",
        ))
    }

    pub(in crate::session) fn accept_proposal(&mut self, Proposal { title, summary }: Proposal, requester: Principal) {
        let publish = Publish { opens_pull_request: true, summary, ..Publish::new(requester, Some(title)) };
        self.queue_user_task(TaskKind::Publish(Box::new(publish)));
    }

    /// The button on the message that lists a turn's changes.
    pub(in crate::session) fn build_publish_button(&self, cx: &Context) -> Option<Button> {
        let has_forge = self.worktree().is_some() && self.check_can_publish(cx).is_ok();
        if !has_forge || self.data.publication.list_publishes().next().is_some() {
            return None;
        }
        match self.require_open_pull_request() {
            Ok(_) => self.build_pull_request_button("Push", "push", ""),
            Err(_) => self.build_pull_request_button("Open pull request", "pr", "open"),
        }
    }

    fn queue_user_task(&mut self, kind: TaskKind) {
        let publication = &mut self.data.publication;
        if matches!(kind, TaskKind::Publish(_)) {
            publication.watch.fix_count = 0;
        }
        let is_first = publication.tasks.iter().all(|task| task.is_automatic);
        publication.push_task(kind, false);
        if is_first || matches!(self.profile.pull_request_progress, Some(RequestProgress::Failed(_))) {
            self.profile.pull_request_progress = Some(RequestProgress::Pending);
        }
    }

    fn set_reply_destination(&mut self, request: &RequestContext) {
        if let Some(origin) = request.origin.as_ref().filter(|_| self.binding.is_none()) {
            self.data.publication.reply_to = Some(origin.destination.clone());
        }
    }

    fn check_can_publish(&self, cx: &Context) -> Result<(), UserError> {
        match &self.data.publication.target {
            Some(target) if target.is_fork => {
                let cause = "The pull request's branch is in a fork, and the gateway does not push to forks.";
                let fix = "Send its author the output of `/acp diff session`.";
                return Err(UserError::new(Code::PolicyRejected, cause, fix));
            }
            Some(_) => return Ok(()),
            None => {}
        }
        let worktree = self.worktree().ok_or_else(|| {
            let cause = "Only a session with its own worktree has a branch to push.";
            UserError::new(Code::UnsupportedControl, cause, "Spawn a session with `--worktree`.")
        })?;
        let project = worktree.source.project.as_deref().or(self.profile.project.as_deref());
        find_forge_name(cx.config, project).map(drop)
    }

    fn check_task_capacity(&self) -> Result<(), UserError> {
        if self.data.publication.tasks.len() < MAX_PENDING_TASKS {
            return Ok(());
        }
        let cause = format!("This session already has {MAX_PENDING_TASKS} pending pull request commands.");
        Err(UserError::new(Code::LimitReached, cause, "Send the command again when they have finished."))
    }

    fn is_opening_pull_request(&self) -> bool {
        self.data.publication.list_publishes().any(|publish| publish.opens_pull_request)
    }

    pub(super) fn require_open_pull_request(&self) -> Result<&TrackedPullRequest, UserError> {
        self.profile.pull_request.as_ref().filter(|tracked| tracked.is_open()).ok_or_else(|| {
            let Some(tracked) = &self.profile.pull_request else { return self.build_no_pull_request_error() };
            let state = match tracked.state {
                TrackedState::Merged => "merged",
                TrackedState::Deleted => "deleted",
                _ => "closed",
            };
            let cause = format!("Pull request #{} is {state}.", tracked.number);
            UserError::new(Code::InvalidCommand, cause, "`/acp pr` opens a new one.")
        })
    }

    fn build_no_pull_request_error(&self) -> UserError {
        let (cause, fix) = match self.is_opening_pull_request() {
            true => ("The pull request has not been opened yet.", "Send the command again when it is open."),
            false => ("This session has no pull request.", "`/acp pr` opens one."),
        };
        UserError::new(Code::InvalidCommand, cause, fix)
    }
}
