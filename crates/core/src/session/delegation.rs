//! What reviews and races share: their commands, their jobs, and the child sessions that those spawn and dismiss.

use super::context::Context;
use super::delegation_state::{
    Assignment, ChildPlan, ChildSpawn, DelegationJob, DelegationJobKind, DelegationRequest, DelegationResult,
    InitialDelegation,
};
use super::jobs::JobResult;
use super::state::{Lifecycle, Session};
use super::stored::BackgroundJob;
use crate::access::policy::not_owner_error;
use crate::chat::conversation::{Button, Content, Destination};
use crate::command::{Mode, Spawn, ThreadMode, compose_command};
use crate::delegation::{
    ContenderResult, DelegationCommand, DelegationMessage, Dismissal, RaceState, Report, ReportContent, ReviewState,
    Role, RoleKind,
};
use crate::delivery::{OutboxEntry, Priority};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{Event, LogPosition};
use crate::id::{SessionKey, UserId};
use crate::request::{IdempotencyKey, Principal, Reply, RequestContext};
use crate::run::Prompt;
use crate::view::render;
use crate::workspace::source::StartPoint;

const DELEGATION_SCOPE: &str = "delegation";

impl Session {
    /// The answer of the last reviewer.
    pub fn get_review_findings(&self) -> Option<&str> {
        self.data.delegation.findings.as_deref()
    }

    pub(super) fn start_initial_delegation(
        &mut self,
        delegation: InitialDelegation,
        request: &RequestContext,
        cx: &mut Context,
    ) {
        match delegation {
            InitialDelegation::HostRace { agents, prompt } => {
                // Its own agent starts only if it gets a prompt.
                (self.data.lifecycle, self.data.delegation.is_race_host) = (Lifecycle::Active, true);
                if let Err(error) = self.start_race(request, agents, prompt, cx) {
                    self.data.lifecycle = Lifecycle::InitFailed(error);
                }
            }
            InitialDelegation::Assignment(assignment, prompt) => {
                self.data.delegation.assignment = Some(assignment);
                self.enqueue(*prompt, false, false, cx);
            }
        }
    }

    /// A button gives the `number` of its review or race, so that it cannot act on a later one.
    pub(super) fn handle_delegation_command(
        &mut self,
        request: &RequestContext,
        command: DelegationCommand,
        number: Option<u64>,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let text = match command {
            DelegationCommand::StartReview { agent, instructions } => {
                self.start_review(request, agent.unwrap_or_default().into(), instructions.as_deref(), cx)?
            }
            DelegationCommand::ApplyReview => return self.apply_review(request, number, cx),
            DelegationCommand::StopReview => self.stop_review(number, cx)?,
            DelegationCommand::StartRace { agents, prompt } => self.start_race(request, agents, prompt, cx)?,
            DelegationCommand::ShowRace => return self.show_race(request),
            DelegationCommand::KeepContender(name) => self.keep_contender(request, &name, number, cx)?,
            DelegationCommand::StopRace => self.stop_race(number, cx)?,
            DelegationCommand::DiscardRace => self.discard_race(number, cx)?,
        };
        Ok(self.build_delegation_reply(request, text))
    }

    pub(super) fn build_delegation_reply(&self, request: &RequestContext, text: String) -> Reply {
        let destination = request.origin.as_ref().map(|origin| &origin.destination);
        let suppress_reply = destination.is_some() && destination == self.get_delegation_destination().as_ref();
        Reply { suppress_reply, ..Reply::from_text(text) }
    }

    pub(super) fn handle_delegation_message(
        &mut self,
        request: &RequestContext,
        message: DelegationMessage,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        match message {
            DelegationMessage::Dismiss(dismissal) => self.handle_dismissal(request, dismissal, cx)?,
            _ if self.is_closed() => {}
            DelegationMessage::Notice(text) => self.record_event(None, Event::from_notice(text), cx),
            DelegationMessage::Report(Report { number, child, content }) => match content {
                ReportContent::Findings(findings) => self.finish_review(number, Some(child), Ok(findings), cx),
                ReportContent::ReviewFailed(error) => self.finish_review(number, Some(child), Err(error), cx),
                ReportContent::Result { index, result } => self.record_result(number, index, Some(child), result, cx),
            },
        }
        Ok(Reply::silent())
    }

    fn is_review_running(&self) -> bool {
        self.profile.review.as_ref().is_some_and(|review| review.state == ReviewState::Running)
    }

    fn is_race_running(&self) -> bool {
        self.profile.race.as_ref().is_some_and(|race| race.state == RaceState::Running)
    }

    /// Whether a cancel would stop a review or a race, since no run is left to cancel.
    pub(super) fn has_only_delegation_to_cancel(&self) -> bool {
        !self.has_runs() && (self.is_review_running() || self.is_race_running())
    }

    pub(super) fn cancel_delegations(
        &mut self,
        request: &RequestContext,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        if !self.is_owner_or_admin(&request.requester) {
            return Err(not_owner_error("session"));
        }
        let texts: Vec<_> = [self.stop_review(None, cx), self.stop_race(None, cx)].into_iter().flatten().collect();
        Ok(self.build_delegation_reply(request, texts.join(" ")))
    }

    /// Such a session does not expire. A contender is closed by its parent.
    pub(super) fn is_delegation_pending(&self) -> bool {
        let is_contender = self.profile.role.as_ref().is_some_and(|role| role.kind == RoleKind::Contender);
        let is_reporting = self.data.delegation.assignment.as_ref().is_some_and(|task| !task.is_report_queued);
        self.is_review_running() || self.is_race_running() || is_reporting || (is_contender && !self.is_taken_over())
    }

    /// Call it while the closing session still has its thread. If `may_post` is `false`, that is deleted or archived.
    pub(super) fn close_delegations(&mut self, may_post: bool, cx: &mut Context) {
        let first_write_index = cx.effects.writes.len();
        let _ = self.stop_review(None, cx);
        self.abandon_race(cx);
        if !may_post {
            let writes = cx.effects.writes.split_off(first_write_index);
            cx.effects.writes.extend(writes.into_iter().filter(|write| write.outbox_target().is_none()));
        }
        self.data.delegation.destination = None;
    }

    pub(super) fn delete_children(&mut self, cx: &mut Context) {
        for child in std::mem::take(&mut self.data.delegation.children) {
            self.queue_dismissal(child, Dismissal::Delete, cx);
        }
    }

    /// The restore has dropped every job and aborted every run, so no result is still to come.
    pub(super) fn reset_delegations_after_restore(&mut self, cx: &Context) {
        if let Some(review) = self.profile.review.as_mut().filter(|review| review.state == ReviewState::Running) {
            review.state = ReviewState::Stopped;
        }
        if let Some(race) =
            self.profile.race.as_mut().filter(|race| race.is_undecided() || race.state == RaceState::Keeping)
        {
            for contender in &mut race.contenders {
                contender.result.get_or_insert_default();
            }
            (race.state, race.kept) = (RaceState::Finished, None);
        }
        let (state, unused_number) = (&mut self.data.delegation, cx.now.millis().unsigned_abs());
        if state.last_number > 0 {
            (state.last_number, state.job_count) = (unused_number, unused_number);
        }
    }

    /// Returns the number of a new review or race, and the user to notify when it ends.
    pub(super) fn begin_delegation(&mut self, request: &RequestContext) -> (u64, Option<UserId>) {
        let origin = request.origin.as_ref().map(|origin| origin.destination.clone());
        let destination = self.thread_destination().or(origin);
        let user = destination.as_ref().and_then(|to| request.requester.get_user_id(&to.conversation.account));
        let state = &mut self.data.delegation;
        (state.last_number, state.destination) = (state.last_number + 1, destination);
        (state.last_number, user)
    }

    /// A child gets no nested review or race, whose results its parent would discard unseen.
    pub(super) fn require_no_role(&self) -> Result<(), UserError> {
        let Some(role) = &self.profile.role else { return Ok(()) };
        let cause = format!("Session `{}` is a reviewer or a contender of session `{}`.", self.key, role.parent);
        Err(UserError::new(Code::InvalidCommand, cause, "Send the command to that session, or keep this one first."))
    }

    /// A child's prompt belongs to no chat message, and its answer goes to no conversation.
    pub(super) fn build_child_prompt(request: &RequestContext, text: String) -> Prompt {
        Prompt { reply_to: None, message: None, pieces: Vec::new(), ..request.build_prompt(text) }
    }

    pub(super) fn queue_delegation_job(&mut self, kind: DelegationJobKind, cx: &mut Context) {
        self.data.delegation.job_count += 1;
        let job = DelegationJob { id: self.data.delegation.job_count, kind };
        self.data.jobs.push_back(BackgroundJob::Delegation(job));
        cx.effects.commit_now = true;
    }

    pub(super) fn queue_dismissal(&mut self, target: SessionKey, dismissal: Dismissal, cx: &mut Context) {
        let message = Box::new(DelegationMessage::Dismiss(dismissal));
        self.queue_delegation_job(DelegationJobKind::Send { target, message }, cx);
    }

    /// The first job may have spawned its child already, so it stays, and that child is then dismissed.
    pub(super) fn remove_queued_spawns(&mut self, number: u64) {
        let mut is_first = true;
        self.data.jobs.retain(|job| {
            let is_spawn = matches!(
                job,
                BackgroundJob::Delegation(DelegationJob { kind: DelegationJobKind::Spawn(spawn), .. })
                    if spawn.number == number
            );
            std::mem::take(&mut is_first) || !is_spawn
        });
    }

    /// Returns `None` while the job must wait.
    pub(super) fn build_delegation_request(
        &self,
        DelegationJob { id, kind }: DelegationJob,
    ) -> Option<DelegationRequest> {
        let key = IdempotencyKey { scope: DELEGATION_SCOPE.into(), key: format!("{}.{id}", self.key) };
        let request = RequestContext::new(key, Principal::operator(), None);
        Some(match kind {
            // The child's approvals go to the thread.
            DelegationJobKind::Spawn(_) if self.is_thread_pending() => return None,
            DelegationJobKind::Spawn(spawn) => DelegationRequest::Spawn(Box::new(self.plan_child(*spawn, request))),
            DelegationJobKind::Send { target, message } => {
                DelegationRequest::Send { request, target, message: *message }
            }
            DelegationJobKind::Keep { target, requester, thread } => {
                self.build_keep_request(request, target, requester, thread.as_deref())
            }
            DelegationJobKind::Report => self.build_report_request(request)?,
            DelegationJobKind::DiscardResult if self.has_process() => return None,
            DelegationJobKind::DiscardResult => DelegationRequest::DiscardResult(self.worktree()?.clone()),
        })
    }

    fn plan_child(&self, child: ChildSpawn, request: RequestContext) -> ChildPlan {
        let ChildSpawn { number, index, agent, prompt, kind } = child;
        let mut spawn = Spawn { agent: Some(agent.to_string()), thread: ThreadMode::Off, ..Spawn::default() };
        let (name, reviewed_worktree) = if kind == RoleKind::Contender {
            let is_untrusted = self.worktree().is_some_and(|worktree| worktree.source.is_untrusted);
            let topic = Some(format!("{agent} {}", prompt.text.trim_start()));
            (spawn.base, spawn.start) = (Some("HEAD".into()), StartPoint { is_untrusted, topic, head_ref: None });
            let race = self.profile.race.as_ref().filter(|race| race.number == number);
            (race.map_or(agent.to_string(), |race| race.format_contender_name(index)), None)
        } else {
            (spawn.mode, spawn.worktree) = (Mode::Oneshot, Some(false));
            (format!("{agent}, the reviewer"), self.worktree().cloned())
        };
        let destination = self.get_delegation_destination();
        ChildPlan {
            request: RequestContext { requester: prompt.requester.clone(), ..request },
            spawn,
            cwd: self.spec.cwd.clone(),
            prompt,
            role: Role { kind, parent: self.key.clone(), reviewed_worktree },
            position: LogPosition::at_seq(&self.key, self.seq),
            assignment: Assignment { number, index, name, destination, ..Assignment::default() },
        }
    }

    pub(super) fn finish_delegation_job(
        &mut self,
        job: DelegationJob,
        result: Result<JobResult, UserError>,
        cx: &mut Context,
    ) {
        let result = result.map(|result| if let JobResult::Delegation(result) = result { Some(result) } else { None });
        match (job.kind, result) {
            (DelegationJobKind::Spawn(spawn), Ok(Some(DelegationResult::Spawned(child)))) => {
                self.register_child(&spawn, child, cx)
            }
            (DelegationJobKind::Spawn(spawn), Err(error)) if spawn.kind == RoleKind::Contender => {
                let result = ContenderResult::from_error(error);
                self.record_result(spawn.number, spawn.index, None, result, cx)
            }
            (DelegationJobKind::Spawn(spawn), Err(error)) => self.finish_review(spawn.number, None, Err(error), cx),
            (DelegationJobKind::Keep { .. }, result) => self.finish_keep(result.err(), cx),
            (DelegationJobKind::DiscardResult, Ok(Some(DelegationResult::Discarded(commit)))) => {
                if let Some(worktree) = self.profile.checkout.as_mut().and_then(|checkout| checkout.worktree.as_mut()) {
                    worktree.merged_commit = Some(commit);
                }
            }
            _ => {}
        }
    }

    /// The child's report may have arrived first. If nothing waits for it any more, it is dismissed.
    fn register_child(&mut self, spawn: &ChildSpawn, child: SessionKey, cx: &mut Context) {
        let review = self.profile.review.as_mut().filter(|review| review.number == spawn.number);
        let race = self.profile.race.as_mut().filter(|race| race.number == spawn.number);
        let session = match (review, race.and_then(|race| race.contenders.get_mut(spawn.index))) {
            (Some(review), _) if review.state == ReviewState::Running => Some(review.session.insert(child.clone())),
            (Some(review), _) => review.session.as_mut(),
            (_, Some(contender)) if contender.result.is_none() => Some(contender.session.insert(child.clone())),
            (_, contender) => contender.and_then(|contender| contender.session.as_mut()),
        };
        let is_obsolete = session.is_none();
        // A new session had no thread when its race started.
        self.post_race_progress(cx);
        self.data.delegation.children.push(child.clone());
        if self.data.is_deleted {
            self.delete_children(cx);
        } else if is_obsolete {
            self.queue_dismissal(child, Dismissal::Discard, cx);
        }
    }

    pub(super) fn get_delegation_destination(&self) -> Option<Destination> {
        match self.binding {
            Some(_) => self.thread_destination(),
            None => self.data.delegation.destination.clone(),
        }
    }

    /// `path` is the command's name, `review` or `race`.
    pub(super) fn build_delegation_button(
        &self,
        label: &str,
        path: &str,
        number: u64,
        arguments: &[(&str, &str)],
    ) -> Option<Button> {
        let id = format!("{}.{number}", self.key.short());
        Button::try_new(label, compose_command(&["acp", path], &[&[("id", id.as_str())], arguments].concat()))
    }

    /// A later message with the same `number` and `name` edits this one.
    pub(super) fn post_delegation_message(&self, number: u64, name: &str, content: &Content, cx: &mut Context) {
        let Some(destination) = self.get_delegation_destination() else { return };
        for (index, piece) in content.split(destination.format).into_iter().enumerate() {
            let key = format!("{}/{name}-{number}/{}/{index}", self.key, destination.conversation.conversation_id);
            let entry = OutboxEntry::new(key, &destination.conversation, piece);
            let source = Some(self.build_source(None));
            cx.write(Write::Outbox(OutboxEntry { source, priority: Priority::Normal, ..entry }));
        }
        cx.effects.commit_now = true;
    }

    /// Also records the text as a notice, for those who read the session's events.
    pub(super) fn announce_delegation(&mut self, number: u64, name: &str, content: &Content, cx: &mut Context) {
        self.record_event(None, Event::from_notice(&content.text), cx);
        self.post_delegation_message(number, name, content, cx);
    }

    pub(super) fn announce_delegation_error(&mut self, error: &UserError, cx: &mut Context) {
        let name = format!("error-{}", self.seq.0);
        self.announce_delegation(0, &name, &Content::text(render::format_error(error)), cx);
    }
}
