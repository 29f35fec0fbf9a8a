//! A reviewer's or a contender's side: its one turn, its check, its report, and its dismissal.

use super::approvals::NewApproval;
use super::context::Context;
use super::delegation_state::{Assignment, DelegationJobKind, DelegationRequest, ReportPlan};
use super::jobs::JobResult;
use super::lifecycle::CloseNotice;
use super::state::{Session, TurnState};
use crate::access::policy::session_closed_error;
use crate::agent::{AgentEvent, Output};
use crate::delegation::{
    CONTINUE_REVIEW_PROMPT, ContenderResult, ContenderStatus, DelegationMessage, Dismissal, Report, ReportContent,
    RoleKind,
};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{Approval, Outcome};
use crate::id::RunId;
use crate::request::{IdempotencyKey, RequestContext};
use crate::text;
use crate::view::render;
use crate::workspace::changes::WorktreeCleanup;

const MAX_NOTICE_PAYLOAD_UNITS: usize = 4000;
const MAX_REVIEW_RUNS: u64 = 4;

impl Session {
    /// A user has prompted the child or given it a thread, so its parent no longer closes it.
    pub(super) fn is_taken_over(&self) -> bool {
        self.binding.is_some() || self.data.delegation.assignment.as_ref().is_some_and(|task| task.has_user_prompt)
    }

    pub(super) fn record_user_prompt(&mut self) {
        if let Some(assignment) = &mut self.data.delegation.assignment {
            assignment.has_user_prompt = true;
        }
    }

    pub(super) fn record_assignment_tokens(&mut self, token_count: u64) {
        if let Some(assignment) = &mut self.data.delegation.assignment {
            assignment.token_count = assignment.token_count.saturating_add(token_count);
        }
    }

    /// Codex and OpenCode end their turn at a denial, before they have given their findings.
    pub(super) fn continue_after_denial(&mut self, event: &AgentEvent, cx: &mut Context) {
        let Some(assignment) = self.data.delegation.assignment.as_mut().filter(|_| self.profile.is_read_only()) else {
            return;
        };
        match (event, &self.data.turn) {
            (AgentEvent::Approval(_), Some(_)) => assignment.is_silent_since_denial = true,
            (AgentEvent::Output(Output::Text(text)), _) if !text.trim().is_empty() => {
                assignment.is_silent_since_denial = false
            }
            (AgentEvent::Done(Ok(_)), Some(turn))
                if assignment.is_silent_since_denial
                    && matches!(turn.state, TurnState::Sent { .. } | TurnState::Working)
                    && self.data.run_count < MAX_REVIEW_RUNS =>
            {
                let key = IdempotencyKey { scope: "review".into(), key: turn.run.to_string() };
                let request = RequestContext::new(key, turn.requester.clone(), None);
                self.enqueue(request.build_prompt(CONTINUE_REVIEW_PROMPT.into()), false, false, cx);
            }
            _ => {}
        }
    }

    /// A steer may continue the assignment in another run, so the last outcome before the check counts.
    pub(super) fn record_assignment_outcome(&mut self, outcome: &Outcome, cx: &Context) {
        if let Some(assignment) =
            self.data.delegation.assignment.as_mut().filter(|task| !task.has_check && !task.is_report_queued)
        {
            let duration = assignment.prompt_sent_at.map(|sent_at| cx.now.since(sent_at)).unwrap_or_default();
            assignment.duration_ms = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
            assignment.outcome = Some(outcome.clone());
        }
    }

    /// The report may be due without a job, as after a restore.
    pub(super) fn is_report_due(&self) -> bool {
        self.data.delegation.assignment.as_ref().is_some_and(|task| task.outcome.is_some() && !task.is_report_queued)
    }

    pub(super) fn advance_assignment(&mut self, cx: &mut Context) {
        let Some(mut assignment) = self.data.delegation.assignment.take() else { return };
        if self.data.turn.as_ref().is_some_and(|turn| turn.has_reached_agent()) {
            assignment.prompt_sent_at.get_or_insert(cx.now);
        }
        if assignment.outcome.is_some() && !assignment.is_report_queued && (assignment.has_check || !self.has_runs()) {
            let needs_check = assignment.outcome == Some(Outcome::Completed) && self.worktree().is_some();
            if needs_check && !assignment.has_check && !self.is_closed() {
                assignment.has_check = self.queue_check(cx).is_ok();
            }
            if !self.is_check_pending() {
                assignment.is_report_queued = true;
                self.queue_delegation_job(DelegationJobKind::Report, cx);
            }
        }
        self.data.delegation.assignment = Some(assignment);
    }

    /// The snapshot after the turn was an earlier job, so it is known.
    pub(super) fn build_report_request(&self, request: RequestContext) -> Option<DelegationRequest> {
        let (assignment, role) = self.data.delegation.assignment.as_ref().zip(self.profile.role.as_ref())?;
        let content = match (role.kind, &assignment.outcome) {
            (RoleKind::Contender, _) => {
                ReportContent::Result { index: assignment.index, result: self.build_contender_result(assignment) }
            }
            (RoleKind::Reviewer, Some(Outcome::Completed)) if !assignment.is_silent_since_denial => {
                ReportContent::Findings(String::new())
            }
            (RoleKind::Reviewer, Some(Outcome::Failed { error })) => ReportContent::ReviewFailed(error.clone()),
            (RoleKind::Reviewer, _) => {
                let cause = "The reviewer's turn was cancelled, or kept ending at a denied request.";
                let fix = format!("`threadbound transcript {}` shows it. Send `/acp review` again.", self.key);
                ReportContent::ReviewFailed(UserError::new(Code::TurnFailed, cause, fix))
            }
        };
        let checkout = self.profile.checkout.as_ref();
        Some(DelegationRequest::Report(Box::new(ReportPlan {
            request,
            parent: role.parent.clone(),
            report: Report { number: assignment.number, child: self.key.clone(), content },
            run: RunId::new(&self.key, self.data.run_count),
            cwd: self.spec.cwd.clone(),
            diff_range: checkout.and_then(|checkout| checkout.first.clone().zip(checkout.last.clone())),
            worktree: self.worktree().filter(|_| !self.is_closed()).cloned(),
        })))
    }

    fn build_contender_result(&self, assignment: &Assignment) -> ContenderResult {
        let checkout = self.profile.checkout.clone().unwrap_or_default();
        let (status, error) = match (&assignment.outcome, checkout.check.map(|check| check.passed)) {
            (Some(Outcome::Failed { error }), _) => (ContenderStatus::Failed, Some(error.clone())),
            (Some(Outcome::Cancelled) | None, _) => (ContenderStatus::Stopped, None),
            (_, Some(true)) => (ContenderStatus::Passed, None),
            (_, Some(false)) => (ContenderStatus::CheckFailed, None),
            (_, None) if assignment.has_check => {
                let fix = format!("`threadbound transcript {}` shows the cause.", self.key);
                (ContenderStatus::CheckFailed, Some(UserError::new(Code::TurnFailed, "The check did not finish.", fix)))
            }
            (_, None) => (ContenderStatus::Unchecked, None),
        };
        ContenderResult {
            status,
            error: error.or(checkout.snapshot_error),
            duration_ms: assignment.duration_ms,
            cost: self.profile.usage.as_ref().and_then(|usage| usage.cost.clone()).filter(|cost| cost.amount > 0.0),
            tokens: assignment.token_count.max(self.data.spending.estimated_tokens),
            ..ContenderResult::default()
        }
    }

    /// A child without a thread asks in its parent's, under its own name. Returns whether `approval` was redirected.
    pub(super) fn redirect_approval(&self, approval: &mut NewApproval) -> bool {
        let Some(assignment) = self.data.delegation.assignment.as_ref().filter(|_| !self.is_taken_over()) else {
            return false;
        };
        approval.title = format!("{}: {}", assignment.name, approval.title);
        approval.target.destination.clone_from(&assignment.destination);
        true
    }

    /// For a redirected approval that no thread shows.
    pub(super) fn notify_parent_of_approval(&mut self, approval: &Approval, cx: &mut Context) {
        let payload = approval.payload.as_ref().map(|payload| text::truncate(payload.text(), MAX_NOTICE_PAYLOAD_UNITS));
        let block = payload.map(|payload| format!("\n{}", text::format_code_block("", &payload))).unwrap_or_default();
        let (title, id) = (text::escape_markdown(&approval.title), &approval.id);
        self.notify_parent(format!("🔐 {title}{block}\nAnswer with `/acp approve {id}` or `/acp deny {id}`."), cx);
    }

    pub(super) fn handle_dismissal(
        &mut self,
        request: &RequestContext,
        dismissal: Dismissal,
        cx: &mut Context,
    ) -> Result<(), UserError> {
        let Some(assignment) = self.data.delegation.assignment.clone() else { return Ok(()) };
        match dismissal {
            Dismissal::Keep if self.is_closed() => return Err(session_closed_error(&self.key)),
            Dismissal::Keep => self.leave_race(cx),
            _ if self.is_taken_over() => {}
            Dismissal::Stop if assignment.is_report_queued => {}
            Dismissal::Stop if assignment.prompt_sent_at.is_none() => self.discard(cx),
            Dismissal::Stop if !assignment.has_check => {
                self.clear_queue(&Outcome::Cancelled, cx);
                self.cancel_turn(cx);
            }
            Dismissal::Stop => {
                self.abort_project_jobs(false, cx);
                self.data.delegation.assignment = Some(Assignment { outcome: Some(Outcome::Cancelled), ..assignment });
            }
            Dismissal::Close => self.close(CloseNotice::Silent, cx),
            Dismissal::Discard => self.discard(cx),
            Dismissal::Delete => drop(self.delete(request, cx)),
        }
        Ok(())
    }

    /// The cleanup keeps a worktree with changes, so the agent's are first marked as disposable.
    fn discard(&mut self, cx: &mut Context) {
        if let Some(assignment) = &mut self.data.delegation.assignment {
            assignment.is_discarded = true;
        }
        if self.worktree().is_some() {
            self.queue_delegation_job(DelegationJobKind::DiscardResult, cx);
        }
        if self.is_closed() { self.queue_checkout_release(None) } else { self.close(CloseNotice::Silent, cx) }
    }

    /// Tells the parent's users if the cleanup of a discarded result kept anything.
    pub(super) fn report_kept_work(&mut self, result: &Result<JobResult, UserError>, cx: &mut Context) {
        let Some(assignment) = self.data.delegation.assignment.as_ref().filter(|task| task.is_discarded) else {
            return;
        };
        let summary = match (result, self.worktree()) {
            (Ok(JobResult::Released(cleanup)), Some(worktree)) if *cleanup != WorktreeCleanup::default() => {
                cx.redact(&cleanup.format_summary(worktree))
            }
            (Err(error), _) => render::format_error(error),
            _ => return,
        };
        let name = text::escape_markdown(&assignment.name);
        let notice = format!("ℹ️ The worktree of **{name}** may hold work besides its discarded result. {summary}");
        if let Some(destination) = &assignment.destination {
            self.post_text(destination, "kept", &notice, cx);
        }
        self.notify_parent(notice, cx);
    }

    fn notify_parent(&mut self, notice: String, cx: &mut Context) {
        if let Some(role) = &self.profile.role {
            let (target, message) = (role.parent.clone(), Box::new(DelegationMessage::Notice(notice)));
            self.queue_delegation_job(DelegationJobKind::Send { target, message }, cx);
        }
    }

    fn leave_race(&mut self, cx: &mut Context) {
        (self.profile.role, self.data.delegation.assignment, self.data.active_at) = (None, None, cx.now);
        let principal_ids = self.profile.co_owners.keys().cloned().collect();
        cx.write(Write::CoOwners { session: self.key.clone(), principal_ids });
    }
}
