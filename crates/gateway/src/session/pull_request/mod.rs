//! Runs a session's operations on git and on the forge. Each may be a repeat, so a write is looked up first.

mod commit;
mod poll;
mod publish;
mod remote;

use std::time::Duration;

use backon::Retryable;
use derive_new::new;
use threadbound_core::config::ForgeKind;
use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::{ForgeError, ForgeErrorKind, PullRequestState};
use threadbound_core::id::SessionKey;
use threadbound_core::pull_request::{Operation, OperationError, OperationResult, Target};
use threadbound_core::session::Input;
use threadbound_core::workspace::setup::CommandTarget;
use threadbound_store::Store;

use self::remote::Remote;
use super::sandboxed_command::CommandRunner;
use crate::common::accounts::Accounts;
use crate::settings::handle::SettingsHandle;

const MERGE_RETRY_DELAYS: [Duration; 8] = [Duration::from_secs(1); 8];

#[derive(new)]
pub(crate) struct OperationRunner {
    store: Store,
    settings: SettingsHandle,
    accounts: Accounts,
}

impl OperationRunner {
    pub(super) async fn run(&self, session: SessionKey, location: CommandTarget, operation: Operation) -> Input {
        let result = self.execute(&session, &location, operation).await;
        if let Err(OperationError::Transient(error, _) | OperationError::Permanent(error)) = &result {
            tracing::warn!(%session, %error, "a pull request operation failed");
        }
        Input::OperationFinished(Box::new(result))
    }

    async fn execute(
        &self,
        session: &SessionKey,
        location: &CommandTarget,
        operation: Operation,
    ) -> Result<OperationResult, OperationError> {
        let (settings, worktree) = (self.settings.get(), location.worktree.as_ref());
        match operation {
            Operation::Prepare { target } => publish::prepare(&self.store, &settings, session, location, target).await,
            Operation::Commit { command_number, subject, author } => {
                let commands = CommandRunner::new(self.store.clone(), self.settings.clone());
                let timeout = settings
                    .get_project(worktree.and_then(|worktree| worktree.source.project.as_deref()))
                    .and_then(|project| project.command_timeout_minutes.0);
                commit::commit_changes(&commands, session, location, command_number, subject, author, timeout).await?;
                let (commit, tree) = settings.branches.read_tip(session, worktree).await?;
                Ok(OperationResult::Committed { commit, tree })
            }
            Operation::Push(push) => {
                let remote = Remote::open(&settings, session, worktree, &push.target).await?;
                remote.branches.push(&remote.branch, &push).await.map(|()| OperationResult::Done)
            }
            Operation::Describe { target, title, summary, record, thread } => {
                let thread_url = thread.and_then(|thread| {
                    self.accounts.get_channel(&thread.account)?.get_conversation_url(&thread.conversation_id)
                });
                let remote = Remote::open(&settings, session, worktree, &target).await?;
                publish::describe(&self.store, &remote, title, &summary, &record, thread_url).await
            }
            Operation::MarkReady { target, number } => {
                let remote = Remote::open(&settings, session, worktree, &target).await?;
                if remote.find_pull_request(number).await?.is_none() {
                    return Ok(OperationResult::Deleted);
                }
                remote.forge.set_draft(&target.repository, number, false).await?;
                Ok(OperationResult::Done)
            }
            Operation::Merge { target, number, expected_head } => {
                merge(&Remote::open(&settings, session, worktree, &target).await?, number, &expected_head).await
            }
            Operation::Poll { target, number, known_head, watch, needs_logs } => {
                let remote = Remote::open(&settings, session, worktree, &target).await?;
                poll::observe(&remote, number, &known_head, &watch, needs_logs).await
            }
            Operation::DeleteBranch { target, merged_head } => {
                let remote = Remote::open(&settings, session, worktree, &target).await?;
                remote.branches.delete(&remote.branch, &merged_head).await.map(|()| OperationResult::Done)
            }
        }
    }
}

/// The forge decides whether the token's user may merge, and whether the required checks and reviews are present.
async fn merge(remote: &Remote<'_>, number: u64, expected_head: &str) -> Result<OperationResult, OperationError> {
    let Target { repository, .. } = remote.branch.target;
    let Some(pull_request) = remote.find_pull_request(number).await? else { return Ok(OperationResult::Deleted) };
    if pull_request.is_draft && pull_request.state == PullRequestState::Open {
        let cause = format!("Pull request #{number} is a draft.");
        let fix = "Send `/acp pr ready`, then `/acp pr merge`.";
        return Err(UserError::new(Code::InvalidCommand, cause, fix).into());
    }
    let method = remote.forge.get_repository(repository).await?.merge_method;
    // Gitea refuses a merge while it tests for conflicts, which it does after every push and interrupted merge.
    let is_gitea = remote.forge.endpoint().kind == ForgeKind::Gitea;
    let is_being_tested = |error: &ForgeError| is_gitea && error.kind == ForgeErrorKind::Rejected;
    let send_merge = || remote.forge.merge_pull_request(repository, number, expected_head, method);
    match send_merge.retry(MERGE_RETRY_DELAYS.into_iter()).when(is_being_tested).await {
        Ok(()) => Ok(OperationResult::Done),
        Err(error) if error.kind == ForgeErrorKind::HeadChanged => {
            let cause = format!("Pull request #{number} was not merged, because its head changed after the command.");
            let fix = "Check it with `/acp pr status`, then send `/acp pr merge` again.";
            Err(UserError::new(Code::ForgeFailed, cause, fix).into())
        }
        Err(error) => Err(error.into()),
    }
}
