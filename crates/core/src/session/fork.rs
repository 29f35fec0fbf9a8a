//! A new session that starts with the conversation, the commit and the files of another.

use super::context::Context;
use super::jobs::{JobRequest, JobResult};
use super::state::{Lifecycle, ProcessState, Session};
use super::stored::BackgroundJob;
use super::stored_handoff::{HistoryJob, NativeFork};
use crate::agent::profile::ForkOrigin;
use crate::agent::{AgentCommand, StartMode};
use crate::error::UserError;
use crate::event::{Event, LogPosition};
use crate::text;
use crate::workspace::history::ForkRequest;

impl Session {
    /// Call it when the worktree's creation is queued. The files are copied after setup, whose files are not work.
    pub(super) fn begin_fork(&mut self, cx: &mut Context) {
        let Some(ForkOrigin { position, agent_session, .. }) = self.profile.forked_from.clone() else { return };
        self.record_event(None, Event::Forked { position }, cx);
        (self.data.handoff.is_needed, self.data.handoff.native_fork) =
            (true, agent_session.map(|_| NativeFork::Pending));
        if self.worktree().is_none() {
            let note = "Its directory is not a git repository, so both sessions share the current files.";
            return self.show_fork_status(note, cx);
        }
        self.data.jobs.push_front(BackgroundJob::History(HistoryJob::CreateForkBranch));
        self.data.jobs.push_back(BackgroundJob::History(HistoryJob::CopyForkFiles));
    }

    /// The agent's own session has the whole conversation, and no turn is adding to it.
    pub fn has_complete_context(&self) -> bool {
        let data = &self.data;
        data.turn.is_none()
            && !data.handoff.is_needed
            && data.start_mode == StartMode::Resume
            && data.resume_session_id.is_none()
    }

    /// Call it before each start. Only the first may fork, and an agent need not have saved a copy that it never used.
    pub(super) fn request_native_fork(&mut self, cx: &mut Context) {
        let agent_session = self.profile.forked_from.as_ref().and_then(|origin| origin.agent_session.clone());
        match (self.data.handoff.native_fork.take(), agent_session) {
            (Some(NativeFork::Pending), Some(id)) => cx.send_command(AgentCommand::SetForkId(id)),
            (Some(_), _) => self.data.start_mode = StartMode::Fresh,
            (None, _) => {}
        }
    }

    /// If `Some`, the caller responds with whether that conversation has changed since, in
    /// [`Input::ForkSourceChanged`](super::Input::ForkSourceChanged).
    pub fn get_fork_query(&self) -> Option<&LogPosition> {
        let is_due = self.data.handoff.native_fork == Some(NativeFork::Unverified)
            && matches!(self.data.process, ProcessState::Ready(_));
        Some(&self.profile.forked_from.as_ref().filter(|_| is_due)?.position)
    }

    pub(super) fn verify_native_fork(&mut self, has_source_changed: bool, cx: &mut Context) {
        self.data.handoff.native_fork = Some(NativeFork::Verified);
        if has_source_changed {
            self.replace_context(cx);
        }
    }

    pub(super) fn build_history_request(&self, job: &HistoryJob) -> JobRequest {
        let fork_request = self.profile.forked_from.clone().zip(self.worktree().cloned()).map(|(origin, worktree)| {
            let ForkOrigin { position, directory, .. } = origin;
            Box::new(ForkRequest {
                source_session: position.session,
                source_directory: directory,
                run: position.run,
                worktree,
            })
        });
        match (job, fork_request.filter(|_| self.data.lifecycle == Lifecycle::Creating)) {
            (HistoryJob::Rewind(job), _) => {
                self.build_rewind_request(job).unwrap_or_else(|error| JobRequest::Finished(Err(error)))
            }
            (HistoryJob::CreateForkBranch, Some(request)) => JobRequest::CreateForkBranch(request),
            (HistoryJob::CopyForkFiles, Some(request)) => JobRequest::CopyForkFiles(request),
            (_, None) => JobRequest::Finished(Ok(())),
        }
    }

    pub(super) fn finish_history_job(
        &mut self,
        job: HistoryJob,
        result: Result<JobResult, UserError>,
        cx: &mut Context,
    ) {
        match (job, result) {
            (HistoryJob::Rewind(job), result) => self.finish_rewind(*job, result, cx),
            _ if self.data.lifecycle != Lifecycle::Creating => {}
            (_, Err(error)) => {
                self.data.jobs.retain(|job| *job != BackgroundJob::CreateWorktree);
                self.fail_creation(error, cx);
            }
            (_, Ok(JobResult::FilesCopied { uncopied_paths })) => {
                let mut note = "This worktree has a copy of its files.".to_owned();
                if uncopied_paths.total_count > 0 {
                    note += &format!(" Too large or unreadable, and so as last committed: {uncopied_paths}.");
                }
                self.show_fork_status(&cx.redact(&note), cx);
            }
            (_, Ok(_)) => {}
        }
    }

    fn show_fork_status(&mut self, note: &str, cx: &mut Context) {
        let Some(ForkOrigin { position, .. }) = &self.profile.forked_from else { return };
        let turn = position.run.as_ref().map(|run| format!(" as of turn {}", run.number())).unwrap_or_default();
        let status = format!("🍴 This continues the conversation of session `{}`{turn}. {note}", position.session);
        self.show_status("fork".into(), status, cx);
    }

    /// For the agent, whose conversation has paths in the other session's directory.
    pub(super) fn format_fork_note(&self) -> Option<String> {
        let origin = self.profile.forked_from.as_ref().filter(|origin| origin.directory != self.spec.cwd)?;
        let [source, copy] = [&origin.directory, &self.spec.cwd].map(|path| text::format_inline_code(path));
        Some(format!("The conversation began in {source}. You work in a copy, {copy}: use only paths in that copy."))
    }
}
