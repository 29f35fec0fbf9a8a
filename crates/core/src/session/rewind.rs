//! Takes a session's files and conversation back to the end of a turn. The conversation changes only once the files
//! have, so a rewind that undo's rules refuse changes nothing. `/acp undo` reverses it until the next prompt is sent.

use super::context::Context;
use super::jobs::{JobRequest, JobResult};
use super::state::Session;
use super::stored::BackgroundJob;
use super::stored_handoff::{FinishedRewind, HistoryJob, RewindJob};
use crate::agent::profile::Edit;
use crate::error::{Code, UserError};
use crate::event::{Event, LogPosition, UndoOutcome};
use crate::request::{Reply, RequestContext};
use crate::text;
use crate::view::render;
use crate::workspace::changes::{UndoReport, UndoRequest};
use crate::workspace::history::RewindRequest;

const KEPT_FILES_NOTE: &str = "(Files may have changed since the last turn. Read them again before you edit.)";
const KEEP_FILES_HINT: &str = "To rewind only the conversation, add `--keep-files`.";

impl Session {
    pub(super) fn is_rewind_pending(&self) -> bool {
        self.data.jobs.iter().any(|job| matches!(job, BackgroundJob::History(HistoryJob::Rewind(_))))
    }

    /// `/acp undo` applies to a rewind, and not to the last turn.
    pub(super) fn has_rewind_to_undo(&self) -> bool {
        self.data.handoff.rewind.is_some() || self.is_rewind_pending()
    }

    pub(super) fn queue_rewind_undo(&mut self, request: &RequestContext, cx: &Context) -> Result<Reply, UserError> {
        let rewind = self.data.handoff.rewind.as_deref();
        let position = LogPosition::at_seq(&self.key, rewind.map_or(self.seq, |rewind| rewind.previous_seq));
        self.queue_rewind(request, position, rewind.is_none_or(|rewind| rewind.changes.is_none()), cx)
    }

    pub(super) fn queue_rewind(
        &mut self,
        request: &RequestContext,
        position: LogPosition,
        keeps_files: bool,
        cx: &Context,
    ) -> Result<Reply, UserError> {
        self.require_no_runs("Rewinding")?;
        let reply_to = request.origin.as_ref().map(|origin| origin.destination.clone());
        let job = RewindJob {
            position,
            keeps_files,
            requester: request.requester.name.clone(),
            requested_at: cx.now,
            reply_to,
        };
        self.build_rewind_request(&job)?;
        self.data.jobs.push_back(BackgroundJob::History(HistoryJob::Rewind(Box::new(job))));
        Ok(Reply { suppress_reply: request.origin.is_some(), ..Reply::from_text("Rewinding.") })
    }

    pub(super) fn build_rewind_request(&self, job: &RewindJob) -> Result<JobRequest, UserError> {
        if job.keeps_files || self.is_closed() {
            return Ok(JobRequest::Finished(Ok(())));
        }
        let worktree = self.worktree().ok_or_else(|| {
            let cause = "Rewinding files requires a worktree session, because other programs may have changed a shared \
                directory.";
            UserError::new(Code::UnsupportedControl, cause, KEEP_FILES_HINT)
        })?;
        let (root, base_commit) = (worktree.path.clone(), worktree.base.clone());
        let Some(run) = job.position.run.clone() else {
            let Some(FinishedRewind { changes: Some(changes), is_undone, .. }) = self.data.handoff.rewind.as_deref()
            else {
                return Ok(JobRequest::Finished(Ok(())));
            };
            let request =
                UndoRequest { changes: changes.clone(), base_commit, turn_started_at: None, is_redo: !is_undone };
            return Ok(JobRequest::Undo { root, request: Ok(request) });
        };
        if self.data.handoff.snapshot_failure_seq.is_some_and(|seq| seq >= job.position.seq) {
            let cause =
                format!("A snapshot failed after turn {}, so the later changes are not all known.", run.number());
            return Err(UserError::new(Code::UnsupportedControl, cause, KEEP_FILES_HINT));
        }
        Ok(JobRequest::Rewind { root, request: RewindRequest { run, requested_at: job.requested_at, base_commit } })
    }

    pub(super) fn finish_rewind(&mut self, job: RewindJob, result: Result<JobResult, UserError>, cx: &mut Context) {
        let report = match result {
            Ok(JobResult::Undone(report)) => Some(report),
            Ok(_) => None,
            Err(_) if self.is_closed() => None,
            Err(error) => {
                let text = render::format_error(&explain_failure(error, &job));
                return self.post_result(&text, Some(UndoOutcome::Failed), job.reply_to, cx);
            }
        };
        let (run, reversed) = match (job.position.run.clone(), self.data.handoff.rewind.take()) {
            (Some(run), _) => (run, None),
            (None, Some(reversed)) => (reversed.run.clone(), Some(reversed)),
            (None, None) => return,
        };
        let is_undone = reversed.as_ref().is_some_and(|reversed| !reversed.is_undone);
        let (edit, context) =
            reversed.map(|reversed| (reversed.previous_edit, reversed.previous_context)).unwrap_or_default();
        let previous_edit = report.as_ref().and_then(|report| self.record_rewound_files(report, edit));
        if self.is_closed() {
            return;
        }
        self.discard_previous_context();
        self.drop_continuation(cx);
        let previous_context = Some(self.replace_context(cx));
        if let Some(context) = context {
            self.restore_context(context);
        }
        if job.keeps_files && job.position.run.is_some() {
            self.data.next_prompt_note = Some(KEPT_FILES_NOTE.into());
        }
        let changes = report.as_ref().map(|report| report.changes.clone());
        let rewind =
            FinishedRewind { run, is_undone, previous_seq: self.seq, changes, previous_edit, previous_context };
        let text = cx.redact(&format_result(&job, &rewind, report.as_ref()));
        self.data.handoff.rewind = Some(Box::new(rewind));
        self.record_event(None, Event::Rewound { position: job.position, requester: job.requester }, cx);
        self.post_result(&text, Some(UndoOutcome::Applied), job.reply_to, cx);
    }

    /// Makes `edit` the last turn's changes, and returns the previous ones.
    fn record_rewound_files(&mut self, report: &UndoReport, edit: Option<Edit>) -> Option<Edit> {
        let checkout = self.profile.checkout.as_mut()?;
        let cause = "No turn has changed a file since the rewind.";
        let error = UserError::new(Code::InvalidCommand, cause, "`/acp diff session` shows all changes.");
        (checkout.last, checkout.snapshot_error) =
            (Some(report.changes.after.clone()), edit.is_none().then_some(error));
        std::mem::replace(&mut checkout.edit, edit)
    }
}

/// `error` is worded for an undo.
fn explain_failure(error: UserError, job: &RewindJob) -> UserError {
    let cause = format!("The conversation is unchanged. {}", error.cause);
    let fix = match &job.position.run {
        Some(run) => {
            format!("{} {KEEP_FILES_HINT}", error.fix.replace("/acp undo", &format!("/acp rewind {}", run.number())))
        }
        None => error.fix.clone(),
    };
    UserError { cause, fix, ..error }
}

fn format_result(job: &RewindJob, rewind: &FinishedRewind, report: Option<&UndoReport>) -> String {
    let (name, number) = (text::escape_markdown(&job.requester), rewind.run.number());
    let (heading, next_effect) = match rewind.is_undone {
        true => (format!("↩️ {name} undid the rewind to turn {number}."), "repeats the rewind"),
        false => (format!("⏪ {name} rewound the conversation to the end of turn {number}."), "reverses this"),
    };
    let files = match report {
        Some(report) => format!("Restored {}", render::format_changes(&report.changes)),
        None => "No file was changed.".into(),
    };
    let details = report.map(UndoReport::format_details).unwrap_or_default();
    [vec![heading, files], details, vec![format!("`/acp undo` {next_effect}, until the next prompt.")]]
        .concat()
        .join("\n")
}
