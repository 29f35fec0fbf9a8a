//! Approvals that wait for a user. Each is stored, resolved once, and denied when it expires.

use std::time::Duration;

use super::approval_view::{Offer, format_summary, render_approval};
use super::context::Context;
use super::state::{ApprovalKind, PendingApproval, ProcessState, Session, TurnState};
use super::stored::{AdminGrant, ApprovalTarget, InlineApproval};
use crate::agent::AgentCommand;
use crate::chat::conversation::{Content, Destination, format_file_label};
use crate::chat::native::TextInput;
use crate::command::{ApprovalDecision, compose_command};
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{Approval, ApprovalPayload, Choice, ChoiceKind, Event};
use crate::id::{ApprovalId, RunId, UserId};
use crate::request::{Principal, Reply};
use crate::run::Prompt;
use crate::text;
use crate::time::Timestamp;

const MAX_PENDING_APPROVALS: usize = 32;
/// A request with more choices is denied. They are stored in the session's row.
pub(super) const MAX_CHOICES: usize = 10_000;
/// After this many consecutive withdrawals, a turn's further requests are denied, since each changes the thread.
const MAX_WITHDRAWN_APPROVALS: usize = 10;
const MAX_MENTIONS: usize = 5;

pub(super) struct NewApproval {
    pub(super) kind: ApprovalKind,
    pub(super) title: String,
    pub(super) payload: Option<ApprovalPayload>,
    pub(super) choices: Vec<Choice>,
    pub(super) hint: Option<String>,
    pub(super) target: ApprovalTarget,
}

#[derive(Clone, Copy)]
pub(super) enum ResolvedBy<'a> {
    User(&'a Principal, &'a ApprovalDecision),
    Timeout,
    Cancellation,
}

impl Session {
    /// The pending approvals and their expiry times.
    pub fn list_pending_approvals(&self) -> impl Iterator<Item = (&ApprovalId, Timestamp)> {
        self.data.pending_approvals.iter().map(|pending| (&pending.id, pending.expires_at))
    }

    /// Returns `None` if no user can be asked.
    pub(super) fn get_approval_target(&mut self) -> Option<ApprovalTarget> {
        let can_ask = matches!(self.data.process, ProcessState::Ready(_))
            && self.data.pending_approvals.len() < MAX_PENDING_APPROVALS;
        let turn = self.output_turn_mut().filter(|turn| {
            can_ask
                && turn.withdrawn_count < MAX_WITHDRAWN_APPROVALS
                && !matches!(turn.state, TurnState::Cancelling { .. })
        })?;
        Some(ApprovalTarget {
            run: Some(turn.run.clone()),
            destination: turn.destination(),
            requester: turn.requester.clone(),
        })
    }

    pub(super) fn set_admin_grant(&mut self, grant: Option<AdminGrant>) {
        if let Some(turn) = &mut self.data.turn {
            turn.admin_grant = grant;
        }
    }

    pub(super) fn confirm_stale_prompt(&mut self, prompt: Prompt, cx: &mut Context) -> Result<Reply, UserError> {
        let title = "This prompt was sent more than 24 hours ago, while the bot was offline.";
        if self.data.pending_approvals.len() >= MAX_PENDING_APPROVALS {
            return Err(UserError::new(Code::LimitReached, title, "Send it again if it should still run."));
        }
        let payload = ApprovalPayload::Input(text::printable(&cx.redact(&prompt.text)).into_owned());
        self.request_confirmation(title, payload, ApprovalKind::StalePrompt(Box::new(prompt.clone())), &prompt, cx);
        Ok(Reply::silent())
    }

    /// Asks the author of `prompt` whether it should run.
    pub(super) fn request_confirmation(
        &mut self,
        title: &str,
        payload: ApprovalPayload,
        kind: ApprovalKind,
        prompt: &Prompt,
        cx: &mut Context,
    ) {
        let build_choice = |label: &str, kind| Choice { id: label.into(), label: label.into(), kind };
        let new_approval = NewApproval {
            title: title.into(),
            payload: Some(payload),
            choices: vec![
                build_choice("Run it", ChoiceKind::AllowOnce),
                build_choice("Drop it", ChoiceKind::RejectOnce),
            ],
            hint: None,
            target: ApprovalTarget {
                run: None,
                destination: self.get_prompt_destination(prompt).or(prompt.reply_to.clone()),
                requester: prompt.requester.clone(),
            },
            kind,
        };
        self.open_approval(new_approval, cx);
    }

    pub(super) fn open_approval(&mut self, mut new_approval: NewApproval, cx: &mut Context) {
        let is_redirected = self.redirect_approval(&mut new_approval);
        let NewApproval { kind, title, payload, choices, hint, target } = new_approval;
        let is_inline = !is_redirected
            && kind.blocks_agent()
            && self.data.turn.as_ref().is_some_and(|turn| Some(&turn.run) == target.run.as_ref());
        self.flush_before_approval(is_inline, cx);
        self.data.approval_count += 1;
        let id = ApprovalId::new(&self.key, self.data.approval_count);
        let approval = Approval { id: id.clone(), title, payload, choices: choices.clone(), hint };
        if is_redirected && target.destination.is_none() {
            self.notify_parent_of_approval(&approval, cx);
        }
        let (offer, summary) = (self.build_offer(&kind, &choices, &target), format_summary(&approval));
        let view = target
            .destination
            .as_ref()
            .map(|destination| (destination, render_approval(&approval, &offer, destination.format)));
        self.record_event(target.run.as_ref(), Event::ApprovalRequested { approval }, cx);
        let (mut posted, mut inline) = (None, None);
        if let Some((destination, mut rendered)) = view {
            let mut recipients = self.list_recipients(&kind, &target.requester, &offer, destination, cx).into_iter();
            (rendered.content.notify, rendered.content.also_notify) = (recipients.next(), recipients.collect());
            rendered.content.text_input = build_text_input(&id, &kind);
            let body = if is_inline {
                // An edit can neither add nor remove a file.
                if let Some(file) = rendered.content.file.take() {
                    let text_fallback = rendered.content.text_fallback.take();
                    let label = Content { text_fallback, ..Content::text(format_file_label(&file.name)) };
                    self.post_content(destination, "request", &Content { file: Some(file), ..label }, cx);
                }
                let is_for_admins = offer.needs_admin;
                inline = Some(InlineApproval { content: rendered.content, is_for_admins, is_replacement: false });
                summary
            } else {
                self.post_approval(&id, target.run.as_ref(), destination, rendered.content, cx);
                rendered.body
            };
            if let Some(list) = &rendered.remaining_choices {
                self.post_content(destination, "choices", list, cx);
            }
            posted = Some((destination.clone(), body));
        }
        let timeout = Duration::from_secs(cx.config.runtime.approval_timeout_minutes.get().saturating_mul(60));
        let (run, requester, expires_at) = (target.run, target.requester.id(), cx.now + timeout);
        let pending = PendingApproval { id, run, kind, choices, requester, expires_at, posted, inline };
        self.data.pending_approvals.push(pending);
    }

    /// A message has the same buttons for everyone, so it offers what the user whom it addresses may select. That is
    /// the requester, or the admins if the turn came from the API.
    fn build_offer(&self, kind: &ApprovalKind, choices: &[Choice], target: &ApprovalTarget) -> Offer {
        let operator = Principal::operator();
        let user = if target.requester.identity.is_some() { &target.requester } else { &operator };
        let (indexes, withheld): (Vec<usize>, Vec<usize>) =
            (0..choices.len()).partition(|&index| self.authorize_choice(user, kind, choices[index].kind).is_ok());
        let can_allow_once = indexes.iter().any(|&index| choices[index].kind == ChoiceKind::AllowOnce);
        Offer {
            has_turn_grant: can_allow_once && self.authorize_turn_grant(user, kind, target.run.as_ref()).is_ok(),
            needs_admin: !can_allow_once && !withheld.is_empty(),
            indexes,
        }
    }

    /// The requester if they can answer on this account, and otherwise the session's owner and the admins.
    fn list_recipients(
        &self,
        kind: &ApprovalKind,
        requester: &Principal,
        offer: &Offer,
        destination: &Destination,
        cx: &Context,
    ) -> Vec<UserId> {
        let account_id = &destination.conversation.account;
        if let Some(user) = requester.get_user_id(account_id).filter(|_| !offer.needs_admin) {
            return vec![user];
        }
        let owner = self
            .spec
            .owner
            .strip_prefix(&format!("{account_id}:"))
            .filter(|_| kind.blocks_agent() && !offer.needs_admin);
        let mut recipients: Vec<UserId> = owner.map(Into::into).into_iter().collect();
        if let Some(account) = cx.accounts.get(account_id) {
            let admins = if account.admins.is_empty() { &account.allow_from } else { &account.admins };
            recipients.extend(admins.iter().filter(|admin| Some(admin.as_str()) != owner).cloned());
        }
        recipients.truncate(MAX_MENTIONS);
        recipients
    }

    pub(super) fn withdraw_approval(&mut self, request: &str, cx: &mut Context) {
        for pending in self.take_approvals(|pending| pending.kind.agent_request_id() == Some(request)) {
            self.resolve_approval(pending, None, ResolvedBy::Cancellation, cx);
            let Some(turn) = self.output_turn_mut() else { continue };
            turn.withdrawn_count += 1;
            if turn.withdrawn_count == MAX_WITHDRAWN_APPROVALS {
                let notice = format!(
                    "The agent withdrew {MAX_WITHDRAWN_APPROVALS} requests in a row. Its further requests in this turn are denied."
                );
                self.post_info(notice, cx);
            }
        }
    }

    pub(super) fn cancel_approvals(&mut self, predicate: impl FnMut(&mut PendingApproval) -> bool, cx: &mut Context) {
        for pending in self.take_approvals(predicate) {
            self.resolve_approval(pending, None, ResolvedBy::Cancellation, cx);
        }
    }

    /// Cancels the agent's pending requests, because the turn or the agent is ending.
    pub(super) fn cancel_pending_approvals(&mut self, cx: &mut Context) {
        self.cancel_approvals(|pending| pending.kind.agent_request_id().is_some() || pending.kind.is_host(), cx);
    }

    pub(super) fn resolve_all_approvals(&mut self, cx: &mut Context) {
        self.cancel_approvals(|_| true, cx);
    }

    pub(super) fn expire_approvals(&mut self, cx: &mut Context) {
        for pending in self.take_approvals(|pending| cx.check_deadline(pending.expires_at)) {
            let reject_index = pending.find_choice(ChoiceKind::RejectOnce);
            self.resolve_approval(pending, reject_index, ResolvedBy::Timeout, cx);
        }
    }

    pub(super) fn take_approvals(
        &mut self,
        predicate: impl FnMut(&mut PendingApproval) -> bool,
    ) -> Vec<PendingApproval> {
        self.data.pending_approvals.extract_if(.., predicate).collect()
    }

    /// Returns the outcome as user-facing text.
    pub(super) fn resolve_approval(
        &mut self,
        pending: PendingApproval,
        choice: Option<usize>,
        resolved_by: ResolvedBy,
        cx: &mut Context,
    ) -> String {
        let PendingApproval { id, run, kind, choices, posted, inline, requester: _, expires_at: _ } = pending;
        let chosen = choice.map(|index| &choices[index]);
        let (user, answer_text) = match resolved_by {
            ResolvedBy::User(user, ApprovalDecision::Text(answer_text)) => (Some(user), Some(answer_text.as_str())),
            ResolvedBy::User(user, _) => (Some(user), None),
            ResolvedBy::Timeout | ResolvedBy::Cancellation => (None, None),
        };
        let event = Event::ApprovalResolved {
            id: id.clone(),
            choice: choice.filter(|_| user.is_some()),
            resolved_by: user.map(|user| user.name.clone()),
            text: answer_text.map(|text| cx.redact(text)),
        };
        self.record_event(run.as_ref(), event, cx);
        if let Some(turn) = &mut self.data.turn {
            turn.last_output_at = cx.now;
        }
        let outcome = format_outcome(resolved_by, chosen, cx);
        match (posted, inline) {
            (Some((_, summary)), Some(_)) => {
                if let Some(control) = self.get_control_state() {
                    control.record_outcome(&id, format!("{outcome} · {summary}"), cx.now);
                }
            }
            (Some((destination, body)), None) => {
                self.post_approval(&id, run.as_ref(), &destination, Content::text(format!("{outcome}\n{body}")), cx);
            }
            (None, _) => {}
        }
        match kind {
            ApprovalKind::AgentRequest(request) => {
                cx.send_command(AgentCommand::Answer { request, choice: chosen.map(|choice| choice.id.clone()) })
            }
            ApprovalKind::Form(progress) if user.is_some() => {
                self.apply_form_answer(*progress, answer_text, chosen, cx)
            }
            ApprovalKind::Form(progress) => progress.decline(cx),
            ApprovalKind::StalePrompt(prompt) if chosen.is_some_and(|choice| choice.kind == ChoiceKind::AllowOnce) => {
                self.enqueue(*prompt, false, false, cx);
            }
            ApprovalKind::PullRequest { proposal, requester } => {
                if chosen.is_some_and(|choice| choice.kind == ChoiceKind::AllowOnce) {
                    self.accept_proposal(proposal, requester);
                }
            }
            ApprovalKind::StalePrompt(_) => {}
            ApprovalKind::Setup => {
                self.apply_setup_answer(chosen.is_some_and(|choice| choice.kind == ChoiceKind::AllowOnce), cx)
            }
            ApprovalKind::Host(endpoint) => {
                self.apply_host_answer(endpoint.host, chosen.map(|choice| choice.kind), user, cx);
            }
            ApprovalKind::UnverifiedRun(_) if matches!(resolved_by, ResolvedBy::Cancellation) => {}
            ApprovalKind::UnverifiedRun(run) => {
                let is_confirmed = chosen.is_some_and(|choice| choice.kind == ChoiceKind::AllowOnce);
                self.release_unverified_run(&run, is_confirmed, cx);
            }
        }
        outcome
    }

    /// Posts or edits the message of an approval that belongs to no running turn.
    pub(super) fn post_approval(
        &self,
        id: &ApprovalId,
        run: Option<&RunId>,
        destination: &Destination,
        content: Content,
        cx: &mut Context,
    ) {
        cx.write(Write::Outbox(OutboxEntry {
            source: Some(self.build_source(run)),
            ..OutboxEntry::new(id.to_string(), &destination.conversation, content)
        }));
        cx.effects.commit_now = true;
    }
}

impl PendingApproval {
    pub(super) fn find_choice(&self, kind: ChoiceKind) -> Option<usize> {
        self.choices.iter().position(|choice| choice.kind == kind)
    }
}

fn build_text_input(id: &ApprovalId, kind: &ApprovalKind) -> Option<TextInput> {
    let (label, subcommand) = match kind {
        ApprovalKind::AgentRequest(_) => ("Deny with a reason", "deny"),
        ApprovalKind::Form(progress) if progress.form.fields.first()?.needs_typed_input() => {
            ("Type an answer", "answer")
        }
        _ => return None,
    };
    let command = compose_command(&["acp", subcommand], &[("approval", id.short().as_str())]);
    Some(TextInput { label: label.into(), command })
}

fn format_outcome(resolved_by: ResolvedBy, chosen: Option<&Choice>, cx: &Context) -> String {
    let (user, decision) = match resolved_by {
        ResolvedBy::User(user, decision) => (user, decision),
        ResolvedBy::Timeout => return "⌛ **Expired**, so it was denied".into(),
        ResolvedBy::Cancellation => return "⏹️ **Request withdrawn**".into(),
    };
    let (is_allowed, label) = match (decision, chosen) {
        (ApprovalDecision::Text(answer_text), _) => (true, answer_text.as_str()),
        (ApprovalDecision::AllowTurn, _) => (true, "Allow for this turn"),
        (_, Some(Choice { kind, label, .. })) => {
            (matches!(kind, ChoiceKind::AllowOnce | ChoiceKind::AllowAlways | ChoiceKind::Answer), label.as_str())
        }
        (_, None) => (false, "Denied"),
    };
    let label = text::escape_markdown(&text::truncate(&cx.redact(label), 80));
    let name = text::escape_markdown(&text::truncate(&user.name, 40));
    format!("{} **{label}** · {name}", if is_allowed { "✅" } else { "🚫" })
}
