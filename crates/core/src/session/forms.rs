//! The agent's forms, asked one field at a time. Each field is a pending approval, so it is stored and expires.

use super::approvals::{MAX_CHOICES, NewApproval};
use super::context::Context;
use super::state::{ApprovalKind, PendingApproval, Session};
use super::stored::FormProgress;
use crate::agent::AgentCommand;
use crate::agent::form::{Answers, Field, FieldKind, Form};
use crate::error::{Code, UserError};
use crate::event::{Choice, ChoiceKind};
use crate::request::RequestContext;
use crate::schedule::OCCURRENCE_SCOPE;

/// The limit on the total size of a form's texts. An open form is part of the session's state.
const MAX_FORM_BYTES: usize = 2 << 20;

impl FormProgress {
    pub(super) fn validate_answer(&self, answer_text: &str) -> Result<(), UserError> {
        let field = self.form.fields.first().ok_or_else(|| "Pick one of its choices.".to_owned());
        field.and_then(|field| field.parse_answer(answer_text)).map(drop).map_err(invalid_answer_error)
    }

    pub(super) fn validate_choice(&self, choice: &Choice) -> Result<(), UserError> {
        let answer = self.form.fields.first().map(|field| field.build_answer(vec![choice.id.clone()]));
        answer.transpose().map(drop).map_err(invalid_answer_error)
    }

    /// A sentence that does not fit a choice or a number is a prompt. Anything else is meant as the answer.
    fn is_answer_attempt(&self, message_text: &str) -> bool {
        let is_free_text = |field: &Field| field.kind == FieldKind::Text && field.choices.is_empty();
        let is_sentence = message_text.split(',').any(|item| item.trim().contains(char::is_whitespace));
        self.form
            .fields
            .first()
            .is_some_and(|field| !is_sentence || is_free_text(field) || field.parse_answer(message_text).is_ok())
    }

    pub(super) fn decline(self, cx: &mut Context) {
        cx.send_command(AgentCommand::RespondToForm { request: self.form.request, answers: None });
    }
}

impl Session {
    pub(super) fn begin_form(&mut self, form: Form, cx: &mut Context) {
        let Some(target) = self.get_approval_target() else {
            return cx.send_command(AgentCommand::RespondToForm { request: form.request, answers: None });
        };
        let size = count_form_bytes(&form);
        if size > MAX_FORM_BYTES {
            self.post_info(
                format!("Declined the agent's form: it has {size} bytes, and the limit is {MAX_FORM_BYTES}."),
                cx,
            );
            return cx.send_command(AgentCommand::RespondToForm { request: form.request, answers: None });
        }
        if let Some(count) = form.fields.iter().map(|field| field.choices.len()).find(|&count| count > MAX_CHOICES) {
            self.post_info(
                format!("Declined the agent's form: a field has {count} choices; the limit is {MAX_CHOICES}."),
                cx,
            );
            return cx.send_command(AgentCommand::RespondToForm { request: form.request, answers: None });
        }
        self.ask_field(FormProgress { form, answers: Answers::new(), target }, cx);
    }

    /// While a form is open, a message from its requester is treated as the answer. Returns the index of its approval.
    pub(super) fn find_form_answered_by(&self, request: &RequestContext, answer_text: &str) -> Option<usize> {
        let is_eligible = !answer_text.trim().is_empty() && request.attachments().files.is_empty();
        // A scheduled prompt was written before the question was asked.
        let is_eligible = is_eligible && request.key.scope != OCCURRENCE_SCOPE;
        // An API token that may prompt is not thereby allowed to answer.
        let is_eligible = is_eligible && (request.requester.admin || request.requester.identity.is_some());
        let accepts_answer = |progress: &FormProgress| {
            progress.target.requester.id() == request.requester.id() && progress.is_answer_attempt(answer_text)
        };
        let pending_approvals = &self.data.pending_approvals;
        let first_inline = pending_approvals.iter().find(|pending| pending.inline.is_some()).map(|pending| &pending.id);
        let is_shown = |pending: &PendingApproval| pending.inline.is_none() || Some(&pending.id) == first_inline;
        pending_approvals.iter().position(|pending| {
            is_eligible
                && is_shown(pending)
                && matches!(&pending.kind, ApprovalKind::Form(progress) if accepts_answer(progress))
        })
    }

    pub(super) fn apply_form_answer(
        &mut self,
        mut progress: FormProgress,
        answer_text: Option<&str>,
        chosen: Option<&Choice>,
        cx: &mut Context,
    ) {
        let chosen = chosen.filter(|choice| choice.kind == ChoiceKind::Answer);
        let field = (!progress.form.fields.is_empty()).then(|| progress.form.fields.remove(0));
        let answer = field.as_ref().and_then(|field| match (answer_text, chosen) {
            (Some(answer_text), _) => field.parse_answer(answer_text).ok(),
            (None, chosen) => field.build_answer(vec![chosen?.id.clone()]).ok(),
        });
        if field.map_or(chosen.is_none(), |field| field.required && answer.is_none()) {
            return progress.decline(cx);
        }
        progress.answers.extend(answer);
        if progress.form.fields.is_empty() {
            return cx.send_command(AgentCommand::RespondToForm {
                request: progress.form.request,
                answers: Some(progress.answers),
            });
        }
        progress.form.message.clear();
        self.ask_field(progress, cx);
    }

    fn ask_field(&mut self, progress: FormProgress, cx: &mut Context) {
        let build_choice = |id: &str, label: &str, kind| Choice { id: id.into(), label: label.into(), kind };
        let field = progress.form.fields.first();
        let mut choices: Vec<Choice> = match field {
            Some(field) => field
                .choices
                .iter()
                .map(|option| build_choice(&option.value, &option.label, ChoiceKind::Answer))
                .collect(),
            None => vec![build_choice("", "Accept", ChoiceKind::Answer)],
        };
        let optional = field.is_some_and(|field| !field.required);
        choices.push(build_choice("", if optional { "Skip" } else { "Decline" }, ChoiceKind::RejectOnce));
        let question = field.map(|field| field.question.as_str()).unwrap_or_default();
        let new_approval = NewApproval {
            title: format!("{}\n{question}", progress.form.message).trim().into(),
            payload: None,
            choices,
            hint: Some(field.map_or_else(|| "Pick one.".into(), Field::format_hint)),
            target: progress.target.clone(),
            kind: ApprovalKind::Form(Box::new(progress)),
        };
        self.open_approval(new_approval, cx);
    }
}

fn invalid_answer_error(fix: String) -> UserError {
    UserError::new(Code::InvalidCommand, "That is not a valid answer to the agent's question.", fix)
}

fn count_form_bytes(form: &Form) -> usize {
    let choices = form.fields.iter().flat_map(|field| &field.choices);
    let field_bytes: usize = form
        .fields
        .iter()
        .map(|field| {
            field.name.len() + field.question.len() + field.constraints.pattern.as_ref().map_or(0, String::len)
        })
        .sum();
    form.message.len() + field_bytes + choices.map(|choice| choice.value.len() + choice.label.len()).sum::<usize>()
}
