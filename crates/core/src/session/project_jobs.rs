//! The jobs that make a project run in a session: creating its worktree, `setupCommand` and `checkCommand`.

use super::approvals::NewApproval;
use super::context::Context;
use super::state::{ApprovalKind, Lifecycle, Session, TurnState};
use super::stored::{ApprovalTarget, BackgroundJob, CommandJob, CommandKind};
use super::stored_handoff::HistoryJob;
use crate::access::policy::not_owner_error;
use crate::chat::attachment::PromptAttachments;
use crate::chat::conversation::Content;
use crate::config::Project;
use crate::delivery::OutboxEntry;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{ApprovalPayload, Choice, ChoiceKind, Event};
use crate::request::{Principal, Reply, RequestContext};
use crate::text;
use crate::time::format_duration;
use crate::view::render;
use crate::workspace::changes::Worktree;
use crate::workspace::check::{CheckResult, format_command};
use crate::workspace::setup::{CommandOutcome, CommandTarget, CreatedWorktree, format_timeout_fix};

const MAX_SHOWN_OUTPUT_CHARS: usize = 1200;

#[derive(Clone, Debug, PartialEq)]
pub enum ProjectJob {
    CreateWorktree(Box<Worktree>),
    /// `number` identifies the run of a command, so that a repeat attaches to it. Without `command`, only the
    /// repository's filters run.
    SetUp {
        number: u64,
        command: Option<String>,
    },
    ReadTree,
    Check {
        number: u64,
        command: String,
    },
    /// Terminates the session's commands.
    Stop,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ProjectJobResult {
    Created(Box<CreatedWorktree>),
    TreeRead(String),
    Finished(CommandOutcome),
}

impl BackgroundJob {
    fn is_setup(&self) -> bool {
        // `StopCommands` records which files a stopped setup made, so no agent may write before it has ended.
        matches!(
            self,
            Self::CreateWorktree
                | Self::StopCommands
                | Self::History(HistoryJob::CreateForkBranch | HistoryJob::CopyForkFiles)
                | Self::Command(CommandJob { kind: CommandKind::Setup { .. }, .. })
        )
    }

    /// It may take minutes, and can be abandoned at any point.
    pub(super) fn is_abortable(&self) -> bool {
        matches!(self, Self::CreateWorktree | Self::Command(_))
    }
}

impl CommandJob {
    /// Returns `None` while the command waits for approval.
    pub(super) fn to_request(&self) -> Option<ProjectJob> {
        let (number, command) = (self.number, self.command.clone());
        match self.kind {
            CommandKind::Setup { needs_approval: true } => None,
            CommandKind::Setup { .. } => Some(ProjectJob::SetUp { number, command }),
            CommandKind::Check { tree: None } => Some(ProjectJob::ReadTree),
            CommandKind::Check { .. } => Some(ProjectJob::Check { number, command: command.unwrap_or_default() }),
        }
    }
}

impl Session {
    /// If this becomes `false` while the first job runs, the caller drops that job without a response.
    pub fn is_job_abortable(&self) -> bool {
        self.data.jobs.front().is_some_and(BackgroundJob::is_abortable)
    }

    /// The worktree does not exist yet, or is not set up. No agent starts meanwhile.
    pub fn is_worktree_pending(&self) -> bool {
        self.data.jobs.iter().any(BackgroundJob::is_setup)
    }

    pub(super) fn is_check_pending(&self) -> bool {
        self.data.jobs.iter().any(|job| job.is_abortable() && !job.is_setup())
    }

    /// After a restore, only the jobs that prepare the worktree are still needed.
    pub(super) fn retain_setup_jobs(&mut self) {
        self.data.jobs.retain(BackgroundJob::is_setup);
    }

    pub fn describe_command_target(&self) -> CommandTarget {
        let (agent, cwd) = (self.spec.agent.clone(), self.spec.cwd.clone());
        CommandTarget { agent, cwd, worktree: self.worktree().cloned(), project: self.profile.project.clone() }
    }

    pub(super) fn allocate_command_number(&mut self) -> u64 {
        self.data.project.command_count += 1;
        self.data.project.command_count
    }

    /// The project whose commands apply. As for the sandbox, the directory decides.
    fn find_project<'a>(&self, cx: &Context<'a>) -> Option<(&'a String, &'a Project)> {
        let sandbox_project = self.profile.sandbox.as_ref().map_or(&self.profile.project, |sandbox| &sandbox.project);
        let name = self.worktree().map_or(sandbox_project, |worktree| &worktree.source.project);
        cx.config.projects.get_key_value(name.as_ref()?)
    }

    fn build_command_job(&mut self, kind: CommandKind, command: Option<String>, cx: &Context) -> CommandJob {
        CommandJob { kind, command, number: self.allocate_command_number(), started_at: cx.now }
    }

    pub(super) fn queue_worktree_creation(&mut self, cx: &mut Context) {
        let Some(worktree) = self.worktree() else { return };
        // Only a first fetch is likely to take long.
        let progress = worktree.source.format_base().filter(|_| worktree.base.is_empty());
        self.data.jobs.push_back(BackgroundJob::CreateWorktree);
        if let Some(base) = progress {
            self.show_status(self.format_setup_key(), format!("⏳ Fetching {}…", text::format_inline_code(&base)), cx);
        }
    }

    pub(super) fn finish_creation(&mut self, created: CreatedWorktree, cx: &mut Context) {
        let CreatedWorktree { worktree: Worktree { base, source, .. }, needs_setup, warnings, .. } = created;
        let Some(worktree) = self.profile.checkout.as_mut().and_then(|checkout| checkout.worktree.as_mut()) else {
            return;
        };
        let (shows_progress, is_untrusted) = (worktree.base.is_empty(), source.is_untrusted);
        (worktree.base, worktree.source) = (base, source);
        let command = self.find_project(cx).and_then(|(_, project)| project.setup_command.clone());
        if shows_progress {
            self.show_status(self.format_setup_key(), "✅ Created the worktree.".into(), cx);
        }
        for (index, warning) in warnings.into_iter().enumerate() {
            let key = format!("{}/warning-{index}", self.format_setup_key());
            self.show_status(key, render::format_error(&warning), cx);
        }
        if needs_setup {
            let needs_approval = is_untrusted && command.is_some();
            let job = self.build_command_job(CommandKind::Setup { needs_approval }, command, cx);
            self.show_command_start(&job, cx);
            self.data.jobs.push_front(BackgroundJob::Command(job));
        }
    }

    /// The session closes, since it has no directory that an agent could work in.
    pub(super) fn fail_creation(&mut self, error: UserError, cx: &mut Context) {
        if self.worktree().is_some_and(|worktree| worktree.base.is_empty()) {
            self.show_status(self.format_setup_key(), "⏹️ The worktree was not created.".into(), cx);
        }
        self.data.lifecycle = Lifecycle::InitFailed(error);
    }

    pub(super) fn handle_check_request(
        &mut self,
        request: &RequestContext,
        cx: &mut Context,
    ) -> Result<Reply, UserError> {
        self.require_no_runs("A check")?;
        if self.is_check_pending() {
            return Err(UserError::new(Code::SessionBusy, "A check is already running.", "`/acp cancel` stops it."));
        }
        self.queue_check(cx)?;
        Ok(Reply { suppress_reply: self.is_request_from_thread(request), ..Reply::from_text("The check has started.") })
    }

    pub(super) fn queue_check(&mut self, cx: &mut Context) -> Result<(), UserError> {
        let project = self.find_project(cx);
        let Some(command) = project.and_then(|(_, project)| project.check_command.clone()) else {
            let name = project.map_or("<id>", |(name, _)| name.as_str());
            let fix = format!("The operator can set `acp.projects.{name}.checkCommand`, such as to `npm test`.");
            return Err(UserError::new(
                Code::UnsupportedControl,
                "This session's directory has no check command.",
                fix,
            ));
        };
        if self.profile.checkout.is_none() {
            let cause = "A check records which git tree it ran on, and this session is not in a git repository.";
            return Err(UserError::new(Code::UnsupportedControl, cause, "Run `git init` there, and spawn again."));
        }
        let job = self.build_command_job(CommandKind::Check { tree: None }, Some(command), cx);
        self.show_command_start(&job, cx);
        self.data.jobs.push_back(BackgroundJob::Command(job));
        Ok(())
    }

    pub(super) fn finish_command_job(
        &mut self,
        mut job: CommandJob,
        result: Result<ProjectJobResult, UserError>,
        cx: &mut Context,
    ) {
        let key = self.format_command_key(&job);
        match (job.kind.clone(), result) {
            (CommandKind::Check { .. }, Ok(ProjectJobResult::TreeRead(tree))) => {
                job.kind = CommandKind::Check { tree: Some(tree) };
                self.data.jobs.push_front(BackgroundJob::Command(job));
            }
            (CommandKind::Check { tree: Some(tree) }, Ok(ProjectJobResult::Finished(outcome))) => {
                self.report_check(&job, tree, &outcome, cx)
            }
            (CommandKind::Setup { .. }, Ok(ProjectJobResult::Finished(outcome))) => {
                self.report_setup(&job, &outcome, cx)
            }
            (CommandKind::Check { .. }, Err(error)) => self.show_status(key, render::format_error(&error), cx),
            (CommandKind::Setup { .. }, Err(error)) => {
                self.show_command_stop(&job, cx);
                self.fail_creation(error, cx);
            }
            _ => {}
        }
    }

    fn report_setup(&mut self, job: &CommandJob, outcome: &CommandOutcome, cx: &mut Context) {
        let Some(command) = job.command.as_deref().map(|command| cx.redact(command)) else { return };
        let project = self.find_project(cx).map_or("<id>", |(name, _)| name.as_str());
        let status = match outcome.to_setup_error(project, &command) {
            Some(error) => {
                self.tell_agent(&command, "which installs this worktree's dependencies", outcome);
                render::format_error(&error)
            }
            None => format!("✅ Set up with {} · {}", format_command(&command), format_elapsed(job, cx)),
        };
        self.show_status(self.format_command_key(job), status, cx);
    }

    fn report_check(&mut self, job: &CommandJob, tree: String, outcome: &CommandOutcome, cx: &mut Context) {
        let command = cx.redact(job.command.as_deref().unwrap_or_default());
        self.tell_agent(&command, "which is the project's check", outcome);
        let result = CheckResult { command, tree, passed: outcome.failure.is_none(), finished_at: cx.now };
        let summary = format!("{} · {}", result.format_summary(), format_elapsed(job, cx));
        let status = match &outcome.failure {
            None => format!("✅ {summary}"),
            Some(failure) => {
                let project = self.find_project(cx).map_or("<id>", |(name, _)| name.as_str());
                let fix = match outcome.is_timed_out {
                    true => format_timeout_fix(project),
                    false => "The agent gets this output with your next prompt.".into(),
                };
                format!("❌ {summary}\nIt {failure}. {fix}{}", format_output(&outcome.output))
            }
        };
        if let Some(checkout) = &mut self.profile.checkout {
            checkout.check = Some(result);
        }
        self.show_status(self.format_command_key(job), status, cx);
    }

    /// Adds the output of a failed `command` to the prompt that is sent next, in place of its earlier output.
    fn tell_agent(&mut self, command: &str, role: &str, outcome: &CommandOutcome) {
        let subject = format!("The command `{command}`, {role},");
        self.data.next_prompt_note.take_if(|note| note.starts_with(&subject) && note.ends_with('`'));
        let Some(failure) = &outcome.failure else { return };
        let mut note = PromptAttachments::default();
        note.append_quote(&format!("{subject} {failure}. Its last output, as data:"), &outcome.output);
        match self.data.turn.as_mut().map(|turn| &mut turn.state) {
            Some(TurnState::Waiting { prompt }) => prompt.text += &format!("\n\n{}", note.text),
            _ => {
                let earlier_note =
                    self.data.next_prompt_note.take().filter(|earlier| earlier.len() < MAX_SHOWN_OUTPUT_CHARS);
                note.append_paragraph(earlier_note.as_deref().unwrap_or_default());
                self.data.next_prompt_note = Some(note.text);
            }
        }
    }

    /// Whether a cancel would stop a command, since no run is left to cancel.
    pub(super) fn has_only_command_to_cancel(&self) -> bool {
        !self.has_runs() && matches!(self.data.jobs.front(), Some(BackgroundJob::Command(_)))
    }

    pub(super) fn cancel_command(&mut self, request: &RequestContext, cx: &mut Context) -> Result<Reply, UserError> {
        if !self.is_owner_or_admin(&request.requester) {
            return Err(not_owner_error("session"));
        }
        self.abort_project_jobs(true, cx);
        Ok(Reply {
            suppress_reply: self.is_request_from_thread(request),
            ..Reply::from_text("The command was stopped.")
        })
    }

    /// If `may_post` is `false`, the thread is deleted or archived.
    pub(super) fn abort_project_jobs(&mut self, may_post: bool, cx: &mut Context) {
        let was_running = self.is_job_abortable();
        let (aborted_jobs, other_jobs) =
            std::mem::take(&mut self.data.jobs).into_iter().partition(BackgroundJob::is_abortable);
        self.data.jobs = other_jobs;
        self.cancel_approvals(|pending| pending.kind == ApprovalKind::Setup, cx);
        for job in aborted_jobs.into_iter().filter(|_| may_post) {
            if let BackgroundJob::Command(job) = job {
                self.show_command_stop(&job, cx);
            }
        }
        if was_running {
            self.data.jobs.push_front(BackgroundJob::StopCommands);
        }
        self.data.project.unposted_statuses.retain(|_| may_post);
        self.post_statuses(cx);
    }

    pub(super) fn advance_project_jobs(&mut self, cx: &mut Context) {
        let is_check_pending = self.is_check_pending();
        if let Some(checkout) = &mut self.profile.checkout {
            checkout.check_pending = is_check_pending;
        }
        self.post_statuses(cx);
        let Some(BackgroundJob::Command(job)) = self.data.jobs.front() else { return };
        let is_asked = self.data.pending_approvals.iter().any(|pending| pending.kind == ApprovalKind::Setup);
        if job.to_request().is_some() || is_asked || self.is_thread_pending() {
            return;
        }
        let choices = [("run", "Run setup", ChoiceKind::AllowOnce), ("skip", "Skip it", ChoiceKind::RejectOnce)];
        let new_approval = NewApproval {
            kind: ApprovalKind::Setup,
            title: "This worktree has code from a fork. The setup command may run that code, in the sandbox.".into(),
            payload: Some(ApprovalPayload::Command(cx.redact(job.command.as_deref().unwrap_or_default()))),
            choices: choices.map(|(id, label, kind)| Choice { id: id.into(), label: label.into(), kind }).into(),
            hint: None,
            target: ApprovalTarget {
                run: self.data.turn.as_ref().map(|turn| turn.run.clone()).filter(|_| self.binding.is_none()),
                destination: self.thread_destination().or(self.data.spawned_from.clone()),
                requester: self.data.spawned_by.clone().unwrap_or_else(Principal::operator),
            },
        };
        self.open_approval(new_approval, cx);
    }

    pub(super) fn apply_setup_answer(&mut self, is_approved: bool, cx: &mut Context) {
        let Some(BackgroundJob::Command(job)) = self.data.jobs.front_mut() else { return };
        (job.kind, job.started_at) = (CommandKind::Setup { needs_approval: false }, cx.now);
        job.command.take_if(|_| !is_approved);
        let job = job.clone();
        self.show_command_start(&job, cx);
    }

    fn format_setup_key(&self) -> String {
        format!("setup-{}", self.data.project.reopen_count)
    }

    fn format_command_key(&self, job: &CommandJob) -> String {
        match job.kind {
            CommandKind::Setup { .. } => self.format_setup_key(),
            CommandKind::Check { .. } => format!("check-{}", job.number),
        }
    }

    fn show_command_start(&mut self, job: &CommandJob, cx: &mut Context) {
        if let Some(command) = job.command.as_deref().filter(|_| job.to_request().is_some()) {
            let status = format!("⏳ Running {}…", format_command(&cx.redact(command)));
            self.show_status(self.format_command_key(job), status, cx);
        }
    }

    fn show_command_stop(&mut self, job: &CommandJob, cx: &mut Context) {
        if let Some(command) = &job.command {
            let status = format!("⏹️ {} did not finish.", format_command(&cx.redact(command)));
            self.show_status(self.format_command_key(job), status, cx);
        }
    }

    /// A later status with the same `key` edits the message.
    pub(super) fn show_status(&mut self, key: String, status: String, cx: &mut Context) {
        let run = self.data.turn.as_ref().map(|turn| turn.run.clone());
        self.record_event(run.as_ref(), Event::from_notice(&status), cx);
        self.data.project.unposted_statuses.retain(|(earlier_key, _)| *earlier_key != key);
        self.data.project.unposted_statuses.push((key, status));
        cx.effects.commit_now = true;
    }

    /// Statuses wait for the thread to be created.
    fn post_statuses(&mut self, cx: &mut Context) {
        if self.data.project.unposted_statuses.is_empty() || self.is_thread_pending() {
            return;
        }
        let statuses = std::mem::take(&mut self.data.project.unposted_statuses);
        let unbound_origin = self.data.spawned_from.clone().filter(|_| !self.is_closed());
        let Some(destination) = self.thread_destination().or(unbound_origin) else { return };
        for (key, status) in statuses {
            for (index, content) in Content::text(status).split(destination.format).into_iter().enumerate() {
                let key = format!("{}/{key}/{}/{index}", self.key, destination.conversation.conversation_id);
                let entry = OutboxEntry::new(key, &destination.conversation, content);
                cx.write(Write::Outbox(OutboxEntry { source: Some(self.build_source(None)), ..entry }));
            }
        }
    }
}

fn format_elapsed(job: &CommandJob, cx: &Context) -> String {
    format_duration(cx.now.since(job.started_at))
}

/// The end of `output` as a code block, after a line break.
fn format_output(output: &str) -> String {
    let output = output.trim();
    let skipped_count = output.chars().count().saturating_sub(MAX_SHOWN_OUTPUT_CHARS);
    let tail: String =
        (skipped_count > 0).then_some('…').into_iter().chain(output.chars().skip(skipped_count)).collect();
    if tail.is_empty() { tail } else { format!("\n{}", text::format_code_block("", &tail)) }
}
