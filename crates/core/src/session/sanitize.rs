//! The only point at which an agent's text enters a session. Secrets are redacted, invisible characters are escaped and
//! sizes are bounded here, so no later code has to.
//!
//! Every pattern lists every field: a new field or variant does not compile until it is handled.

use std::borrow::Cow;

use super::context::Context;
use super::jobs::JobResult;
use super::project_jobs::ProjectJobResult;
use super::state::Session;
use crate::agent::form::{Field, Form, Value};
use crate::agent::profile::{SelectOption, Setting, SlashCommand};
use crate::agent::{AgentCommand, AgentEvent, AgentExit, ApprovalRequest, Output, StartFailure, StopReason};
use crate::error::UserError;
use crate::event::{ApprovalPayload, Choice, Cost, PlanStep, Tool, ToolDetails, Usage};
use crate::request::Action;
use crate::text::{self, Redactor, RedactorState, SecretAliases};
use crate::workspace::changes::UndoReport;

const MAX_LABEL_UNITS: usize = 1000;
const MAX_CURRENCY_UNITS: usize = 16;
const MAX_SUBAGENT_STREAMS: usize = 64;
/// For each text of an error, which is stored in the session's row as its last error.
const MAX_ERROR_UNITS: usize = 4000;

struct Sanitizer<'a> {
    redactor: &'a Redactor,
    aliases: &'a mut SecretAliases,
}

impl Session {
    pub(super) fn sanitize_event(&mut self, mut event: AgentEvent, cx: &Context) -> AgentEvent {
        let mut sanitizer = self.create_sanitizer(cx);
        match &mut event {
            AgentEvent::ContextForked | AgentEvent::Disconnected
            | AgentEvent::CaughtUp
            | AgentEvent::Stopped
            | AgentEvent::TokensUsed(_)
            | AgentEvent::Ready { capabilities: _, replayed: _ }
            | AgentEvent::Steered { accepted: _ }
            | AgentEvent::BackgroundProcesses { running: _ }
            // A host is plain ASCII, and is redacted where it is displayed.
            | AgentEvent::WaitingHosts(_)
            | AgentEvent::Configured(Ok(()))
            | AgentEvent::Done(Ok(StopReason::Finished | StopReason::Denied | StopReason::Cancelled)) => {}
            AgentEvent::Output(output) => self.sanitize_output(output, cx),
            AgentEvent::Approval(permission) => sanitizer.clean_permission(permission),
            AgentEvent::Questions(form) => sanitizer.clean_form(form),
            AgentEvent::Withdrawn { request } => sanitizer.clean_identifier(request),
            AgentEvent::Settings(settings) => {
                for Setting { key, current, values, is_permission_neutral: _ } in settings {
                    sanitizer.clean_identifier(key);
                    sanitizer.clean_identifier(current);
                    sanitizer.clean_entries(values);
                }
            }
            AgentEvent::SettingChanged { key, value } => {
                sanitizer.clean_identifier(key);
                sanitizer.clean_identifier(value);
            }
            AgentEvent::Commands(commands) => {
                for SlashCommand { name, description } in commands {
                    sanitizer.clean_code(name);
                    sanitizer.clean_label(description);
                }
            }
            AgentEvent::SessionsListed(Ok(sessions)) => sanitizer.clean_entries(sessions),
            AgentEvent::Title(text) | AgentEvent::Configured(Err(text)) | AgentEvent::SessionsListed(Err(text)) => {
                sanitizer.clean_prose(text);
            }
            AgentEvent::Notice(text) | AgentEvent::Done(Ok(StopReason::Truncated(text))) => sanitizer.clean_prose(text),
            AgentEvent::StartFailed(StartFailure { error, is_retryable: _ }) | AgentEvent::Done(Err(error)) => {
                sanitizer.clean_error(error);
            }
            AgentEvent::Done(Ok(StopReason::ProviderFailed(failure))) => sanitizer.clean_error(&mut failure.error),
            AgentEvent::Gone(AgentExit { description, stderr, is_external_cause: _, prompt_unsent: _ }) => {
                sanitizer.clean_prose(description);
                sanitizer.clean_log(stderr);
            }
        }
        event
    }

    fn sanitize_output(&mut self, output: &mut Output, cx: &Context) {
        let mut sanitizer = self.create_sanitizer(cx);
        match output {
            // Invisible characters in a stream are escaped where it is displayed. Its events keep the exact text.
            Output::Text(chunk) => {
                let state = self.output_turn_mut().map(|turn| &mut turn.text_redaction);
                *chunk = cx.redactor.redact_stream(state.unwrap_or(&mut RedactorState::default()), chunk);
            }
            Output::Thought(chunk) => {
                let state = self.output_turn_mut().map(|turn| &mut turn.thought_redaction);
                *chunk = cx.redactor.redact_stream(state.unwrap_or(&mut RedactorState::default()), chunk);
            }
            Output::Tool { tool: Tool { id, title, status: _, details }, first: _ } => {
                sanitizer.clean_identifier(id);
                sanitizer.clean_prose(title);
                sanitizer.clean_tool_details(details);
            }
            Output::SubagentText { parent, text, is_thought: _ } => {
                sanitizer.clean_identifier(parent);
                let states = &mut self.data.subagent_redaction;
                let mut state = states.remove(parent.as_str()).unwrap_or_default();
                *text = cx.redactor.redact_stream(&mut state, text);
                if state != RedactorState::default() {
                    if states.len() == MAX_SUBAGENT_STREAMS {
                        states.pop_first();
                    }
                    states.insert(parent.clone(), state);
                }
            }
            Output::Notice { severity: _, text } => sanitizer.clean_prose(text),
            // A file that contains a secret is not sent.
            Output::File { name, bytes: _ } => sanitizer.clean_code(name),
            Output::Plan(steps) => {
                for PlanStep { text, status: _ } in steps {
                    sanitizer.clean_prose(text);
                }
            }
            Output::Usage(Usage { used: _, size: _, cost: Some(Cost { amount: _, currency }) }) => {
                sanitizer.clean_code(currency);
                *currency = text::truncate(currency, MAX_CURRENCY_UNITS).into_owned();
            }
            Output::Usage(Usage { used: _, size: _, cost: None }) | Output::MessageBoundary | Output::Hidden => {}
        }
    }

    /// Cleans the actions that carry an agent's text. A user's text reaches the agent unchanged.
    pub(super) fn sanitize_action(&mut self, mut action: Action, cx: &Context) -> Action {
        let sanitizer = self.create_sanitizer(cx);
        match &mut action {
            Action::SendFile { path, file, caption } => {
                sanitizer.clean_code(path);
                sanitizer.clean_code(&mut file.name);
                sanitizer.clean_prose(caption);
            }
            Action::ChildReport(text) => sanitizer.redact(text),
            _ => {}
        }
        action
    }

    /// In a child session, the first prompt is the parent agent's text.
    pub(super) fn sanitize_first_prompt(&mut self, mut prompt: String, cx: &Context) -> String {
        if self.profile.parent_link.is_some() {
            self.create_sanitizer(cx).redact(&mut prompt);
        }
        prompt
    }

    /// Git reports the names of files that the agent made.
    pub(super) fn sanitize_job_result(&mut self, result: &mut Result<JobResult, UserError>, cx: &Context) {
        let sanitizer = self.create_sanitizer(cx);
        match result {
            Ok(JobResult::SnapshotTaken(_, Some(changes)) | JobResult::Undone(UndoReport { changes, .. })) => {
                for path in &mut changes.paths {
                    sanitizer.clean_code(path);
                }
            }
            Ok(JobResult::Project(ProjectJobResult::Created(created))) => {
                created.warnings.iter_mut().for_each(|warning| sanitizer.clean_error(warning))
            }
            Ok(JobResult::Project(ProjectJobResult::Finished(outcome))) => {
                outcome.failure.iter_mut().chain([&mut outcome.output]).for_each(|text| sanitizer.clean_prose(text))
            }
            Ok(_) => {}
            Err(error) => sanitizer.clean_error(error),
        }
    }

    /// For an error that quotes a forge, git or a hook.
    pub(super) fn sanitize_error(&mut self, mut error: UserError, cx: &Context) -> UserError {
        self.create_sanitizer(cx).clean_error(&mut error);
        error
    }

    /// Puts the secrets back into the identifiers that return to the agent.
    pub(super) fn restore_identifiers(&self, cx: &mut Context) {
        let restore = |identifier: &mut String| self.data.secret_aliases.restore(cx.redactor, identifier);
        for command in &mut cx.effects.commands {
            match command {
                AgentCommand::Answer { request, choice } => [request].into_iter().chain(choice).for_each(restore),
                AgentCommand::Configure { key, value } => [key, value].into_iter().for_each(restore),
                AgentCommand::SetResumeId(session_id) => restore(session_id),
                AgentCommand::RespondToForm { request, answers } => {
                    restore(request);
                    for (name, value) in answers.iter_mut().flatten() {
                        restore(name);
                        match value {
                            Value::Text(text) => restore(text),
                            Value::List(items) => items.iter_mut().for_each(restore),
                            Value::Boolean(_) | Value::Integer(_) | Value::Number(_) => {}
                        }
                    }
                }
                AgentCommand::Start(_)
                | AgentCommand::Submit { .. }
                | AgentCommand::Cancel { .. }
                | AgentCommand::ListSessions
                | AgentCommand::SetHostRules(_)
                | AgentCommand::DeleteState
                | AgentCommand::SetForkId(_)
                | AgentCommand::SaveContext
                | AgentCommand::RestoreContext
                | AgentCommand::Close(_) => {}
            }
        }
    }

    fn create_sanitizer<'a>(&'a mut self, cx: &Context<'a>) -> Sanitizer<'a> {
        Sanitizer { redactor: cx.redactor, aliases: &mut self.data.secret_aliases }
    }
}

impl Sanitizer<'_> {
    fn redact(&self, text: &mut String) {
        if let Cow::Owned(redacted) = self.redactor.redact_truncated(text) {
            *text = redacted;
        }
    }

    fn clean_prose(&self, text: &mut String) {
        self.redact(text);
        *text = text::printable(text).into_owned();
    }

    fn clean_code(&self, text: &mut String) {
        self.redact(text);
        if let Cow::Owned(escaped) = text::escape_invisible(text) {
            *text = escaped;
        }
    }

    fn clean_label(&self, text: &mut String) {
        self.redact(text);
        *text = text::truncate(&text::format_plain_label(text), MAX_LABEL_UNITS).into_owned();
    }

    /// For a value that returns to the agent. The code that displays it escapes its invisible characters.
    fn clean_identifier(&mut self, identifier: &mut String) {
        self.aliases.conceal(self.redactor, identifier);
    }

    /// Keeps the end, which holds a program's last error.
    fn clean_log(&self, log: &mut String) {
        self.clean_prose(log);
        if let Some((start, _)) = log.char_indices().nth_back(MAX_ERROR_UNITS) {
            log.replace_range(..start, "…");
        }
    }

    fn clean_error(&self, UserError { code: _, cause, fix, detail }: &mut UserError) {
        for sentence in [cause, fix] {
            self.clean_prose(sentence);
            *sentence = text::truncate(sentence, MAX_ERROR_UNITS).into_owned();
        }
        if let Some(detail) = detail {
            self.clean_log(detail);
        }
    }

    fn clean_tool_details(&mut self, ToolDetails { command, input, output, exit_code: _, parent }: &mut ToolDetails) {
        for code in [command, input].into_iter().flatten() {
            *code = text::escape_invisible(&self.redactor.redact_excerpt(code)).into_owned();
        }
        if let Some(output) = output {
            *output = text::printable(&self.redactor.redact_excerpt(output)).into_owned();
        }
        if let Some(parent) = parent {
            self.clean_identifier(parent);
        }
    }

    fn clean_entries(&mut self, entries: &mut [SelectOption]) {
        for SelectOption { value, label } in entries {
            self.clean_identifier(value);
            self.clean_label(label);
        }
    }

    fn clean_permission(&mut self, permission: &mut ApprovalRequest) {
        // `shell_command` is only matched. It is neither shown nor stored.
        let ApprovalRequest { request, title, payload, choices, shell_command: _ } = permission;
        self.clean_identifier(request);
        match payload {
            // Some agents repeat the command as the title, and the two must stay equal to be shown once.
            Some(command @ ApprovalPayload::Command(_)) if command.repeats_title(title) => self.clean_code(title),
            _ => self.clean_prose(title),
        }
        match payload {
            Some(ApprovalPayload::Command(text) | ApprovalPayload::Diff(text) | ApprovalPayload::Host(text)) => {
                self.clean_code(text)
            }
            // A tool's input as JSON may hold a command or a path. Any other input is prose, such as a plan.
            Some(ApprovalPayload::Input(text)) if text.starts_with(['{', '[']) => self.clean_code(text),
            Some(ApprovalPayload::Input(text)) => self.clean_prose(text),
            None => {}
        }
        for Choice { id, label, kind: _ } in choices {
            self.clean_identifier(id);
            self.clean_label(label);
        }
    }

    fn clean_form(&mut self, Form { request, message, fields }: &mut Form) {
        self.clean_identifier(request);
        self.clean_prose(message);
        for Field { name, question, required: _, kind: _, choices, free_text_field, constraints } in fields {
            // Cleaning would change what a pattern matches.
            constraints.pattern.take_if(|pattern| {
                let mut cleaned = pattern.clone();
                self.clean_code(&mut cleaned);
                cleaned != *pattern
            });
            self.clean_identifier(name);
            self.clean_prose(question);
            self.clean_entries(choices);
            if let Some(field_name) = free_text_field {
                self.clean_identifier(field_name);
            }
        }
    }
}
