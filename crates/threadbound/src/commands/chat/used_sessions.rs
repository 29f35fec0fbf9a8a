//! The sessions that a chat has used, and the action applied to each when the chat exits.

use std::collections::{BTreeMap, HashSet};

use threadbound_gateway::api::wire::CancelBody;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::id::{RunId, SessionKey};
use threadbound_gateway::core::text::format_inline_code;
use threadbound_gateway::core::view::{SessionState, SessionSummary};
use threadbound_gateway::core::workspace::changes::WorktreeCleanup;

use crate::client::{Client, EmptyBody, IdempotencyKey};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExitAction {
    Close,
    Suspend,
}

#[derive(Default)]
pub(super) struct UsedSessions {
    exit_actions: BTreeMap<SessionKey, ExitAction>,
    /// The unfinished runs that this chat queued.
    started_runs: HashSet<RunId>,
}

#[derive(Default)]
pub(super) struct StopReport {
    pub resumable_sessions: Vec<SessionKey>,
    /// Markdown that names the worktrees and branches that closed sessions kept.
    pub cleanup_summaries: Vec<String>,
    pub error: Option<UserError>,
}

impl UsedSessions {
    /// A session that is already registered keeps its exit action.
    pub(super) fn register(&mut self, session: &SessionKey, exit_action: ExitAction) {
        self.exit_actions.entry(session.clone()).or_insert(exit_action);
    }

    pub(super) fn mark_resumable(&mut self, session: &SessionKey) {
        self.exit_actions.insert(session.clone(), ExitAction::Suspend);
    }

    pub(super) fn add_started_run(&mut self, run: RunId) {
        self.started_runs.insert(run);
    }

    pub(super) fn remove_started_run(&mut self, run: &RunId) {
        self.started_runs.remove(run);
    }

    /// Stops every session's processes, even if one request fails. Unless `is_embedded`, the gateway outlives the chat,
    /// so a session with another client's run is left running.
    pub(super) async fn stop_all(&mut self, client: &Client, is_embedded: bool) -> StopReport {
        let mut report = StopReport::default();
        for (session, exit_action) in std::mem::take(&mut self.exit_actions) {
            match self.stop_session(client, &session, exit_action, is_embedded).await {
                Ok(summary) if summary.state == SessionState::Closed => {
                    report.cleanup_summaries.extend(describe_kept_work(summary));
                }
                Ok(_) => report.resumable_sessions.push(session),
                Err(error) => report.error = Some(error),
            }
        }
        report
    }

    async fn stop_session(
        &self,
        client: &Client,
        session: &SessionKey,
        exit_action: ExitAction,
        is_embedded: bool,
    ) -> Result<SessionSummary, UserError> {
        let started_runs: Vec<&RunId> = self.started_runs.iter().filter(|run| run.session() == *session).collect();
        // A failed lookup must not prevent the stop request, which works even if the store is unavailable.
        if !is_embedded
            && let Ok(summary) = client.get_summary(session.as_str()).await
            && has_foreign_run(&summary, &started_runs)
        {
            for run in started_runs {
                let body = CancelBody { run: Some(run.clone()) };
                client.post_session_action(session.as_str(), "cancel", &body, IdempotencyKey::generate()).await?;
            }
            return Ok(summary);
        }
        let action = if exit_action == ExitAction::Close { "close" } else { "sleep" };
        let action_result =
            client.post_session_action(session.as_str(), action, &EmptyBody {}, IdempotencyKey::generate()).await;
        let summary = client.get_summary(session.as_str()).await?;
        if summary.state == SessionState::Closed { Ok(summary) } else { action_result.map(|_| summary) }
    }
}

/// Returns `true` if `session` has an active or queued run that is not in `started_runs`.
fn has_foreign_run(session: &SessionSummary, started_runs: &[&RunId]) -> bool {
    let run_count = session.queued + usize::from(session.active_run.is_some());
    run_count > started_runs.len() || session.active_run.as_ref().is_some_and(|run| !started_runs.contains(&run))
}

/// Returns `None` if the closed `session` had no worktree, or its cleanup kept nothing.
fn describe_kept_work(session: SessionSummary) -> Option<String> {
    let checkout = session.profile.checkout?;
    let worktree = checkout.worktree?;
    let Some(summary) = checkout.cleanup_summary else {
        let (path, branch) = (format_inline_code(&worktree.path), format_inline_code(&worktree.branch));
        return Some(format!("The cleanup of worktree {path} on branch {branch} has not finished. Any work is kept."));
    };
    (summary != WorktreeCleanup::default().format_summary(&worktree)).then_some(summary)
}
