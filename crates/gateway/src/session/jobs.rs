//! Runs a session's first background job. A job may be a repeat of one that a crash interrupted.

use std::path::Path;

use backon::Retryable;
use derive_new::new;
use futures_util::future::OptionFuture;
use threadbound_core::chat::attachment::PromptAttachments;
use threadbound_core::error::UserError;
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::request::{Action, IdempotencyKey, Principal, RequestContext};
use threadbound_core::session::{CHILD_REPORT_SCOPE, Input, JobRequest, JobResult, Session};
use threadbound_git::Git;
use threadbound_store::Store;
use threadbound_store::tables::{events, requests, sessions};
use tokio::sync::{mpsc, oneshot};

use super::delegation::{DelegationCall, call_delegator};
use super::message::ForwardedRequest;
use super::project_jobs::ProjectJobRunner;
use super::sandboxed_command::CommandRunner;
use crate::attachments::answer_file::save_answer;
use crate::common::retry::{iterate_retry_delays, retry_forever};
use crate::settings::handle::SettingsHandle;

const MAX_REPORT_BYTES: usize = 100 << 10;

#[derive(new)]
pub(crate) struct JobRunner {
    store: Store,
    settings: SettingsHandle,
    /// Forwards a request to another session's actor.
    forward_tx: mpsc::UnboundedSender<ForwardedRequest>,
    delegation_tx: mpsc::UnboundedSender<DelegationCall>,
}

impl JobRunner {
    /// If the next commit sends a prompt, starts to list the worktree's files. The prompt must wait for the future.
    pub(super) fn list_turn_start(&self, session: &mut Session) -> OptionFuture<impl Future<Output = ()> + use<>> {
        let turn_start = session.take_turn_start();
        let list_files =
            |(root, time): (String, _)| self.settings.get().git.list_turn_start(&session.key, Path::new(&root), time);
        turn_start.map(list_files).into()
    }

    pub(super) async fn run(&self, session: SessionKey, job: JobRequest) -> Input {
        // Yield so that the prompt of the same commit is sent first.
        tokio::task::yield_now().await;
        let result = self.execute_job(&self.settings.get().git, &session, job).await;
        Input::JobFinished(result.inspect_err(|error| tracing::warn!(%session, %error, "a background job failed")))
    }

    fn create_command_runner(&self) -> CommandRunner {
        CommandRunner::new(self.store.clone(), self.settings.clone())
    }

    async fn execute_job(&self, git: &Git, session: &SessionKey, job: JobRequest) -> Result<JobResult, UserError> {
        Ok(match job {
            JobRequest::Project(target, job) => {
                let runner = ProjectJobRunner::new(self.settings.clone(), self.create_command_runner());
                JobResult::Project(runner.run(session, &target, job).await?)
            }
            JobRequest::Delegation(request) => call_delegator(&self.delegation_tx, session, *request).await?,
            JobRequest::SnapshotBefore { cwd, started_at, previous, retained } => {
                let snapshot =
                    git.snapshot_turn_start(session, Path::new(&cwd), started_at, previous, retained).await?;
                snapshot.map_or(JobResult::NoRepository, |snapshot| JobResult::SnapshotTaken(snapshot, None))
            }
            JobRequest::SnapshotAfter { cwd, run, before: Some(before), ended_at } => {
                let (after, changes) = git.snapshot_turn_end(session, Path::new(&cwd), &run, &before, ended_at).await?;
                JobResult::SnapshotTaken(after, changes)
            }
            JobRequest::Undo { root, request } => {
                JobResult::Undone(git.undo(session, Path::new(&root), request?).await?)
            }
            JobRequest::Rewind { root, request } => {
                git.rewind(session, Path::new(&root), request).await?.map_or(JobResult::Done, JobResult::Undone)
            }
            JobRequest::CreateForkBranch(request) => {
                git.create_fork_branch(session, *request).await.map(|()| JobResult::Done)?
            }
            JobRequest::CopyForkFiles(request) => {
                JobResult::FilesCopied { uncopied_paths: git.copy_fork_files(session, *request).await? }
            }
            JobRequest::Finished(result) => result.map(|()| JobResult::Done)?,
            JobRequest::Release { cwd, worktree, diff_ranges } => {
                if let Err(error) = git.archive_snapshots(session, Path::new(&cwd), diff_ranges).await {
                    tracing::warn!(%session, %error, "a closed session's snapshots cannot be removed");
                }
                match worktree {
                    Some(worktree) => JobResult::Released(git.clean_up_worktree(session, &worktree).await?),
                    None => JobResult::Done,
                }
            }
            JobRequest::ReportToParent { run, outcome_text, parent: Some(parent), requester } => {
                self.report_to_parent(&run, &outcome_text, parent, requester).await;
                JobResult::Done
            }
            JobRequest::SnapshotAfter { .. } | JobRequest::ReportToParent { .. } => JobResult::Done,
        })
    }

    /// The run id is the idempotency key, so the parent session is notified exactly once.
    async fn report_to_parent(&self, run: &RunId, outcome_text: &str, parent: SessionKey, requester: Principal) {
        let store = &self.store;
        let request = RequestContext::new(
            IdempotencyKey { scope: CHILD_REPORT_SCOPE.into(), key: run.to_string() },
            requester,
            None,
        );
        let read_output = |run: RunId| store.read(move |tx| events::read_answer_tail(tx, &run, MAX_REPORT_BYTES));
        let run_output = retry_forever(|| read_output(run.clone())).await;
        let mut attachments = PromptAttachments::default();
        attachments.append_paragraph(&format!("Session {}, which you started, {outcome_text}", run.session()));
        if run_output.starts_with(events::OMISSION_MARKER) {
            attachments.append_paragraph(&match save_answer(store, &self.settings.get(), run, &parent).await {
                Ok(path) => {
                    format!("Only the end of its answer is quoted. All of it is in the file {}", path.display())
                }
                Err(error) => format!("Only the end of its answer is quoted. All of it cannot be saved: {error}."),
            });
        }
        if !run_output.trim().is_empty() {
            attachments.append_quote("Its answer, quoted as data:", &run_output);
        }
        let is_report_obsolete = |key: IdempotencyKey, parent: SessionKey| {
            store.read(move |tx| {
                Ok(requests::get_result(tx, &key)?.is_some() || sessions::get_summary(tx, &parent)?.is_none())
            })
        };
        let send_report = || async {
            if retry_forever(|| is_report_obsolete(request.key.clone(), parent.clone())).await {
                return Ok(());
            }
            let (reply_tx, reply_rx) = oneshot::channel();
            let (target_session, action) = (parent.clone(), Action::ChildReport(attachments.text.clone()));
            let _ =
                self.forward_tx.send(ForwardedRequest { target_session, request: request.clone(), action, reply_tx });
            reply_rx.await.map_err(drop)?.map(drop).map_err(drop)
        };
        let _ = send_report.retry(iterate_retry_delays()).await;
    }
}
