//! A user's answer to an approval: who may give which, and which approval it was meant for.

use std::time::Duration;

use super::approvals::ResolvedBy;
use super::context::Context;
use super::state::{ApprovalKind, PendingApproval, Session};
use super::stored::AdminGrant;
use crate::access::policy::{self, Operation, not_owner_error};
use crate::command::{ApprovalDecision, parse_typed_decision};
use crate::error::{Code, UserError};
use crate::event::ChoiceKind;
use crate::id::{ApprovalId, RunId};
use crate::request::{Principal, Reply, RequestContext};
use crate::text;
use crate::view::RequestResult;

/// A click this soon after an approval replaced another was meant for the earlier one.
const CLICK_GUARD: Duration = Duration::from_millis(500);

impl Session {
    pub(super) fn answer_approval(
        &mut self,
        request: &RequestContext,
        id: Option<ApprovalId>,
        decision: ApprovalDecision,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let is_requested =
            |pending: &PendingApproval| id.as_ref().is_none_or(|id| pending.id == *id) && pending.expires_at > cx.now;
        let index = self.data.pending_approvals.iter().position(is_requested);
        let index = index.ok_or_else(|| approval_expired_error(id.is_some()))?;
        let pending = &self.data.pending_approvals[index];
        if !self.may_answer(&request.requester, pending) {
            return Err(not_owner_error("approval"));
        }
        if pending.inline.as_ref().is_some_and(|inline| inline.is_replacement) {
            pending.check_visible(request, if id.is_some() { CLICK_GUARD } else { Duration::ZERO })?;
        }
        self.apply_decision(request, index, decision, cx)
    }

    /// Returns `None` if `message_text` answers nothing, and is therefore a prompt.
    pub(super) fn answer_with_message(
        &mut self,
        request: &RequestContext,
        message_text: &str,
        cx: &mut Context,
    ) -> Option<Result<Reply, UserError>> {
        if let Some(index) = self.find_form_answered_by(request, message_text) {
            return Some(self.apply_decision(request, index, ApprovalDecision::Text(message_text.into()), cx));
        }
        request
            .origin
            .as_ref()
            .filter(|origin| origin.shown_approvals.is_some() && origin.attachments.files.is_empty())?;
        let decision = parse_typed_decision(message_text)?;
        let is_candidate = |pending: &PendingApproval| {
            !matches!(pending.kind, ApprovalKind::Form(_))
                && pending.expires_at > cx.now
                && pending.is_posted_at_origin(request)
                && self.may_answer(&request.requester, pending)
        };
        let candidates = self.data.pending_approvals.iter().enumerate().filter(|(_, pending)| is_candidate(pending));
        // If several were visible, the message was written under the latest.
        let (index, pending) =
            candidates.min_by_key(|(_, pending)| pending.get_visible_time(request).unwrap_or(Duration::MAX))?;
        match pending.check_visible(request, Duration::ZERO) {
            Ok(()) => Some(self.apply_decision(request, index, decision, cx)),
            // With a reason, the message is also meaningful as a prompt.
            Err(_) if matches!(decision, ApprovalDecision::DenyWithReason(_)) => None,
            Err(error) => Some(Err(error)),
        }
    }

    fn may_answer(&self, user: &Principal, pending: &PendingApproval) -> bool {
        user.is_owner_or_admin(&pending.requester) || (pending.kind.blocks_agent() && self.is_owner_or_admin(user))
    }

    pub(super) fn authorize_choice(
        &self,
        user: &Principal,
        approval: &ApprovalKind,
        choice: ChoiceKind,
    ) -> Result<(), UserError> {
        if matches!(choice, ChoiceKind::AllowAlways | ChoiceKind::Other) && !user.admin {
            let cause = "That choice disables future approval requests, so only an admin may select it.";
            return Err(UserError::new(Code::PolicyRejected, cause, "Allow it once, or ask an admin."));
        }
        if matches!(approval, ApprovalKind::AgentRequest(_)) { self.authorize_approval(user, choice) } else { Ok(()) }
    }

    /// Checks that `user` may allow a request of `run` together with all its later ones.
    pub(super) fn authorize_turn_grant(
        &self,
        user: &Principal,
        approval: &ApprovalKind,
        run: Option<&RunId>,
    ) -> Result<(), UserError> {
        let is_running = self.data.turn.as_ref().is_some_and(|turn| Some(&turn.run) == run);
        let (code, cause) = if !is_running || !matches!(approval, ApprovalKind::AgentRequest(_)) {
            (Code::InvalidCommand, "Only a permission request of the running turn can be allowed for the whole turn.")
        } else if !self.is_owner_or_admin(user) || (user.identity.is_none() && !user.admin) {
            (Code::PolicyRejected, "Only the session's owner or an admin may allow requests for a whole turn.")
        } else if self.profile.admin_limits.requires_plan_mode() {
            (Code::PolicyRejected, "An admin set the mode to `plan`, so each request needs an admin's answer.")
        } else {
            return Ok(());
        };
        Err(UserError::new(code, cause, "Answer this request alone, with `/acp approve` or `/acp deny`."))
    }

    /// Returns the index of the selected choice, if the answer is one.
    fn validate_decision(
        &self,
        request: &RequestContext,
        pending: &PendingApproval,
        decision: &ApprovalDecision,
        cx: &Context,
    ) -> Result<Option<usize>, UserError> {
        let user = &request.requester;
        match (&pending.kind, decision) {
            (ApprovalKind::Form(progress), ApprovalDecision::Text(answer_text)) => {
                return progress.validate_answer(answer_text).map(|()| None);
            }
            (kind, ApprovalDecision::AllowTurn) => self.authorize_turn_grant(user, kind, pending.run.as_ref())?,
            (_, ApprovalDecision::DenyWithReason(_)) if user.identity.is_none() && !user.admin => {
                let cause = "A reason reaches the agent as a prompt, so it needs a token with the `admin` scope.";
                return Err(UserError::new(Code::PolicyRejected, cause, "Deny the request without a reason."));
            }
            (_, ApprovalDecision::DenyWithReason(reason)) => drop(self.validate_prompt(request, reason.clone(), cx)?),
            _ => {}
        }
        let Some(index) = pending.select_choice(decision)? else { return Ok(None) };
        let choice = &pending.choices[index];
        self.authorize_choice(user, &pending.kind, choice.kind)?;
        match (&pending.kind, choice.kind) {
            (ApprovalKind::StalePrompt(_), ChoiceKind::AllowOnce) => {
                policy::check_enabled(cx.config, Operation::Dispatch)?;
                self.check_queue_capacity(cx)?;
            }
            (ApprovalKind::Host(_), ChoiceKind::AllowAlways) => self.check_grant_capacity()?,
            (ApprovalKind::Form(progress), ChoiceKind::Answer) => progress.validate_choice(choice)?,
            _ => {}
        }
        Ok(Some(index))
    }

    fn apply_decision(
        &mut self,
        request: &RequestContext,
        index: usize,
        decision: ApprovalDecision,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        let choice = self.validate_decision(request, &self.data.pending_approvals[index], &decision, cx)?;
        let (user, pending) = (&request.requester, self.data.pending_approvals.remove(index));
        let (suppress_reply, is_from_agent) = (pending.is_posted_at_origin(request), pending.run.is_some());
        if let Some(turn) = self.output_turn_mut() {
            turn.withdrawn_count = 0;
        }
        if let Some(control) = self.get_control_state() {
            control.postpone_mention(cx.now);
        }
        if matches!(pending.kind, ApprovalKind::AgentRequest(_)) {
            let grant =
                choice.filter(|_| user.admin).and_then(|index| AdminGrant::from_choice(pending.choices[index].kind));
            // With several approvals open, the agent may act on an earlier "always" after this answer.
            let earlier = self.data.turn.as_ref().and_then(|turn| turn.admin_grant);
            self.set_admin_grant(grant.max(earlier));
        }
        let outcome = self.resolve_approval(pending, choice, ResolvedBy::User(user, &decision), cx);
        match decision {
            ApprovalDecision::AllowTurn => self.allow_rest_of_turn(user, cx),
            // The protocol's answer has no field for a reason.
            ApprovalDecision::DenyWithReason(reason) if is_from_agent => {
                self.handle_steer(request, format!("I denied your last request. Reason: {reason}"), cx)?;
            }
            _ => {}
        }
        let run = self.data.turn.as_ref().map(|turn| turn.run.clone());
        Ok(Reply {
            result: RequestResult { run, text: outcome, ..RequestResult::default() },
            suppress_reply,
            content: None,
        })
    }

    /// Also allows the requests that are queued.
    fn allow_rest_of_turn(&mut self, user: &Principal, cx: &mut Context) {
        let Some(turn) = &mut self.data.turn else { return };
        turn.allowed_by = Some(text::truncate(&user.name, 40).into_owned());
        let run = Some(turn.run.clone());
        let is_covered = |pending: &mut PendingApproval| {
            pending.run == run
                && matches!(pending.kind, ApprovalKind::AgentRequest(_))
                && pending.find_choice(ChoiceKind::AllowOnce).is_some()
        };
        for pending in self.take_approvals(is_covered) {
            let choice = pending.find_choice(ChoiceKind::AllowOnce);
            self.resolve_approval(pending, choice, ResolvedBy::User(user, &ApprovalDecision::AllowTurn), cx);
        }
    }
}

impl PendingApproval {
    fn is_posted_at_origin(&self, request: &RequestContext) -> bool {
        let destinations = self.posted.as_ref().zip(request.origin.as_ref());
        destinations
            .is_some_and(|((destination, _), origin)| origin.destination.conversation == destination.conversation)
    }

    /// How long it had been visible when `request` was written.
    fn get_visible_time(&self, request: &RequestContext) -> Option<Duration> {
        let shown = request.origin.as_ref()?.shown_approvals.as_ref()?;
        shown.iter().find(|shown| shown.id == self.id).map(|shown| shown.visible_for)
    }

    /// An answer from elsewhere, such as the API, does not depend on what the thread showed.
    fn check_visible(&self, request: &RequestContext, min_time: Duration) -> Result<(), UserError> {
        let is_known = request.origin.as_ref().is_some_and(|origin| origin.shown_approvals.is_some());
        if !is_known || !self.is_posted_at_origin(request) || self.get_visible_time(request) >= Some(min_time) {
            return Ok(());
        }
        let cause = match min_time.is_zero() {
            true => "That answer was not applied: it was written before the open request was shown.",
            false => "That answer was not applied: the open request had only just replaced the previous one.",
        };
        Err(UserError::new(Code::ApprovalExpired, cause, "Read the open request, and answer again."))
    }

    fn select_choice(&self, decision: &ApprovalDecision) -> Result<Option<usize>, UserError> {
        let index = match decision {
            ApprovalDecision::Deny | ApprovalDecision::DenyWithReason(_) => {
                return Ok(self.find_choice(ChoiceKind::RejectOnce));
            }
            ApprovalDecision::Allow | ApprovalDecision::AllowTurn => self.find_choice(ChoiceKind::AllowOnce),
            ApprovalDecision::Choose(number) => number.checked_sub(1).filter(|&index| index < self.choices.len()),
            ApprovalDecision::Text(_) => None,
        };
        index.map(Some).ok_or_else(|| {
            let numbered = self.choices.iter().zip(1..);
            let labels =
                numbered.map(|(choice, number)| format!("{number} {}", text::format_inline_code(&choice.label)));
            let fix = format!("Select a choice with `/acp approve N`: {}.", labels.collect::<Vec<_>>().join(", "));
            UserError::new(Code::InvalidCommand, "The agent does not offer that answer.", fix)
        })
    }
}

fn approval_expired_error(has_id: bool) -> UserError {
    match has_id {
        true => {
            UserError::new(Code::ApprovalExpired, "Expired: that request is no longer pending.", "Nothing was changed.")
        }
        false => UserError::new(Code::ApprovalExpired, "Nothing is waiting for approval.", "Nothing was changed."),
    }
}
