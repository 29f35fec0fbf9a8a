//! Background jobs, run one at a time: worktrees, snapshots, undo and reports. A job is stored from before it starts
//! until its result is committed, so it is rerun after a crash.

use super::context::Context;
use super::delegation_state::{DelegationRequest, DelegationResult};
use super::project_jobs::{ProjectJob, ProjectJobResult};
use super::state::{Session, Turn};
use super::stored::BackgroundJob;
use crate::agent::profile::{Checkout, Edit};
use crate::chat::conversation::{Button, Content, Destination};
use crate::command::compose_command;
use crate::delivery::{OutboxEntry, Priority};
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::event::{Event, UndoOutcome};
use crate::id::{RunId, SessionKey, UserId};
use crate::request::{Principal, Reply, RequestContext};
use crate::text;
use crate::time::Timestamp;
use crate::view::render;
use crate::workspace::changes::{Changes, NameList, Snapshot, UndoReport, UndoRequest, Worktree, WorktreeCleanup};
use crate::workspace::history::{ForkRequest, RewindRequest};
use crate::workspace::setup::CommandTarget;

/// The first queued job, with all its arguments.
#[derive(Clone, Debug, PartialEq)]
pub enum JobRequest {
    Project(Box<CommandTarget>, ProjectJob),
    Delegation(Box<DelegationRequest>),
    /// A snapshot of the files as they were at `started_at`. The agent does not wait for it.
    SnapshotBefore {
        cwd: String,
        started_at: Timestamp,
        previous: Option<Snapshot>,
        /// The other snapshots that are still needed.
        retained: Vec<Snapshot>,
    },
    SnapshotAfter {
        cwd: String,
        run: RunId,
        before: Option<Snapshot>,
        ended_at: Option<Timestamp>,
    },
    Undo {
        root: String,
        request: Result<UndoRequest, UserError>,
    },
    Rewind {
        root: String,
        request: RewindRequest,
    },
    CreateForkBranch(Box<ForkRequest>),
    CopyForkFiles(Box<ForkRequest>),
    /// There is nothing to run, and this is the result.
    Finished(Result<(), UserError>),
    Release {
        cwd: String,
        worktree: Option<Worktree>,
        /// The pairs of snapshots whose diff can still be requested.
        diff_ranges: Vec<(Snapshot, Snapshot)>,
    },
    ReportToParent {
        run: RunId,
        outcome_text: String,
        parent: Option<SessionKey>,
        requester: Principal,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum JobResult {
    Done,
    /// The new snapshot, and the changes since the previous one.
    SnapshotTaken(Snapshot, Option<Changes>),
    NoRepository,
    Undone(UndoReport),
    FilesCopied {
        uncopied_paths: NameList,
    },
    Released(WorktreeCleanup),
    Project(ProjectJobResult),
    Delegation(DelegationResult),
}

impl Session {
    /// If there is a job, the caller runs it and responds with [`Input::JobFinished`](super::Input::JobFinished).
    pub fn get_job_request(&self) -> Option<JobRequest> {
        let checkout = self.profile.checkout.as_ref();
        let first = checkout.and_then(|checkout| checkout.first.clone());
        let build_request = |job| JobRequest::Project(Box::new(self.describe_command_target()), job);
        Some(match self.data.jobs.front()?.clone() {
            BackgroundJob::CreateWorktree => {
                build_request(ProjectJob::CreateWorktree(Box::new(self.worktree()?.clone())))
            }
            BackgroundJob::Command(job) => build_request(job.to_request()?),
            BackgroundJob::Delegation(job) => JobRequest::Delegation(Box::new(self.build_delegation_request(job)?)),
            BackgroundJob::StopCommands => build_request(ProjectJob::Stop),
            BackgroundJob::SnapshotBefore { cwd, started_at, .. } => JobRequest::SnapshotBefore {
                cwd,
                started_at,
                previous: checkout.and_then(|checkout| checkout.last.clone()),
                retained: self.list_diff_ranges().into_iter().flat_map(<[Snapshot; 2]>::from).chain(first).collect(),
            },
            BackgroundJob::SnapshotAfter { cwd, run, ended_at, .. } => {
                JobRequest::SnapshotAfter { cwd, run, before: self.data.before_snapshot.clone(), ended_at }
            }
            BackgroundJob::Undo { .. } => {
                let root = self.worktree().map_or(&self.spec.cwd, |worktree| &worktree.path).clone();
                JobRequest::Undo { root, request: self.build_undo_request(None) }
            }
            BackgroundJob::History(job) => self.build_history_request(&job),
            BackgroundJob::Release { .. } if self.has_process() => return None,
            BackgroundJob::Release { .. } => JobRequest::Release {
                cwd: self.spec.cwd.clone(),
                worktree: self.worktree().cloned(),
                diff_ranges: if self.data.is_deleted { Vec::new() } else { self.list_diff_ranges() },
            },
            BackgroundJob::ReportToParent { run, outcome_text } => {
                let parent = self.profile.parent_link.as_ref().map(|parent_link| parent_link.parent.clone());
                JobRequest::ReportToParent {
                    run,
                    outcome_text,
                    parent,
                    requester: self.data.spawned_by.clone().unwrap_or_else(Principal::operator),
                }
            }
        })
    }

    /// The worktree's root and the turn's start time, once, if the next commit sends a prompt to a worktree's agent.
    pub fn take_turn_start(&mut self) -> Option<(String, Timestamp)> {
        let started_at = self.data.jobs.iter_mut().fold(None, |latest, job| match job {
            BackgroundJob::SnapshotBefore { started_at, is_uncommitted, .. } => {
                std::mem::take(is_uncommitted).then_some(*started_at)
            }
            _ => latest,
        })?;
        Some((self.worktree()?.path.clone(), started_at))
    }

    /// The diff ranges of the session and of the last turn.
    fn list_diff_ranges(&self) -> Vec<(Snapshot, Snapshot)> {
        let Some(Checkout { first, last, edit, .. }) = &self.profile.checkout else { return Vec::new() };
        let turn_range = edit.as_ref().map(|edit| (edit.changes.before.clone(), edit.changes.after.clone()));
        first.clone().zip(last.clone()).into_iter().chain(turn_range).collect()
    }

    fn require_worktree(&self) -> Result<(&Checkout, &Worktree), UserError> {
        self.profile.checkout.as_ref().zip(self.worktree()).ok_or_else(|| {
            let cause = "Undo requires a worktree session, because other programs may have changed a shared directory.";
            UserError::new(
                Code::UnsupportedControl,
                cause,
                "Revert the changes with `git`. To use undo, spawn with `--worktree`.",
            )
        })
    }

    fn build_undo_request(&self, run: Option<&RunId>) -> Result<UndoRequest, UserError> {
        let (checkout, worktree) = self.require_worktree()?;
        let edit = checkout.last_edit(run)?;
        let turn = self.data.previous_turn.as_ref().filter(|turn| turn.run == edit.run);
        Ok(UndoRequest {
            changes: edit.changes.clone(),
            base_commit: worktree.base.clone(),
            turn_started_at: turn.map(|turn| turn.started_at),
            is_redo: edit.undone,
        })
    }

    pub(super) fn worktree(&self) -> Option<&Worktree> {
        self.profile.checkout.as_ref()?.worktree.as_ref()
    }

    pub(super) fn is_undo_pending(&self) -> bool {
        self.data.jobs.iter().any(|job| matches!(job, BackgroundJob::Undo { .. })) || self.is_rewind_pending()
    }

    /// The next turn detects whether the new directory is in a repository.
    pub(super) fn reset_checkout(&mut self) {
        self.profile.checkout = Some(Checkout::default());
    }

    pub(super) fn queue_before_snapshot(&mut self, cx: &Context) {
        let before =
            BackgroundJob::SnapshotBefore { cwd: self.spec.cwd.clone(), started_at: cx.now, is_uncommitted: true };
        self.data.jobs.extend(self.profile.checkout.as_ref().map(|_| before));
    }

    pub(super) fn queue_after_snapshot(&mut self, turn: &Turn, notified_user: Option<UserId>, cx: &Context) {
        let (cwd, run) = (self.spec.cwd.clone(), turn.run.clone());
        let after = BackgroundJob::SnapshotAfter {
            cwd,
            run,
            destination: turn.destination(),
            notified_user,
            ended_at: Some(turn.unobserved_since.unwrap_or(cx.now).min(cx.now)),
        };
        self.data.jobs.extend(self.profile.checkout.as_ref().map(|_| after));
    }

    pub(super) fn queue_checkout_release(&mut self, destination: Option<Destination>) {
        self.data.jobs.extend(self.profile.checkout.as_ref().map(|_| BackgroundJob::Release { destination }));
    }

    /// After a restore, the queued jobs are obsolete.
    pub(super) fn cancel_jobs(&mut self) {
        self.retain_setup_jobs();
        self.data.handoff.rewind = None;
        if let Some(checkout) = &mut self.profile.checkout {
            (checkout.edit, checkout.snapshot_pending) = (None, false);
        }
    }

    pub(super) fn queue_undo(&mut self, request: &RequestContext, run: Option<RunId>) -> Result<Reply, UserError> {
        let (checkout, _) = self.require_worktree()?;
        self.require_no_runs("Undo")?;
        if run.is_some() || !checkout.snapshot_pending {
            checkout.last_edit(run.as_ref())?;
        }
        self.data.jobs.push_back(BackgroundJob::Undo { requester: request.requester.name.clone() });
        Ok(Reply { suppress_reply: self.is_request_from_thread(request), ..Reply::from_text("Reverting the files.") })
    }

    pub(super) fn finish_job(&mut self, result: Result<JobResult, UserError>, cx: &mut Context) {
        let Some(job) = self.data.jobs.pop_front() else { return };
        match (job, result) {
            (BackgroundJob::CreateWorktree, Ok(JobResult::Project(ProjectJobResult::Created(created)))) => {
                self.finish_creation(*created, cx)
            }
            (BackgroundJob::CreateWorktree, Err(error)) => self.fail_creation(error, cx),
            (BackgroundJob::Command(job), Ok(JobResult::Project(result))) => {
                self.finish_command_job(job, Ok(result), cx)
            }
            (BackgroundJob::StopCommands, Err(error)) if !self.is_closed() => self.fail_creation(error, cx),
            (BackgroundJob::Command(job), Err(error)) => self.finish_command_job(job, Err(error), cx),
            (BackgroundJob::History(job), result) => self.finish_history_job(job, result, cx),
            (BackgroundJob::Delegation(job), result) => self.finish_delegation_job(job, result, cx),
            (BackgroundJob::Release { destination }, result) => self.report_cleanup(result, destination, cx),
            (BackgroundJob::SnapshotBefore { cwd, .. } | BackgroundJob::SnapshotAfter { cwd, .. }, _)
                if cwd != self.spec.cwd => {}
            (BackgroundJob::SnapshotBefore { .. }, Ok(JobResult::NoRepository)) if self.worktree().is_none() => {
                self.profile.checkout = None
            }
            (BackgroundJob::SnapshotBefore { .. }, Ok(JobResult::SnapshotTaken(before, _))) => {
                if let Some(checkout) = &mut self.profile.checkout {
                    checkout.first.get_or_insert_with(|| before.clone());
                }
                self.data.before_snapshot = Some(before);
            }
            (BackgroundJob::SnapshotBefore { .. }, Ok(_)) => {
                let cause = "The worktree is no longer a git checkout.";
                self.record_snapshot_error(UserError::new(Code::UnsupportedControl, cause, "Spawn a new session."));
            }
            (BackgroundJob::SnapshotBefore { .. } | BackgroundJob::SnapshotAfter { .. }, Err(error)) => {
                self.record_snapshot_error(error)
            }
            (
                BackgroundJob::SnapshotAfter { run, destination, notified_user, .. },
                Ok(JobResult::SnapshotTaken(after, changes)),
            ) => {
                if let Some(checkout) = &mut self.profile.checkout {
                    checkout.last = Some(after);
                }
                if let Some(changes) = changes {
                    self.report_changes(&run, changes, destination.as_ref(), notified_user, cx);
                }
            }
            (BackgroundJob::Undo { requester }, Ok(JobResult::Undone(report))) => {
                self.report_undo(report, &requester, cx)
            }
            (BackgroundJob::Undo { .. }, Err(error)) if !self.is_closed() => {
                self.post_undo_outcome(UndoOutcome::Failed, render::format_error(&error), cx)
            }
            _ => {}
        }
    }

    /// An earlier turn's changes must not be reported as those of a turn that has no snapshot.
    fn record_snapshot_error(&mut self, error: UserError) {
        (self.data.before_snapshot, self.data.handoff.snapshot_failure_seq) = (None, Some(self.seq));
        if let Some(checkout) = &mut self.profile.checkout {
            let cause = format!("The turn's changes are unknown, because its snapshot failed. {}", error.cause);
            (checkout.edit, checkout.snapshot_error) = (None, Some(UserError { cause, ..error }));
        }
    }

    fn report_changes(
        &mut self,
        run: &RunId,
        changes: Changes,
        destination: Option<&Destination>,
        notified_user: Option<UserId>,
        cx: &mut Context,
    ) {
        let line =
            format!("{}📝 {}", if notified_user.is_some() { "Done. " } else { "" }, render::format_changes(&changes));
        let mut buttons = Vec::new();
        if !self.is_closed() {
            self.record_event(Some(run), Event::FilesChanged { changes: changes.clone() }, cx);
            let build_button =
                |label, name| Button::try_new(label, compose_command(&["acp", name], &[("run", run.short().as_str())]));
            buttons.extend(
                build_button("Diff", "diff")
                    .into_iter()
                    .chain(self.worktree().and_then(|_| build_button("Undo", "undo"))),
            );
            buttons.extend(self.build_publish_button(cx));
        }
        if let Some(checkout) = &mut self.profile.checkout {
            (checkout.edit, checkout.snapshot_error) = (Some(Edit { run: run.clone(), changes, undone: false }), None);
        }
        let Some(destination) = destination else { return };
        let key = format!("{run}/{}", if notified_user.is_some() { "end/0" } else { "changes" });
        let entry = OutboxEntry::new(
            key,
            &destination.conversation,
            Content { notify: notified_user, buttons, ..Content::text(line) },
        );
        cx.write(Write::Outbox(OutboxEntry {
            source: Some(self.build_source(Some(run))),
            priority: Priority::Normal,
            ..entry
        }));
    }

    fn report_undo(&mut self, report: UndoReport, requester: &str, cx: &mut Context) {
        let Some(Checkout { last, edit: Some(edit), .. }) = &mut self.profile.checkout else { return };
        let (summary, details) = (render::format_changes(&report.changes), report.format_details());
        (*last, edit.changes, edit.undone) = (Some(report.changes.after.clone()), report.changes, !edit.undone);
        let (verb, next_effect) = if edit.undone { ("undid", "reapplies them") } else { ("reapplied", "undoes them") };
        if self.is_closed() {
            return;
        }
        let note =
            format!("(The user {verb} the changes that you last made to files. Read them again before you edit.)");
        self.data.next_prompt_note = Some(note);
        let heading = format!("↩️ {} {verb} the last turn's changes: {summary}", text::escape_markdown(requester));
        let text =
            cx.redact(&[vec![heading], details, vec![format!("`/acp undo` {next_effect}.")]].concat().join("\n"));
        self.post_undo_outcome(UndoOutcome::Applied, text, cx);
    }

    fn post_undo_outcome(&mut self, outcome: UndoOutcome, text: String, cx: &mut Context) {
        self.post_notice(&text.clone(), Event::Notice { text, undo: Some(outcome) }, cx);
    }

    fn report_cleanup(
        &mut self,
        result: Result<JobResult, UserError>,
        destination: Option<Destination>,
        cx: &mut Context,
    ) {
        self.report_kept_work(&result, cx);
        let summary = match (result, self.worktree()) {
            (Ok(JobResult::Released(cleanup)), Some(worktree)) => cx.redact(&cleanup.format_summary(worktree)),
            (Err(error), _) => render::format_error(&error),
            _ => return,
        };
        // Without a base, the worktree was never created.
        if let Some(destination) =
            destination.filter(|_| self.worktree().is_none_or(|worktree| !worktree.base.is_empty()))
        {
            self.post_text(&destination, "released", &summary, cx);
        }
        if let Some(checkout) = &mut self.profile.checkout {
            checkout.cleanup_summary = Some(summary);
        }
    }
}

impl Checkout {
    /// If `run` is given, it must be the last edit's run: an old button must not act on a later turn.
    pub fn last_edit(&self, run: Option<&RunId>) -> Result<&Edit, UserError> {
        match &self.edit {
            Some(edit) if run.is_none_or(|run| *run == edit.run) => Ok(edit),
            Some(_) => Err(UserError::new(
                Code::InvalidCommand,
                "That is no longer the last turn that changed files.",
                "`/acp diff session` shows all changes.",
            )),
            None => Err(self.snapshot_error.clone().unwrap_or_else(|| {
                UserError::new(Code::InvalidCommand, "No turn has changed any file yet.", "Ask the agent for a change.")
            })),
        }
    }
}
